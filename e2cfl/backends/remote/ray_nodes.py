"""A Ray cluster on the hosts, whose nodes last as long as their SSH sessions."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from e2cfl.backends.remote.installation import ReadyHost
from e2cfl.deployment.ssh import Ssh
from e2cfl.errors import E2cflError
from e2cfl.system.child import Child

_START_SECONDS = 300
_STOP_SECONDS = 30


@contextmanager
def ray_cluster(ssh: Ssh, hosts: Sequence[ReadyHost]) -> Iterator[str]:
    """Yield the address of its head, which is the first host."""
    sessions: list[Child] = []

    def start(host: ReadyHost, *head: str) -> Child:
        script = host.script("ray", host.host.ipv4 or host.host.login.address, *head)
        sessions.append(Child(ssh.script_command(host.name, script)))
        return sessions[-1]

    try:
        head = _await_node(hosts[0], start(hosts[0]))
        for host, session in [(host, start(host, head)) for host in hosts[1:]]:
            _await_node(host, session)
        yield head
    finally:
        for session in sessions:
            session.input.close()
        end = time.monotonic() + _STOP_SECONDS
        for session in sessions:
            session.close(max(end - time.monotonic(), 0))


def _await_node(host: ReadyHost, session: Child) -> str:
    printed, deadline = [], time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline and (lines := session.read_lines()) is not None:
        for line in lines:
            if line.startswith('{"head"'):
                return str(json.loads(line)["head"])
            printed.append(line)
    raise E2cflError("\n  ".join([f"Ray did not start on {host.name}:", *printed[-15:]]))
