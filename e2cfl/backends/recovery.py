"""Fetching what hosts left on a shared file system, when no finalize could: as after an unwarned end."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.teardown import destroy, stop_billing
from e2cfl.deployment.transfer import fetch
from e2cfl.errors import E2cflError, cause_of
from e2cfl.flower.secrets import remember_sent_secrets
from e2cfl.progress import Progress
from e2cfl.providers.values import Host
from e2cfl.results.folder import Results
from e2cfl.results.names import MANIFEST
from e2cfl.runtime.common.app.contents import SECRETS
from e2cfl.runtime.common.files import read
from e2cfl.runtime.common.formats.checkpoint_file import CHECKPOINT
from e2cfl.runtime.common.formats.client_metrics import CLIENT_METRICS
from e2cfl.scenario.problems import short_path

RECOVERED = "recovered"
# What e2cfl sent to a federation's folder, or keeps there to run it. Keys are among it.
_NO_RESULTS = (
    *(f"{{home}}/{name}" for name in ("bundle*", "control", "keys", "server.pem", "resume.zip")),
    *(f"{{home}}/{name}" for name in ("runtime-*", "standby")),
    # A client's own data and settings stay where they are.
    *(f"{{home}}/{name}" for name in ("data", "node-configs.json")),
    *(f"{{home}}/server/{name}" for name in ("flwr", "launcher", "work/app")),
    *(f"{{home}}/clients/*/{name}" for name in (".flwr", "app")),
    *(f"e2cfl-simulation-*/{name}" for name in ("app", "e2cfl_runtime", "token", SECRETS)),
)


def recover_and_destroy(journal: Journal, progress: Progress) -> None:
    """Destroy the deployment, unless that would remove results which cannot be fetched now."""
    try:
        if journal.record.run and journal.record.run.unsaved:
            recover_results(journal, progress, is_last_chance=True)
    except Exception:
        stop_billing(journal, progress)
        raise
    destroy(journal, progress)


def recover_results(
    journal: Journal, progress: Progress, results: Results | None = None, is_last_chance: bool = False
) -> None:
    """Copy the folders of hosts that have ended, or are about to, into the results of their run."""
    record, run = journal.record, journal.record.run
    ended = {
        name: held
        for name, held in record.providers.items()
        if (held.ended or is_last_chance) and any(host.folder for host in held.hosts)
    }
    if not (ended and run and run.unsaved and not run.is_recovered and (run.results_dir / MANIFEST).exists()):
        return
    leaving = [each.format(home=f"{record.label.deployment}-*") for each in _NO_RESULTS]
    target = run.results_dir / RECOVERED
    try:
        with progress.step("Fetching what the hosts have left"):
            for name, held in ended.items():
                if beside := journal.provider(name, progress).shell_beside_hosts():
                    for host in held.hosts:
                        _fetch_folder(beside, host, target / host.name, leaving)
        _put_in_place(target, run.results_dir / (run.app_conf or ""))
        remember_sent_secrets(journal.state)
        results = results or Results.reopen(run.results_dir)
        results.mask_secrets()
        results.finish()
    except (E2cflError, OSError) as error:
        hint = "they are kept: mend the cause and try again, or abandon them with `e2cfl destroy --no-fetch`"
        raise E2cflError(f"the results on the cluster cannot be fetched: {cause_of(error)}", hint) from None
    with journal.editing():
        run.is_recovered = True
    if target.exists():
        progress.note(f"The files that the hosts left are in {short_path(target)}")


def _fetch_folder(beside: Callable[[str], list[str]], host: Host, target: Path, leaving: list[str]) -> None:
    target.mkdir(parents=True, exist_ok=True)
    # The site may have purged it.
    make = f"mkdir -p {shlex.quote(str(host.folder))}"
    # tar gives 1 for a log that grows as it is read.
    fetch(
        lambda script: beside(f"{make}; ({script}); [ $? -le 1 ]"),
        host.name,
        str(host.folder),
        target,
        leaving,
    )
    for folder in (target, target.parent):
        with suppress(OSError):
            folder.rmdir()


def _put_in_place(recovered: Path, output: Path) -> None:
    """Put each federation's rounds and checkpoint where `report` and `--resume` look for them."""
    servers = sorted(recovered.glob("*/*/server/order.json"))
    for server in (order.parent for order in servers):
        # A run that failed before its launch must not get the rounds of the one before.
        if read(server / "closed.json").get("results", str(output)) != str(output):
            continue
        folder = output / f"entry-{server.parent.name.split('-')[1]}" if len(servers) > 1 else output
        for name in ("metrics.jsonl", f"flower/{CHECKPOINT}", f"flower/{CLIENT_METRICS}"):
            if (file := server / Path(name).name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                file.replace(folder / name)
