"""Forks a ClientApp for each message of a SuperNode, from a server that holds the app's libraries.

That server starts as a fork of the SuperNode. When it must start again, it is
`python -m e2cfl_runtime.speedups.client_forks DESCRIPTOR APP_FILE`.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..common.app.code import AppCode
from ..common.errors import RunError
from ..common.flower_release import forget_working_folder, load_program, run_program, speed_up
from ..common.processes import fork_server, preloading, process_tree
from .patching import falling_back

# Flower itself gives a ClientApp 5 s to exit.
_EXIT_SECONDS = 15


class ClientForks:
    def __init__(self, app_file: str) -> None:
        """Make it before any thread starts."""
        self._app_file = app_file
        self._child: tuple[int, socket.socket] | None = None
        self._server = fork_server.ForkServer(self._fork_server)

    def _fork_server(self, connection: socket.socket) -> None:
        gc.freeze()
        self._process = os.fork()
        if not self._process:
            process_tree.die_with_parent()
            fork_server.run_to_exit(lambda: _serve(str(connection.fileno()), self._app_file), os._exit)

    def _spawn_server(self, connection: socket.socket) -> None:
        connection.set_inheritable(True)
        self._process = os.posix_spawn(
            sys.executable, _command(str(connection.fileno()), self._app_file), os.environ
        )

    def prepare(self) -> None:
        """Wait for the imports. Call it before claiming a task, which lapses in 30 s."""
        for _ in range(2):
            with falling_back("keeping a ClientApp's imports", RunError):
                return self._server.preload_reported_imports()
            self._server.close()
            os.kill(self._process, signal.SIGKILL)
            os.waitpid(self._process, 0)
            self._server = fork_server.ForkServer(self._spawn_server)
        sys.exit("e2cfl: the fork server does not start; try `warm: false`")

    def launch(self, command: list[str]) -> None:
        ours, theirs = socket.socketpair()
        # If the server has just died, Flower finds that the task has lapsed.
        with theirs, falling_back("starting a ClientApp", RunError):
            self._child = self._server.start(command, theirs), ours

    def wait(self, seconds: float) -> bool:
        """Wait this long, unless the ClientApp ends first. Tell whether it did."""
        if not self._child:
            time.sleep(seconds)
            return False
        has_ended = bool(select.select([self._child[1]], [], [], seconds)[0])
        if has_ended:
            self._stop_child()
        return has_ended

    def finish(self) -> None:
        """Kill a ClientApp that will not end, once its message is answered."""
        if self._child and not self.wait(_EXIT_SECONDS):
            self._stop_child()

    def _stop_child(self) -> None:
        assert self._child
        (process, connection), self._child = self._child, None
        with connection, suppress(RunError):
            self._server.stop(process)


def _command(descriptor: str, app_file: str) -> list[str]:
    return [sys.executable, "-m", f"{__package__}.client_forks", descriptor, app_file]


def _serve(descriptor: str, app_file: str) -> None:
    forget_working_folder()
    search_path, client_app = list(sys.path), load_program("flwr-clientapp")
    speed_up("clientapp")
    if app_file:
        os.set_inheritable(int(descriptor), True)
        imports = preloading.named_by(AppCode.read(Path(app_file)))
        preloading.preload_or_restart(imports, _command(descriptor, app_file))
    os.set_inheritable(int(descriptor), False)

    def work(command: list[str], _connection: socket.socket, report_imports: Callable[[], None]) -> None:
        run_program(client_app, command)
        report_imports()

    fork_server.serve(socket.socket(fileno=int(descriptor)), search_path, work)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
