"""The only code that touches Flower's internals. Without it every run is correct, and slower."""

import functools
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from ..common.flower_release import series
from .patching import Patches


@functools.cache
def _release() -> dict[str, Any]:
    # Flower brings tomli.
    toml = import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")
    table = toml.loads(Path(__file__).with_name("versions.toml").read_text())
    return dict(table.get("{}.{}".format(*series()), {}))


def tested_speedups() -> list[str]:
    return list(_release().get("speedups", []))


def apply(name: str, *arguments: Any) -> Any:
    """Apply all of a speed-up's patches or, if one does not match, none."""
    module = "federation" if name.startswith(("super", "server", "client")) else "simulation"
    module = name if name == "late_imports" else module
    patches = Patches()
    try:
        return getattr(import_module(f".{module}", __package__), f"patch_{name}")(
            patches, _release(), *arguments
        )
    except Exception as error:
        patches.undo()
        sys.stderr.write(f"e2cfl: the speed-up '{name}' does not match this Flower, and is off: {error!r}\n")
        return None
