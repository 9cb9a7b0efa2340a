"""Warm rounds: the patches of a SuperLink, a SuperNode and their apps' processes. See docs/rounds.md."""

import threading
from importlib import import_module
from typing import Any

from .client_forks import ClientForks
from .long_poll import HeldPolls, ReplyListener, ReplyNotifier
from .patching import Call, Patches
from .superlink import WarmSuperLink
from .supernode import WarmSuperNode
from .transfers import app
from .transfers.node import NodeTransfers
from .transfers.port import SharedPort
from .transfers.store import LocalStore, read_spooled

_NODE_LOOP = "flwr.supernode.start_client_internal"
_LOG_SECONDS = 3


def patch_superlink_traffic(patches: Patches, release: dict[str, Any]) -> None:
    """Keep a message whose node asks for an array that is still being uploaded, as a quick node does."""

    def count_traffic(count: Call, /, state: object, run_id: int, **sizes: int) -> None:
        if any(sizes.values()):
            count(state, run_id, **sizes)

    patches.around(release["link_state"], "store_traffic", count_traffic)


def patch_superlink(patches: Patches, release: dict[str, Any]) -> None:
    # An HTTP route awaits what its handler returns, so that a held poll needs no thread.
    polls, replies = HeldPolls(asynchronous=release["uses_http"]), ReplyNotifier()
    store = LocalStore(spools=True) if release["uses_http"] else None
    link = WarmSuperLink()
    patches.substitute(release["superlink"], "subprocess", Popen=link.keep_executor)
    _run_executor_as_thread(patches, release, link.sleep, link.launch)
    patches.around(release["fleet_handlers"], "pull_messages", polls.pull_messages)
    state = release["link_state"]
    patches.after(state, "create_run", link.note_run)
    patches.after(state, "store_message_ins", lambda _, message: polls.release(message.metadata.dst_node_id))
    patches.after(
        state, "store_message_res", lambda _, message: replies.notify(message.metadata.reply_to_message_id)
    )
    if store:
        _open_with_api(patches, "flwr.superlink.main", store)
        patches.around("uvicorn:Server", "startup", SharedPort().start_server)
        patches.after("uvicorn:Server", "handle_exit", polls.release_all)
        # It would wait for idle peers to close their TLS, and one of those is a thread of its own.
        patches.after("uvicorn:Server", "handle_exit", lambda server, *_: setattr(server, "force_exit", True))
        patches.around(
            "flwr.supercore.object_store.in_memory_object_store:InMemoryObjectStore", "get", read_spooled
        )
        patches.replace("flwr.superlink.servicer.control.control_handlers", "LOG_STREAM_INTERVAL", 0.1)


def patch_serverapp(patches: Patches, release: dict[str, Any]) -> Call:
    """Return a `sleep` that ends when a reply comes which the last pull did not get."""
    listener, grid = ReplyListener(), release["grid"].partition(":")[0]
    patches.around(release["grid"], "pull_messages", listener.pull_messages)
    patches.substitute(grid, "time", sleep=listener.sleep)
    _speed_up_app(patches, release, grid, grid)
    if release["uses_http"]:
        patches.replace("flwr.superlink.runtime.run_serverapp:", "flush_logs", _finish_log_upload)
    return listener.sleep


def patch_clientapp(patches: Patches, release: dict[str, Any]) -> None:
    _speed_up_app(patches, release, release["transfers"], "flwr.supernode.runtime.run_clientapp:")


def patch_supernode(patches: Patches, release: dict[str, Any], app_file: str) -> None:
    store = LocalStore(spools=False) if release["uses_http"] else None
    node = WarmSuperNode(ClientForks(app_file))
    patches.around(_NODE_LOOP, "_pull_and_store_message", node.pull_message)
    patches.substitute(_NODE_LOOP, "time", sleep=node.sleep)
    patches.substitute(_NODE_LOOP, "subprocess", Popen=node.executor.start)
    _run_executor_as_thread(patches, release, node.executor.sleep, node.launch)
    _retry_transfers_sooner(patches, release)
    if store:
        transfers = NodeTransfers()
        patches.around(_NODE_LOOP, "pull_objects", transfers.pull_objects)
        patches.around(_NODE_LOOP, "push_object_contents_from_iterable", transfers.push_objects)
        _open_with_api(patches, "flwr.supernode.main", store)


def _run_executor_as_thread(patches: Patches, release: dict[str, Any], sleep: Call, launch: Call) -> None:
    executor = "flwr.supercore.superexec.run_superexec:"
    patches.substitute(executor, "time", sleep=sleep)
    # A thread has no signals of its own, and no parent to watch.
    for name in ("register_signal_handlers", "start_parent_process_monitor"):
        patches.replace(executor, name, lambda *_, **__: None)
    patches.substitute(release["launcher"], "subprocess", Popen=launch)


def _open_with_api(patches: Patches, module: str, store: LocalStore) -> None:
    def create_app(create: Call, /, *arguments: Any, **keywords: Any) -> Any:
        api = create(*arguments, **keywords)
        store.open(api.state.runtime_state_factory.state())
        return api

    patches.around(f"{module}:", "create_app", create_app)


def _speed_up_app(patches: Patches, release: dict[str, Any], puller: str, pusher: str) -> None:
    _retry_transfers_sooner(patches, release)
    import_module(".simulation", __package__).patch_records(patches, release)
    if release["uses_http"]:
        app.patch(patches, puller, pusher)


def _finish_log_upload(lines: Any) -> None:
    """Wait for the thread that uploads the log, where Flower sleeps for over a second to be sure."""
    lines.put(None)
    for thread in threading.enumerate():
        if thread.name.endswith("(_log_uploader)"):
            thread.join(_LOG_SECONDS)


def _retry_transfers_sooner(patches: Patches, release: dict[str, Any]) -> None:
    # A message is announced before its arrays are uploaded, and stock then waits 1 s, doubling up to 10.
    # The patience in all stays at 5,000 s.
    sooner = {"initial_backoff": 0.01, "backoff_cap": 0.5, "max_tries_per_object": 10_000}
    pull = import_module(release["transfers"]).pull_objects
    if unknown := sooner.keys() - pull.__kwdefaults__.keys():
        raise KeyError(*unknown)
    patches.replace(pull, "__kwdefaults__", pull.__kwdefaults__ | sooner)
