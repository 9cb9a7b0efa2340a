"""A socket on which a SuperLink or a SuperNode talks to the apps that it starts, and to no other user."""

import os
import socket
import struct


def bind(variable: str, kind: int) -> socket.socket:
    """Take an address, and name it in this variable for the processes to come."""
    listener = socket.socket(socket.AF_UNIX, kind)
    # The kernel picks an abstract address, which leaves no file behind.
    listener.bind("")
    os.environ[variable] = listener.getsockname().hex()
    return listener


def accept_own(listener: socket.socket) -> socket.socket:
    while not _is_own(connection := listener.accept()[0]):
        connection.close()
    return connection


def connect(variable: str, kind: int, seconds: float) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, kind)
    connection.settimeout(seconds)
    connection.connect(bytes.fromhex(os.environ[variable]))
    # Once its listener has gone, anybody may take an abstract address.
    if not _is_own(connection):
        raise PermissionError
    return connection


def widened(connection: socket.socket) -> socket.socket:
    """Let it hold more, so that its two ends take fewer turns."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)
    return connection


def _is_own(connection: socket.socket) -> bool:
    _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())
