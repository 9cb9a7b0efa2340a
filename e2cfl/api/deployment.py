"""One deployment, with its repeats and app_confs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from e2cfl.api.calls import Call, Location, absolute, calling, concluded, overrides_of, shown_by, whole_number
from e2cfl.api.hosts import checked_plan, conclude, what_is_left
from e2cfl.backends.base import Attempt
from e2cfl.backends.hosts.backend import DeployOptions, HostsBackend
from e2cfl.backends.hosts.run import WorkflowRun
from e2cfl.backends.rental import Rental
from e2cfl.checks.preflight import choose_artifacts
from e2cfl.deployment.plan import Plan
from e2cfl.errors import UsageError
from e2cfl.flower.checkpoints import checkpoints_under, index_of, no_checkpoint
from e2cfl.progress import Progress
from e2cfl.reporting import load_in_background
from e2cfl.results.manifest import read_manifest, worst_status
from e2cfl.results.names import new_results_folder
from e2cfl.results.run import Run, read_run
from e2cfl.runs.recorded import NAME_ONE, changes_since, recorded_app_confs, recorded_request
from e2cfl.runs.resolve import Request
from e2cfl.runs.spec import section_of
from e2cfl.scenario.envfile import read_env_file
from e2cfl.scenario.load import draft_scenario
from e2cfl.system import interrupts
from e2cfl.system.files import walk_files

if TYPE_CHECKING:
    from e2cfl.api.watching import Status


def deploy(
    scenario: Location = ".",
    artifacts: Location | None = None,
    *,
    local: bool = False,
    destroy: bool = True,
    destroy_on_fail: bool = False,
    run_config: Mapping[str, Any] | None = None,
    seed: int | None = None,
    app_conf: str | Sequence[str] = (),
    repeat: int = 0,
    duration: float = 0,
    pause: Callable[[], object] | None = None,
    resume: Location | Run | None = None,
    resume_anyway: bool = False,
    no_egress: bool = False,
    mount: Sequence[Location] = (),
    skip_reach_check: bool = False,
    detach: bool = False,
    max_jobs: int | None = None,
    on_finish: str | None = None,
    yes: bool = False,
    report: bool = True,
    check: bool = True,
    progress: Progress | None = None,
) -> "Run | Status":
    """Get the scenario's hosts, then prepare, launch and finalize. With repeats, return the last run."""
    app_confs, resumes = (
        (app_conf,) if isinstance(app_conf, str) else tuple(app_conf),
        absolute(resume) if resume else None,
    )
    seed, overrides = whole_number("seed", seed, 0, 2**32 - 1), overrides_of(run_config)
    if resumes:
        if repeat:
            raise UsageError("resume", "it goes on with one run", "leave out the repeats")
        manifest = read_manifest(resumes, NAME_ONE)
        if not [index_of(file) for file in checkpoints_under(resumes)]:
            raise no_checkpoint(resumes)
        earlier, app_confs = recorded_request(resumes, manifest), app_confs or recorded_app_confs(manifest)
        overrides = {key: value for key, value in earlier.overrides.items() if key != "clients"} | overrides
        seed = earlier.seed if seed is None else seed
    with calling("deploy", shown_by(progress), on_finish) as call:
        call.read_env_file(folder := absolute(scenario))
        request = replace(request_for(folder, artifacts, local, progress), overrides=overrides, seed=seed)
        plan = checked_plan(request, app_confs, local_settings(no_egress, mount), not skip_reach_check)
        if (resumes or seed is not None or run_config) and not request.apps:
            raise UsageError(
                "resume" if resumes else "seed" if seed is not None else "run_config",
                "it needs a workflow that has a `flower` entry",
            )
        options = DeployOptions(
            app_confs=app_confs,
            duration=duration,
            destroy=destroy,
            destroy_on_fail=destroy_on_fail,
            checks_reach=not skip_reach_check,
            pause=pause,
        )
        if not detach:
            if max_jobs:
                raise UsageError("max_jobs", "it needs --detach")
            series = Series(
                request=request, plan=plan, options=options, parent=folder, yes=yes, report=report
            )
            run = series.run(call, repeat + 1, resumes, resume_anyway)
            call.has_failed = not run.succeeded
            return outcome_of(run, check)
        if pause:
            raise UsageError("pause", "a detached run has no terminal")
        from e2cfl.api import detaching
        from e2cfl.detached.places import can_run_loop

        # Nobody would be there to free the hosts.
        keywords: dict[str, Any] = {
            "scenario": folder,
            "artifacts": request.folder,
            "destroy": True,
            "seed": seed,
        }
        keywords |= {
            "run_config": section_of(overrides, "run_config"),
            "app_conf": app_confs,
            "duration": duration,
        }
        keywords |= {"resume": resumes, "resume_anyway": resume_anyway, "skip_reach_check": skip_reach_check}
        if not can_run_loop(plan, drives_hosts=True):
            keywords |= {"local": local, "repeat": repeat, "no_egress": no_egress, "mount": mount}
            keywords |= {"on_finish": on_finish, "yes": yes, "report": report}
            results = detaching.run_in_background("deploy", keywords, plan, call.progress)
        elif repeat:
            raise UsageError(
                "repeat", "a detached job holds one run", "give a study several `seeds`, and use `sweep`"
            )
        else:
            for spec in (
                [request.spec({"app_conf": name}) for name in app_confs] or [request.spec()]
                if resumes
                else ()
            ):
                assert resumes
                changes_since(resumes, read_manifest(resumes, NAME_ONE), spec, resume_anyway)
            submission = detaching.Submission(
                verb="deploy",
                keywords=keywords,
                plan=plan,
                requests=[request],
                drives_hosts=True,
                earlier=list(walk_files(resumes, bool)) if resumes else [],
                libraries=[detaching.ANSIBLE_COLLECTIONS],
                max_jobs=detaching.most_jobs(max_jobs),
                on_finish=on_finish,
            )
            results = detaching.run_elsewhere(submission, call, new_results_folder(folder))
    return detaching.left_running(results, call.progress)


def request_for(folder: Path, artifacts: Location | None, local: bool, progress: Progress | None) -> Request:
    scenario, named = draft_scenario(folder), artifacts or read_env_file(folder).get("E2C_ARTIFACTS_DIR")
    chosen = choose_artifacts(scenario, absolute(named) if named else None)
    return Request(
        place="local" if local else "deploy",
        folder=chosen,
        scenario=scenario,
        progress=shown_by(progress),
    )


def local_settings(no_egress: bool, mount: Sequence[Location]) -> dict[str, Any]:
    settings: dict[str, Any] = {"egress": False} if no_egress else {}
    return settings | ({"mounts": [str(Path(each).absolute()) for each in mount]} if mount else {})


def outcome_of(run: WorkflowRun, check: bool) -> Run:
    """Judge the command, which also fails if the hosts cannot be freed."""
    causes = [str(failure) for phase in run.phases for failure in phase.errors]
    message = "\n".join([f"the run in {run.results.folder} failed:", *causes[:3], what_is_left(run)])
    is_freed = all(phase.status == "succeeded" for phase in run.phases if phase.name == "destroy")
    return concluded(
        read_run(run.results.folder),
        worst_status(run.phases),
        message,
        check or run.keeps_hosts or not is_freed,
    )


@dataclass(frozen=True, kw_only=True)
class Series:
    """The runs of one command, each in a new results folder within `parent`."""

    request: Request
    plan: Plan
    options: DeployOptions
    parent: Path
    yes: bool
    report: bool
    first_repeat: int = 1

    def run(
        self,
        call: Call | None = None,
        count: int = 1,
        resumes: Path | None = None,
        resumes_anyway: bool = False,
    ) -> WorkflowRun:
        """Run each app_conf of each repeat, until one does not succeed. Return the last run."""
        request, folders = self.request, list[Path]()
        options = replace(self.options, while_idle=load_in_background) if self.report else self.options
        specs = [request.spec({"app_conf": name}) for name in options.app_confs] or [request.spec()]
        changes = [
            changes_since(resumes, read_manifest(resumes, NAME_ONE), spec, resumes_anyway) if resumes else []
            for spec in specs
        ]
        # Tasks of the user's own read the folder itself, which may hold much data.
        with request.files.copied(request.progress) if request.apps else nullcontext(), interrupts.deferred():
            for number in range(count):
                # The first answer covers the later repeats.
                rental = Rental(
                    plan=self.plan,
                    progress=request.progress,
                    yes=self.yes or bool(number),
                    deployments=count if options.destroy else 1,
                )
                with HostsBackend(
                    rental, options, lambda run: conclude(run, self.report, folders[:-1])
                ) as backend:
                    backend.start(len(specs))
                    folders.append(new_results_folder(self.parent))
                    if call:
                        call.track(folders[0], self.plan.scenario.folder)
                    request.progress.asks_no_more()
                    attempt = Attempt(
                        folder=folders[-1],
                        repeat=self.first_repeat + number,
                        series=folders[0].name,
                        resumes=resumes,
                    )
                    for spec, own in zip(specs, changes, strict=True):
                        if not backend.run(spec, replace(attempt, changes=own), request.progress).succeeded:
                            break
                assert backend.current
                if not backend.current.succeeded:
                    break
        assert backend.current
        return backend.current
