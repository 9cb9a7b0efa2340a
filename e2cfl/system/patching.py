"""Replacing a part of a library, with a check that the part is still there."""

import inspect
from typing import Any

from e2cfl.errors import E2cflError


def patch(owner: object, name: str, new: object, parameters: str = "") -> Any:
    """Replace the attribute and return the old value, which must start with these `parameters`."""
    old = getattr(owner, name, None)
    expected = parameters.split()
    if old is None or (expected and list(inspect.signature(old).parameters)[: len(expected)] != expected):
        raise mismatch(f"{getattr(owner, '__name__', type(owner).__name__)}.{name}")
    setattr(owner, name, new)
    return old


def mismatch(what: str) -> E2cflError:
    hint = "install e2cfl again, for the releases that it was tested with; `pip check` shows which differ"
    return E2cflError(f"{what} is not as e2cfl expects", hint)
