"""Leaves no process behind, however the program ends.

Nothing runs in a process after SIGKILL, so there are two above the program: the one that was started, and a
guard in a session of its own. Both adopt orphans, and whichever outlives the other kills all that is left.
"""

import contextlib
import ctypes
import os
import signal
import time
from pathlib import Path
from typing import NoReturn

SWEEP_SECONDS = 10
_SUPERVISED = "E2CFL_SUPERVISED"

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36
_FORWARDED = {signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP}
_PARENT_DIED = signal.SIGUSR2
_AWAITED = {*_FORWARDED, _PARENT_DIED, signal.SIGCHLD}


def continue_supervised() -> None:
    """Return in a grandchild. This process passes signals on to it, and ends as it ends."""
    # The program may have started again in the same process.
    if os.environ.get(_SUPERVISED) == str(os.getpid()):
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    _continue_in_child(_PARENT_DIED)
    os.setsid()
    _continue_in_child(signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    os.environ[_SUPERVISED] = str(os.getpid())


def cpu_seconds_above() -> float:
    """Return the CPU time of the supervised program that this process is below, and of those between.

    That of their children which have ended is included.
    """
    top, process, seconds = int(os.environ.get(_SUPERVISED, 0)), os.getpid(), 0.0
    libc, clock = ctypes.CDLL(None), ctypes.c_int()
    with contextlib.suppress(OSError):
        while process != top and (process := int(_status(process)[1])) > 1:
            libc.clock_getcpuclockid(process, ctypes.byref(clock))
            seconds += time.clock_gettime(clock.value)
            seconds += sum(map(int, _status(process)[13:15])) / os.sysconf("SC_CLK_TCK")
    return seconds if process == top else 0.0


def _status(process: int) -> list[bytes]:
    """Return the fields that follow its name."""
    return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()


def die_with_parent() -> None:
    _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def _continue_in_child(on_parent_death: signal.Signals) -> None:
    _prctl(_SET_CHILD_SUBREAPER, 1)
    parent = os.getpid()
    if child := os.fork():
        code = _wait_for(child)
        _kill_descendants()
        _end_with(code)
    _prctl(_SET_PARENT_DEATH_SIGNAL, on_parent_death)
    if os.getppid() != parent:
        os._exit(1)


def _wait_for(child: int) -> int:
    while (received := signal.sigwait(_AWAITED)) != _PARENT_DIED:
        if received in _FORWARDED:
            os.kill(child, received)
        elif child in (ended := _reap()):
            return ended[child]
    return -signal.SIGKILL


def _reap() -> dict[int, int]:
    """Return the exit codes of the children that have ended, by process id."""
    ended = {}
    with contextlib.suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            ended[found[0]] = os.waitstatus_to_exitcode(found[1])
    return ended


def _kill_descendants() -> None:
    # The children of each one killed become ours, and go in the next pass.
    deadline = time.monotonic() + SWEEP_SECONDS
    while (children := _children()) and time.monotonic() < deadline:
        for child in children:
            with contextlib.suppress(PermissionError):
                os.kill(child, signal.SIGKILL)
        time.sleep(0.01)
        _reap()


def _children() -> list[int]:
    children = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if int(_status(int(process.name))[1]) == os.getpid():
                children.append(int(process.name))
    return children


def _end_with(code: int) -> NoReturn:
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        signal.raise_signal(-code)
    os._exit(code)


def _prctl(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), "prctl failed")
