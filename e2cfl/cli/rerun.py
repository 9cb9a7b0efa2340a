from dataclasses import replace
from pathlib import Path

import click

from e2cfl.backends.base import Trial
from e2cfl.backends.simulated.backend import SimulatedBackend
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.cli.failures import echo_err
from e2cfl.cli.simulate import conclude, parent_of_results
from e2cfl.flower.app import read_app
from e2cfl.results.manifest import Manifest, read_manifest
from e2cfl.results.names import new_results_folder
from e2cfl.runtime.common.simulation_request import SimulationOptions
from e2cfl.study.rerun import Rebuilt, differences, rebuild, warn_of_masks
from e2cfl.study.resuming import NAME_ONE, earlier_deployment, earlier_simulation

_FOLDER = click.Path(path_type=Path, exists=True, file_okay=False, resolve_path=True)


@click.command("rerun")
@click.argument("results", type=_FOLDER)
@click.option(
    "-o", "--output", type=options.FOLDER, metavar="DIR", help="Where the new results folder is made."
)
@click.option(
    "--data", multiple=True, type=_FOLDER, metavar="DIR", help="Look here for files too large to keep."
)
@click.option("--local", is_flag=True, help="Rehearse a deployment on this machine.")
@options.yes_option
def command(results: Path, output: Path | None, data: tuple[Path, ...], local: bool, yes: bool) -> None:
    """Run again with the source, lock, settings and seed that RESULTS keeps, and say how the figures differ.

    Prints the new results folder, which is made here by default. Hosts are freed at the end.
    """
    display, manifest = Display(), read_manifest(results, NAME_ONE)
    warn_of_masks(manifest, display)
    rebuilt = rebuild(results, manifest, data, display)
    parent = parent_of_results(results, output)
    if manifest.simulation:
        _simulate(results, manifest, rebuilt, parent, display)
    else:
        _deploy(results, manifest, rebuilt, parent, display, local or manifest.rehearsal, yes)


def _simulate(results: Path, manifest: Manifest, rebuilt: Rebuilt, parent: Path, display: Display) -> None:
    earlier, app = earlier_simulation(results, manifest), read_app(rebuilt.artifacts_dir)
    python = earlier.python if earlier.python and Path(earlier.python).exists() else None
    locked_by = results if (results / "flower" / "pylock.toml").exists() else None
    if not (python or locked_by):
        display.warn("the results keep no lock, so the app's dependencies are resolved afresh")
    assert manifest.simulation
    flwr = None if python or locked_by else manifest.simulation.flower or None
    # The GPUs and the cluster were those of another day, and perhaps of another machine.
    chosen = SimulationOptions(**earlier.options)
    chosen = replace(
        chosen, engine="local", address=None, gpus=[] if chosen.gpus == [] else None, workers_per_gpu=None
    )
    with SimulatedBackend(app, chosen, display, python, flwr, locked_by, earlier.hosts) as backend:
        trial = Trial(new_results_folder(parent), app.folder, overrides=earlier.overrides, seed=earlier.seed)
        new = backend.run(trial, display).results
    _compare(results, new.folder, earlier.seed)
    conclude(new)


def _deploy(
    results: Path,
    manifest: Manifest,
    rebuilt: Rebuilt,
    parent: Path,
    display: Display,
    local: bool,
    yes: bool,
) -> None:
    from dotenv import dotenv_values

    from e2cfl.backends.hosts.backend import DeployOptions, deploy
    from e2cfl.cli.ending import exit_unless_succeeded
    from e2cfl.cli.provisioning import TerminalCallbacks, checked_plan

    overrides, seed, app_confs = earlier_deployment(manifest)
    variables = {name: value or "" for name, value in dotenv_values(results / "inputs" / "e2c_env").items()}
    flags = {"local": local, "variables": variables, "overrides": overrides, "locked_by": results}
    plan, artifacts = checked_plan(rebuilt.scenario_dir, rebuilt.artifacts_dir, app_confs, flags, display)
    chosen = DeployOptions(app_confs, destroy=True, ansible=options.ansible_options(), locked_by=results)
    trial = Trial(parent, artifacts, plan.scenario, overrides, seed, manifest.repeat)
    run = deploy(plan, trial, chosen, display, TerminalCallbacks(yes))
    _compare(results, run.results.folder, seed)
    exit_unless_succeeded(run)


def _compare(earlier: Path, later: Path, seed: int | None) -> None:
    lines = differences(earlier, later) or ["Neither recorded a metric or an output."]
    lines += ["The run had no seed, so whatever the app leaves to chance can differ."] * (seed is None)
    echo_err("\n  ".join([f"Compared with {earlier.name}:", *lines]))
