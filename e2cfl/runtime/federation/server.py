"""Starting a run on the server, or attaching to the one that is there."""

import shutil
import sys
import time
from dataclasses import asdict, replace
from typing import Any

from ..common.app.seeds import hash_seed
from ..common.app.working_folder import offer_files
from ..common.errors import RunError
from ..common.files import FORMAT, end_of, read, say, write
from ..common.flower_release import series, version
from ..common.formats.checkpoint_file import read_index
from ..protocol import ServerOrder, ServerStarted, Survey, parse
from . import cli_flags, daemons, firewall, ports
from .allocator import allocator_settings
from .home import Home
from .log_follower import Tail
from .standby.request import through_standby

START_SECONDS = 120
_RUN_LOG = "run.log"
_SECONDS_PER_KEY = 10


def start(home: Home, order: ServerOrder) -> None:
    """Return at once, so that the SuperNodes load while the SuperLink does."""
    side, clients = home.server, len(order.nodes)
    _check_versions(order.by_host)
    if order.checkpoint and (before := read_index(home.resumed_from)["clients"]) != clients:
        raise RunError(f"--resume: the checkpoint is of {before} clients, and there are {clients} now")
    described = asdict(replace(order, follower="")) | {"app": read(home.app_file)["digest"]}
    is_open = not side.closed.exists() and (_is_supervised(home) or side.verdict.exists())
    is_attached = is_open and read(side.order) == {"format": FORMAT, **described}
    if not is_attached:
        _start_anew(home, order, described)
    # By this the controller knows that a checkpoint here is no earlier run's.
    (side.folder / "follower").write_text(order.follower)
    sys.stdout.buffer.write(ServerStarted(is_attached).encoded())


def _start_anew(home: Home, order: ServerOrder, described: dict[str, Any]) -> None:
    side = home.server
    daemons.stop(side.folder)
    shutil.rmtree(side.folder, ignore_errors=True)
    if not ports.is_free(ports.anywhere(order.address), order.port):
        raise RunError(f"Port {order.port} is in use on this host: free it, or set `port`")
    if order.firewall:
        firewall.close_port(home, order.table, order.port, order.admitted)
    else:
        firewall.remove(home)
    side.logs.mkdir(parents=True)
    write(side.order, described)
    log = side.logs / _RUN_LOG
    variables = {"FLWR_HOME": str(side.folder / "flwr"), **hash_seed(order.seed)}
    variables |= allocator_settings(order.warm)
    offer_files(home.app, side.work)
    command = through_standby(daemons.command(home, "supervise-run"), "server", home, order, side.work, log)
    supervisor = daemons.start(command, side.folder, side.folder, log, variables)
    write(side.supervisor, {"process": supervisor.pid})


def await_ready(home: Home) -> None:
    side, order = home.server, parse(ServerOrder, read(home.server.order))
    deadline = time.monotonic() + 2 * START_SECONDS + _SECONDS_PER_KEY * len(order.nodes)
    while not side.ready.exists():
        if not _is_supervised(home) or time.monotonic() > deadline:
            write(side.closed, {})
            log = end_of(side.logs / _RUN_LOG)
            raise RunError(read(side.verdict).get("failure") or f"The SuperLink is not ready:\n{log}")
        time.sleep(0.02)
    say(f"Listening at {cli_flags.endpoint(order.address, order.port)}")


def _check_versions(surveys: dict[str, Survey]) -> None:
    ours = version()
    if series() < cli_flags.OLDEST:
        raise RunError(f"Flower {ours} is too old for the `flower` entry: use 1.25 or later")
    if others := [f"{host} has {each.flower}" for host, each in surveys.items() if each.flower != ours]:
        raise RunError(f"The server has Flower {ours}, but {', '.join(others)}: give all hosts one version")


def _is_supervised(home: Home) -> bool:
    noted = read(home.server.supervisor)
    return bool(noted) and daemons.is_owned(noted["process"], home.server.folder)


def follow(home: Home) -> None:
    """Print the run's log until the supervisor, which keeps the deadlines, has ended."""
    log = Tail(home.server.logs / _RUN_LOG)
    going = True
    while going:
        time.sleep(0.05)
        going = not home.server.verdict.exists() and _is_supervised(home)
        for line in log.new_lines():
            say(line)


def close(home: Home) -> None:
    """Print why the run failed, if it did. Apart from `follow`, which goes on when the connection drops."""
    write(home.server.closed, {})
    lost = f"The run's supervisor was killed. Its log ends:\n{end_of(home.server.logs / _RUN_LOG)}"
    say(read(home.server.verdict).get("failure", lost))
