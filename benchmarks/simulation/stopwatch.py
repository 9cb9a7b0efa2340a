"""Added to the app on both sides, so that one clock times both: it notes when Flower logs a new round."""

import logging
import os
import time
from pathlib import Path


def _note(record: logging.LogRecord) -> bool:
    if str(record.msg).startswith(("[ROUND ", "Strategy execution finished")):
        # With a scenario, `time.monotonic` would give the virtual time.
        with Path(os.environ["STOPWATCH"]).open("a") as file:
            file.write(f"{time.clock_gettime(time.CLOCK_MONOTONIC)}\n")
    return True


logging.getLogger("flwr").addFilter(_note)
