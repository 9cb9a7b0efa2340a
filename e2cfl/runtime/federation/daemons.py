"""Processes that outlive the SSH session. A variable that they inherit finds them all, orphans included."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..common.errors import RunError
from ..common.flower_release import OFFLINE
from .home import Home

_MARK = "E2CFL_PROCESS_OF"
_GRACE_SECONDS = 2
_KILL_SECONDS = 30


def start(
    arguments: Sequence[str], owner: Path, folder: Path, log: Path, variables: Mapping[str, str]
) -> "subprocess.Popen[bytes]":
    """Run a module of the runtime. `stop` ends it, given `owner` or a folder above."""
    environment = {
        **os.environ,
        **OFFLINE,
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8",
        _MARK: f"{owner}/",
        **variables,
    }
    with log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-m", *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def command(home: Home, name: str) -> list[str]:
    return [str(__package__), str(home.folder), name]


def owned_by(owner: Path, with_those_below: bool = True) -> list[int]:
    mark = os.fsencode(f"\0{_MARK}={owner}/") + (b"" if with_those_below else b"\0")
    found = []
    for file in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if mark in b"\0" + (file / "environ").read_bytes():
                found.append(int(file.name))
    return found


def stop(owner: Path) -> None:
    began = time.monotonic()
    _send(signal.SIGTERM, owned_by(owner))
    while left := owned_by(owner):
        if time.monotonic() > began + _KILL_SECONDS:
            raise RunError(f"These processes survive SIGKILL: {left}. The host may need a reboot.")
        if time.monotonic() > began + _GRACE_SECONDS:
            _send(signal.SIGKILL, left)
        time.sleep(0.05)


def _send(number: int, pids: Sequence[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
