"""Ctrl-C lands only where a command waits, so that it never cuts bookkeeping or a rollback in two."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

# Whoever insists this often gets their way at once.
_FORCE = 3


class _Gate:
    open = True
    pending = 0


def _on_signal(number: int, frame: FrameType | None) -> None:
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
        if is_main:
            _Gate.pending = 0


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
