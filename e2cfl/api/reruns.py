"""Running again from a results folder alone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from e2cfl.api.calls import Location, absolute, calling, concluded, parent_of_results, shown_by
from e2cfl.api.deployment import Series, outcome_of
from e2cfl.api.hosts import checked_plan
from e2cfl.api.simulation import run_simulation
from e2cfl.backends.hosts.backend import DeployOptions
from e2cfl.progress import Progress
from e2cfl.results.manifest import read_manifest
from e2cfl.results.run import Run
from e2cfl.results.simulation import SimulationEntry
from e2cfl.runs.recorded import NAME_ONE, recorded_app_confs, recorded_request, recorded_variables
from e2cfl.runs.rerun import differences, rebuild, warn_of_masks
from e2cfl.runs.resolve import Request
from e2cfl.scenario.load import draft_scenario


def rerun(
    results: Location | Run,
    *,
    output: Location | None = None,
    data: Sequence[Location] = (),
    local: bool = False,
    yes: bool = False,
    report: bool = True,
    check: bool = True,
    progress: Progress | None = None,
) -> Run:
    """Run again with the source, lock, settings and seed that the folder keeps. Hosts are then freed."""
    folder, progress = (
        absolute(results),
        shown_by(progress),
    )
    with calling("rerun", progress) as call:
        manifest = read_manifest(folder, NAME_ONE)
        warn_of_masks(manifest, progress)
        rebuilt = rebuild(folder, manifest, [absolute(each) for each in data], progress)
        request = replace(
            recorded_request(folder, manifest),
            folder=rebuilt.artifacts_dir,
            locked_by=folder,
            progress=progress,
        )
        parent = parent_of_results(folder, output)
        if manifest.simulation:
            run = run_simulation(_on_this_machine(request, manifest.simulation), parent, call, report=report)
            _compare(folder, run.folder, request)
            return concluded(run, run.status, f"the simulation in {run.folder} failed: {run.error}", check)
        scenario = draft_scenario(rebuilt.scenario_dir, recorded_variables(folder))
        request = replace(request, scenario=scenario, place="local" if local else request.place)
        options = DeployOptions(app_confs=recorded_app_confs(manifest), destroy=True, locked_by=folder)
        plan = checked_plan(request, options.app_confs, {})
        series = Series(
            request=request,
            plan=plan,
            options=options,
            parent=parent,
            yes=yes,
            report=report,
            first_repeat=manifest.repeat,
        )
        deployed = series.run(call)
        _compare(folder, deployed.results.folder, request)
        return outcome_of(deployed, check)


def _on_this_machine(request: Request, earlier: SimulationEntry) -> Request:
    """The GPUs and the cluster were those of another day, and perhaps of another machine."""
    assert request.locked_by
    options, has_lock = request.simulate, (request.locked_by / "flower" / "pylock.toml").exists()
    python = options.python if options.python and Path(options.python).exists() else None
    if not (python or has_lock):
        request.progress.warn("the results keep no lock, so the app's dependencies are resolved afresh")
    changes = dict.fromkeys(["engine", "address", "run_on", "workers_per_gpu"]) | {
        "parallel": 1,
        "python": python,
    }
    changes |= {"flwr": None if python or has_lock else earlier.flower or None}
    changes |= {"gpus": ("none",) if options.gpus == ("none",) else ("all",)}
    return replace(
        request,
        simulate=options.model_copy(update=changes),
        locked_by=request.locked_by if has_lock else None,
    )


def _compare(earlier: Path, later: Path, request: Request) -> None:
    lines = differences(earlier, later) or ["Neither recorded a metric or an output."]
    if request.seed is None:
        lines.append("The run had no seed, so whatever the app leaves to chance can differ.")
    request.progress.note("\n  ".join([f"Compared with {earlier.name}:", *lines]))
