"""Asking how a run or a sweep is doing, waiting for it, and stopping it."""

import os
import re
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from e2cfl.api.calls import Location, absolute, concluded, shown_by
from e2cfl.api.report_files import add_report, write_studies, write_tables_and_page
from e2cfl.deployment.billing import bill_of
from e2cfl.deployment.journal import all_records
from e2cfl.detached.fetching import Remote
from e2cfl.detached.record import Ending, RunRecord, fetching, forget_those_without_results
from e2cfl.errors import E2cflError, cause_of
from e2cfl.progress import Progress
from e2cfl.results.names import MANIFEST, REPORT
from e2cfl.results.run import Run, read_run
from e2cfl.results.study import Study, read_study
from e2cfl.results.sweep import SWEEP, Goal
from e2cfl.scenario.problems import short_path
from e2cfl.system import interrupts

_FETCH_SECONDS, _STOP_SECONDS, _UNREACHABLE_SECONDS = 3600, 900, 3600
_SAVE_SECONDS = {"deploy": 600}
_ROUNDS_KEY = re.compile(r"run_config\.(.*\.)?((num|n|total)[-_])?(server[-_])?rounds")


@dataclass(frozen=True, kw_only=True)
class Status:
    folder: Path
    state: Literal["queued", "running"] | Ending
    kind: str
    """`sweep`, `simulate` or `deploy`."""
    trials_done: int
    trials_failed: int
    trials_left: int
    rounds_done: int | None = None
    seconds_left: float | None = None
    cost: float = 0
    """Estimated euros so far."""
    detail: str = ""
    """Where it runs, or why it has ended."""

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")


def is_results(folder: Path) -> bool:
    return (folder / MANIFEST).exists() or (folder / SWEEP).exists() or bool(RunRecord.of(folder))


def status(results: Location | Status, *, progress: Progress | None = None) -> Status:
    """Say how it is doing. From a loop that runs elsewhere, first bring over what is new."""
    bring_over(folder := absolute(results), shown_by(progress))
    return known_status(folder)


def all_statuses(progress: Progress, hosts: Path | None = None) -> list[Status]:
    """With `hosts`, only those of the runs that use that scenario's."""
    forget_those_without_results()
    found = []
    for record in (each for each in RunRecord.all() if hosts in (None, each.hosts)):
        try:
            bring_over(record.folder, progress)
        except E2cflError as error:
            progress.warn(f"this is the last that was heard of {short_path(record.folder)}: {error.message}")
        with suppress(E2cflError):
            found.append(known_status(record.folder))
    return found


def wait(
    results: Location | Status,
    *,
    timeout: float | None = None,
    check: bool = True,
    progress: Progress | None = None,
) -> Run | Study:
    """Return its results once it has ended and they are here. Ctrl-C ends only the waiting."""
    folder, progress = absolute(results), shown_by(progress)
    with progress.step(f"Waiting for {short_path(folder)}"):
        for now in statuses_until_the_end(folder, timeout, progress):
            progress.waiting(now.detail)
            if now.kind == "sweep":
                total = now.trials_done + now.trials_failed + now.trials_left
                progress.advanced(
                    total - now.trials_left, total, now.seconds_left and time.time() + now.seconds_left
                )
    if not ((folder / MANIFEST).exists() or (folder / SWEEP).exists()):
        raise E2cflError(f"{short_path(folder)} has no results. {now.detail}")
    result = read_study(folder) if (folder / SWEEP).exists() else read_run(folder)
    if isinstance(result, Study):
        with suppress(E2cflError):
            write_studies([result], result.index.goal, folder / REPORT, False, progress)
    what = "sweep" if isinstance(result, Study) else "run"
    progress.note(
        f"The {what} {'was interrupted' if now.state == 'interrupted' else now.state}. {now.detail}".strip()
    )
    progress.result(folder)
    return concluded(result, now.state, now.detail, check) if check else result


def statuses_until_the_end(
    folder: Path, timeout: float | None, progress: Progress, longest_pause: int = 30
) -> Iterator[Status]:
    began = heard = time.monotonic()
    pause = 2
    while True:
        try:
            bring_over(folder, progress)
            heard = time.monotonic()
        except E2cflError as error:
            # A laptop changes networks, and a login host restarts.
            if time.monotonic() > heard + _UNREACHABLE_SECONDS or heard == began:
                raise
            progress.waiting(f"trying again: {error.message}")
        yield (now := known_status(folder))
        if now.has_ended:
            return
        left = float("inf") if timeout is None else began + timeout - time.monotonic()
        if left <= 0:
            raise E2cflError(
                f"{short_path(folder)} is still {now.state} after {timeout:g} s", "it goes on; wait again"
            )
        _pause(folder, max(int(min(pause, left)), 1), progress)
        pause = min(2 * pause, longest_pause)


def stop(results: Location | Status, *, fetch: bool = True, progress: Progress | None = None) -> Status:
    """End it as Ctrl-C would, and return once its results are here and nothing of it is left."""
    folder, progress = absolute(results), shown_by(progress)
    if (record := RunRecord.of(folder)) and record.has_process:
        with progress.step(f"Stopping process {record.pid}"):
            _stop_process(record)
    if (record := RunRecord.of(folder)) and (remote := Remote.of(record, progress)):
        with interrupts.deferred(), progress.step(f"Stopping it on {remote.place.name}"):
            remote.stop(_SAVE_SECONDS.get(record.verb, 120) if fetch else 0)
            record.save() if fetch else remote.remove()
        bring_over(folder, progress)
    return known_status(folder)


def bring_over(folder: Path, progress: Progress) -> None:
    """Fetch what is new of a loop that runs elsewhere, and write the tables and the report again."""
    if not (record := RunRecord.of(folder)) or not record.submitted or record.has_process:
        return
    with fetching(folder, _FETCH_SECONDS):
        if not (record := RunRecord.of(folder)) or not (remote := Remote.of(record, progress)):
            return
        before = dict(remote.submitted.fetched)
        remote.look()
        if not (record.ending or remote.submitted.fetched != before):
            return
        if (folder / SWEEP).exists():
            _write_report(read_study(folder, is_running=not record.ending), record, progress)
        elif record.ending and (folder / MANIFEST).exists():
            add_report([read_run(folder)], progress.warn)


def known_status(folder: Path) -> Status:
    """Say it from what is on this machine."""
    record = RunRecord.of(folder)
    submitted = record.submitted if record else None
    is_running = bool(record and (record.has_process or (submitted and not record.ending)))
    rounds, seconds, cost = None, None, 0.0
    if (folder / SWEEP).exists():
        study = read_study(folder, is_running)
        statuses, kind, ending, cause = (
            [each.status for each in study.index.trials],
            "sweep",
            study.status,
            "",
        )
        done = statuses.count("succeeded") + statuses.count("pruned")
        failed = statuses.count("failed") + statuses.count("damaged")
        left, cost = max(len(statuses) - done - failed, study.index.left), sum(study.index.spent.values())
        is_running, ending = is_running or study.is_running, "interrupted" if left else ending
        seconds = study.index.expected_end and max(study.index.expected_end - time.time(), 1)
    elif (folder / MANIFEST).exists() or not record:
        run = read_run(folder)
        kind, ending, cause = "simulate" if run.manifest.simulation else "deploy", run.status, run.error
        done, failed = int(ending == "succeeded"), int(ending in ("failed", "damaged"))
        left, rounds, seconds = (
            1 - done - failed,
            sum(len(each.rounds) for each in run.trainings),
            _seconds_left(run),
        )
        cost = (run.manifest.cost.of_this_run or 0) if run.manifest.cost else 0
    else:
        kind, ending, cause, done, failed, left = record.verb, "interrupted", "", 0, 0, 1
    if record and record.ending != "succeeded":
        # A command that was killed has noted no ending.
        ending, cause = record.ending or ("interrupted" if left else ending), record.cause or cause
    if is_running and record:
        cause = submitted.standing if submitted else f"process {record.pid} on {record.machine}"
        cost = _cost_so_far(record, folder, cost)
    ended: Ending = (
        "succeeded" if ending == "succeeded" else "interrupted" if ending == "interrupted" else "failed"
    )
    return Status(
        folder=folder,
        state=("queued" if submitted and submitted.is_queued else "running") if is_running else ended,
        kind=record.verb if record and record.verb != "rerun" else kind,
        trials_done=done,
        trials_failed=failed,
        trials_left=left,
        rounds_done=rounds,
        seconds_left=round(seconds) if is_running and seconds else None,
        cost=cost,
        detail=cause,
    )


def _seconds_left(run: Run) -> float | None:
    settings = run.manifest.settings
    planned = [value for key, value in settings.items() if _ROUNDS_KEY.fullmatch(key) and type(value) is int]
    rounds = run.trainings[-1].rounds if run.trainings else []
    if len(planned) != 1 or not rounds:
        return None
    return max(planned[0] - rounds[-1].number, 0) * sum(each.seconds for each in rounds) / len(rounds)


def _cost_so_far(record: RunRecord, folder: Path, noted: float) -> float:
    """A sweep notes the most that its hosts may cost, in case it is killed."""
    for live in (
        each for each in all_records() if each.scenario_dir == record.hosts and not record.submitted
    ):
        spent = read_study(folder).index.spent if (folder / SWEEP).exists() else {}
        earlier = sum(cost for name, cost in spent.items() if name != live.label.deployment)
        return earlier + (bill_of(live).cost_so_far or 0)
    return noted


def _write_report(study: Study, record: RunRecord, progress: Progress) -> None:
    page = study.folder / REPORT
    try:
        if record.ending:
            write_studies([study], study.index.goal, page, record.wants_paper, Progress())
        else:
            write_tables_and_page([study], study.index.goal, page, is_running=True)
    except E2cflError as error:
        progress.warn(cause_of(error))
        write_tables_and_page([study], Goal(), page, is_running=not record.ending)


def _pause(folder: Path, seconds: int, progress: Progress) -> None:
    record, end = RunRecord.of(folder), time.monotonic() + seconds
    if record and record.submitted and record.submitted.folder and not record.has_process:
        with suppress(E2cflError):
            if remote := Remote.of(record, progress):
                remote.await_its_end(seconds)
                return
    while time.monotonic() < end and (not record or record.submitted or record.has_process):
        time.sleep(0.2)


def _stop_process(record: RunRecord) -> None:
    if record.machine != socket.gethostname():
        raise E2cflError(f"it runs on {record.machine}", "stop it there")
    with suppress(ProcessLookupError):
        os.kill(record.pid, signal.SIGTERM)
    deadline = time.monotonic() + _STOP_SECONDS
    while record.has_process:
        if time.monotonic() > deadline:
            raise E2cflError(f"process {record.pid} has not ended", "kill it, and then run `e2cfl destroy`")
        time.sleep(0.1)
