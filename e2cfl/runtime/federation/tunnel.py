"""Carries the SuperNodes' connections to a SuperLink that listens on loopback alone.

On hosts that have other users, an address proves nothing. So the SuperLink's end of the tunnel passes a
connection on only once the other end has shown that it holds the deployment's secret.
"""

import hmac
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

Address = tuple[str, int]
Dial = Callable[[socket.socket], socket.socket]
"""Given an accepted connection, opens the one to join it to, or raises `OSError`."""

_PROOF_BYTES = 32
_GREETING_SECONDS = 20
_CHUNK_BYTES = 2**20


def open_exit(public: Address, superlink: Address, secret: bytes) -> None:
    """Pass on to the SuperLink the connections that come from an entrance with the same secret."""

    def dial(connection: socket.socket) -> socket.socket:
        challenge = secrets.token_bytes(_PROOF_BYTES)
        connection.sendall(challenge)
        if not hmac.compare_digest(_greeting(connection), hmac.digest(secret, challenge, "sha256")):
            raise ConnectionRefusedError
        return socket.create_connection(superlink, _GREETING_SECONDS)

    relay(listen(public), dial)


def open_entrance(listener: socket.socket, server: Address, secret: bytes) -> None:
    """Pass the listener's connections on to the exit at `server`."""

    def dial(_: socket.socket) -> socket.socket:
        connection = socket.create_connection(server, _GREETING_SECONDS)
        connection.sendall(hmac.digest(secret, _greeting(connection), "sha256"))
        return connection

    relay(listener, dial)


def listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    return socket.create_server(address, family=family, backlog=socket.SOMAXCONN)


def relay(listener: socket.socket, dial: Dial) -> None:
    """Serve in the background, for as long as this process lives."""

    def accept() -> None:
        while True:
            try:
                _in_background(_join, listener.accept()[0], dial)
            except (OSError, RuntimeError):
                # Descriptors or threads have run out, until some connections end.
                time.sleep(0.1)

    _in_background(accept)


def _greeting(connection: socket.socket) -> bytes:
    received = b""
    while len(received) < _PROOF_BYTES:
        if not (more := connection.recv(_PROOF_BYTES - len(received))):
            raise ConnectionResetError
        received += more
    return received


def _join(accepted: socket.socket, dial: Dial) -> None:
    accepted.settimeout(_GREETING_SECONDS)
    with accepted, suppress(OSError), dial(accepted) as dialled:
        for each in (accepted, dialled):
            each.settimeout(None)
            if each.family != socket.AF_UNIX:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                each.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        answers = _in_background(_copy, dialled, accepted)
        _copy(accepted, dialled)
        answers.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(_CHUNK_BYTES):
            target.sendall(chunk)
    # Neither TLS nor HTTP goes on in one direction, so this ends the other too.
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _in_background(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
