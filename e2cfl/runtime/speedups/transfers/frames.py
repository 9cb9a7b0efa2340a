"""What a transfer carries: an order in a line of JSON, then each object after its id and its sizes."""

import json
import socket
import struct
from collections.abc import Iterable, Iterator
from typing import Any

MARK = b"\xe2"
"""Begins a node's connection for transfers. Neither TLS nor HTTP begins so."""
ADDRESS_VARIABLE = "E2CFL_OBJECT_STORE"
# As long as Flower keeps a silent upload's place.
SILENCE_SECONDS = 180

_FRAME = struct.Struct("!64sII")
_END = _FRAME.pack(b"", 0, 0)
_LONGEST_LINE_BYTES = 2**26


class Stream:
    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(SILENCE_SECONDS)
        self._incoming, self._outgoing = connection.makefile("rb"), connection.makefile("wb")
        # It then closes with the two files.
        connection.close()

    def say(self, **fields: Any) -> None:
        self._outgoing.write(json.dumps(fields).encode() + b"\n")
        self._outgoing.flush()

    def hear(self) -> Any:
        if not (line := self._incoming.readline(_LONGEST_LINE_BYTES)).endswith(b"\n"):
            raise ConnectionResetError
        return json.loads(line)

    def send(self, objects: Iterable[tuple[str, bytes]]) -> None:
        for object_id, content in objects:
            # An object's head ends in a zero byte.
            head = content.index(b"\0") + 1
            self._outgoing.writelines([_FRAME.pack(object_id.encode(), head, len(content) - head), content])
        self._outgoing.write(_END)
        self._outgoing.flush()

    def frames(self) -> Iterator[tuple[str, int, int]]:
        """Yield each object's id with the sizes of its head and body, which the caller then reads."""
        while (frame := self.read(_FRAME.size)) != _END:
            object_id, head, body = _FRAME.unpack(frame)
            yield object_id.decode(), head, body

    def read(self, size: int) -> bytes:
        if len(data := self._incoming.read(size)) < size:
            raise ConnectionResetError
        return data
