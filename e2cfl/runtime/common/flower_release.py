"""The installed release of Flower: its version, its programs, and the speed-ups that are tested on it."""

import functools
import sys
from collections.abc import Callable
from importlib import import_module, util
from pathlib import Path
from typing import Any

from .errors import RunError

OFFLINE = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}

_SPEEDUPS = f"{str(__package__).rpartition('.')[0]}.speedups"


@functools.cache
def version() -> str:
    """Read it from a folder's name. Importing `metadata` would double the time of a host's short commands."""
    for folder in sys.path:
        for found in Path(folder).glob("flwr-*.dist-info"):
            return found.stem.removeprefix("flwr-")
    raise RunError(f"{sys.executable} has no Flower: install flwr there, or name no Python")


def series() -> tuple[int, ...]:
    return tuple(map(int, version().split(".")[:2]))


@functools.cache
def load_program(name: str) -> Callable[[], Any]:
    """Return the function behind one of Flower's commands."""
    from importlib import metadata

    (entry,) = metadata.distribution("flwr").entry_points.select(group="console_scripts", name=name)
    main: Callable[[], Any] = entry.load()
    return main


def run_program(program: Callable[[], Any], command: list[str]) -> None:
    """Run it in this process, and return where it would exit."""
    sys.argv = command
    try:
        program()
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            sys.stderr.write(f"{stop.code}\n")


def has_speedup(name: str) -> bool:
    return bool(util.find_spec(_SPEEDUPS)) and name in import_module(_SPEEDUPS).tested_speedups()


def untested_release() -> str:
    return (
        f"e2cfl's speed-ups are not tested on Flower {version()}, so its rounds will be slower: "
        "by seconds each, on hosts and in virtual time"
    )


def speed_up(name: str, *arguments: Any) -> Any:
    """Apply a speed-up if there is one, and return what it gives or else None. No result may depend on it."""
    return import_module(_SPEEDUPS).apply(name, *arguments) if has_speedup(name) else None


def forget_working_folder() -> None:
    """Stop searching it for modules, as `python -m` does: its files would shadow installed ones."""
    if sys.path[0] == str(Path.cwd()):
        del sys.path[0]
