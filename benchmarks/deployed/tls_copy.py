"""The floor of a round with a large model: each client downloads it over TLS and uploads it, all at once.

Each end is a process with one buffer, which it sends from and receives into.
"""

import multiprocessing
import socket
import ssl
import time
from itertools import pairwise
from multiprocessing.synchronize import Barrier
from pathlib import Path

_SECONDS = 120


def time_copies(size: int, clients: int, rounds: int, certificate: Path, authority: Path) -> list[float]:
    serving, asking = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context(cafile=authority)
    serving.load_cert_chain(certificate)
    forking = multiprocessing.get_context("fork")
    barrier = forking.Barrier(2 * clients + 1, timeout=_SECONDS)
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as listener:

        def serve() -> None:
            _exchange(serving.wrap_socket(listener.accept()[0], server_side=True), size, rounds, barrier)

        def ask() -> None:
            connection = socket.create_connection(listener.getsockname()[:2])
            _exchange(asking.wrap_socket(connection, server_hostname="::1"), size, rounds, barrier)

        ends = [forking.Process(target=each, daemon=True) for each in (serve, ask) * clients]
        for end in ends:
            end.start()
        moments = []
        for _ in range(rounds + 1):
            barrier.wait()
            moments.append(time.monotonic())
    for end in ends:
        end.join(_SECONDS)
    return [after - before for before, after in pairwise(moments)]


def _exchange(connection: ssl.SSLSocket, size: int, rounds: int, barrier: Barrier) -> None:
    buffer = memoryview(bytearray(b"\1") * size)
    barrier.wait()
    for _ in range(rounds):
        if connection.server_side:
            connection.sendall(buffer)
        filled = 0
        while filled < size:
            filled += connection.recv_into(buffer[filled:]) or size
        if not connection.server_side:
            connection.sendall(buffer)
        barrier.wait()
