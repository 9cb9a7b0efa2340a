"""Paths that a user's files name, which lie elsewhere once those files have been sent to another machine."""

import json
import os
from functools import cache
from pathlib import Path

VARIABLE = "E2CFL_RELOCATION"
"""Names a JSON file with `root`, below which each path has its old name; `paths`, as in `looked_up`; and
`typed_in`, the folder that the user was in."""

looked_up: dict[str, str] = {}
"""Each path that this process has found, by its folder and the text that names it."""


def located(folder: Path, written: str) -> Path:
    """Find a path that a file in that folder names."""
    key = f"{original(folder)}\n{written}"
    root, paths = _relocation()
    if key in paths:
        return Path(root + paths[key])
    looked_up[key] = str((folder / Path(written).expanduser()).resolve())
    return Path(looked_up[key])


def working_folder() -> Path:
    """Return the folder in which the user typed the command."""
    file = os.environ.get(VARIABLE)
    return Path(_relocation()[0] + json.loads(Path(file).read_bytes())["typed_in"]) if file else Path.cwd()


def original(path: Path) -> Path:
    """Return the name that it has on the user's own machine."""
    root = _relocation()[0]
    return Path("/", path.relative_to(root)) if root and path.is_relative_to(root) else path


def without_relocation(value: object) -> str:
    """Return it as JSON, with each path as it is named on the user's own machine."""
    return json.dumps(value, sort_keys=True).replace(f'"{_relocation()[0]}/', '"/')


@cache
def _relocation() -> tuple[str, dict[str, str]]:
    if not (file := os.environ.get(VARIABLE)):
        return "", {}
    content = json.loads(Path(file).read_bytes())
    return content["root"], content["paths"]
