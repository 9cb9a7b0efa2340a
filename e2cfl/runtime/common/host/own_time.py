"""A stopwatch for computing, which a busy machine does not fool."""

import os
import time
from contextlib import suppress


class OwnTime:
    """Seconds that leave out the calling thread's waits for a free core, where the kernel counts those."""

    def __init__(self) -> None:
        self._file = None
        with suppress(OSError):
            self._file = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def __call__(self) -> float:
        waited = 0 if self._file is None else int(os.pread(self._file, 100, 0).split()[1])
        return time.monotonic() - waited / 1e9
