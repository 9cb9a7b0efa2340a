"""Processes that outlive the SSH session. A variable that they inherit finds them all, orphans included."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..common.errors import RunError
from ..common.files import say
from ..common.flower_release import OFFLINE
from .home import Home

_MARK = "E2CFL_PROCESS_OF"
_STANDBY_NAME = b"e2cfl-standby"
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


def fork(work: Callable[[], object], folder: Path, log: Path) -> int:
    """Run it in a fork, which has this process's imports and its owner. Return its process id."""
    if child := os.fork():
        return child
    code = 1
    try:
        os.chdir(folder)
        with log.open("ab") as output:
            for stream in (1, 2):
                os.dup2(output.fileno(), stream)
        work()
        code = 0
    except SystemExit as stop:
        code = int(bool(stop.code))
        if isinstance(stop.code, str):
            say(stop.code)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(code)


def command(home: Home, name: str) -> list[str]:
    return [str(__package__), str(home.folder), name]


def is_owned(process: int, owner: Path, with_those_below: bool = True) -> bool:
    mark = os.fsencode(f"\0{_MARK}={owner}/") + (b"" if with_those_below else b"\0")
    with suppress(OSError):
        return mark in b"\0" + Path(f"/proc/{process}/environ").read_bytes()
    return False


def set_standby(is_standby: bool) -> None:
    """Tell it by this process's name, since its forks show the same variables and must be stopped."""
    Path("/proc/self/comm").write_bytes(_STANDBY_NAME if is_standby else b"python")


def _is_standby(process: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{process}/comm").read_bytes().strip() == _STANDBY_NAME
    return False


def owned_by(owner: Path, with_those_below: bool = True, with_standby: bool = False) -> list[int]:
    """List them, but for this process."""
    others = {int(each.name) for each in Path("/proc").glob("[0-9]*")} - {os.getpid()}
    owned = [each for each in sorted(others) if is_owned(each, owner, with_those_below)]
    return [each for each in owned if with_standby or not _is_standby(each)]


def stop(owner: Path, with_standby: bool = False, spared: Collection[int] = ()) -> None:
    def running() -> list[int]:
        return [each for each in owned_by(owner, with_standby=with_standby) if each not in spared]

    began = time.monotonic()
    _send(signal.SIGTERM, running())
    while left := running():
        if time.monotonic() > began + _KILL_SECONDS:
            raise RunError(f"These processes survive SIGKILL: {left}. The host may need a reboot.")
        if time.monotonic() > began + _GRACE_SECONDS:
            _send(signal.SIGKILL, left)
        time.sleep(0.02)


def _send(number: int, pids: Sequence[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
