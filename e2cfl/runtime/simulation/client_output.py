"""Begins each line that a client prints with its number."""

import sys
from typing import Any

from ..protocol import CLIENT_PREFIX

_client: int | None = None
_streams: list["_Numbering"] = []


def install() -> None:
    """Call it before any library has kept the streams for its log."""
    _streams[:] = sys.stdout, sys.stderr = _Numbering(sys.stdout), _Numbering(sys.stderr)


def client_now() -> int | None:
    return _client


def set_client(partition: int | None) -> None:
    global _client
    for stream in _streams:
        if stream.pending:
            stream.write("\n")
    _client = partition


class _Numbering:
    def __init__(self, stream: Any) -> None:
        self._stream, self.pending = stream, ""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if _client is None:
            return int(self._stream.write(text))
        # Whole lines at once, since the workers share one pipe.
        *lines, self.pending = (self.pending + text).split("\n")
        if lines:
            self._stream.write("".join(f"{CLIENT_PREFIX.format(_client)}{line}\n" for line in lines))
        return len(text)

    def writelines(self, lines: Any) -> None:
        self.write("".join(lines))
