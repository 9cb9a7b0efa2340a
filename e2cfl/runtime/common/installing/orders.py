"""The orders that a host takes before it has a Python that could import `protocol`."""

from __future__ import annotations

from typing import Any, NamedTuple


class EnvironmentOrder(NamedTuple):
    cache: str
    uv: dict[str, Any]
    python: dict[str, Any]
    name: str
    summary: str
    lock: str
    own: list[str]


class InstallOrder(NamedTuple):
    python: str | None
    installation: dict[str, Any] | None
    """An `EnvironmentOrder`, unless the user has named a `python`."""
    filters: bool
    is_client: bool
    per_gpu: int | None
    needs_gpu: bool
