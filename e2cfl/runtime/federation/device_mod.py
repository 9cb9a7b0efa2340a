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
from ..common.processes.process_tree import cpu_seconds_above

DROPPED = "the device dropped out"
_UPLOADED = "Sent successfully"


def device_mod(speed: float, drops_out: bool) -> Callable[[Any, Any, Any], Any]:
    def mod(message: Any, context: Any, call_next: Any) -> Any:
        own_time, cpu_above, cpu_began = OwnTime(), cpu_seconds_above(), time.process_time()
        started, began, own_began = time.time(), time.monotonic(), own_time()
        try:
            if drops_out:
                # A SuperNode takes no other message until it has replied. The server holds this back.
                return flwr.Message(flwr.Error(flwr.UNANSWERED, DROPPED), reply_to=message)
            return call_next(message, context)
        finally:
            own_seconds, own_cpu = own_time() - own_began, time.process_time() - cpu_began
            if speed < 1:
                time.sleep(max(began + own_seconds / speed - time.monotonic(), 0))
            _note(
                node=context.node_id,
                created=message.metadata.created_at,
                client=context.node_config["partition-id"],
                started=started,
                computed=time.time(),
                own_seconds=own_seconds,
                own_cpu=own_cpu,
                cpu_before=cpu_above + cpu_began,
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
