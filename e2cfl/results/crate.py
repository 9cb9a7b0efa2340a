"""ro-crate-metadata.json: the results folder as an RO-Crate 1.1, in the Process Run Crate profile."""

import json
import os
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import quote

from e2cfl.results.manifest import Manifest
from e2cfl.system.files import write_atomically

CRATE = "ro-crate-metadata.json"
_PROFILE = "https://w3id.org/ro/wfrun/process/0.5"
_DESCRIPTIONS = {
    "manifest.json": "What ran, where, for how long, and how it ended",
    "metrics.jsonl": "A line of JSON for each round",
    "inputs/": "The files that the run started from",
    "flower/": "The lock of the app's environment, the checkpoint and Flower's logs",
    "logs/": "What the run printed",
}

Entity = dict[str, Any]


def write_crate(folder: Path, manifest: Manifest) -> None:
    parts = [_part(each) for each in sorted(folder.iterdir()) if each.name != CRATE and each.name[0] != "."]
    inputs: list[Entity] = [
        {"@id": quote(each.copied_to or "") or f"#{each.root}/{quote(each.path)}", "@type": "File"}
        | {"name": f"{each.root}/{each.path}", "sha256": each.sha256}
        for each in manifest.inputs
    ]
    copies = [each for each in inputs if each["@id"][0] != "#"]
    settings = [
        {"@id": f"#setting-{number}", "@type": "PropertyValue", "name": name, "value": json.dumps(value)}
        for number, (name, value) in enumerate(_settings(manifest).items())
    ]
    ended = (manifest.finished or manifest.started).isoformat()
    has_succeeded = manifest.status == "succeeded"
    graph: list[Entity] = [
        {
            "@id": CRATE,
            "@type": "CreativeWork",
            "conformsTo": {"@id": "https://w3id.org/ro/crate/1.1"},
            "about": {"@id": "./"},
        },
        {
            "@id": "./",
            "@type": "Dataset",
            "conformsTo": {"@id": _PROFILE},
            "name": f"{Path(manifest.scenario_dir).name} {folder.name}",
            "description": "The inputs and results of a run of e2cfl. `e2cfl rerun` runs it again.",
            "datePublished": ended,
            "license": "No licence is stated",
            "hasPart": _references([*parts, *copies]),
            "mentions": {"@id": "#run"},
        },
        {"@id": _PROFILE, "@type": "CreativeWork", "name": "Process Run Crate", "version": "0.5"},
        {"@id": "#e2cfl", "@type": "SoftwareApplication", "name": "e2cfl"}
        | {"softwareVersion": manifest.versions.get("e2cfl")},
        {
            "@id": "#run",
            "@type": "CreateAction",
            "name": f"Run {folder.name}",
            "description": shlex.join(manifest.command),
            "instrument": {"@id": "#e2cfl"},
            "startTime": manifest.started.isoformat(),
            "endTime": ended,
            "actionStatus": f"http://schema.org/{'Completed' if has_succeeded else 'Failed'}ActionStatus",
            "object": _references([*inputs, *settings]),
            "result": _references([each for each in parts if each["@id"] != "inputs/"]),
        },
        *parts,
        *inputs,
        *settings,
    ]
    context = ["https://w3id.org/ro/crate/1.1/context", "https://w3id.org/ro/terms/workflow-run/context"]
    write_atomically(folder / CRATE, json.dumps({"@context": context, "@graph": graph}, indent=1), mode=0o644)


def _part(path: Path) -> Entity:
    name = quote(os.fsencode(path.name)) + "/" * path.is_dir()
    described = {"description": _DESCRIPTIONS[name]} if name in _DESCRIPTIONS else {}
    return {"@id": name, "@type": "Dataset" if path.is_dir() else "File", "name": path.name, **described}


def _settings(manifest: Manifest) -> dict[str, Any]:
    values: dict[str, Any] = {"seed": manifest.trials[0].seed} if manifest.trials else {}
    values |= {f"git.{key}": value for key, value in manifest.git or ()}
    if simulation := manifest.simulation:
        values |= {"clients": simulation.clients}
        values |= {f"run_config.{key}": value for key, value in simulation.run_config.items()}
    for each in manifest.federations:
        prefix = f"{each.app_conf}." if each.app_conf else ""
        values |= {f"{prefix}run_config.{key}": value for key, value in each.whole_run_config.items()}
    return values


def _references(entities: list[Entity]) -> list[Entity]:
    return [{"@id": each["@id"]} for each in entities]
