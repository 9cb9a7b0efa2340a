"""Leaving a call to go on by itself: where its work runs if that can be, and otherwise on this machine."""

from pathlib import Path
from typing import Any

from e2cfl.api.calls import Call, whole_number
from e2cfl.api.watching import Status, known_status
from e2cfl.deployment.plan import Plan
from e2cfl.detached.background import start_in_background
from e2cfl.detached.submitting import Submission as Submission
from e2cfl.detached.submitting import submit
from e2cfl.progress import Progress
from e2cfl.scenario.problems import short_path
from e2cfl.scenario.study import MOST_JOBS, USUAL_MAX_JOBS

ANSIBLE_COLLECTIONS = "enoslib-ansible"


def most_jobs(given: int | None, otherwise: int = USUAL_MAX_JOBS) -> int:
    return whole_number("max_jobs", given, 1, MOST_JOBS) or otherwise


def run_elsewhere(submission: Submission, call: Call, folder: Path, paper: bool = False) -> Path:
    record = call.track(folder)
    record.wants_paper, call.on_finish = paper, None
    submit(submission, record, call.progress)
    call.progress.note("This machine may be switched off.")
    return folder


def run_in_background(verb: str, keywords: dict[str, Any], plan: Plan | None, progress: Progress) -> Path:
    folder = start_in_background(verb, keywords, progress)
    needs = "It runs in the background, so this machine must stay on and awake."
    if plan and not plan.rehearsal and {part.name for part in plan.parts} != {"local"}:
        needs += " It drives the hosts, fetches their results and frees them, so it needs its network too."
        if any(part.provider.bills for part in plan.parts):
            needs += " Without it, they bill until their walltime ends."
    progress.note(needs)
    return folder


def left_running(folder: Path, progress: Progress) -> Status:
    progress.note(f"`e2cfl status`, `logs`, `wait` and `stop` take its folder, {short_path(folder)}.")
    progress.result(folder)
    return known_status(folder)
