"""The spec that a results folder records: to resume that run, to run it again, or to compare with it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from e2cfl.errors import E2cflError, listing
from e2cfl.flower.checkpoints import checkpoints_under, index_of
from e2cfl.results.manifest import Manifest, TrialEntry
from e2cfl.runs.dependence import changed_files
from e2cfl.runs.libraries import kept_libraries, named_libraries
from e2cfl.runs.resolve import Request
from e2cfl.runs.spec import RunSpec, settings_of, simulated_settings, within
from e2cfl.runtime.common import files
from e2cfl.runtime.common.formats.packed_traces import Periods, pack
from e2cfl.scenario.flower import MessageCosts
from e2cfl.scenario.simulation import SimulateSection
from e2cfl.scenario.study import Place, Settings
from e2cfl.system.files import digest
from e2cfl.system.masking import MASK, current_secrets, unmasked

NAME_ONE = "name a results folder, such as `simulate` or `deploy` prints"
_OPTIONS_OF_0_1 = {"client_seconds": "client_timeout", "worker_bytes": "worker_memory"}
_COSTS_OF_0_1 = {
    "server": 0.037,
    "server_per_megabyte": 0.00003,
    "client": 0.036,
    "client_per_megabyte": 0.012,
}


def recorded_request(folder: Path, manifest: Manifest) -> Request:
    """Return what would give that run again, but for its scenario, which the caller reads."""
    trial = manifest.trials[0] if manifest.trials else TrialEntry(backend="")
    place: Place = "local" if manifest.rehearsal else "deploy"
    overrides = {key: value for key, value in trial.overrides.items() if "." in key}
    request = Request(place=place, folder=Path(manifest.artifacts_dir), seed=trial.seed)
    if simulation := manifest.simulation:
        options = {_OPTIONS_OF_0_1.get(key, key): value for key, value in simulation.options.items()}
        options = {key: options[key] for key in options.keys() & SimulateSection.model_fields.keys()}
        options |= {"single_process": False, "pdb": False, "calibration": None, "node_config": None}
        options["gpus"] = "none" if options.get("gpus") == [] else options.get("gpus")
        options["address"] = None if options.get("run_on") else options.get("address")
        if trial.settings is None and options.get("quorum") == 1:
            # In release 0.1 that was the default.
            options["quorum"] = None
        overrides = within("run_config", simulation.run_config) | {"clients": simulation.clients}
        order = files.read(folder / "flower" / "order.json")
        section = SimulateSection.model_validate(options)
        request = replace(
            request,
            place="simulate",
            seed=simulation.seed,
            simulate=section,
            virtual_hosts=_upgraded(order.get("scenario"), simulation.clients),
            node_configs=_unmasked(order.get("node_configs")),
            client_files=order.get("client_files"),
        )
    overrides = {
        key: unmasked(value) if isinstance(value, str) else value for key, value in overrides.items()
    }
    # A secret that is not known here falls back to the app's default, which may be the very same.
    return replace(request, overrides={key: each for key, each in overrides.items() if MASK not in str(each)})


def _upgraded(hosts: dict[str, Any] | None, clients: int) -> dict[str, Any] | None:
    """Say in today's terms what release 0.1 took for granted."""
    if not hosts or "costs" in hosts:
        return hosts
    for kind in hosts["kinds"].values():
        if traces := (kind or {}).get("availability", {}).get("traces"):
            length = max(end for periods in traces for _, end in periods)
            kind["availability"] = pack(
                Periods([start for start, _ in each], [end for _, end in each], length)
                for each in traces[:clients]
            )
    tcp = "cubic" if hosts.pop("backs_off") else "bbr"
    return hosts | {"tcp": tcp, "costs": _COSTS_OF_0_1}


def _unmasked(configs: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
    return configs and [
        {key: unmasked(value) if isinstance(value, str) else value for key, value in each.items()}
        for each in configs
    ]


def recorded_app_confs(manifest: Manifest) -> tuple[str, ...]:
    return tuple(dict.fromkeys(p.app_conf for p in manifest.phases if p.name == "launch" and p.app_conf))


def recorded_variables(folder: Path) -> dict[str, str]:
    return {name: value or "" for name, value in dotenv_values(folder / "inputs" / "e2c_env").items()}


def recorded_settings(folder: Path, manifest: Manifest, trial: TrialEntry | None) -> Settings:
    """Return its `RunSpec.settings`. Release 0.1 kept them in several places."""
    if trial and trial.settings is not None:
        return trial.settings
    request, libraries = recorded_request(folder, manifest), kept_libraries(folder)
    if simulation := manifest.simulation:
        config = {key: request.overrides[f"run_config.{key}"] for key in simulation.run_config}
        # Its scenario could state neither, so it stands for one that still does not.
        unstated = {"tcp": "cubic", "costs": MessageCosts.model_construct().model_dump()}
        hosts = request.virtual_hosts and request.virtual_hosts | unstated
        own = simulated_settings(simulation.clients, config, request.simulate, hosts)
        libraries = [named_libraries(python)] if (python := request.simulate.python) else libraries
    else:
        own = (trial.overrides if trial else {}) | within("variables", recorded_variables(folder))
    return settings_of(request.place, request.seed, digest(libraries), own)


def recorded_identities(folder: Path, manifest: Manifest) -> set[str]:
    trial = manifest.trials[0]
    if trial.settings is not None:
        return {str(trial.fingerprint)}
    settings = recorded_settings(folder, manifest, trial)
    # Release 0.1 did not note whether a quorum of 1 was asked for.
    return {digest(settings), digest({"quorum": 1} | settings)}


def changes_since(
    folder: Path, manifest: Manifest, spec: RunSpec, resumes_anyway: bool
) -> list[dict[str, Any]]:
    """Return the `changes` of a run that resumes that one. Refuse what would make it another run."""
    trial = manifest.trials[0] if manifest.simulation else manifest.trial(spec.app_conf)
    before, now = recorded_settings(folder, manifest, trial), spec.settings
    now = current_secrets().mask_values(now)
    settings = {
        key: [before.get(key), now.get(key)] for key in before | now if before.get(key) != now.get(key)
    }
    changed = changed_files(manifest, spec.files, now)
    # Editing the scenario is how a deployment is given more rounds, or other machines.
    code = [name.removeprefix("artifacts/") for name in changed if not name.startswith("scenario/")]
    if spec.scenario and spec.scenario.folder == spec.files.folder:
        code = [name for name in code if spec.files.folder / name not in spec.files.parsed]
    code += ["the app's libraries"] if "libraries" in settings else []
    lacks = [each for file in checkpoints_under(folder) for each in index_of(file)["lacks"]]
    if code and not resumes_anyway:
        message = (
            f"{listing(code, 4)} changed since {folder.name}, so its rounds and the next would not be one run"
        )
        raise E2cflError(message, "undo that; or give --resume-anyway, and the results record both versions")
    if lacks and not resumes_anyway:
        message = f"the checkpoint lacks {lacks[0]}, so the run would differ from one that was left alone"
        raise E2cflError(
            message, "run it from the start; or give --resume-anyway, and the results record that"
        )
    change: dict[str, Any] = {"resumes": str(folder), "files": changed, "settings": settings}
    own = [change | ({"lacks": lacks} if lacks else {})] if changed or settings or lacks else []
    return [*(trial.changes if trial else []), *own]
