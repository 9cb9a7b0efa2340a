"""Ctrl-C lands only where a command waits, so that it never cuts bookkeeping or a rollback in two."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

# Whoever insists this often gets their way at once.
_FORCE = 3
# `timeout` signals a command and then its whole group, and a key that is held down repeats.
_BURST_SECONDS = 0.5


class _Gate:
    open = True
    pending = 0
    last_signal: float | None = None


def _on_signal(number: int, frame: FrameType | None) -> None:
    last, _Gate.last_signal = _Gate.last_signal, time.monotonic()
    # A second interruption abandons results, so it must come from a person.
    if last is not None and (number != signal.SIGINT or _Gate.last_signal < last + _BURST_SECONDS):
        return
    _Gate.pending += 1
    if _Gate.open or _Gate.pending >= _FORCE:
        _Gate.pending = 0
        raise KeyboardInterrupt


@contextmanager
def handled() -> Iterator[None]:
    """Handle Ctrl-C in the block, and count a closed terminal and a cancelled CI job as one too."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
    if is_main and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, _on_signal) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if is_main and before[signal.SIGINT] is not _on_signal:
            _Gate.pending, _Gate.last_signal = 0, None


@contextmanager
def _gate(is_open: bool) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        # Signals reach the main thread alone.
        yield
        return
    before = _Gate.open
    try:
        _Gate.open = is_open
        if is_open and _Gate.pending:
            _Gate.pending = 0
            raise KeyboardInterrupt
        yield
    finally:
        _Gate.open = before


def deferred() -> AbstractContextManager[None]:
    """Make Ctrl-C wait for the next `allowed` block."""
    return _gate(False)


def allowed() -> AbstractContextManager[None]:
    return _gate(True)


def as_now() -> AbstractContextManager[None]:
    """A block that treats Ctrl-C as the caller does at this moment."""
    return _gate(_Gate.open)
