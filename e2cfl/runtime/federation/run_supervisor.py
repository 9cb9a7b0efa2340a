"""Supervises a run from the SuperLink's start to its verdict, whether or not a controller is connected."""

import os
import socket
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from ..common.errors import RunError
from ..common.files import end_of, read, say, write
from ..common.flower_release import (
    forget_working_folder,
    has_speedup,
    load_program,
    untested_release,
)
from ..common.formats.round_log import DETAIL
from ..protocol import Noted, ServerOrder, parse
from . import cli_flags, daemons, private_ports, program
from .flwr_cli import FlwrCli
from .home import Home
from .log_follower import LogFollower, tell
from .server import START_SECONDS
from .supernode_supervisor import LAPSE_SECONDS

# Lets a client's own report of why it cannot join come first.
_JOIN_MARGIN_SECONDS = 30
_STATUS_SECONDS = 10
_SILENT_SECONDS = 180
_LOG_END_SECONDS = 10


def supervise(home: Home) -> None:
    failure, follower = "", LogFollower(home.server)
    try:
        _Supervisor(home, follower).run()
    except RunError as error:
        failure = str(error)
    except Exception:
        failure = f"A bug in e2cfl:\n{traceback.format_exc()}"
    if failure:
        with suppress(RunError):
            # A fork of a standby process would end with these two.
            above = [os.getppid(), read(home.server.supervisor).get("process", 0)]
            daemons.stop(home.server.folder, spared=above)
    say(f"{DETAIL} " + (f"The run failed. {failure.splitlines()[0]}" if failure else "The run is complete"))
    write(home.server.verdict, {"failure": failure})


def load() -> None:
    """Import what `supervise` will, besides the SuperLink."""
    load_program("flwr")


class _Supervisor:
    def __init__(self, home: Home, follower: LogFollower) -> None:
        self._side, self._order = home.server, parse(ServerOrder, read(home.server.order))
        command, self._address = cli_flags.superlink(home, self._order)
        self._log = self._side.logs / "superlink.log"
        forget_working_folder()
        import_module("flwr")
        self._superlink = daemons.fork(lambda: program.run(command), self._side.work, self._log)
        self._flwr = FlwrCli(home, self._order, cli_flags.endpoint(*self._address))
        self._follower = follower
        self._checkpoint = self._order.checkpoint and str(home.resumed_from)
        self._names: dict[str, str] = {}
        self._online: set[str] = set()

    def run(self) -> None:
        without_gpu = dict.fromkeys(host for host, gpu in self._order.nodes if gpu is None)
        if self._order.expects_gpus and without_gpu:
            text = f"no GPU was found on {', '.join(without_gpu)}, whose clients train on the CPU"
            tell(self._side.notes, Noted(text, is_warning=True))
        if self._order.warm and not has_speedup("supernode"):
            tell(self._side.notes, Noted(untested_release(), is_warning=True))
        if not self._wait(self._is_listening, START_SECONDS, 0.03):
            raise RunError(f"The SuperLink did not start in {START_SECONDS} s:\n{end_of(self._log)}")
        if self._order.tunnel:
            private_ports.check_guarded(self._address)
        nodes = self._order.nodes
        keys = [key for survey in self._order.by_host.values() for key in survey.keys]
        for partition, key in enumerate([] if self._order.insecure else keys):
            self._names[self._flwr.register(key)] = f"partition {partition} on {nodes[partition][0]}"
        ready = {"run_config": self._flwr.run_config, "clients": len(nodes), "checkpoint": self._checkpoint}
        write(self._side.ready, ready | {"node_ids": [*map(int, self._names)]})

        def all_online() -> bool:
            self._online = self._flwr.online_nodes()
            return len(self._online) >= len(nodes)

        if not self._wait(all_online, self._order.join_timeout + _JOIN_MARGIN_SECONDS, 0.1):
            raise RunError(f"Not every SuperNode joined within `join_timeout`. {self._online_summary()}")
        say(self._online_summary())
        self._train(self._flwr.submit())

    def _train(self, run: str) -> None:
        stream = self._flwr.stream_log(run, self._follower.log)
        patience = self._order.join_timeout + LAPSE_SECONDS
        began = answered = time.monotonic()
        status = details = ""
        while not status.startswith("finished"):
            # Asking costs the server's CPU, and the log's stream ends with the run.
            self._wait(lambda: bool(self._follower.failure) or not stream.is_alive(), _STATUS_SECONDS, 0.05)
            if self._follower.failure:
                break
            try:
                status, details = self._flwr.status(run)
                answered = time.monotonic()
                if not status.startswith("finished"):
                    self._report_node_changes()
            except RunError as error:
                if time.monotonic() > answered + _SILENT_SECONDS:
                    raise RunError(
                        f"The SuperLink has not answered for {_SILENT_SECONDS} s. {error}"
                    ) from None
            if self._follower.waiting_seconds > patience:
                raise RunError(
                    f"The app's strategy has waited {patience} s for more nodes. {self._online_summary()}"
                )
            is_late = self._order.timeout and time.monotonic() > began + self._order.timeout
            if is_late and not status.startswith("finished"):
                raise RunError(f"The run did not end within {self._order.timeout} s (`timeout`)")
        stream.join(_LOG_END_SECONDS)
        self._follower.catch_up()
        if self._follower.failure:
            raise RunError(self._follower.failure)
        if status != "finished:completed":
            raise RunError(f"The run's status is {status}. {details}\n{end_of(self._follower.log, 30)}")

    def _report_node_changes(self) -> None:
        before, self._online = self._online, self._flwr.online_nodes()
        for node in sorted(before ^ self._online):
            state = "online again" if node in self._online else "offline"
            tell(self._side.notes, Noted(f"{self._names.get(node, node)} is {state}"))

    def _online_summary(self) -> str:
        absent = ", ".join(name for node, name in self._names.items() if node not in self._online)
        count = f"{len(self._online)} of {len(self._order.nodes)} SuperNodes are online"
        return f"{count}; these are not: {absent}" if absent else count

    def _wait(self, condition: Callable[[], bool], seconds: float, pause: float) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(pause)
            self._follower.catch_up()
            has_ended, status = os.waitpid(self._superlink, os.WNOHANG)
            if has_ended:
                code = os.waitstatus_to_exitcode(status)
                raise RunError(f"The SuperLink died with code {code}. Its log ends:\n{end_of(self._log)}")
            if condition():
                return True
        return False

    def _is_listening(self) -> bool:
        with suppress(OSError), socket.create_connection(self._address, timeout=5):
            return True
        return False
