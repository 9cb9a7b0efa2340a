"""Imports what Flower's programs would import as they start, so that a standby process holds that too."""

from contextlib import suppress
from importlib import import_module
from typing import Any

from .patching import Patches


def patch_late_imports(_patches: Patches, release: dict[str, Any], program: str) -> None:
    for module in [*release["late_imports"]["both"], *release["late_imports"][program]]:
        # uvicorn does without some of them.
        with suppress(ImportError):
            import_module(module)
