"""Keeps a trial's own lines off the screen, and shows each warning once."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy

from e2cfl.errors import listing
from e2cfl.progress import Progress


class TrialProgress(Progress):
    def __init__(self, shown: Progress) -> None:
        self._shown, self._warnings, self._is_alone = shown, set[str](), False
        self._trial = ""

    def of(self, trial: str) -> "TrialProgress":
        own = copy(self)
        own._trial = trial
        return own

    def show_running(self, names: Sequence[str]) -> None:
        self._is_alone = len(names) == 1
        self._shown.waiting(listing(names, 2))

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        self.waiting(title)
        yield

    def waiting(self, detail: str) -> None:
        if self._is_alone:
            self._shown.waiting(detail)

    def warn(self, text: str) -> None:
        summary = text.partition("\n")[0]
        # Trials give the same few warnings, each with numbers of its own.
        if (key := re.sub(r"\d+|s\b", "", summary)) not in self._warnings:
            self._warnings.add(key)
            self._shown.warn(f"{self._trial}: {summary}")
