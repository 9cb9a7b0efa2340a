"""Reading text files as people save them."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

from e2cfl.scenario.problems import Position, refusal

MAX_BYTES = 5_000_000


def decode(content: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, 16 or 32, with or without a byte order mark, and with any line ends."""
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors).read()


def read_text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            message = f"the file is over {MAX_BYTES:,} bytes"
            raise refusal(Position(file), "too-large", message, "keep data in the artifacts")
        return decode(content)
    except OSError as error:
        message = f"cannot read it: {error.strerror}"
        raise refusal(Position(file), "unreadable", message, "check its permissions") from error
    except UnicodeDecodeError as error:
        raise bad_encoding(file, error.object[: error.start], error.reason) from error


def lines_of(file: Path, most_bytes: int) -> Iterator[str]:
    """Read a file that may be too large to hold, as `decode` would."""
    try:
        if file.stat().st_size > most_bytes:
            raise refusal(Position(file), "too-large", f"the file is over {most_bytes:,} bytes", "shorten it")
        with file.open("rb") as stream:
            encoding = json.detect_encoding(stream.read(4))
        with file.open(encoding=encoding) as text:
            yield from text
    except OSError as error:
        message = f"cannot read it: {error.strerror}"
        raise refusal(Position(file), "unreadable", message, "check its permissions") from error
    except UnicodeDecodeError as error:
        raise bad_encoding(file, error.object[: error.start], error.reason) from error


def bad_encoding(file: Path, before: bytes, reason: str) -> Exception:
    position = Position(file, before.count(b"\n") + 1)
    return refusal(position, "bad-encoding", f"not UTF-8 text: {reason}", "save the file as UTF-8")


def text_of(file: Path) -> str:
    try:
        return decode(file.read_bytes(), "replace")
    except OSError:
        return ""
