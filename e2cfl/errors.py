"""Failures that users can act on. Any other exception is a bug."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class E2cflError(Exception):
    """What went wrong and, in `hint`, what to do about it."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        if hint:
            self.add_note(hint)

    @property
    def in_one_line(self) -> str:
        return "; ".join(filter(None, [self.message, self.hint]))


class ProviderError(E2cflError):
    """A provider refused, failed or did not answer in time."""


class HostsPaused(ProviderError):
    """A scheduler halted the hosts for so long that the work on them failed. They are still held."""


class UsageError(E2cflError):
    """Arguments that are wrong or contradict each other. `option` names the one to change."""

    def __init__(self, option: str, message: str, hint: str = "") -> None:
        super().__init__(f"{option}: {message}", hint)
        self.option, self.cause = option, message


class RunFailed(E2cflError):
    """A run or a sweep ended, and did not succeed. `result` is its `Run` or `Study`."""

    def __init__(self, message: str, result: Any) -> None:
        super().__init__(message)
        self.result = result


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C, raised again once the results are saved."""

    def __init__(self, result: Any) -> None:
        super().__init__("the work was interrupted; its results so far are in `result`")
        self.result = result


def cause_of(error: BaseException) -> str:
    """Say in one line what went wrong."""
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, E2cflError):
        return error.in_one_line
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        where = f" for {error.filename}" if error.filename else ""
        return f"this machine's disk has no room{where} ({error.strerror})"
    return str(error) if isinstance(error, OSError) else f"a bug in e2cfl: {error!r}"


def near_miss(word: str, known: Iterable[str], cutoff: float = 0.8) -> str | None:
    """The known word that `word` is most likely a misspelling of."""
    by_lower_case = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Iterable[str], most: int = 8) -> str:
    shown = list(names)
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggest(word: str, known: Iterable[str], label: str) -> str:
    """A hint such as "did you mean 'b'? Hosts: a, b"."""
    names = list(known)
    guess = near_miss(word, names, cutoff=0.7)
    return (f"did you mean '{guess}'? " if guess else "") + f"{label}: {listing(names) or 'none'}"
