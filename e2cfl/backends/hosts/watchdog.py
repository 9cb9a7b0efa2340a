"""Keeps a deployment's deadline when no terminal is left: saves the results, then stops the billing."""

import logging
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import filelock

from e2cfl.backends.hosts.early_end import watch_for_endings
from e2cfl.deployment.deadline import finalize_time, refresh_deadlines
from e2cfl.deployment.early_end import note_stop_cause, watched_providers
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.plan import Plan
from e2cfl.deployment.state import State, state_root
from e2cfl.deployment.teardown import destroy, forget_if_empty, power_off_provider, release_provider
from e2cfl.deployment.watchdog_failure import clear_failure, note_failure
from e2cfl.errors import E2cflError, cause_of
from e2cfl.progress import Progress
from e2cfl.providers.registry import provider_class
from e2cfl.system.parallel import try_each

_POLL_SECONDS = 1
_RETRY_SECONDS = 60
_MOST_TRIES_IF_FREE = 60
# A laptop that slept through the deadline still gets this long to fetch the results.
_LATE_FINALIZE_SECONDS = 120

_log = logging.getLogger("e2cfl.watchdog")


def log_file(deployment: str) -> Path:
    """The log lies outside the deployment's folder, which goes with the deployment."""
    return state_root() / f"watchdog-{deployment}.log"


def is_watched(state: State) -> bool:
    try:
        with _lock(state).acquire(timeout=0):
            return False
    except filelock.Timeout:
        return True


def needs_watchdog(plan: Plan) -> bool:
    providers = [part.provider for part in plan.parts]
    return any(each.queues or (each.bills and each.settings.walltime) for each in providers)


def start_watchdog(journal: Journal) -> None:
    if is_watched(journal.state):
        return
    deployment = journal.record.label.deployment
    log_file(deployment).touch(0o600)
    with log_file(deployment).open("ab") as log:
        watchdog = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, deployment, str(journal.state.scenario_dir)],
            env={**os.environ, "E2C_STATE_DIR": str(state_root())},
            cwd=journal.state.scenario_dir,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    deadline = time.monotonic() + 30
    while not is_watched(journal.state):
        if watchdog.poll() is not None or time.monotonic() > deadline:
            raise E2cflError("the watchdog did not start", f"see {log_file(deployment)}")
        time.sleep(0.05)


def _lock(state: State) -> filelock.BaseFileLock:
    return filelock.FileLock(state.folder / "watchdog.lock", mode=0o600)


@dataclass(frozen=True)
class Watchdog:
    state: State
    deployment: str

    def run(self) -> None:
        """Return once there is no deadline left to keep. While machines bill, no failure ends it."""
        tries, next_try, bills = 0, 0.0, True
        while bills or tries < _MOST_TRIES_IF_FREE:
            try:
                if not (journal := self._journal()):
                    return
                # The wall clock, polled: a monotonic sleep stands still while a laptop does.
                if not _is_due(journal):
                    clear_failure(self.state)
                    tries, next_try = 0, 0.0
                    # While a command is at work, a deadline may be yet to come.
                    if journal.record.deadline is None and not self.state.holder():
                        return
                elif time.time() >= next_try and not self._is_being_freed():
                    bills = bool(journal.record.paid_providers)
                    self._step_in(journal, first_try=not tries)
            except Exception as error:
                if time.time() >= next_try:
                    tries, next_try = tries + 1, time.time() + _RETRY_SECONDS
                    _log.error("try %d failed: %s", tries, cause_of(error))
                    note_failure(self.state, _summary(error))
            time.sleep(_POLL_SECONDS)
        _log.error("giving up, since nothing bills")

    def _is_being_freed(self) -> bool:
        """Tell whether the user's own command is doing the watchdog's work."""
        holder = self.state.holder()
        return holder is not None and holder.verb in ("destroy", "gc")

    def _journal(self) -> Journal | None:
        journal = Journal.open(self.state)
        return journal if journal and journal.record.label.deployment == self.deployment else None

    def _step_in(self, journal: Journal, first_try: bool) -> None:
        refresh_deadlines(journal)
        assert journal.record.deadline
        _log.info("the deadline is %s", journal.record.deadline)
        if not _is_due(journal):
            return
        left = journal.record.deadline.timestamp() - time.time()
        end = time.time() + (left if left > 0 else _LATE_FINALIZE_SECONDS)
        # After the first try, only a bill is a reason to interrupt the user again.
        finalized = (first_try or journal.record.paid_providers) and self._stop_running_command(journal, end)
        current = self._journal()
        if first_try and current and _is_unsaved(current) and not finalized:
            self._finalize(end)
        with self.state.locked(wait_seconds=30):
            # Meanwhile it may have been destroyed, or extended.
            if current := self._journal():
                unanswered = refresh_deadlines(current).unanswered
                if _is_due(current):
                    with current.freeing():
                        self._stop_billing(current, unanswered)

    def _stop_running_command(self, journal: Journal, end: float) -> bool:
        """Return whether it was one such as `deploy`, which finalizes by itself when it is interrupted."""
        holder = self.state.holder()
        if holder is None:
            return False
        _log.info("interrupting %s", holder)
        for name in watched_providers(journal):
            if (limit := journal.record.providers[name].deadline) and limit == journal.record.deadline:
                cause = f"the time limit on {name} is at {limit.astimezone():%H:%M:%S}"
                note_stop_cause(
                    self.state, holder.pid, f"{cause}, so the run was stopped to save its results"
                )
        with suppress(ProcessLookupError):
            os.kill(holder.pid, signal.SIGTERM)
            while self.state.holder() == holder and time.time() < end:
                time.sleep(0.2)
            if self.state.holder() == holder:
                os.kill(holder.pid, signal.SIGKILL)
        return holder.verb in ("deploy", "simulate", "sweep", "rerun")

    def _finalize(self, end: float) -> None:
        _log.info("running finalize")
        environment = os.environ | {"E2C_FINALIZE_DESTROY": "false", "E2C_FINALIZE_LOCAL": "false"}
        command = [sys.executable, "-P", "-m", "e2cfl", "finalize", str(self.state.scenario_dir)]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(command, env=environment, timeout=max(end - time.time(), 1))

    def _stop_billing(self, journal: Journal, unanswered: Mapping[str, str]) -> None:
        # What bills stays due if this fails, even once the provider whose deadline it was has gone.
        deadline = journal.record.deadline
        for name in journal.record.paid_providers:
            journal.note_extension(name, deadline)
        if not _is_unsaved(journal) and not unanswered:
            destroy(journal, Progress())
            _log.info("destroyed")
            return
        # One provider's failure must not leave another's machines billing.
        failures = try_each(
            lambda name: _end_provider(journal, name, unanswered.get(name)), list(journal.record.providers)
        )
        if failures:
            lines = [error.in_one_line for _, error in failures]
            raise E2cflError("\n  ".join(["some resources may be left:", *lines]))
        forget_if_empty(journal)


def _end_provider(journal: Journal, name: str, unanswered: str | None) -> None:
    held, bills, is_unsaved = journal.record.providers[name], provider_class(name).bills, _is_unsaved(journal)
    if is_unsaved and not bills:
        _log.info("%s: left to end by itself, as it holds results that were not fetched", name)
    elif unanswered and not bills:
        raise E2cflError(f"{name} is kept, since it may have granted more time: {unanswered}")
    elif failures := (power_off_provider if is_unsaved else release_provider)(journal, name, Progress()):
        raise E2cflError("\n  ".join(failures))
    elif held.powered_off:
        _log.info("%s: powered off; the disks hold results that were not fetched", name)
    else:
        _log.info("%s: destroyed", name)
    with journal.editing():
        held.deadline = None
        journal.note_extension(name, None)


def _summary(error: Exception) -> str:
    """Keep the heading and the first of a list of failures. The log has them all."""
    return textwrap.shorten(" ".join(cause_of(error).splitlines()[:2]), 400, placeholder=" ...")


def _is_due(journal: Journal) -> bool:
    moment = finalize_time(journal.record)
    return moment is not None and datetime.now(UTC) >= moment


def _is_unsaved(journal: Journal) -> bool:
    return bool(journal.record.run and journal.record.run.unsaved)


def main(deployment: str, scenario_dir: str) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s")
    _log.setLevel(logging.INFO)
    state = State(Path(scenario_dir), rehearsal=False)
    if state.journal_file.exists():
        with suppress(filelock.Timeout), _lock(state).acquire(timeout=2):
            threading.Thread(target=watch_for_endings, args=[state], daemon=True).start()
            Watchdog(state, deployment).run()
    if log_file(deployment).stat().st_size == 0:
        log_file(deployment).unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
