"""A warm SuperLink: it starts a run's ServerApp at once, in a fork that has Flower's imports."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from ..common.errors import RunError
from ..common.flower_release import load_program, run_program
from ..common.processes.fork_server import ForkServer
from .patching import falling_back

_SERVER_APP = "flwr-serverapp"


class WarmSuperLink:
    """Runs Flower's SuperExec as a thread, from the first run on."""

    def __init__(self) -> None:
        """Make it before any thread starts."""
        server_app = load_program(_SERVER_APP)

        def work(
            request: tuple[list[str], bool], _connection: socket.socket, _report: Callable[[], None]
        ) -> None:
            command, is_silent = request
            for stream in (1, 2) if is_silent else ():
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            run_program(server_app, command)

        self._forks = ForkServer.forked(list(sys.path), work)
        self._executor: list[list[str]] = []
        self._has_run = threading.Event()

    def keep_executor(self, command: list[str], **_: Any) -> None:
        self._executor.append(command)

    def note_run(self, *_: object, **__: object) -> None:
        self._has_run.set()
        while self._executor:
            # It reads its arguments from there, and the SuperLink has long read its own.
            sys.argv = self._executor.pop()
            threading.Thread(target=load_program(sys.argv[0]), daemon=True).start()

    def sleep(self, seconds: float) -> None:
        self._has_run.wait(seconds)
        self._has_run.clear()

    def launch(self, command: list[str], **keywords: Any) -> None:
        with falling_back("starting the ServerApp", RunError):
            # Dependencies installed for one run may be other versions than those already imported.
            if command[0] == _SERVER_APP and "--allow-runtime-dependency-installation" not in command:
                ours, theirs = socket.socketpair()
                with ours, theirs:
                    self._forks.start((command, "stdout" in keywords), theirs)
                return
        subprocess.Popen(command, **keywords)
