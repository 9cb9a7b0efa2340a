"""python -m e2cfl_runtime.simulation.on_host COMMAND: a simulation's parts on a host, each in an SSH session.

    describe                  prints the host's CPUs and GPUs
    run RESULTS               runs the order in that folder; events go to the output, all else to the errors
    ray ADDRESS [HEAD]        is a node of a Ray cluster, and prints the head's address once it is up

The last two end when their input does, and so with the session.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from ..common.app.contents import SECRETS
from ..common.app.seeds import hash_seed
from ..common.app.working_folder import offer_files, withdraw_files
from ..common.errors import RunError
from ..common.files import read, say
from ..common.host import gpus, machine
from ..common.processes import process_tree
from ..common.ray_release import check_can_be_closed
from ..protocol import SimulationOrder
from .on_ray import cluster

_LONGEST_TEMPORARY_PATH = 20
_CHUNK_BYTES = 1 << 16


def describe() -> None:
    names = gpus.usable()
    say(json.dumps({"cpus": machine.cpus(), "gpus": names, "is_exclusive": gpus.are_exclusive(names)}))


def run(results: str) -> None:
    file, working = Path(results, "flower/order.json"), Path(results, "flower/outputs")
    order = SimulationOrder.read(file)
    offer_files(Path(order.app.folder), working)
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", str(__package__), str(file), str(theirs.fileno())],
            cwd=working,
            env=os.environ
            | hash_seed(order.seed)
            | read(Path(order.app.folder).with_name(SECRETS))["variables"],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            pass_fds=[theirs.fileno()],
        )

    def pass_hangup_on() -> None:
        os.read(0, 1)
        with suppress(OSError):
            ours.shutdown(socket.SHUT_WR)

    threading.Thread(target=pass_hangup_on, daemon=True).start()
    # A login script may have left half a line.
    say("")
    while events := ours.recv(_CHUNK_BYTES):
        sys.stdout.buffer.write(events)
        sys.stdout.buffer.flush()
    code = process.wait()
    withdraw_files(working)
    sys.exit(128 - code if code < 0 else code)


def ray(address: str, head: str = "") -> None:
    try:
        check_can_be_closed(metadata.version("ray"))
    except metadata.PackageNotFoundError:
        raise RunError(f"{sys.executable} has no Ray: install flwr[simulation], or drop --python") from None
    process_tree.continue_supervised()
    # Ray's sockets lie deep in it, and a socket's path holds about 100 bytes.
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_PATH else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True) as private,
        cluster.node(Path(private), address, head, len(gpus.usable())) as joined,
    ):
        say(f"\n{json.dumps({'head': joined})}")
        os.read(0, 1)


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"describe": describe, "run": run, "ray": ray}
    try:
        commands[sys.argv[1]](*sys.argv[2:])
    except RunError as error:
        sys.exit(str(error))
