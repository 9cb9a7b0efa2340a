"""What keeps a host's other users from Flower's ports, with a real second user."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.federation import ports, private_ports, tunnel

LOOPBACK = "127.0.0.1"
SECRET = b"s" * 64
# Greets over a plain socket, and prints its port.
GREETER = """
import socket, sys, types
from pathlib import Path
from e2cfl.runtime.federation import private_ports
sys.modules["grpc"] = types.SimpleNamespace(server=None)
private_ports.guard(Path(sys.argv[1]))
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
while True:
    with listener.accept()[0] as connection:
        connection.sendall(b"hello")
"""


@pytest.fixture
def guarded(tmp_path):
    with subprocess.Popen([sys.executable, "-c", GREETER, tmp_path], stdout=subprocess.PIPE) as server:
        yield LOOPBACK, int(server.stdout.readline())
        server.kill()


def greeting(address):
    with socket.create_connection(address, 20) as connection:
        return connection.recv(100)


def test_a_guarded_port_serves_its_own_user_over_both_families(guarded):
    assert greeting(guarded) == b"hello"
    if Path("/proc/net/tcp6").exists():
        assert greeting((f"::ffff:{LOOPBACK}", guarded[1])) == b"hello"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be another user")
def test_a_guarded_port_hangs_up_on_another_user(guarded):
    dial = ["socat", "-u", "TCP:{}:{}".format(*guarded), "-"]
    assert subprocess.check_output(dial, timeout=20) == b"hello"
    assert subprocess.check_output(dial, user=54321, timeout=20) == b""


def test_a_port_that_is_not_guarded_is_noticed(guarded, monkeypatch):
    private_ports.check_guarded(guarded)
    monkeypatch.setattr(private_ports, "_REFUSAL_SECONDS", 0.1)
    with tunnel.listen((LOOPBACK, 0)) as open_to_all, pytest.raises(RunError, match="other users"):
        private_ports.check_guarded(open_to_all.getsockname())


@pytest.mark.parametrize(("secret", "expected"), [(SECRET, b"hello"), (b"another", b"")])
def test_the_tunnel_passes_only_those_who_hold_the_secret(guarded, secret, expected):
    public, entrance = (LOOPBACK, ports.free_port(LOOPBACK)), tunnel.listen((LOOPBACK, 0))
    tunnel.open_exit(public, guarded, SECRET)
    tunnel.open_entrance(entrance, public, secret)
    assert greeting(entrance.getsockname()) == expected


def test_programs_that_start_together_get_different_ports():
    assert len({ports.free_port(LOOPBACK) for _ in range(500)}) == 500
