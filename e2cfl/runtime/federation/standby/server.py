"""A standby process: it imports Flower and the app's libraries, and forks a program for each run.

It ends once it has been idle for long enough, or is asked for a start that a new process would do otherwise.
"""

import gc
import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from ...common.app.code import AppCode
from ...common.files import say
from ...common.flower_release import forget_working_folder
from ...common.formats.round_log import DETAIL
from ...common.processes import preloading, process_tree
from .. import daemons, program
from ..__main__ import main as control
from .loaded_files import LoadedFiles
from .request import MESSAGE_BYTES, Answer, Request

_REQUEST_SECONDS = 10


class _Standby:
    def __init__(self, role: str, app_file: str, working_folder: str) -> None:
        self._role = role
        self._inheritance: dict[str, Any] | None = None
        self._files = LoadedFiles()
        self._imports = self._imports_of(AppCode.read(Path(app_file)))
        os.chdir(working_folder)
        program.load_all("superlink" if role == "server" else "supernode")
        if role == "server":
            import_module("..run_supervisor", __package__).load()
        flowers = set(sys.modules)
        preloading.preload_or_restart(self._imports)
        self._libraries = set(sys.modules) - flowers
        self._files.finish()

    def _imports_of(self, app: AppCode) -> list[preloading.Import]:
        return preloading.named_by(app, app.serverapp if self._role == "server" else app.clientapp)

    def refusal(self, request: Request, inheritance: dict[str, Any]) -> str:
        """Say why a fork would differ from a new process, if it would."""
        # The first request is from the process that started this one.
        is_first, app = not self._inheritance, AppCode.read(Path(request.app_file))
        self._inheritance = self._inheritance or inheritance
        if changed := [name for name in inheritance if inheritance[name] != self._inheritance[name]]:
            return f"the {changed[0]} have changed"
        if not is_first and (file := self._files.first_change()):
            return f"{file} has changed"
        if self._imports_of(app) != self._imports:
            return "the app imports other libraries"
        own = {each.stem for root in app.search_path for each in root.glob("*") if _is_module(each)}
        if hidden := sorted(own & self._libraries):
            return f"a library's module {hidden[0]} would hide the app's own"
        if threading.active_count() > 1 or preloading.cuda_has_started():
            return "a library has started a thread or CUDA"
        return ""


def _is_module(path: Path) -> bool:
    return path.suffix == ".py" or (path / "__init__.py").exists()


def serve(listener: socket.socket, standby: _Standby) -> None:
    # The first run's folder and log will be removed.
    os.chdir("/")
    with Path(os.devnull).open("wb") as nowhere:
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
    listener.settimeout(_REQUEST_SECONDS)
    daemons.set_standby(True)
    while True:
        with listener.accept()[0] as connection:
            connection.settimeout(_REQUEST_SECONDS)
            values, inheritance, passing = json.loads(connection.recv(MESSAGE_BYTES))
            request = Request(**values)
            if refusal := standby.refusal(request, inheritance):
                connection.send(json.dumps(Answer(refusal=refusal)).encode())
                return
            gc.freeze()
            # The program has a parent of its own, so that it goes on if this process is killed.
            if not (parent := os.fork()):
                try:
                    listener.close()
                    _run_for(connection, request, passing)
                finally:
                    os._exit(0)
        os.waitpid(parent, 0)
        listener.settimeout(request.idle_seconds)


def _run_for(connection: socket.socket, request: Request, passing: dict[str, str | None]) -> None:
    """Run the program for as long as the connection is open, and send its exit code."""
    daemons.set_standby(False)
    standby = os.getppid()

    def run() -> None:
        process_tree.die_with_parent()
        connection.close()
        os.setsid()
        for name, value in passing.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        preloading.reseed()
        say(f"{DETAIL} e2cfl starts this program from its standby process, {standby}")
        if request.role == "server":
            control(*request.arguments[1:])
        else:
            sys.exit(program.run(request.arguments[1:]))

    def end_with_connection() -> None:
        with suppress(OSError):
            connection.recv(1)
        os._exit(0)

    child = daemons.fork(run, Path(request.working_folder), Path(request.log))
    # A stop signals every process of the run, and the program must have its time to end.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    connection.send(json.dumps(Answer(process=child)).encode())
    connection.settimeout(None)
    threading.Thread(target=end_with_connection, daemon=True).start()
    connection.send(str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])).encode())


if __name__ == "__main__":
    forget_working_folder()
    loaded = _Standby(*sys.argv[2:])
    with socket.socket(fileno=int(sys.argv[1])) as requests, suppress(TimeoutError):
        serve(requests, loaded)
