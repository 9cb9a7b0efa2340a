"""Writes the Flower project whose components are those of `launcher`."""

import json
import re
from pathlib import Path
from typing import Any

from ..common import files

_MODULE = "e2cfl_launcher"
_SOURCE = """\
import json
from e2cfl_runtime.federation import launcher

settings = json.loads({settings!r})
server = launcher.server_app(settings)
client = launcher.client_app(settings)
"""


def write_launcher(folder: Path, app_file: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Write its module, and return its pyproject.toml's content.

    `settings` has `run_config`, `quorum`, `warm`, the server's file of `events`, and `app_file` unless each
    host has that in its bundle.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{_MODULE}.py").write_text(_SOURCE.format(settings=json.dumps(settings)))
    name = "-".join(["app", *re.findall(r"[a-z0-9]+", files.read(app_file)["name"].lower())])[:32]
    components = {"serverapp": f"{_MODULE}:server", "clientapp": f"{_MODULE}:client"}
    return {
        "project": {
            "name": name,
            "version": "1.0.0",
            "description": "Loads the app",
            "license": "GPL-3.0-or-later",
        },
        "tool": {"flwr": {"app": {"publisher": "e2cfl", "components": components}}},
    }
