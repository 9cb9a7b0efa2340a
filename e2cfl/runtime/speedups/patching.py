"""Changing another library's code for this process only, in a way that can be undone."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

Call = Callable[..., Any]


class Patches:
    """An owner is an object, or a name such as `package.module:Class`. What is replaced must exist."""

    def __init__(self) -> None:
        self._originals: list[tuple[Any, str, Any]] = []

    def replace(self, owner: Any, name: str, value: Any) -> None:
        owner = _resolved(owner)
        self._originals.append(
            (
                owner,
                name,
                inspect.getattr_static(owner, name) if inspect.isclass(owner) else getattr(owner, name),
            )
        )
        setattr(owner, name, value)

    def around(self, owner: Any, name: str, wrapper: Call) -> None:
        """Turn calls of `owner.name(...)` into `wrapper(original, ...)`."""
        original = getattr(_resolved(owner), name)

        @functools.wraps(original)
        def wrapped(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(original, *arguments, **keywords)

        self.replace(owner, name, wrapped)

    def after(self, owner: Any, name: str, observer: Call) -> None:
        """Follow calls of `owner.name(...)` with `observer(...)`."""

        def observed(original: Call, /, *arguments: Any, **keywords: Any) -> Any:
            result = original(*arguments, **keywords)
            observer(*arguments, **keywords)
            return result

        self.around(owner, name, observed)

    def substitute(self, user: str, library: str, **members: Call) -> None:
        """Let one module see other members in a library that it imported."""
        self.replace(user, library, SimpleNamespace(**{**vars(getattr(_resolved(user), library)), **members}))

    def undo(self) -> None:
        while self._originals:
            setattr(*self._originals.pop())


def _resolved(owner: Any) -> Any:
    return resolve_name(owner) if isinstance(owner, str) else owner


_told: set[str] = set()


@contextmanager
def falling_back(shortcut: str, *faults: type[BaseException]) -> Iterator[None]:
    """Leave the block at such a fault, for Flower's own way. The log says so, once for each process."""
    try:
        yield
    except faults as error:
        if shortcut not in _told:
            _told.add(shortcut)
            sys.stderr.write(f"e2cfl: the shortcut for {shortcut} failed, so this is slower: {error!r}\n")
