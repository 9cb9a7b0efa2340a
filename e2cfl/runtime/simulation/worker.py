"""A worker: loads the ClientApp once, then runs the clients that it is sent, a batch at a time."""

import functools
import gc
import pickle
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import batching
from ..common import flower_api as flwr
from ..common import message_codec
from ..common.app.code import app_traceback
from ..common.app.seeds import seed_libraries
from ..common.errors import RunError
from ..common.host.machine import OwnSize, cpus
from ..common.host.own_time import OwnTime
from ..common.message_codec import PackedMessage, Records
from ..common.partial_sum import PartialSum
from ..protocol import FIRST_NODE, RUN_ID, SimulationOrder
from . import client_output, debugger
from .channel import Channel
from .engine import Place
from .error_kinds import breaks_cuda, is_out_of_memory
from .groups.runner import GroupRunner

BATCH_LEASE_SECONDS = 0.1
"""A batch that has taken this long was misjudged: the rest of it goes back to the pool."""

SOCKET_BYTES = 400_000
"""What Linux lets any user's socket hold."""

# Even small workers may grow this much: together, and each.
_SHARED_GROWTH_BYTES, _LEAST_GROWTH_BYTES = 512 * 10**6, 64 * 10**6
# Too short a time to fill more than a few megabytes.
_CHECK_SECONDS = 0.003

Item = tuple[int, int, PackedMessage, bytes]
"""A client, how many messages it was sent before, its message and its state."""


@dataclass
class WorkerReply:
    """It travels as a dict of what differs from the defaults, which pickles several times faster."""

    records: Records | None = None
    error: tuple[int, str] | None = None
    state: bytes | None = None
    """Empty for an empty state; None leaves the state as it was."""
    out_of_memory: bool = False
    broke_cuda: bool = False
    seconds: float = 0.0
    computing_seconds: float = 0.0
    outgrew: tuple[int, int] | None = None
    """The worker's size and its limit, when it must be replaced."""
    ends_batch: bool = True
    group_size: int | None = None
    """How many such messages the app would now take as a group."""
    group_refusal: str = ""
    is_summed: bool = False
    """Its model is in the batch's sum, and not in `records`."""


class Batch(NamedTuple):
    items: list[Item]
    is_group: bool
    summed_by: str | None
    """The metric by which to weight the replies' models, if only their sum is wanted."""

    @property
    def is_answered_at_once(self) -> bool:
        """The answer is then a list of replies and a sum. Otherwise each reply goes when it is ready."""
        return self.is_group or self.summed_by is not None


def serve(
    order: SimulationOrder, place: Place, connection: socket.socket, after_first: Callable[[], None]
) -> None:
    """Run clients until the pool hangs up."""
    channel, batches = Channel(connection), _Batches(order, place, after_first)
    if connection.family == socket.AF_UNIX:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)
    try:
        channel.send("ready")
        while True:
            batch = channel.receive_changes()
            outcomes = batches.as_group(batch.items) if batch.is_group else batches.in_turn(batch.items)
            if batch.is_answered_at_once:
                channel.send(_with_sum(outcomes, batch.summed_by))
            else:
                for outcome in outcomes:
                    channel.send(outcome)
    except (EOFError, OSError):
        return


def _with_sum(
    outcomes: Iterable[dict[str, Any]], summed_by: str | None
) -> tuple[list[dict[str, Any]], PartialSum | None]:
    if summed_by is None:
        return list(outcomes), None
    done, total = [], PartialSum(summed_by)
    for outcome in outcomes:
        if "records" in outcome and (rest := total.take(outcome["records"])) is not None:
            outcome["records"], outcome["is_summed"] = rest, True
        done.append(outcome)
    return done, total


class _Batches:
    """Each method empties the list that it is given, and yields fields of `WorkerReply`."""

    def __init__(self, order: SimulationOrder, place: Place, after_first: Callable[[], None]) -> None:
        self._clients, self._limit, self._groups = Clients(order), _Limit(order, place), GroupRunner()
        self._own_time = OwnTime() if order.scenario else None
        self._after_first: Callable[[], None] | None = after_first
        if not (order.options.pdb or order.options.fresh_workers):
            batching.handler = self._groups.handle

    def in_turn(self, items: list[Item]) -> Iterator[dict[str, Any]]:
        batch_began, own_time = time.monotonic(), self._own_time
        while items:
            began, own_began = time.monotonic(), own_time() if own_time else 0
            outcome = self._clients.run(*items.pop(0))
            ended = time.monotonic()
            outcome["seconds"] = ended - began
            if own_time:
                outcome["computing_seconds"] = own_time() - own_began
            self._review(outcome, ended)
            is_unfit = outcome.get("outgrew") or outcome.get("out_of_memory") or outcome.get("broke_cuda")
            if is_unfit or ended - batch_began > BATCH_LEASE_SECONDS:
                items.clear()
            outcome["ends_batch"] = not items
            yield outcome

    def as_group(self, items: list[Item]) -> Iterator[dict[str, Any]]:
        began = time.monotonic()
        outcomes = self._groups.run([functools.partial(self._clients.run, *item) for item in items])
        ended = time.monotonic()
        items.clear()
        # Each client's part of the group's time, which the next groups are balanced by.
        alone = sum(outcome["computing_seconds"] for outcome in outcomes)
        for outcome in outcomes:
            outcome["seconds"] = (ended - began) * outcome["computing_seconds"] / alone
        self._limit.allow_for_group(len(outcomes))
        self._review(outcomes[-1], ended)
        yield from outcomes

    def _review(self, outcome: dict[str, Any], now: float) -> None:
        outcome |= self._groups.advice()
        if outgrew := self._limit.check(now):
            outcome["outgrew"] = outgrew
        if self._after_first:
            self._after_first()
            self._after_first = None


class Clients:
    def __init__(self, order: SimulationOrder) -> None:
        self._order = order
        self._app: Any = None
        self._load_error = ""
        try:
            seed_libraries(order.seed, "import")
            self._app = order.app.load(order.app.clientapp)
        except RunError as error:
            self._load_error = str(error)
        gc.freeze()

    def run(self, partition: int, turn: int, message: PackedMessage, state: bytes) -> dict[str, Any]:
        """Return fields of a `WorkerReply`."""
        if self._load_error:
            return _failure(flwr.NOT_LOADED, self._load_error)
        try:
            context = flwr.Context(
                run_id=RUN_ID,
                node_id=FIRST_NODE + partition,
                node_config=self._order.node_config(partition),
                state=message_codec.unpack(pickle.loads(state) if state else []),
                run_config=dict(self._order.run_config),
            )
            unpacked = message.unpack()
            seed_libraries(self._order.seed, partition, turn)
            client_output.set_client(partition)
            reply = self._app(unpacked, context)
            if not isinstance(reply, flwr.Message):
                raise TypeError(f"the ClientApp returned {type(reply).__name__}, and not a Message")
            records = message_codec.pack(context.state)
            outcome: dict[str, Any] = {"state": pickle.dumps(records) if records else b""}
            if not reply.has_error():
                return outcome | {"records": message_codec.pack(reply.content)}
            # An app may catch the error and reply with it.
            is_broken = breaks_cuda(reply.error.reason or "")
            return outcome | {"error": (reply.error.code, reply.error.reason), "broke_cuda": is_broken}
        except (Exception, SystemExit) as error:
            if self._order.options.pdb:
                debugger.post_mortem(error)
            return _failure(flwr.RAISED, app_traceback(error))
        finally:
            debugger.let_go()
            client_output.set_client(None)


def _failure(code: int, reason: str) -> dict[str, Any]:
    # The indented lines are the app's source, which may name these errors only to catch them.
    said = "\n".join(line for line in reason.splitlines() if not line.startswith(" "))
    return {"error": (code, reason), "out_of_memory": is_out_of_memory(said), "broke_cuda": breaks_cuda(said)}


class _Limit:
    def __init__(self, order: SimulationOrder, place: Place) -> None:
        self._bytes, self._spare_bytes = order.options.worker_memory, place.spare_bytes
        self._least_growth = max(_SHARED_GROWTH_BYTES * place.threads // cpus(), _LEAST_GROWTH_BYTES)
        self._size, self._checked = OwnSize(), 0.0
        self._is_given, self._largest_group = self._bytes is not None, 1

    def allow_for_group(self, clients: int) -> None:
        """Measure the worker anew after a larger group than before, which is no sign of a leak."""
        if clients > self._largest_group and not self._is_given:
            self._largest_group, self._bytes = clients, None

    def check(self, now: float) -> tuple[int, int] | None:
        if now < self._checked + _CHECK_SECONDS:
            return None
        size, self._checked = self._size(), now
        if self._bytes is None:
            self._bytes = size + min(max(size // 2, self._least_growth), self._spare_bytes // 2)
        if size > self._bytes:
            gc.collect()
            size = self._size()
        return (size, self._bytes) if size > self._bytes else None
