"""Keeps the hosts' samplers running during a run, and brings their rows to its results folder."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.ssh import Ssh
from e2cfl.monitoring.remote import RemoteSampler
from e2cfl.results.monitoring import FOLDER, INDEX, MonitoringIndex
from e2cfl.system.files import write_atomically
from e2cfl.system.parallel import try_each

# The most that is lost with a host that dies.
FETCH_SECONDS = 30


class Monitor:
    def __init__(self, journal: Journal, names: Sequence[str], results: Path) -> None:
        record = journal.record
        self._journal, self._index = journal, results / FOLDER / INDEX
        self._samplers = [
            RemoteSampler(
                Ssh(journal),
                host.name,
                f"{host.folder or '/var/tmp'}/e2cfl-monitor-{record.label.deployment}",
                results,
                record.provider_of(host) == "local",
            )
            for host in record.hosts
            if host.name in names
        ]
        self._closed = threading.Event()
        self._fetcher = threading.Thread(target=self._keep_fetching, daemon=True)

    def start(self) -> list[str]:
        """Start the samplers, and return a line for each host that failed."""
        with self._journal.editing() as record:
            for sampler in self._samplers:
                record.host_folders[sampler.host] = sorted(
                    {*record.host_folders.get(sampler.host, []), sampler.home}
                )
        self._index.parent.mkdir(exist_ok=True)
        index = MonitoringIndex()
        if self._index.exists():
            index = MonitoringIndex.model_validate_json(self._index.read_bytes())

        def start(sampler: RemoteSampler) -> None:
            index.hosts[sampler.host] = sampler.start()

        failures = self._on_each(start)
        index.hosts = dict(sorted(index.hosts.items()))
        write_atomically(self._index, index.model_dump_json(indent=1) + "\n", mode=0o644)
        self._fetcher.start()
        return failures

    def close(self, stops_sampling: bool) -> list[str]:
        """Fetch the last rows, and return a line for each host that failed."""
        self._closed.set()
        if self._fetcher.is_alive():
            self._fetcher.join()
        return self._on_each(lambda sampler: sampler.fetch(stops_sampling))

    def _keep_fetching(self) -> None:
        while not self._closed.wait(FETCH_SECONDS):
            # The next fetch makes up for one that fails.
            self._on_each(lambda sampler: None if self._closed.is_set() else sampler.fetch(then_stop=False))

    def _on_each(self, work: Callable[[RemoteSampler], object]) -> list[str]:
        return [
            error.in_one_line if sampler.host in error.message else f"{sampler.host}: {error.in_one_line}"
            for sampler, error in try_each(work, self._samplers)
        ]
