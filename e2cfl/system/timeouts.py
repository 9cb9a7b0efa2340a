"""Waits whose length a user, or a test, can set."""

import os

from e2cfl.errors import E2cflError

_DEFAULTS = {"E2C_REACH_SECONDS": 15, "E2C_SILENCE_SECONDS": 60}
KEEPALIVES = 6


def seconds(variable: str) -> int:
    value = os.environ.get(variable, "").strip() or str(_DEFAULTS[variable])
    if not value.isdecimal():
        raise E2cflError(f"{variable} is {value!r}", "set it to a whole number of seconds")
    return int(value)


def check() -> None:
    """Refuse a wrong value now, and not once the hosts are rented."""
    for variable in _DEFAULTS:
        seconds(variable)


def keepalive_seconds() -> int:
    return max(seconds("E2C_SILENCE_SECONDS") // KEEPALIVES, 1)
