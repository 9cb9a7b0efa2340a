"""Federated-learning experiments across providers. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from e2cfl.errors import E2cflError, RunFailed, RunInterrupted
from e2cfl.version import __version__

if TYPE_CHECKING:
    from e2cfl.api.deployment import deploy as deploy
    from e2cfl.api.reports import load as load
    from e2cfl.api.reports import report as report
    from e2cfl.api.reruns import rerun as rerun
    from e2cfl.api.simulation import simulate as simulate
    from e2cfl.api.sweeps import sweep as sweep
    from e2cfl.api.validation import validate as validate
    from e2cfl.api.watching import Status as Status
    from e2cfl.api.watching import status as status
    from e2cfl.api.watching import stop as stop
    from e2cfl.api.watching import wait as wait
    from e2cfl.results.run import Run as Run
    from e2cfl.results.study import Study as Study

# Each is imported at first use, so that `e2cfl --help` stays quick.
_MODULES = {
    "deploy": "api.deployment",
    "load": "api.reports",
    "report": "api.reports",
    "rerun": "api.reruns",
    "simulate": "api.simulation",
    "sweep": "api.sweeps",
    "validate": "api.validation",
    "status": "api.watching",
    "wait": "api.watching",
    "stop": "api.watching",
    "Status": "api.watching",
    "Run": "results.run",
    "Study": "results.study",
    "Display": "cli.display",
}
__all__ = ["E2cflError", "RunFailed", "RunInterrupted", "__version__"]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'e2cfl' has no attribute {name!r}")
    return getattr(import_module(f"e2cfl.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
