"""Connections from a node to the ServerApp's process. They carry pickles, so each must show a secret."""

import contextlib
import hmac
import secrets
import socket
from dataclasses import dataclass

from ...common.errors import RunError

_SECRET_BYTES = 32
_CONNECT_SECONDS = 60
_GREETING_SECONDS = 10
# A machine that vanishes is missed within a minute.
_KEEPALIVE = {socket.TCP_KEEPIDLE: 20, socket.TCP_KEEPINTVL: 10, socket.TCP_KEEPCNT: 4}


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    secret: bytes

    def connect(self) -> socket.socket:
        try:
            connection = socket.create_connection((self.host, self.port), _CONNECT_SECONDS)
            connection.sendall(self.secret)
        except OSError as error:
            hint = "Nodes must reach each other on every port."
            raise RunError(
                f"cannot reach the ServerApp at {self.host}:{self.port}: {error}. {hint}"
            ) from None
        return _tuned(connection)


class OneTimeListener:
    """Open for one connection."""

    def __init__(self, host: str) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, 0), family=family)
        self.endpoint = Endpoint(host, self._listener.getsockname()[1], secrets.token_bytes(_SECRET_BYTES))

    def accept(self, seconds: float) -> socket.socket | None:
        """None if nobody came in time, or a stranger did."""
        self._listener.settimeout(seconds)
        try:
            connection, _ = self._listener.accept()
        except TimeoutError:
            return None
        connection.settimeout(_GREETING_SECONDS)
        with contextlib.suppress(OSError):
            if hmac.compare_digest(connection.recv(_SECRET_BYTES), self.endpoint.secret):
                return _tuned(connection)
        connection.close()
        return None

    def close(self) -> None:
        self._listener.close()


def _tuned(connection: socket.socket) -> socket.socket:
    connection.settimeout(None)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in {socket.TCP_NODELAY: 1, **_KEEPALIVE}.items():
        connection.setsockopt(socket.IPPROTO_TCP, option, value)
    return connection
