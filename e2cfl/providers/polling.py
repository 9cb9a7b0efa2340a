"""Polling with a deadline."""

import time
from collections.abc import Iterator

from e2cfl.system import parallel


def polls(seconds: float, longest_pause: float, first_pause: float = 0.05) -> Iterator[None]:
    """Yield at once, then after ever longer pauses, and a last time when `seconds` have passed."""
    started = time.monotonic()
    paused, pause = 0.0, first_pause
    yield
    while (left := seconds - max(paused, time.monotonic() - started)) > 0:
        parallel.pause(min(pause, left))
        paused += pause
        pause = min(pause * 2, longest_pause)
        yield
