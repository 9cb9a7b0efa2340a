"""Each client's `Context.state` between its messages: in memory while it is small, else on disk."""

import os
import pickle
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

LARGE_BYTES = 256 * 2**10
MEMORY_BYTES = 64 * 2**20


class _Extent(NamedTuple):
    offset: int
    room: int
    size: int


class States:
    def __init__(self, folder: Path) -> None:
        # It has no name, so it goes with this process, however that ends. /tmp may be memory.
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        self._in_memory: dict[int, bytes] = {}
        self._on_disk: dict[int, _Extent] = {}
        self.memory_bytes = self.disk_bytes = 0
        self._changed: set[int] = set()
        self.are_saved = False
        """The app has asked for checkpoints."""
        self.restored: set[int] = set()
        """The clients whose states a checkpoint has given."""
        self.lost: set[int] = set()
        """Those whose states it lacks. If one turns out to keep a state, `on_loss` is called."""
        self.on_loss: Callable[[], None] = lambda: None

    def get(self, partition: int) -> bytes:
        """A client has one message at a time, so only other clients' states change meanwhile."""
        if partition not in self._on_disk:
            return self._in_memory.get(partition, b"")
        offset, _, size = self._on_disk[partition]
        state = b""
        while len(state) < size:
            state += os.pread(self._file.fileno(), size - len(state), offset + len(state))
        return state

    def dump(self, stream: IO[bytes], only_changed: bool) -> None:
        """Write them all, or those that have changed since the last call."""
        with self._lock:
            changed, self._changed = self._changed, set()
            partitions = (
                changed if only_changed else [*filter(self._in_memory.get, self._in_memory), *self._on_disk]
            )
        pickle.dump(len(partitions), stream)
        for partition in partitions:
            # An asynchronous strategy's clients go on meanwhile.
            with self._lock:
                pickle.dump((partition, self.get(partition)), stream)

    def load(self, stream: IO[bytes]) -> None:
        for _ in range(pickle.load(stream)):
            partition, state = pickle.load(stream)
            self.put(partition, state)
            self.restored.add(partition)

    def put(self, partition: int, state: bytes) -> None:
        if state and partition in self.lost:
            self.on_loss()
        with self._lock:
            if self.are_saved and state != self.get(partition):
                self._changed.add(partition)
            self.memory_bytes -= len(self._in_memory.pop(partition, b""))
            extent = self._on_disk.get(partition)
            if not extent and len(state) < LARGE_BYTES and self.memory_bytes + len(state) <= MEMORY_BYTES:
                self._in_memory[partition] = state
                self.memory_bytes += len(state)
                return
            if not extent or extent.room < len(state):
                # With room to grow, the file stays within three times what it holds.
                extent = _Extent(self.disk_bytes, len(state) * 3 // 2, 0)
                self.disk_bytes += extent.room
            self._on_disk[partition] = extent._replace(size=len(state))
            written, file = 0, self._file.fileno()
            while written < len(state):
                written += os.pwrite(file, memoryview(state)[written:], extent.offset + written)
