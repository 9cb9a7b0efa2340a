"""The command that is at work, and its global options."""

import os
from contextvars import ContextVar

words: ContextVar[tuple[str, ...]] = ContextVar("words", default=())
"""As a manifest and a deployment's lock name it."""


def switch(name: str) -> bool:
    """Read a global option, from the command line or from `E2C_<NAME>`."""
    return os.environ.get(f"E2C_{name.upper()}", "").strip().lower() in ("1", "true", "t", "yes", "y", "on")
