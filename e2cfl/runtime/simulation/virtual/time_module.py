"""Gives the ServerApp and its strategy the virtual time, when they ask Python's `time` module."""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

_STRATEGIES = ("flwr.serverapp.strategy", "flwr.server.strategy", "e2cfl_runtime.strategies")


class VirtualTime(Protocol):
    def now(self) -> float: ...
    def sleep(self, seconds: float) -> None: ...


class TimeModule:
    """Libraries and other threads keep the real time, since they wait for real things."""

    def __init__(self, app_folder: str) -> None:
        """Make it before any import, since a module may keep `from time import sleep`."""
        self._app_folder = app_folder
        self._source: VirtualTime | None = None
        self._real: dict[str, Any] = {}
        self._thread = threading.get_ident()
        self._replace("sleep", lambda source, seconds: source.sleep(seconds))
        began = time.time()
        self._replace("time", lambda source: began + source.now())
        for name in ("monotonic", "perf_counter"):
            self._replace(name, lambda source: source.now())
        os.register_at_fork(after_in_child=self._restore)

    def follow(self, source: VirtualTime | None) -> None:
        self._source = source

    def _restore(self) -> None:
        """Give a worker the real functions, which a compiler such as PyTorch's knows."""
        self._source = None
        vars(time).update(self._real)

    def _replace(self, name: str, virtual: Callable[..., Any]) -> None:
        real = self._real[name] = getattr(time, name)

        def either(*arguments: Any) -> Any:
            if self._source and threading.get_ident() == self._thread:
                caller = sys._getframe(1).f_globals
                if _is_the_apps(caller.get("__name__") or "", caller.get("__file__") or "", self._app_folder):
                    return virtual(self._source, *arguments)
            return real(*arguments)

        # A plain function would become a method, where a class keeps it as an attribute.
        setattr(time, name, functools.update_wrapper(functools.partial(either), real))


@functools.cache
def _is_the_apps(module: str, file: str, app_folder: str) -> bool:
    is_inside = Path(file).is_relative_to(app_folder) and "site-packages" not in Path(file).parts
    return is_inside or module.startswith(_STRATEGIES)
