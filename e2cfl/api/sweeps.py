"""A study's trials, and their report."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast, get_args

from e2cfl.api.calls import Call, Location, absolute, calling, shown_by, whole_number
from e2cfl.api.report_files import write_studies, write_tables_and_page
from e2cfl.backends.base import Backend
from e2cfl.backends.simulated.backend import SimulatedBackend
from e2cfl.checks.study import check_study
from e2cfl.detached.record import RunRecord
from e2cfl.errors import E2cflError, UsageError
from e2cfl.progress import Progress
from e2cfl.reporting import load_in_background
from e2cfl.results.names import REPORT
from e2cfl.results.study import Study, read_study
from e2cfl.results.sweep import Goal
from e2cfl.runs.resolve import Request
from e2cfl.scenario.problems import short_path
from e2cfl.scenario.study import METHOD, MOST_JOBS, Place
from e2cfl.study.best import BEST, write_best
from e2cfl.study.design import Design
from e2cfl.study.folder import SweepFolder
from e2cfl.study.search import Search
from e2cfl.study.sweep import Grid, Planner, Sweep
from e2cfl.study.tuning import Tuner

if TYPE_CHECKING:
    from e2cfl.api.watching import Status
    from e2cfl.backends.hosts.run import WorkflowRun
    from e2cfl.deployment.plan import Plan

_FIRST_REFRESH_SECONDS, _REFRESH_PAUSE = 3, 20


class NotConcluded(Exception):
    """Other jobs have the trials that are left."""


def sweep(
    study: Location,
    *,
    output: Location | None = None,
    backend: Place | None = None,
    paper: bool = False,
    detach: bool = False,
    jobs: int | None = None,
    max_jobs: int | None = None,
    on_finish: str | None = None,
    yes: bool = False,
    check: bool = True,
    progress: Progress | None = None,
) -> "Study | Status":
    """Run those of the study's trials that are not done yet, and write its tables and its report."""
    progress, path = shown_by(progress), absolute(study)
    jobs = whole_number("jobs", jobs, 1, MOST_JOBS)
    if not detach:
        if jobs or max_jobs:
            raise UsageError("jobs" if jobs else "max_jobs", "it needs --detach")
        with opened(path, output, backend, progress) as (design, folder, call):
            call.on_finish = on_finish or design.study.file.on_finish
            _take(folder, call, design)
            return run_study(design, folder, call, paper=paper, yes=yes, check=check)
    from e2cfl.api import detaching
    from e2cfl.detached.places import can_run_loop

    # The background process says these things itself.
    with opened(path, output, backend, Progress()) as (design, folder, call):
        plan, request = _plan_of_hosts(design, call), design.request
        drives_hosts = request.place != "simulate" or request.options.uses_ray
        is_submitted = bool(plan and can_run_loop(plan, drives_hosts))
        jobs = jobs or design.study.file.jobs
        if jobs > 1 and not (plan and is_submitted and plan.parts[0].name == "slurm"):
            raise UsageError("jobs", "only a sweep on Slurm has jobs")
    if not is_submitted:
        keywords = {
            "study": path,
            "output": folder.path,
            "backend": backend,
            "paper": paper,
            "on_finish": on_finish,
            "yes": yes,
        }
        return detaching.left_running(
            detaching.run_in_background("sweep", keywords, plan, progress), progress
        )
    with opened(path, output, backend, progress) as (design, folder, call):
        _take(folder, call, design)
        _ = [each.libraries for each in design.requests.values()]
        with folder.locked():
            planned = Sweep(design, folder)
            planned.begin([each for own in planners_of(planned).values() for each in own])
        if not folder.index.left:
            run_study(design, SweepFolder(folder.path), call, paper=paper, yes=yes, check=True)
        else:
            submission = detaching.Submission(
                verb="sweep",
                keywords={"study": path, "backend": backend, "paper": False},
                plan=cast("Plan", _plan_of_hosts(design, call)),
                requests=list(design.requests.values()),
                drives_hosts=drives_hosts,
                earlier=list(folder.files_to_go_on_from()),
                libraries=["optuna"] * bool(design.search.trials)
                + [detaching.ANSIBLE_COLLECTIONS] * (request.place != "simulate"),
                jobs=min(jobs, folder.index.left),
                max_jobs=detaching.most_jobs(max_jobs, design.study.file.max_jobs),
                on_finish=on_finish or design.study.file.on_finish,
            )
            detaching.run_elsewhere(submission, call, folder.path, paper)
            write_tables_and_page([read_study(folder.path)], Goal(), folder.path / REPORT, is_running=True)
    return detaching.left_running(folder.path, progress)


def _take(folder: SweepFolder, call: Call, design: Design) -> None:
    if (earlier := RunRecord.of(folder.path)) and earlier.submitted:
        from e2cfl.api.watching import bring_over

        bring_over(folder.path, call.progress)
    request = design.request
    hosts = (
        request.options.run_on
        if request.place == "simulate"
        else request.scenario and request.scenario.folder
    )
    call.track(folder.path, Path(hosts) if hosts else None)


def _plan_of_hosts(design: Design, call: Call) -> "Plan | None":
    from e2cfl.api.hosts import hosts_to_simulate_on

    if design.request.place != "simulate":
        return plan_of(design, design.request, call)
    return hosts_to_simulate_on(design.request, call) if design.request.options.run_on else None


def run_study(
    design: Design, folder: SweepFolder, call: Call, *, paper: bool, yes: bool, check: bool
) -> Study:
    progress = design.request.progress
    backends = {path: _backend_for(design, each, folder, call, yes) for path, each in design.requests.items()}
    # First, so that an app which cannot be installed leaves the tables as they are.
    _ = [each.libraries for each in design.requests.values()]
    status, errors = "succeeded", []
    with folder.locked():
        try:
            _run(Sweep(design, folder), backends)
        except KeyboardInterrupt:
            if folder.is_shared:
                raise
            progress.note("Interrupted. The same command goes on from here.")
            status = "interrupted"
        except E2cflError as error:
            if not any(each.folder for each in folder.index.trials):
                raise
            errors.append(error)
        finally:
            folder.save()
        result, page = read_study(folder.path), folder.path / REPORT
        try:
            written = write_studies([result], design.goal, page, paper, progress)
        except E2cflError as error:
            errors.append(error)
            written = write_studies([result], Goal(), page, paper, progress)
    progress.note(f"Report: {short_path(page)}")
    if written[1:]:
        progress.note(f"Figures and table: {short_path(written[-1].parent)}")
    for each in errors:
        progress.note(f"error: {each.message}\n  {each.hint}".rstrip())
    progress.result(folder.path)
    causes = [each.in_one_line for each in errors]
    causes += [f"{each.name} failed: {each.error}" for each in result.index.trials if each.status == "failed"]
    if status == "succeeded" and (causes or result.status != "succeeded"):
        status = "failed"
    return call.concluded(result, status, "\n".join(causes[:3]), check)


@contextmanager
def opened(
    file: Path,
    output: Location | None,
    backend: Place | None,
    progress: Progress,
    one_of_hosts: int | None = None,
) -> Iterator[tuple[Design, SweepFolder, Call]]:
    if backend not in (None, *get_args(Place)):
        raise UsageError("backend", f"it must be one of {', '.join(get_args(Place))}")
    with calling("sweep", progress) as call:
        call.read_env_file(file.parent)
        design, warnings = check_study(file, backend, progress, one_of_hosts)
        for warning in warnings:
            progress.note(str(warning))
        if any(map(design.seeds_the_app, design.combinations)):
            progress.note("Each trial's seed is also given to the app's setting `seed`.")
        # Another backend's trials would take the place of these in the tables.
        suffix = "" if backend in (None, design.study.file.backend) else f"-{backend}"
        folder = absolute(output or file.with_name(f"{file.stem}-results{suffix}"))
        if folder in (*design.requests, design.scenario and design.scenario.folder):
            raise UsageError("output", "it is the folder of the app or the scenario")
        yield design, SweepFolder(folder), call


def plan_of(design: Design, request: Request, call: Call) -> "Plan":
    from e2cfl.api.hosts import checked_plan

    assert design.scenario
    call.read_env_file(design.scenario.folder)
    shared, app_confs = design.shared_overrides(request)
    return checked_plan(replace(request, overrides=shared), app_confs, {})


def planners_of(sweep: Sweep) -> dict[Path, list[Planner]]:
    """Return those of each app."""
    design, planners = sweep.design, dict[Path, list[Planner]]()
    for path, request in design.requests.items():
        own = [each for each in design.combinations if design.request_of(each.get(METHOD)) is request]
        kind = Search if design.search.trials else Tuner
        planners[path] = [Grid(sweep, [each for each in own if not design.ranges_of(each)])]
        planners[path] += [kind(sweep, each) for each in own if design.ranges_of(each)]
    return planners


class _LiveTables:
    """Keeps the tables and the page current, in a small share of the sweep's time."""

    def __init__(self, folder: Path, goal: Goal) -> None:
        self._folder, self._goal, self._due = folder, goal, time.monotonic() + _FIRST_REFRESH_SECONDS

    def refresh(self) -> None:
        if (began := time.monotonic()) < self._due:
            return
        study, page = read_study(self._folder), self._folder / REPORT
        # Until a trial has the study's metric, or on a full disk, the sweep goes on all the same.
        with suppress(E2cflError, OSError):
            write_tables_and_page([study], self._goal, page, is_running=True)
        self._due = time.monotonic() + max(
            _FIRST_REFRESH_SECONDS, (time.monotonic() - began) * _REFRESH_PAUSE
        )


def _run(sweep: Sweep, backends: dict[Path, Backend]) -> None:
    design, folder = sweep.design, sweep.folder.path
    if folder / BEST != design.study.path:
        (folder / BEST).unlink(missing_ok=True)
    planners = planners_of(sweep)
    every = [each for own in planners.values() for each in own]
    load_in_background()
    with ExitStack() as snapshots:
        for path, request in design.requests.items():
            if any(each.left for each in planners[path]):
                snapshots.enter_context(request.files.copied(sweep.progress))
        sweep.begin(every)
        if not sweep.folder.is_shared:
            sweep.on_change = _LiveTables(folder, design.goal).refresh
        for path, backend in backends.items():
            with backend:
                sweep.run(planners[path], backend)
    if not sweep.folder.may_conclude():
        raise NotConcluded
    if tuners := [each for each in every if isinstance(each, Tuner)]:
        write_best(design, tuners, folder)


def _backend_for(design: Design, request: Request, folder: SweepFolder, call: Call, yes: bool) -> Backend:
    budget = design.study.file.budget
    if request.place == "simulate" and not request.options.run_on:
        return SimulatedBackend(request)
    # A simulation here does without these imports.
    from e2cfl.api import hosts
    from e2cfl.backends.hosts.backend import DeployOptions, HostsBackend
    from e2cfl.backends.rental import Rental

    if request.place == "simulate":
        return hosts.remote_backend(request, call, yes, folder, budget)

    def conclude(run: "WorkflowRun") -> None:
        hosts.add_kwollect(run)
        for phase in (phase for phase in run.phases if phase.name == "destroy"):
            request.progress.note(hosts.what_is_left(run))
            if phase.errors:
                raise E2cflError(f"the hosts were not all freed: {phase.errors[0].message}")
        if run.fault:
            raise run.fault

    rental = Rental(
        plan=plan_of(design, request, call),
        progress=request.progress,
        yes=yes,
        ledger=folder,
        sweep_budget=budget,
    )
    return HostsBackend(
        rental, DeployOptions(app_confs=design.shared_overrides(request)[1], destroy=True), conclude
    )
