"""Gives a host the app's environment, and the `control` script. It runs under the host's own Python."""

from __future__ import annotations

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from ..common.errors import RunError
from ..common.files import say
from ..common.installing.environment import activation, make_environment
from ..common.installing.orders import EnvironmentOrder, InstallOrder
from . import system
from .home import BUNDLE_VARIABLE, Home

_HAS_FLOWER = "from importlib.metadata import version; version('flwr')"


def install(home: Home, order: InstallOrder) -> None:
    if home.notes.exists():
        home.notes.unlink()
    if order.filters and not system.find("nft"):
        try:
            system.install_package("nftables")
        except RunError as error:
            hint = "Install nftables, or set `firewall: false` if something else keeps strangers out."
            raise RunError(f"{error}\n{hint}") from None
    if order.installation:
        environment = make_environment(EnvironmentOrder(**order.installation), say)
    else:
        environment = {"python": _named_python(str(order.python)), "packages": None}
    variables = activation(environment, home.runtime, {})
    exports = "".join(
        f'export {name}={shlex.quote(variables[name])}"${{{name}:+:${name}}}"\n' for name in variables
    )
    exports += f"export {BUNDLE_VARIABLE}={shlex.quote(str(home.bundle))}\n"
    # uv compiles nothing, so with this set each of Flower's processes would compile it again.
    exports += "" if order.python else "unset PYTHONDONTWRITEBYTECODE\n"
    words = " ".join(map(shlex.quote, [str(environment["python"]), "-m", str(__package__), str(home.folder)]))
    control = home.folder / "control.new"
    control.write_text(f'#!/bin/sh\n{exports}cd / && exec {words} "$@"\n')
    control.chmod(0o700)
    control.replace(home.folder / "control")


def _named_python(name: str) -> str:
    python = shutil.which(str(Path(name).expanduser()))
    if not python or subprocess.run([python, "-c", _HAS_FLOWER], capture_output=True, timeout=120).returncode:
        raise RunError(f"{name} is no Python that has Flower: correct `python`, or remove it")
    # Not resolved: a venv's Python is a link out of it.
    return str(Path(python).absolute())


if __name__ == "__main__":
    try:
        install(Home(Path(sys.argv[1])), InstallOrder(**json.load(sys.stdin)))
    except (RunError, OSError, subprocess.TimeoutExpired) as error:
        sys.exit(str(error))
