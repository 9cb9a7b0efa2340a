"""The client's side of `partition_grid`: its node id, its count of messages, and its `Context.state`.

The state is kept in a file, and not by Flower, so that it outlives a SuperNode that is started again.
"""

import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..common import flower_api as flwr
from ..common import message_codec
from ..protocol import FIRST_NODE

OWN_RECORD = "e2cfl"


def own_record(**values: Any) -> Any:
    return flwr.RECORD_TYPES["config"](values)


def digest_of(state: bytes) -> bytes:
    return hashlib.sha256(state).digest() if state else b""


def take_turn(message: Any, context: Any, run: Callable[[Any, int], Any]) -> Any:
    """Return the reply for Flower. `run` gets the message as the app must see it, and the turn's number."""
    own = message.content.pop(OWN_RECORD) if OWN_RECORD in message.content else {}
    # As in Flower, a state belongs to one run.
    partition, folder = (
        context.node_config["partition-id"],
        Path(os.environ["FLWR_HOME"], f"run-{context.run_id}"),
    )
    if own.get("asks_partition"):
        return flwr.Message(flwr.RecordDict({OWN_RECORD: own_record(partition=partition)}), reply_to=message)
    folder.mkdir(parents=True, exist_ok=True)
    file, is_restored = folder / "state.pickle", folder / "restored"
    # The server sends it until a reply comes through.
    if "restored" in own and not is_restored.exists():
        _write(file, own["restored"])
        is_restored.touch()
    before = file.read_bytes() if file.exists() else b""
    flowers = context.node_id, context.state
    context.node_id = FIRST_NODE + partition
    context.state = message_codec.unpack(pickle.loads(before) if before else [])
    try:
        counted = _count_turn(folder)
        reply = run(flwr.relabelled(message, dst_node_id=context.node_id), own.get("turn", counted))
        records = message_codec.pack(context.state)
    finally:
        context.node_id, context.state = flowers
    if (state := pickle.dumps(records) if records else b"") != before:
        _write(file, state)
    if reply.has_error():
        return flwr.Message(reply.error, reply_to=message)
    if not own:
        return flwr.Message(reply.content, reply_to=message)
    news = own_record() if digest_of(state) == own["digest"] else own_record(state=state)
    return flwr.Message(flwr.RecordDict({**reply.content, OWN_RECORD: news}), reply_to=message)


def _count_turn(folder: Path) -> int:
    """Return how many messages this SuperNode has had before. Each has a process of its own."""
    with (folder / "turns").open("ab") as file:
        file.write(b".")
        return file.tell() - 1


def _write(file: Path, state: bytes) -> None:
    file.with_suffix(".new").write_bytes(state)
    file.with_suffix(".new").replace(file)
