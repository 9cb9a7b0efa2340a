"""Stopping a host's part of the federation, and listing what is worth fetching."""

import json
import os
import shutil
import zipfile
from pathlib import Path

from ..common.app.contents import RESERVED_NAMES
from ..common.app.working_folder import withdraw_files
from ..common.files import read, say, write
from ..common.flower_release import has_speedup, version
from ..common.formats.checkpoint_file import CHECKPOINT
from ..common.formats.client_metrics import CLIENT_METRICS
from ..common.host.hardware import describe_machine
from ..protocol import KEEP_LOADED_VARIABLE, CollectOrder, ServerOrder, parse
from . import cli_flags, daemons, firewall
from .home import Home

# Fetching a file takes two round trips, and unpacking an archive takes about as long as a dozen of those.
_MOST_SINGLE_FILES, _SMALL_BYTES = 16, 2**20


def stop(home: Home) -> None:
    daemons.stop(home.folder, with_standby=not os.environ.get(KEEP_LOADED_VARIABLE))
    firewall.remove(home)
    for earlier in [*home.folder.glob("bundle-*"), *home.folder.glob("runtime-*")]:
        if earlier.name not in (home.bundle.name, home.runtime.name):
            shutil.rmtree(earlier)


def collect(home: Home, order: CollectOrder) -> None:
    """Print the files by their names in the results, and the outputs that a complete run did not write."""
    files: dict[str, Path] = {}
    missing: list[str] = []
    notes = [home.notes]
    for side in (home.clients, home.server):
        # A deployment that failed before its launch must not bring back the last one's model.
        if not side.order.exists() or read(side.closed).get("results", order.results) != order.results:
            continue
        write(side.closed, {"results": order.results})
        files |= {f"flower/{log.name}": log for log in sorted(side.logs.iterdir()) if log.stat().st_size}
        notes.append(side.notes)
        if side is home.clients and read(side.order).get("node_configs"):
            files[f"flower/data-{order.host}.json"] = home.data_record
        if side is home.server:
            files["flower/federation.json"] = _describe(home)
            for name in ("metrics.jsonl", f"flower/{CHECKPOINT}", f"flower/{CLIENT_METRICS}"):
                if (file := side.folder / Path(name).name).exists():
                    files[name] = file
            withdraw_files(side.work)
            for pattern in order.outputs:
                found = _outputs(side.work, pattern)
                files |= found
                if not found and read(side.verdict).get("failure") == "":
                    missing.append(pattern)
    if told := b"".join(file.read_bytes() for file in notes if file.exists()):
        files[f"flower/notes-{order.host}.jsonl"] = joined = home.folder / "all-notes.jsonl"
        joined.write_bytes(told)
    small = {name: file for name, file in files.items() if file.stat().st_size < _SMALL_BYTES}
    if len(small) > _MOST_SINGLE_FILES:
        files = {name: files[name] for name in files if name not in small}
        files[order.archive] = home.folder / "results.zip"
        with zipfile.ZipFile(files[order.archive], "w", strict_timestamps=False) as archive:
            for name, file in small.items():
                archive.write(file, name)
    say(json.dumps({"files": {name: str(file) for name, file in files.items()}, "missing": missing}))


def _outputs(work: Path, pattern: str) -> dict[str, Path]:
    # A file's own name may look like a pattern.
    matches = [work / pattern] if (work / pattern).exists() else work.glob(pattern)
    files = [file for match in matches for file in [match, *match.glob("**/*")] if file.is_file()]
    names = {file.relative_to(work): file for file in sorted(files)}
    return {
        f"flower/outputs/{name}" if name.parts[0] in RESERVED_NAMES else str(name): names[name]
        for name in names
    }


def _describe(home: Home) -> Path:
    order, file = parse(ServerOrder, read(home.server.order)), home.server.folder / "federation.json"
    run_config = read(home.server.ready).get("run_config", {})
    values = {
        "flower": version(),
        "warm": order.warm and has_speedup("supernode"),
        "tls": not order.insecure,
        "firewall": order.firewall,
        "tunnel": order.tunnel,
        "superlink": cli_flags.endpoint(order.address, order.port),
        "run_config": run_config,
        "whole_run_config": read(home.app_file)["defaults"] | run_config,
        "hardware": {order.host: describe_machine()}
        | {host: each.machine for host, each in order.by_host.items()},
        "nodes": [
            {"partition": number, "host": host, "gpu": gpu} for number, (host, gpu) in enumerate(order.nodes)
        ],
    }
    write(file, values)
    return file
