"""One simulation."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from e2cfl.api.calls import (
    Call,
    Location,
    absolute,
    calling,
    overrides_of,
    parent_of_results,
    shown_by,
    whole_number,
)
from e2cfl.api.report_files import add_report
from e2cfl.backends.base import Attempt
from e2cfl.backends.simulated.backend import SimulatedBackend
from e2cfl.checks.links import unknown_app_confs
from e2cfl.errors import E2cflError, UsageError
from e2cfl.flower.checkpoints import checkpoint_in, index_of, no_checkpoint
from e2cfl.flower.from_scenario import only_entry
from e2cfl.flower.simulated_hosts import left_out
from e2cfl.progress import Progress
from e2cfl.reporting import load_in_background
from e2cfl.results.manifest import Manifest, read_manifest
from e2cfl.results.names import new_results_folder
from e2cfl.results.run import Run, read_run
from e2cfl.runs.recorded import NAME_ONE, changes_since, recorded_request
from e2cfl.runs.resolve import Request
from e2cfl.runs.spec import section_of
from e2cfl.scenario.document import Document, Where
from e2cfl.scenario.load import Scenario, draft_scenario, load_scenario
from e2cfl.scenario.problems import raise_on_errors, short_path
from e2cfl.scenario.section import causes, explain
from e2cfl.scenario.simulation import MOST_CLIENTS, SimulateSection
from e2cfl.system.files import walk_files
from e2cfl.system.relocation import working_folder

if TYPE_CHECKING:
    from e2cfl.api.watching import Status

_WORKERS_LISTED = 16


def simulate(
    app: Location | None = None,
    *,
    clients: int | None = None,
    run_config: Mapping[str, Any] | None = None,
    seed: int | None = None,
    scenario: Location | None = None,
    app_conf: str | None = None,
    resume: Location | Run | None = None,
    resume_anyway: bool = False,
    output: Location | None = None,
    detach: bool = False,
    max_jobs: int | None = None,
    on_finish: str | None = None,
    yes: bool = False,
    report: bool = True,
    check: bool = True,
    progress: Progress | None = None,
    **options: Any,
) -> "Run | Status":
    """Run the Flower app in that folder with many clients. `options` are a study's `simulate` keys."""
    progress, resumes = shown_by(progress), absolute(resume) if resume else None
    overrides = overrides_of(run_config) | ({"app_conf": app_conf} if app_conf else {})
    overrides |= {} if clients is None else {"clients": whole_number("clients", clients, 1, MOST_CLIENTS)}
    if app_conf and not scenario:
        raise UsageError("app_conf", "it needs a scenario")
    with calling("simulate", progress, on_finish) as call:
        earlier = _to_resume(resumes, clients) if resumes else Request(place="simulate", folder=Path.cwd())
        request = replace(
            earlier,
            folder=absolute(app) if app else earlier.folder,
            scenario=read_scenario(absolute(scenario), app_conf, call, progress) if scenario else None,
            overrides=earlier.overrides | overrides,
            seed=earlier.seed if seed is None else whole_number("seed", seed, 0, 2**32 - 1),
            simulate=_options(earlier.simulate, options),
            typed_in=working_folder(),
            progress=progress,
        )
        request.draft({})
        parent = parent_of_results(request.apps[0].folder, output)
        if not detach:
            if max_jobs:
                raise UsageError("max_jobs", "it needs --detach")
            run = run_simulation(
                request, parent, call, resumes=resumes, resumes_anyway=resume_anyway, yes=yes, report=report
            )
            return call.concluded(
                run, run.status, f"the simulation in {run.folder} failed: {run.error}", check
            )
        from e2cfl.api import detaching

        keywords: dict[str, Any] = {
            "app": request.folder,
            "clients": request.overrides.get("clients"),
            "run_config": section_of(request.overrides, "run_config"),
            "seed": request.seed,
            "scenario": request.scenario and request.scenario.folder,
            "app_conf": app_conf,
            "resume": resumes,
            "resume_anyway": resume_anyway,
        }
        keywords |= request.simulate.model_dump(exclude_unset=True, exclude={"parallel"})
        here = {"output": parent, "on_finish": on_finish, "yes": yes, "report": report}
        folder = _detached(request, call, keywords, here, detaching.most_jobs(max_jobs))
    return detaching.left_running(folder, progress)


def _detached(
    request: Request, call: Call, keywords: dict[str, Any], here: dict[str, Any], max_jobs: int
) -> Path:
    """`here` has the keywords that only a run on this machine takes."""
    from e2cfl.api import detaching
    from e2cfl.api.hosts import hosts_to_simulate_on
    from e2cfl.detached.places import can_run_loop

    options = request.options
    if options.pdb:
        raise UsageError("pdb", "a detached run has no terminal")
    plan = hosts_to_simulate_on(request, call) if options.run_on else None
    if not (plan and can_run_loop(plan, options.uses_ray)):
        return detaching.run_in_background("simulate", keywords | here, plan, call.progress)
    if resumes := keywords["resume"]:
        changes_since(resumes, read_manifest(resumes, NAME_ONE), request.spec(), keywords["resume_anyway"])
    submission = detaching.Submission(
        verb="simulate",
        keywords=keywords | {"run_on": plan.scenario.folder if options.uses_ray else ""},
        plan=plan,
        requests=[request],
        drives_hosts=options.uses_ray,
        earlier=list(walk_files(resumes, bool)) if resumes else [],
        max_jobs=max_jobs,
        on_finish=call.on_finish,
    )
    return detaching.run_elsewhere(submission, call, new_results_folder(here["output"]))


def read_scenario(folder: Path, app_conf: str | None, call: Call, progress: Progress) -> Scenario:
    call.read_env_file(folder)
    scenario = load_scenario(folder)
    only_entry(scenario)
    raise_on_errors(unknown_app_confs(scenario, [app_conf] if app_conf else []))
    for warning in (*scenario.problems, *scenario.links_of(app_conf)[1]):
        progress.warn(f"{warning.position}: {warning.message}")
    if scenario.app_confs and not app_conf:
        progress.warn(f"no app_conf is in force: --app_conf takes {', '.join(scenario.app_confs)}")
    progress.note(f"Left out of the simulation: {'; '.join(left_out(scenario, app_conf))}")
    return scenario


def run_simulation(
    request: Request,
    parent: Path,
    call: Call,
    *,
    report: bool,
    resumes: Path | None = None,
    resumes_anyway: bool = False,
    yes: bool = False,
) -> Run:
    progress, backend = request.progress, SimulatedBackend(request)
    if request.options.run_on:
        # Most simulations do without these imports.
        from e2cfl.api.hosts import remote_backend

        backend = remote_backend(request, call, yes)
    spec = request.spec()
    changes = (
        changes_since(resumes, read_manifest(resumes, NAME_ONE), spec, resumes_anyway) if resumes else []
    )
    # An IDE's breakpoints are in the user's own files.
    with nullcontext() if request.options.single_process else spec.files.copied(progress), backend:
        folder = new_results_folder(parent)
        try:
            call.track(folder, Path(request.options.run_on) if request.options.run_on else None)
            backend.start(1)
        except BaseException:
            with suppress(OSError):
                folder.rmdir()
            raise
        progress.asks_no_more()
        if report:
            load_in_background()
        attempt = Attempt(folder=folder, resumes=resumes, changes=changes)
        backend.run(spec, attempt, progress)
        # Within the block, so that the results are named even if hosts cannot be freed.
        run = read_run(attempt.folder)
        page = add_report([run], progress.warn) if report else None
        _tell_how_it_ended(run.manifest, progress)
        ending = "was interrupted" if run.status == "interrupted" else run.status
        progress.note(f"The simulation {ending}. Results and logs: {short_path(run.folder)}")
        if page:
            progress.note(f"Report: {short_path(page)}")
        progress.result(run.folder)
    return run


def _to_resume(results: Path, clients: int | None) -> Request:
    manifest = read_manifest(results, NAME_ONE)
    if not (file := checkpoint_in(results)):
        raise no_checkpoint(results)
    earlier, before = recorded_request(results, manifest), index_of(file)["clients"]
    if clients not in (None, before):
        raise E2cflError(f"--resume: the checkpoint is of {before} clients", "leave --clients out")
    # A deployment's checkpoint can go on in a simulation.
    config = overrides_of(manifest.federations[0].run_config if manifest.federations else {})
    return replace(earlier, place="simulate", overrides=config | earlier.overrides | {"clients": before})


def _options(earlier: SimulateSection, given: dict[str, Any]) -> SimulateSection:
    """Put the given options over an earlier run's, of which they also displace those that they contradict."""
    given = {
        key: str(value.folder if isinstance(value, Run) else value)
        if isinstance(value, Path | Run)
        else value
        for key, value in given.items()
        if value is not None
    }
    values = earlier.model_dump(exclude_unset=True)
    for rivals in ({"python", "flwr"}, {"workers", "workers_per_gpu"}, {"address", "run_on", "engine"}):
        values = {
            key: value for key, value in values.items() if key not in rivals or rivals.isdisjoint(given)
        }
    values |= given | {"parallel": 1}
    if calibration := values.get("calibration"):
        values["calibration"] = str(absolute(calibration))
    if run_on := values.get("run_on"):
        values["run_on"] = str(absolute(run_on))
        has_several = len(draft_scenario(absolute(run_on)).machines) > 1
        if values.setdefault("engine", "ray" if has_several else "local") == "local" and has_several:
            raise UsageError("engine", "`local` would use only one of the hosts", "leave it out")
    try:
        options = SimulateSection.model_validate(values)
    except ValidationError as error:
        detail = causes(error)[0]
        problem = explain(SimulateSection, detail, Where(Document(Path())))
        raise UsageError(str(detail["loc"][0]), problem.message, problem.hint) from None
    if options.contradiction:
        raise UsageError(*options.contradiction, "give one of the two")
    return options


def _tell_how_it_ended(manifest: Manifest, progress: Progress) -> None:
    assert manifest.simulation
    workers, replaced = manifest.simulation.workers, manifest.simulation.replaced_workers
    if shares := [each.busy_seconds / each.seconds for each in workers if each.seconds]:
        listed, spread = (
            ", ".join(f"{share:.0%}" for share in shares),
            f"{min(shares):.0%} to {max(shares):.0%}",
        )
        progress.note(
            f"Workers were busy {listed if len(shares) <= _WORKERS_LISTED else spread} of the time."
        )
    if replaced:
        progress.note(f"Workers replaced for their size: {replaced}.")
    for failure in manifest.phases[-1].errors:
        progress.note(f"\n{failure}\n")
