"""The controller's end of `warm_host`. Its calls block, and use nothing of Ansible's that threads share."""

import shlex
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from e2cfl.workflow.plugins import host_code, warm_host

Ended = tuple[int, bytes, bytes]
"""An exit code, with the standard output and error."""

_SOURCE = Path(warm_host.__file__).read_bytes()
_READ_SOURCE = f"import sys; exec(sys.stdin.buffer.read({len(_SOURCE)}))"
_START_SECONDS, _EXIT_SECONDS = 120, 5
_SSH_FAILED = 255


class StaleLogin(Exception):
    """A task has changed what a new login would get, and this Python has ended."""


class HostPython:
    def __init__(self, ssh: Sequence[bytes], pythons: Sequence[str]) -> None:
        """Start the first of these shell words that names a program."""
        tries = [f'command -v {each} >/dev/null && exec {each} -c "$0"' for each in pythons[:-1]]
        script = "; ".join([*tries, f'exec {pythons[-1]} -c "$0"'])
        self._socket, theirs = socket.socketpair()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            command = [*ssh, shlex.join(["/bin/sh", "-c", script, _READ_SOURCE]).encode()]
            self._ssh = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=self._errors
            )
        self._streams = incoming, outgoing = self._socket.makefile("rb"), self._socket.makefile("wb")
        self._channel = warm_host.Channel(incoming, outgoing)
        self._sent: set[tuple[str, Path]] = set()
        with self._connected():
            self._socket.settimeout(_START_SECONDS)
            self._socket.sendall(_SOURCE)
            # A login script may print words of its own.
            while (line := incoming.readline()) and not line.endswith(warm_host.GREETING):
                pass
            greeting, _ = self._channel.receive()
            # From here on, ssh's keepalives are the deadline.
            self._socket.settimeout(None)
        self.path: str = greeting["python"]
        self._takes_bytecode: bool = greeting["bytecode"] == MAGIC_NUMBER.hex()

    @property
    def is_alive(self) -> bool:
        return self._ssh.poll() is None

    def run_module(self, file: Path, arguments: str, environment: dict[str, str]) -> Ended:
        name, code = f"ansible.modules.{file.stem}", b""
        if (name, file) not in self._sent:
            code = host_code.module_code(name, file, not self._sent, self._takes_bytecode)
            self._sent.add((name, file))
        return self._run(code, call="module", name=name, arguments=arguments, environment=environment)

    def run_shell(self, command: str) -> Ended:
        return self._run(b"", call="shell", command=command)

    def put(self, local: Path, remote: str) -> None:
        with local.open("rb") as file, self._connected():
            self._channel.send(call="put", path=remote)
            while chunk := file.read(warm_host.CHUNK_BYTES):
                self._channel.send(chunk)
            self._channel.send()
            self._answer()

    def fetch(self, remote: str, local: Path) -> None:
        with self._connected():
            self._channel.send(call="fetch", path=remote)
            local.touch(self._answer()[0]["mode"] & 0o777 | 0o200)
            with local.open("wb") as file:
                while file.write(self._answer()[1]) == warm_host.CHUNK_BYTES:
                    pass

    def close(self) -> None:
        with suppress(OSError):
            # Another thread may be reading.
            self._socket.shutdown(socket.SHUT_RDWR)
        for each in (*self._streams, self._socket, self._errors):
            with suppress(OSError):
                each.close()
        self._ssh.kill()
        self._ssh.wait(_EXIT_SECONDS)

    def _run(self, code: bytes, **request: Any) -> Ended:
        with self._connected():
            self._channel.send(code, **request)
            answer, output = self._answer()
            while "needs" in answer:
                self._channel.send(host_code.utility_code(answer["needs"], self._takes_bytecode))
                answer, output = self._answer()
            if answer.get("is_stale"):
                raise StaleLogin
            return answer["code"], output, answer["errors"].encode()

    def _answer(self) -> tuple[dict[str, Any], bytes]:
        answer, data = self._channel.receive()
        if "error" in answer:
            raise AnsibleError(answer["error"])
        return answer, data

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Close after any failure, since a frame may be half sent."""
        try:
            yield
        except BaseException as error:
            loss = self._loss() if isinstance(error, EOFError | ConnectionError | TimeoutError) else None
            self.close()
            raise loss or error from None

    def _loss(self) -> Exception:
        with suppress(subprocess.TimeoutExpired):
            self._ssh.wait(_EXIT_SECONDS)
        self._errors.seek(0)
        cause = self._errors.read()[-4000:].decode(errors="replace").strip()
        if self._ssh.returncode in (None, _SSH_FAILED):
            failure = AnsibleConnectionFailure(f"Failed to connect to the host via ssh: {cause}")
        else:
            failure = AnsibleError(f"The host's Python ended with code {self._ssh.returncode}: {cause}")
        return failure  # type: ignore[no-any-return]
