"""Ending a run with the scheduler's cause, where it would else show a lost connection or an interruption."""

import logging
import os
import signal
import time

from e2cfl.deployment.early_end import (
    ask_endings,
    note_ending,
    note_stop_cause,
    take_stop_cause,
    watched_providers,
)
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.state import LockHolder, State
from e2cfl.errors import E2cflError, HostsPaused, cause_of
from e2cfl.flower.checkpoints import is_resumable
from e2cfl.progress import Progress
from e2cfl.providers.values import Host
from e2cfl.results.folder import Results
from e2cfl.results.manifest import Failure, PhaseEntry
from e2cfl.scenario.problems import short_path
from e2cfl.system import interrupts

_POLL_SECONDS = 60
# Logins that keep failing can get an address banned.
_RETRY_SECONDS = 900
# A command that has lost its hosts mostly finds out by itself within this time.
_NOTICE_SECONDS = 10
# Slurm calls a silent node failed after 5 minutes, unless the site says otherwise.
_VERDICT_SECONDS = 420

_log = logging.getLogger("e2cfl.watchdog")


def early_end_of(journal: Journal, progress: Progress, has_failed: bool, is_cut_off: bool) -> str | None:
    """Return why work failed or was interrupted, if a scheduler or its time limit is the cause."""
    told = take_stop_cause(journal.state)
    if not (told or has_failed) or not watched_providers(journal):
        return told
    try:
        with interrupts.allowed():
            endings = ask_endings(journal, progress, _VERDICT_SECONDS if is_cut_off else _NOTICE_SECONDS)
    except HostsPaused as error:
        return error.message
    except (E2cflError, KeyboardInterrupt):
        return told
    for name, cause in endings.items():
        note_ending(journal, name, cause)
    return "; ".join(endings.values()) or told


def fail_with(cause: str, entry: PhaseEntry, results: Results, verb: str = "deploy") -> None:
    """Put the cause in the place of the errors that followed from it."""
    if is_resumable(results.folder):
        cause += f"\n`e2cfl {verb} --resume {short_path(results.folder)}` goes on from the last checkpoint"
    entry.status = "failed"
    entry.errors = [Failure(entry.name, "failed", cause), *(e for e in entry.errors if e.status == "failed")]
    results.save()


def explain(entry: PhaseEntry, results: Results, journal: Journal, progress: Progress) -> str | None:
    """Correct the entry of a phase that has just ended. Return the cause of an early end, if it is news."""
    if entry.name == "destroy" or entry.status == "succeeded":
        return None
    is_cut_off = any(error.status == "unreachable" for error in entry.errors)
    if cause := early_end_of(journal, progress, entry.status == "failed", is_cut_off):
        fail_with(cause, entry, results)
        return cause
    lost = {
        host.name: host for held in journal.record.providers.values() if held.ended for host in held.hosts
    }
    if missed := [error for error in entry.errors if error.status == "unreachable" and error.host in lost]:
        text = "the hosts of the job that ended were not reached"
        entry.errors = [Failure(entry.name, "failed", text), *(e for e in entry.errors if e not in missed)]
        results.save()
    return None


def watch_for_endings(state: State) -> None:
    """In the watchdog: stop the command at work once hosts are taken back, which it may not notice.

    A federation whose server is at another provider would wait for its clients for an hour.
    """
    told: list[list[Host]] = []
    while True:
        time.sleep(_POLL_SECONDS)
        try:
            holder, journal = state.holder(), Journal.open(state)
            if not journal or (hosts := _watched_hosts(journal)) in told:
                continue
            if endings := ask_endings(journal, Progress()):
                told.append(hosts)
                _stop_unless_noticed(state, holder, hosts, "; ".join(endings.values()))
        except Exception as error:
            _log.error("cannot ask whether the hosts are still held: %s", cause_of(error))
            time.sleep(_RETRY_SECONDS)


def _stop_unless_noticed(state: State, holder: LockHolder | None, hosts: list[Host], cause: str) -> None:
    if not holder or holder.pid == os.getpid() or holder.verb in ("destroy", "gc"):
        return
    time.sleep(_NOTICE_SECONDS)
    journal = Journal.open(state)
    if journal and _watched_hosts(journal) == hosts and state.holder() == holder:
        _log.info("interrupting %s: %s", holder, cause)
        note_stop_cause(state, holder.pid, cause)
        os.kill(holder.pid, signal.SIGTERM)


def _watched_hosts(journal: Journal) -> list[Host]:
    return [host for name in watched_providers(journal) for host in journal.record.providers[name].hosts]
