"""The Python that stays on a host for a command, and forks for each of Ansible's modules.

It may be as old as 3.7. It talks to `host_python` over its standard streams, gets Ansible's code from there,
and stores none of it.
"""

from __future__ import annotations

import atexit
import gc
import glob
import json
import marshal
import os
import re
import selectors
import socket
import struct
import subprocess
import sys
import traceback
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module, machinery
from types import ModuleType
from typing import IO, Any

GREETING = b"e2cfl is listening\n"
CHUNK_BYTES = 2**20
_SIZES = struct.Struct("!II")
# What sshd and PAM read for a new session. The shell's own files are not listed, since it is asked itself.
_VARIABLE_FILES = ("/etc/environment", "/etc/default/locale", "~/.pam_environment", "~/.ssh/environment")
_LOGIN_FILES = (
    *_VARIABLE_FILES,
    *("/etc/passwd", "/etc/group", "/etc/security/*.conf", "/etc/security/limits.d/*", "/etc/pam.d/*"),
    *("/etc/login.defs", "/run/sshd.pid", "/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d/*"),
)
_FROM_SSHD = ("HOME", "USER", "LOGNAME", "SHELL", "SSH_CLIENT", "SSH_CONNECTION")


class Channel:
    """Carries frames, each of a JSON object and some bytes. Both ends use it."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def send(self, data: bytes = b"", **fields: Any) -> None:
        head = json.dumps(fields).encode()
        self._outgoing.write(_SIZES.pack(len(head), len(data)) + head + data)
        self._outgoing.flush()

    def receive(self) -> tuple[dict[str, Any], bytes]:
        head, data = map(self._read, _SIZES.unpack(self._read(_SIZES.size)))
        return json.loads(head), data

    def _read(self, size: int) -> bytes:
        data = self._incoming.read(size)
        if len(data) < size:
            raise EOFError
        return data


class _Importer:
    """Imports `ansible` from the controller, whichever release the host may have."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._modules: dict[str, list[Any]] = {}

    def add(self, packed: bytes) -> None:
        self._modules.update(marshal.loads(zlib.decompress(packed)) if packed else {})

    def find_spec(self, name: str, *_: object) -> machinery.ModuleSpec | None:
        if name.partition(".")[0] != "ansible":
            return None
        if name not in self._modules:
            self._channel.send(needs=name)
            self.add(self._channel.receive()[1])
        if name not in self._modules:
            return None
        return machinery.ModuleSpec(name, self, is_package=self._modules[name][0])  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        code, module.__file__ = self._modules[module.__name__][1], module.__name__.replace(".", "/") + ".py"
        exec(compile(code, module.__file__, "exec") if isinstance(code, bytes) else code, vars(module))


class _Server:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._importer = channel, _Importer(channel)
        sys.meta_path.insert(0, self._importer)

    def module(self, code: bytes, name: str, arguments: str, environment: dict[str, str]) -> None:
        self._importer.add(code)
        module, basic = import_module(name), import_module("ansible.module_utils.basic")

        def run() -> None:
            os.environ.update(environment)
            vars(basic)["_ANSIBLE_ARGS"] = arguments.encode()
            module.main()

        self._in_fork(run)

    def shell(self, _: bytes, command: str) -> None:
        self._in_fork(lambda: os.execl("/bin/sh", "sh", "-c", command))

    def put(self, _: bytes, path: str) -> None:
        chunks = iter(lambda: self._channel.receive()[1], b"")
        try:
            with open(path, "wb") as file:
                file.writelines(chunks)
        finally:
            for _ in chunks:
                pass
        self._channel.send()

    def fetch(self, _: bytes, path: str) -> None:
        with open(path, "rb") as file:
            self._channel.send(mode=os.fstat(file.fileno()).st_mode)
            chunk = b"\0" * CHUNK_BYTES
            # A log that grows meanwhile ends at the first short read.
            while len(chunk) == CHUNK_BYTES:
                chunk = file.read(CHUNK_BYTES)
                self._channel.send(chunk)

    def _in_fork(self, work: Callable[[], None]) -> None:
        pipes = [os.pipe(), os.pipe()]
        # Else the collector would write to every object in the fork, and so copy its page.
        gc.freeze()
        child = os.fork()
        if not child:
            for number, (_, end) in enumerate(pipes, 1):
                os.dup2(end, number)
            _run_to_exit(work)
        for _, end in pipes:
            os.close(end)
        output, errors = _read_to_end([end for end, _ in pipes])
        status = os.waitpid(child, 0)[1]
        code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        self._channel.send(output, code=code, errors=errors.decode(errors="replace"))


def _run_to_exit(work: Callable[[], None]) -> None:
    code = 1
    try:
        gc.enable()
        try:
            work()
        except SystemExit as stop:
            code = int(bool(stop.code))
        except BaseException:
            traceback.print_exc()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)


def _read_to_end(descriptors: list[int]) -> list[bytes]:
    chunks: dict[int, list[bytes]] = {each: [] for each in descriptors}
    with selectors.PollSelector() as selector:
        for each in descriptors:
            selector.register(each, selectors.EVENT_READ)
        while selector.get_map():
            for key, _ in selector.select():
                chunks[key.fd].append(os.read(key.fd, CHUNK_BYTES))
                if not chunks[key.fd][-1]:
                    selector.unregister(key.fd)
                    os.close(key.fd)
    return [b"".join(each) for each in chunks.values()]


def _login() -> list[object]:
    """Return what changes whenever a new login would get another environment."""
    found: list[object] = []
    for name in (each for pattern in _LOGIN_FILES for each in sorted(glob.glob(os.path.expanduser(pattern)))):
        with suppress(OSError):
            found.append((name, os.stat(name).st_ino, os.stat(name).st_size, os.stat(name).st_mtime_ns))
    variables = _before_the_shell()
    # By a socket for its input, bash knows that it must read ~/.bashrc as it does under sshd.
    ours, theirs = socket.socketpair()
    ours.close()
    with theirs, suppress(OSError, subprocess.TimeoutExpired):
        command = [variables.get("SHELL", "/bin/sh"), "-c", "exec /bin/sh -c 'env; umask; ulimit -a; pwd'"]
        found.append(
            subprocess.run(
                command, env=variables, stdin=theirs.fileno(), capture_output=True, timeout=60
            ).stdout
        )
    return found


def _before_the_shell() -> dict[str, str]:
    """Return the variables that a login's shell starts with. They may say which files it reads."""
    variables = {name: os.environ[name] for name in _FROM_SSHD if name in os.environ}
    variables["PATH"] = "/usr/local/bin:/usr/bin:/bin"
    for name in _VARIABLE_FILES:
        with suppress(OSError), open(os.path.expanduser(name), errors="replace") as file:
            pairs = re.findall(r"""(?m)^(?:export )?(\w+)=["']?([^\0\n]*?)["']?$""", file.read())
            # Not every sshd reads these files.
            variables.update(pair for pair in pairs if pair[0] in os.environ)
    return variables


def main() -> None:
    gc.disable()
    sys.path[:] = [each for each in sys.path if each]
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    channel, first_login = Channel(incoming, outgoing), _login()
    server, has_worked = _Server(channel), False
    outgoing.write(GREETING)
    channel.send(python=sys.executable, bytecode=import_module("importlib.util").MAGIC_NUMBER.hex())
    while True:
        try:
            request, data = channel.receive()
            # Never at once, or a login that differs each time would start new Pythons for ever.
            if request["call"] == "module" and has_worked and _login() != first_login:
                return channel.send(is_stale=True)
            has_worked = True
            getattr(server, request.pop("call"))(data, **request)
        except (EOFError, BrokenPipeError):
            os._exit(0)
        except Exception as error:
            channel.send(error=f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
