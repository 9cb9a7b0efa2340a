"""A child's socket to the controller, which also tells it when the controller has been killed."""

import json
import os
import signal
import threading
from contextlib import suppress
from functools import cache


@cache
def events_descriptor() -> int:
    """Open the socket. From then on, this process group ends when the controller does."""
    descriptor = int(os.environ["E2CFL_EVENTS_FD"])
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with_controller, args=[descriptor], daemon=True).start()
    return descriptor


def send_event(**event: object) -> None:
    with os.fdopen(events_descriptor(), "w", closefd=False) as stream:
        stream.write(json.dumps(event, default=str) + "\n")


def _end_with_controller(descriptor: int) -> None:
    # The controller never writes, so a read returns only once it has gone.
    with suppress(OSError):
        os.read(descriptor, 1)
    os.killpg(0, signal.SIGKILL)
