"""Has a standby process start a program, and stands for that program: it passes on signals, and ends with it.

If that fails, it becomes the program itself.
"""

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from ...common.errors import RunError
from ...common.files import say
from .request import MESSAGE_BYTES, Answer, Request, inheritance, passing_variables

_ANSWER_SECONDS = 10


def main(request: Request) -> int:
    try:
        connection, program = _from_existing(request) or _from_new(request)
    except (OSError, RunError) as error:
        say(f"e2cfl: the libraries cannot be kept loaded, so this start is slower: {error}")
        os.execv(sys.executable, [sys.executable, "-m", *request.arguments])

    def pass_on(number: int, _frame: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(program, number)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, pass_on)
    # Whoever started this process keeps the program's deadlines.
    connection.settimeout(None)
    code = int(connection.recv(MESSAGE_BYTES) or -signal.SIGKILL)
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    return code


def _from_existing(request: Request) -> tuple[socket.socket, int] | None:
    try:
        connection = _ask(request, _ANSWER_SECONDS)
    except (FileNotFoundError, ConnectionRefusedError):
        return None
    try:
        program = _await_start(connection)
    except (OSError, RunError) as error:
        from ...common.formats.round_log import DETAIL

        say(f"{DETAIL} e2cfl loads the libraries again: {error}")
        return None
    return connection, program


def _from_new(request: Request) -> tuple[socket.socket, int]:
    # Only a first start pays for this import.
    import subprocess

    file = Path(request.socket)
    file.parent.mkdir(mode=0o700, exist_ok=True)
    file.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(_short_path(file))
        listener.listen()
        connection = _ask(request, request.load_seconds)
        arguments = [str(listener.fileno()), request.role, request.app_file, request.working_folder]
        server = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.server", *arguments],
            cwd="/",
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    try:
        return connection, _await_start(connection)
    except (OSError, RunError):
        server.kill()
        server.wait(_ANSWER_SECONDS)
        raise


def _ask(request: Request, seconds: float) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(seconds)
    connection.connect(_short_path(Path(request.socket)))
    connection.send(json.dumps([request._asdict(), inheritance(), passing_variables()]).encode())
    return connection


def _await_start(connection: socket.socket) -> int:
    """Return the program's process id. One that starts too late finds the connection closed, and ends."""
    try:
        if not (message := connection.recv(MESSAGE_BYTES)):
            raise RunError("the standby process has ended")
        answer = Answer(*json.loads(message))
        if answer.refusal:
            raise RunError(answer.refusal)
    except (OSError, RunError):
        connection.close()
        raise
    return answer.process


def _short_path(file: Path) -> str:
    """A socket's path holds about 100 bytes."""
    return f"/proc/self/fd/{os.open(file.parent, os.O_RDONLY)}/{file.name}"


if __name__ == "__main__":
    sys.exit(main(Request(**json.loads(sys.argv[1]))))
