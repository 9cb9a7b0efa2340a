"""Finding ports on a host where other deployments and other users may be listening."""

import socket
from collections import deque

# A port stays free for the seconds that its program takes to start, so the kernel may offer it again.
_given: deque[int] = deque(maxlen=2000)


def anywhere(address: str) -> str:
    """Return the address that stands for all of a host's, in the family of this one."""
    return "::" if ":" in address else "0.0.0.0"


def is_free(address: str, port: int) -> bool:
    with _socket_for(address) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((address, port))
        except OSError:
            return False
    return True


def free_port(address: str) -> int:
    """Let the kernel choose, at random, so that programs which start at once look in different places."""
    for _ in range(100):
        with _socket_for(address) as probe:
            probe.bind((address, 0))
            port: int = probe.getsockname()[1]
        if port not in _given:
            break
    _given.append(port)
    return port


def _socket_for(address: str) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
