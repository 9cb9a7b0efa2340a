"""Spares Flower's programs what a federation never uses: a database, `flwr chat`, and telemetry."""

import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from .patching import Patches

_TELEMETRY = "flwr.supercore.telemetry"


def patch_start(patches: Patches, release: dict[str, Any]) -> None:
    for module, name in (each.split(":") for each in release["unused_classes"]):
        if module not in sys.modules:
            sys.modules[module] = _placeholder(module, name)
    # Flower's HTTP client imports it on first use, and so would in each fork.
    import_module("httpcore")
    # Flower describes the machine for each event, with a subprocess, even when telemetry is off.
    if import_module(_TELEMETRY).FLWR_TELEMETRY_ENABLED != "1":
        patches.replace(_TELEMETRY, "create_event", lambda *_: "disabled")


def patch_late_imports(_patches: Patches, release: dict[str, Any], program: str) -> None:
    """Import what the program would as it starts, so that a standby process holds that too."""
    for module in [*release["late_imports"]["both"], *release["late_imports"][program]]:
        # uvicorn does without some of them.
        with suppress(ImportError):
            import_module(module)


def _placeholder(module: str, name: str) -> ModuleType:
    """Return a module with one class, which imports the real one if it is called after all."""

    def make(_: type, *arguments: Any, **keywords: Any) -> Any:
        if sys.modules[module] is placeholder:
            del sys.modules[module]
        return getattr(import_module(module), name)(*arguments, **keywords)

    placeholder = ModuleType(module)
    setattr(placeholder, name, type(name, (), {"__new__": make}))
    return placeholder
