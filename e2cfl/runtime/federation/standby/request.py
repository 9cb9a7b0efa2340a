"""What a standby process is asked to start, and what it answers."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..home import BUNDLE_VARIABLE, Home

if TYPE_CHECKING:
    from ...protocol import FederationOrder

MESSAGE_BYTES = 2**20

Role = Literal["server", "client"]

# These differ at each login or with each edit of the app, and say nothing to a library.
_PASSING_VARIABLES = (
    *("SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "SSH_AUTH_SOCK", "XDG_SESSION_ID", "OLDPWD"),
    BUNDLE_VARIABLE,
)
_INHERITED = ("Umask", "Uid", "Gid", "Groups", "Cpus_allowed", "Mems_allowed")
_MOST_LOAD_SECONDS = 100


class Request(NamedTuple):
    role: Role
    socket: str
    app_file: str
    working_folder: str
    """The app's, in which its libraries are imported."""
    log: str
    load_seconds: float
    idle_seconds: int
    arguments: list[str]
    """Those of a plain start, after `python -m`."""


class Answer(NamedTuple):
    process: int = 0
    refusal: str = ""
    """Why it has started nothing. It then ends."""


def through_standby(
    arguments: Sequence[str], role: Role, home: Home, order: "FederationOrder", working: Path, log: Path
) -> Sequence[str]:
    """Return the arguments that start the same program from its standby process, if it is to have one."""
    if not (order.warm and order.keep_loaded):
        return arguments
    request = Request(
        role=role,
        socket=str(home.standby / f"{role}-{working.name}"),
        app_file=str(home.app_file),
        working_folder=str(working),
        log=str(log),
        # The other half is for a plain start, which joins before it imports the app's libraries.
        load_seconds=min(order.join_timeout / 2, _MOST_LOAD_SECONDS),
        idle_seconds=order.keep_loaded,
        arguments=list(arguments),
    )
    return [f"{__package__}.client", json.dumps(request._asdict())]


def inheritance() -> dict[str, Any]:
    """Describe what a program would inherit from this process, and a fork of another would not."""
    status = Path("/proc/self/status").read_text().splitlines()
    return {
        "variables": {name: value for name, value in os.environ.items() if name not in _PASSING_VARIABLES},
        "limits": [Path("/proc/self/limits").read_text(), os.nice(0)],
        "permissions": [line for line in status if line.partition(":")[0] in _INHERITED],
    }


def passing_variables() -> dict[str, str | None]:
    return {name: os.environ.get(name) for name in _PASSING_VARIABLES}
