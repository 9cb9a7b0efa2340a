"""Optional libraries."""

from importlib import import_module
from typing import Any

from e2cfl.errors import E2cflError


def import_extra(module: str, extra: str) -> Any:
    """Import a library that is installed only on request."""
    try:
        return import_module(module)
    except ImportError as error:
        hint = f"in e2cfl's folder, run: pip install '.[{extra}]'"
        raise E2cflError(
            f"this needs {module.partition('.')[0]}, which cannot be imported: {error}", hint
        ) from None
