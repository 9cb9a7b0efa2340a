"""The settings of an earlier run, for a command that resumes it or runs it again."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError
from e2cfl.flower.checkpoints import checkpoint_in, checkpoints_under, index_of, no_checkpoint
from e2cfl.masking import unmasked
from e2cfl.results.manifest import Manifest, read_manifest
from e2cfl.runtime.common import files
from e2cfl.runtime.common.simulation_request import SimulationOptions

NAME_ONE = "name a results folder, such as `simulate` or `deploy` prints"


@dataclass(frozen=True)
class EarlierSimulation:
    app_dir: Path
    options: dict[str, Any]
    overrides: dict[str, Any]
    seed: int | None
    python: str | None
    flwr: str | None
    hosts: dict[str, Any] | None
    """The devices and links, if it ran in virtual time."""
    run_on: Path | None


def earlier_simulation(results: Path, manifest: Manifest) -> EarlierSimulation:
    """Read its settings. Those of a deployment are read as a simulation of it would have them."""
    simulation, seed = manifest.simulation, manifest.trials[0].seed if manifest.trials else None
    noted = simulation.options if simulation else {}
    options = {each.name: noted[each.name] for each in fields(SimulationOptions) if each.name in noted}
    config = (
        simulation.run_config
        if simulation
        else manifest.federations[0].run_config
        if manifest.federations
        else {}
    )
    return EarlierSimulation(
        Path(manifest.artifacts_dir),
        options | ({"clients": simulation.clients, "engine": simulation.engine} if simulation else {}),
        {f"run_config.{key}": _unmasked(value) for key, value in config.items()},
        simulation.seed if simulation else seed,
        noted.get("python"),
        noted.get("flwr"),
        files.read(results / "flower" / "order.json").get("scenario") if simulation else None,
        Path(noted["run_on"]) if "run_on" in noted else None,
    )


def simulation_to_resume(results: Path, clients: int | None) -> EarlierSimulation:
    earlier = earlier_simulation(results, read_manifest(results, NAME_ONE))
    if not (file := checkpoint_in(results)):
        raise no_checkpoint(results)
    earlier.options["clients"] = before = index_of(file)["clients"]
    if clients not in (None, before):
        raise E2cflError(f"--resume: the checkpoint is of {before} clients", "leave --clients out")
    return earlier


def deployment_to_resume(results: Path) -> tuple[dict[str, Any], int | None, tuple[str, ...]]:
    """Return its overrides, its seed and its app_confs."""
    manifest = read_manifest(results, NAME_ONE)
    if not [index_of(file) for file in checkpoints_under(results)]:
        raise no_checkpoint(results)
    return earlier_deployment(manifest)


def earlier_deployment(manifest: Manifest) -> tuple[dict[str, Any], int | None, tuple[str, ...]]:
    first = manifest.trials[0] if manifest.trials else None
    overrides = {key: _unmasked(each) for key, each in first.overrides.items() if "." in key} if first else {}
    app_confs = dict.fromkeys(phase.app_conf for phase in manifest.phases if phase.name == "launch")
    return overrides, first.seed if first else None, tuple(filter(None, app_confs))


def _unmasked(value: Any) -> Any:
    return unmasked(value) if isinstance(value, str) else value
