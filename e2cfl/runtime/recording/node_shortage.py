"""Notices a strategy that waits for more nodes than there are, which Flower would let it do for ever."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..common import flower_api

_WAITING = "Waiting for nodes to connect"
# Flower's own patience is a day. An app that gives a shorter one means to go on without the nodes.
_ENDLESS_SECONDS = 3600


def watch_for_shortage(on_wait: Callable[[], None]) -> None:
    """Call `on_wait` about once a second while a strategy waits."""

    def overhear(record: logging.LogRecord) -> bool:
        if _WAITING in str(record.msg):
            on_wait()
        return True

    logging.getLogger("flwr").addFilter(overhear)
    with suppress(ImportError):
        manager_class = flower_api.public("SimpleClientManager")
        original = manager_class.wait_for

        def wait_for(manager: Any, num_clients: int, timeout: float = 86400) -> bool:
            # Counted and not timed, since its seconds may be virtual.
            left = timeout
            while not original(manager, num_clients, min(left, 1)):
                if (left := left - 1) <= 0:
                    return False
                if timeout >= _ENDLESS_SECONDS:
                    on_wait()
            return True

        manager_class.wait_for = wait_for
