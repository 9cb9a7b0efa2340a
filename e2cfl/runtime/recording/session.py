"""Runs a ServerApp with everything recorded, in a simulation and in a federation alike."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..common import flower_api as flwr
from ..common.app.code import app_traceback
from ..common.errors import RunError
from ..common.formats.client_metrics import CLIENT_METRICS
from ..protocol import Failed, LacksNodes, Quorum
from .checkpoint_store import NEVER_RESUMED, CheckpointStore
from .failures import example
from .grid import RecordingGrid
from .node_shortage import watch_for_shortage
from .recorder import Emit, Recorder
from .strategy_hooks import follow_strategies

current: Recorder | None = None
"""That of the ServerApp which runs in this process."""
checkpoints: CheckpointStore | None = None


def of_server_app(function: str) -> Recorder:
    if not current:
        raise RuntimeError(f"{function} is for a ServerApp that e2cfl runs, and not for a ClientApp")
    return current


def run_recorded(
    load: Callable[[], Any],
    grid: Any,
    context: Any,
    quorum: Quorum,
    emit: Emit,
    store: CheckpointStore,
    virtual_time: Callable[[], float] | None = None,
    on_error: Callable[[BaseException], None] | None = None,
) -> None:
    """Load the app and run it. If it fails, emit `Failed` and raise."""
    global current, checkpoints
    checkpoints = store
    recorder = current = Recorder(
        emit, quorum, grid.get_node_ids, virtual_time, store.file.with_name(CLIENT_METRICS)
    )
    follow_strategies(recorder)
    watch_for_shortage(lambda: emit(LacksNodes()))
    _register_clients_before_sampling(grid)
    try:
        load()(RecordingGrid(grid, recorder), context)
        if store.is_pending:
            raise RunError(NEVER_RESUMED)
    except BaseException as error:
        # Flower stops a run with SystemExit(0), and an app may end so.
        if not isinstance(error, SystemExit) or error.code:
            if on_error and not isinstance(error, RunError):
                on_error(error)
            client_error = "" if isinstance(error, RunError) else example([recorder.abort()])
            emit(Failed(f"The ServerApp failed:\n{app_traceback(error).rstrip()}{client_error}"))
            raise
    recorder.finish()


def _register_clients_before_sampling(grid: Any) -> None:
    """Keep a legacy strategy from counting clients while an older Flower's thread is still adding them."""
    with suppress(ImportError):
        manager_class = flwr.public("SimpleClientManager")
        original = manager_class.num_available

        def num_available(manager: Any) -> int:
            manager_class.num_available = original
            clients = len(grid.get_node_ids())
            manager.wait_for(clients, timeout=5 + clients // 10_000)
            return int(original(manager))

        manager_class.num_available = num_available
