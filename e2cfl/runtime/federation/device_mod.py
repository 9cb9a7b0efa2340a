"""A device's part on a client's host: computing slowly, dropping out, and noting when things happened."""

import json
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..common import flower_api as flwr
from ..common.formats.client_table import TIMES_VARIABLE
from ..common.host.own_time import OwnTime

DROPPED = "the device dropped out"
_UPLOADED = "Sent successfully"


def device_mod(speed: float, drops_out: bool) -> Callable[[Any, Any, Any], Any]:
    def mod(message: Any, context: Any, call_next: Any) -> Any:
        own_time = OwnTime()
        started, began, own_began = time.time(), time.monotonic(), own_time()
        try:
            if drops_out:
                # A SuperNode takes no other message until it has replied. The server holds this back.
                return flwr.Message(flwr.Error(flwr.UNANSWERED, DROPPED), reply_to=message)
            return call_next(message, context)
        finally:
            if speed < 1:
                time.sleep(max(began + (own_time() - own_began) / speed - time.monotonic(), 0))
            _note(
                node=context.node_id,
                created=message.metadata.created_at,
                client=context.node_config["partition-id"],
                started=started,
                computed=time.time(),
            )

    return mod


def note_uploads() -> None:
    """In a SuperNode, note when each reply has left. The ServerApp may look for it only later."""

    def overhear(record: logging.LogRecord) -> bool:
        if record.msg == _UPLOADED:
            _note(uploaded=time.time())
        return True

    logging.getLogger("flwr").addFilter(overhear)


def _note(**fields: Any) -> None:
    if file := os.environ.get(TIMES_VARIABLE):
        with Path(file).open("ab", buffering=0) as times:
            times.write(json.dumps(fields).encode() + b"\n")
