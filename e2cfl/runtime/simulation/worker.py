"""A worker: loads the ClientApp once, then runs the clients that it is sent, a batch at a time."""

import gc
import pickle
import re
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..common import flower_api as flwr
from ..common import message_codec
from ..common.app.code import app_traceback
from ..common.app.seeds import seed_libraries
from ..common.errors import RunError
from ..common.host.machine import OwnSize, cpus
from ..common.host.own_time import OwnTime
from ..common.message_codec import PackedMessage, Records
from ..protocol import FIRST_NODE, RUN_ID, SimulationOrder
from . import client_output, debugger
from .channel import Channel
from .engine import Place

BATCH_LEASE_SECONDS = 0.1
"""A batch that has taken this long was misjudged: the rest of it goes back to the pool."""

SOCKET_BYTES = 400_000
"""What Linux lets any user's socket hold."""

# Even small workers may grow this much: together, and each.
_SHARED_GROWTH_BYTES, _LEAST_GROWTH_BYTES = 512 * 10**6, 64 * 10**6
# Too short a time to fill more than a few megabytes.
_CHECK_SECONDS = 0.003
# As PyTorch, CUDA's libraries, TensorFlow and JAX put it. cuBLAS and cuDNN cannot start in a full GPU.
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|out of memory|allocate memory|_ALLOC_FAILED|ResourceExhaustedError|RESOURCE_EXHAUSTED: Out"
    r"|_OUT_OF_MEMORY|(CUBLAS|CUDNN)_STATUS_NOT_INITIALIZED"
)
# After most of CUDA's errors, such as an illegal access, every later call in the process fails too.
_CUDA_ERROR = re.compile(
    r"CUDA (runtime |driver )?error|CUDA_ERROR_|cudaError|cuDNN error|CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_"
    r"|illegal memory access|device-side assert|unspecified launch failure"
)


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


def serve(
    order: SimulationOrder, place: Place, connection: socket.socket, after_first: Callable[[], None]
) -> None:
    """Run clients until the pool hangs up."""
    channel, clients, limit = Channel(connection), Clients(order), _Limit(order, place)
    if connection.family == socket.AF_UNIX:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)
    is_first, own_time = True, OwnTime() if order.scenario else None
    try:
        channel.send("ready")
        while True:
            batch = channel.receive_changes()
            batch_began = time.monotonic()
            while batch:
                began, own_began = time.monotonic(), own_time() if own_time else 0
                outcome = clients.run(*batch.pop(0))
                ended = time.monotonic()
                outcome["seconds"] = ended - began
                if own_time:
                    outcome["computing_seconds"] = own_time() - own_began
                if outgrew := limit.check(ended):
                    outcome["outgrew"] = outgrew
                if is_first:
                    is_first = False
                    after_first()
                is_unfit = outgrew or outcome.get("out_of_memory") or outcome.get("broke_cuda")
                if is_unfit or ended - batch_began > BATCH_LEASE_SECONDS:
                    batch.clear()
                outcome["ends_batch"] = not batch
                channel.send(outcome)
    except (EOFError, OSError):
        return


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
            is_broken = bool(_CUDA_ERROR.search(reply.error.reason or ""))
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
    is_full, is_broken = (bool(pattern.search(said)) for pattern in (_OUT_OF_MEMORY, _CUDA_ERROR))
    return {"error": (code, reason), "out_of_memory": is_full, "broke_cuda": is_broken}


class _Limit:
    def __init__(self, order: SimulationOrder, place: Place) -> None:
        self._bytes, self._spare_bytes = order.options.worker_memory, place.spare_bytes
        self._least_growth = max(_SHARED_GROWTH_BYTES * place.threads // cpus(), _LEAST_GROWTH_BYTES)
        self._size, self._checked = OwnSize(), 0.0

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
