"""A process that holds imported libraries and forks a child on request: a worker, or a ClientApp.

The process that wants the children cannot fork them itself: it has threads, and may have started CUDA.
"""

import atexit
import contextlib
import gc
import io
import json
import os
import pickle
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from typing import IO, Any, NoReturn

from ..errors import RunError
from . import preloading, process_tree

Work = Callable[[Any, socket.socket, Callable[[], None]], None]
"""What a child does. It gets its request, its connection, and a function that reports its imports."""

_ANSWER_SECONDS = 1200
_TIDY_SECONDS = 2
_REQUEST_BYTES = 1 << 16


class ForkServer:
    """The asking side. Any thread may call it."""

    def __init__(self, launch: Callable[[socket.socket], object]) -> None:
        """`launch` starts a process that calls `serve` with the connection."""
        self._connection, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._connection.settimeout(_ANSWER_SECONDS)
        self._lock = threading.Lock()
        with theirs:
            launch(theirs)

    @classmethod
    def forked(cls, search_path: list[str], work: Work) -> "ForkServer":
        """Make the server a fork of this process, so that it holds all that this one has loaded."""

        def launch(connection: socket.socket) -> None:
            if not os.fork():
                process_tree.die_with_parent()
                run_to_exit(lambda: serve(connection, search_path, work), os._exit)

        gc.freeze()
        return cls(launch)

    def start(self, request: Any, connection: socket.socket) -> int:
        """Fork a child, and return its process id."""
        return self._ask("start", request, [connection.fileno()])

    def stop(self, process: int) -> int:
        """Kill a child and its group. Return its exit code, which is negative for a signal."""
        return self._ask("stop", process, [])

    def preload_reported_imports(self) -> None:
        """Import what the last child did, since libraries import much of themselves on first use."""
        self._ask("preload", None, [])

    def close(self) -> None:
        # A forked server holds this end too.
        with self._connection, contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def _ask(self, command: str, argument: Any, descriptors: list[int]) -> int:
        try:
            with self._lock:
                socket.send_fds(self._connection, [pickle.dumps((command, argument))], descriptors)
                return int(self._connection.recv(_REQUEST_BYTES))
        except (OSError, ValueError):
            raise RunError("The process that starts the workers has ended. Is memory short?") from None


def serve(connection: socket.socket, search_path: list[str], work: Work) -> None:
    """Answer a `ForkServer` until it closes. `search_path` holds the installed libraries."""
    server = _Server(connection, search_path, work)
    while True:
        # Else the collector would write to every object in each fork, and so copy its page.
        gc.freeze()
        request, descriptors, _, _ = socket.recv_fds(connection, _REQUEST_BYTES, 1)
        if not request:
            return
        command, argument = pickle.loads(request)
        if command == "start":
            with socket.socket(fileno=descriptors[0]) as theirs:
                answer = server.start(argument, theirs)
        else:
            answer = server.stop(argument) if command == "stop" else server.preload()
        connection.send(str(answer).encode())


class _Server:
    def __init__(self, connection: socket.socket, search_path: list[str], work: Work) -> None:
        self._connection, self._search_path, self._work = connection, search_path, work
        self._reports: dict[int, IO[str]] = {}
        self._latest_report = ""
        self._tried: set[str] = set()

    def start(self, request: Any, connection: socket.socket) -> int:
        report = tempfile.TemporaryFile("w+")  # noqa: SIM115
        if not (child := os.fork()):
            run_to_exit(lambda: self._run_child(request, connection, report), exit_quickly)
        os.setpgid(child, child)
        self._reports[child] = report
        return child

    def _run_child(self, request: Any, connection: socket.socket, report: IO[str]) -> None:
        process_tree.die_with_parent()
        os.setpgid(0, 0)
        self._connection.close()
        connection.setblocking(True)
        connection.set_inheritable(False)
        # The other end learns of the child's end from the connection's, so no DataLoader may hold it open.
        os.register_at_fork(after_in_child=connection.close)
        # Such as the removal of a library's temporary folder, which the next fork needs too.
        for finalizer in list(vars(weakref.finalize)["_registry"]):
            finalizer.atexit = False
        preloading.reseed()
        inherited, process = set(sys.modules), os.getpid()

        def report_imports() -> None:
            if os.getpid() == process:
                json.dump([preloading.imported(inherited, self._search_path), dict(os.environ)], report)
                report.flush()

        self._work(request, connection, report_imports)

    def stop(self, child: int) -> int:
        os.kill(child, signal.SIGKILL)
        _, status = os.waitpid(child, 0)
        with contextlib.suppress(ProcessLookupError):
            # Python's resource tracker outlives SIGTERM, to remove the shared memory that the child left.
            os.killpg(child, signal.SIGTERM)
            deadline = time.monotonic() + _TIDY_SECONDS
            while time.monotonic() < deadline:
                os.killpg(child, 0)
                time.sleep(0.005)
            os.killpg(child, signal.SIGKILL)
        with self._reports.pop(child) as report:
            report.seek(0)
            self._latest_report = report.read() or self._latest_report
        return os.waitstatus_to_exitcode(status)

    def preload(self) -> int:
        report, self._latest_report = self._latest_report, ""
        try:
            modules, environment = json.loads(report)
        except ValueError:
            return 0
        if new := [name for name in modules if name not in self._tried]:
            self._tried.update(new)
            # An app may configure a library through the environment, before it imports it.
            os.environ.update(environment)
            preloading.preload_after_trial([(name, []) for name in new])
        return len(new)


def run_to_exit(work: Callable[[], None], leave: Callable[[int], NoReturn]) -> NoReturn:
    """Run the work of a fork, which must never return into its parent's code."""
    code = 1
    try:
        work()
        code = 0
    except Exception:
        traceback.print_exc()
    finally:
        leave(code)


def exit_quickly(code: int, wait_for_threads: bool = True) -> NoReturn:
    """Exit as Python does, without dismantling every module, which would copy most pages of a fork."""
    try:
        if wait_for_threads:
            vars(threading)["_shutdown"]()
        atexit._run_exitfuncs()
        files = [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]
        for file in [*files, sys.stdout, sys.stderr]:
            with contextlib.suppress(Exception):
                file.flush()
    finally:
        os._exit(code)
