"""Keeps a host's other users from the loopback ports of this process, which needs no root.

Flower asks nobody who they are: whoever reaches such a port can run code as us. The kernel knows whose
socket is at the other end of a local connection, so each is looked up as it is accepted.
"""

import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ..common.errors import RunError
from . import tunnel

LOOPBACK = "127.0.0.1"
# Our own programs never dial from it, so it shows whether a port is guarded without a second user.
_STRANGER = "127.0.0.2"
# Less than a server waits for a silent client's TLS handshake, after which it hangs up too.
_REFUSAL_SECONDS = 20
# The kernel lists its sockets a page at a time, and may skip one while others open and close.
_READINGS = 3


def guard(folder: Path) -> None:
    """Guard the servers that this process starts from now on. `folder` must be closed to other users."""
    accept = socket.socket.accept

    def accept_ours(listener: socket.socket) -> tuple[socket.socket, Any]:
        is_guarded = listener.family == socket.AF_INET and listener.getsockname()[0] == LOOPBACK
        while True:
            connection, peer = accept(listener)
            if not is_guarded or _is_ours(peer, listener.getsockname()):
                return connection, peer
            connection.close()

    socket.socket.accept = accept_ours  # type: ignore[method-assign, assignment]
    # uvloop and gRPC accept in C. Without the first, uvicorn uses asyncio; the second goes behind a relay.
    sys.modules["uvloop"] = None  # type: ignore[assignment]
    grpc: Any = import_module("grpc")
    grpc.server = partial(_grpc_server, grpc.server, os.open(folder, os.O_RDONLY))


def check_guarded(address: tunnel.Address) -> None:
    """Fail unless the port hangs up on a stranger, in case Flower has found another way to accept."""
    try:
        with socket.create_connection(address, _REFUSAL_SECONDS, (_STRANGER, 0)) as probe:
            is_open = bool(probe.recv(1))
    except ConnectionError:
        is_open = False
    except TimeoutError:
        is_open = True
    if is_open:
        raise RunError("This Flower cannot be closed to the host's other users: choose another with `flwr`")


def _is_ours(peer: tunnel.Address, own: tunnel.Address) -> bool:
    if peer[0] != LOOPBACK:
        return False
    # gRPC dials IPv4 addresses from IPv6 sockets.
    for table, prefix in [("tcp", ""), ("tcp6", "::ffff:")] * _READINGS:
        ends = [_as_listed(prefix + address, port) for address, port in (peer, own)]
        with suppress(FileNotFoundError):
            for row in map(str.split, Path("/proc/net", table).read_text().splitlines()):
                if row[1:3] == ends:
                    # A socket that its process has closed has no inode, and is listed as root's.
                    return int(row[7]) == os.geteuid() and row[9] != "0"
    return False


def _as_listed(address: str, port: int) -> str:
    packed = socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    return "".join(f"{word:08X}" for word in memoryview(packed).cast("I")) + f":{port:04X}"


def _grpc_server(make: Callable[..., Any], folder: int, /, *arguments: Any, **options: Any) -> Any:
    def add_port(add: Callable[..., int], address: str, *credentials: Any) -> int:
        listener = tunnel.listen((LOOPBACK, int(address.rpartition(":")[2])))
        port: int = listener.getsockname()[1]
        # By descriptor, since a socket's path holds about 100 bytes.
        path = f"/proc/self/fd/{folder}/grpc-{port}.socket"
        add(f"unix:{path}", *credentials)

        def dial(_: socket.socket) -> socket.socket:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(path)
            return connection

        tunnel.relay(listener, dial)
        return port

    server = make(*arguments, **options)
    for name in ("add_secure_port", "add_insecure_port"):
        setattr(server, name, partial(add_port, getattr(server, name)))
    return server
