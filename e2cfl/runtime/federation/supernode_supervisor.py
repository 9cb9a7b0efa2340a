"""A host's SuperNodes: counted, started, and started again when they die."""

import json
import shutil
import subprocess
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from ..common.app.seeds import hash_seed
from ..common.app.working_folder import MOST_COPIED_BYTES, offer_files
from ..common.errors import RunError
from ..common.files import end_of, read, say, write
from ..common.flower_release import series, version
from ..common.formats.client_table import CLIENT_TIMES, TIMES_VARIABLE
from ..common.host.hardware import describe_machine
from ..protocol import ClientsOrder, Noted, Survey, SurveyOrder, parse
from . import cli_flags, daemons, placement, ports
from .allocator import allocator_settings
from .home import NODE_CONFIGS_VARIABLE, Home
from .log_follower import tell
from .standby.request import through_standby

# The SuperLink takes a killed node for alive until two heartbeats of 30 s are missed, and refuses its key.
# A node that came back the very moment after would leave the ServerApp waiting for the lost reply.
LAPSE_SECONDS = 65
_PAUSE_SECONDS = 5
_JOINED, _JOINED_IS_LOGGED_UNTIL = "SuperNode ID:", (1, 42)


@dataclass
class _Node:
    partition: int
    gpu: str | None
    key: Path
    folder: Path
    log: Path
    process: "subprocess.Popen[bytes] | None" = None
    due: float = 0.0


def survey(home: Home, order: SurveyOrder) -> None:
    """Print what the other hosts must know of this one."""
    gpus = placement.place(order.per_gpu, order.per_host, order.needs_gpu) if order.is_client else []
    keys = [_public_key(home.keys / str(index)) for index in range(len(gpus))]
    port = None
    if order.finds_port_for:
        # A run that may be attached to keeps its port.
        earlier = {} if home.server.closed.exists() else read(home.server.order)
        port = earlier.get("port") or ports.free_port(ports.anywhere(order.finds_port_for))
    say(
        json.dumps(
            asdict(Survey(flower=version(), gpus=gpus, keys=keys, machine=describe_machine(), port=port))
        )
    )


def _public_key(file: Path) -> str:
    """Return it, making the pair if need be. The private key never leaves this host."""
    public = file.with_suffix(".pub")
    if not public.exists():
        from cryptography.hazmat.primitives import serialization as formats
        from cryptography.hazmat.primitives.asymmetric import ec

        key = ec.generate_private_key(ec.SECP384R1())
        file.parent.mkdir(mode=0o700, exist_ok=True)
        file.touch(0o600)
        file.write_bytes(
            key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption())
        )
        public.write_bytes(
            key.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
        )
    return public.read_text()


def start(home: Home, order: ClientsOrder) -> None:
    """Have them load. They connect once `join` says that the SuperLink would let them in."""
    side = home.clients
    if order.is_attached and daemons.owned_by(side.folder, with_those_below=False):
        write(side.ready, {})
        return
    daemons.stop(side.folder)
    if not order.is_attached:
        shutil.rmtree(side.folder, ignore_errors=True)
    side.logs.mkdir(parents=True, exist_ok=True)
    write(side.order, asdict(order))
    if order.is_attached:
        write(side.ready, {})
    supervisor = daemons.start(
        daemons.command(home, "supervise-nodes"), side.folder, side.folder, _own_log(home, order), {}
    )
    write(side.supervisor, {"process": supervisor.pid})


def _own_log(home: Home, order: ClientsOrder) -> Path:
    return home.clients.logs / f"keeper-{order.host}.log"


def join(home: Home) -> None:
    side, order = home.clients, parse(ClientsOrder, read(home.clients.order))
    write(side.ready, {})
    # The server checks too; but it cannot tell why a node is missing, nor which one when they have no keys.
    waited = _nodes(home, order) if _logs_joining() else []
    deadline = time.monotonic() + order.join_timeout
    while waited := [node for node in waited if not _has_joined(node)]:
        if not daemons.is_owned(read(side.supervisor)["process"], side.folder):
            raise RunError(f"The SuperNodes could not be started:\n{end_of(_own_log(home, order))}")
        if time.monotonic() > deadline:
            names = ", ".join(f"partition {node.partition} on {order.host}" for node in waited)
            link = cli_flags.endpoint(order.address, order.port)
            raise RunError(
                f"Not online at {link} after {order.join_timeout} s (`join_timeout`): {names}. "
                f"The log of the first ends:\n{end_of(waited[0].log)}"
            )
        time.sleep(0.05)


def _logs_joining() -> bool:
    """Tell whether this release is known to log `_JOINED`. The server asks Flower itself in any case."""
    return series() <= _JOINED_IS_LOGGED_UNTIL


def _has_joined(node: _Node) -> bool:
    return node.log.exists() and _JOINED in node.log.read_text(errors="replace")


def supervise(home: Home) -> None:
    """Keep the SuperNodes running, until this process is stopped."""
    order = parse(ClientsOrder, read(home.clients.order))
    nodes = _nodes(home, order)
    while True:
        for node in nodes:
            if node.process is None and time.monotonic() >= node.due:
                offer_files(home.app, node.folder, MOST_COPIED_BYTES // len(nodes))
                variables = placement.variables(node.gpu, len(nodes)) | hash_seed(order.seed)
                variables |= allocator_settings(order.warm)
                variables["FLWR_HOME"] = str(node.folder / ".flwr")
                variables[TIMES_VARIABLE] = str(node.log.with_name(CLIENT_TIMES.format(node.partition)))
                variables[NODE_CONFIGS_VARIABLE] = str(home.node_configs) if order.node_configs else ""
                plain = [
                    f"{__package__}.program",
                    *cli_flags.supernode(home, order, node.partition, node.key),
                ]
                command = through_standby(plain, "client", home, order, node.folder, node.log)
                node.process = daemons.start(command, node.folder, node.folder, node.log, variables)
            elif node.process and (code := node.process.poll()) is not None:
                pause = (
                    LAPSE_SECONDS if code and (_has_joined(node) or not _logs_joining()) else _PAUSE_SECONDS
                )
                text = f"Partition {node.partition} ended with code {code}. It starts again in {pause} s."
                tell(home.clients.notes, Noted(text, is_warning=True))
                node.process, node.due = None, time.monotonic() + pause
                daemons.stop(node.folder)
        time.sleep(0.5)


def _nodes(home: Home, order: ClientsOrder) -> list[_Node]:
    first = sum(order.counts[: order.clients.index(order.host)])
    return [
        _Node(
            partition,
            gpu,
            home.keys / str(partition - first),
            home.clients.folder / f"partition-{partition}",
            home.clients.logs / f"supernode-{order.host}-{partition}.log",
        )
        for partition, gpu in enumerate(order.gpus, first)
    ]
