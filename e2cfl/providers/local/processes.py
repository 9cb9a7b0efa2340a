"""A testbed's processes, seen from the controller.

Each carries a marker among its arguments, so it is found with no pid file and a reused pid is never hit.
"""

import os
import select
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from e2cfl.errors import ProviderError
from e2cfl.providers.local import addresses
from e2cfl.providers.local.requirements import HUB_NAMESPACES, SYSTEM_PATH, program, user_namespace
from e2cfl.providers.polling import polls

_PREFIX = "e2cfl-testbed="
_START_SECONDS = 300
_STOP_SECONDS = 60


def marker(tag: str) -> str:
    return _PREFIX + tag


def start_hub(tag: str, folder: Path) -> int:
    """Return the pid of the hub's init, whose end is the end of every host, mount and link."""
    boot = [sys.executable, "-m", "e2cfl.providers.local.hub"]
    return _start("unshare", [*user_namespace(), *HUB_NAMESPACES, *boot], tag, folder).children()[0].pid


def start_uplink(tag: str, folder: Path, hub: int, reach_loopback: bool) -> None:
    options = ["--configure", "--mtu=65520", f"--cidr={addresses.UPLINK_NETWORK}"]
    if not reach_loopback:
        options.append("--disable-host-loopback")
    _start("slirp4netns", [*options, "--ready-fd={ready}", str(hub), "uplink"], tag, folder)


def proxy_command(tag: str, hub: int, address: str) -> tuple[str, ...]:
    """A ProxyCommand that enters the hub, so that no port opens on the machine."""
    relay = (program("socat"), "-b65536", "-lp", marker(tag), "-", f"TCP:{address}:22,nodelay")
    return (*nsenter_command(hub), *relay)


def nsenter_command(hub: int) -> tuple[str, ...]:
    """The start of a command line that runs in the hub's network."""
    as_user = ("--user", "--preserve-credentials") if user_namespace() else ()
    return (program("nsenter"), f"--target={hub}", *as_user, "--net")


def find_hub(tag: str) -> psutil.Process | None:
    return next((process for process, arguments in _marked() if arguments == [marker(tag), "-P"]), None)


def running_tags(state_dir: Path) -> set[str]:
    """List the testbeds that run from this folder, even if it has been deleted."""
    tags = set()
    for process, (first, *_) in _marked():
        tag = first.removeprefix(_PREFIX)
        with suppress(psutil.Error):
            if tag != first and (
                (state_dir / tag).exists() or Path(process.cwd()) == state_dir.resolve() / tag
            ):
                tags.add(tag)
    return tags


def stop(tag: str) -> None:
    ours = [process for process, arguments in _marked() if marker(tag) in arguments]
    for process in list(ours):
        with suppress(psutil.NoSuchProcess):
            # Until it has booted, the hub's init bears no marker.
            ours += process.children()
    for process in ours:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for _ in polls(_STOP_SECONDS, longest_pause=0.02, first_pause=0.02):
        if not (ours := list(filter(_is_alive, ours))):
            return
    raise ProviderError(f"process {ours[0].pid} of the testbed does not end", "run `e2cfl destroy` again")


def _start(name: str, arguments: list[str], tag: str, folder: Path) -> psutil.Process:
    """Start a daemon that writes a byte to a pipe once it is ready."""
    reading, writing = os.pipe()
    log = folder / f"{name}.log"
    with os.fdopen(reading, "rb") as ready, log.open("wb") as output:
        with os.fdopen(writing, "wb"):
            daemon = psutil.Popen(
                [marker(tag), *(argument.replace("{ready}", str(writing)) for argument in arguments)],
                executable=program(name),
                cwd=folder,
                env={**os.environ, "PATH": SYSTEM_PATH, "READY_FD": str(writing)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[writing],
                start_new_session=True,
            )
        if not (select.select([ready], [], [], _START_SECONDS)[0] and ready.read(1)):
            cause = "\n".join(log.read_text(errors="replace").splitlines()[-5:]) or "no answer in time"
            raise ProviderError(f"the local hosts did not start: {cause}", "run `e2cfl doctor`")
    return daemon


def _marked() -> list[tuple[psutil.Process, list[str]]]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            arguments = process.cmdline()
            if any(word.startswith(_PREFIX) for word in arguments) and process.uids().real == os.getuid():
                found.append((process, arguments))
    return found


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
