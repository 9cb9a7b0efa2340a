"""Flower's messages as plain values, which pickle quickly and which nobody changes."""

import time
from typing import Any, NamedTuple

from . import flower_api as flwr
from .flower_release import speed_up

Records = list[tuple[str, str, Any]]
"""The name and kind of each record, and its values."""


class _Constructors:
    def message(self, fields: dict[str, Any], content: Any, error: Any) -> Any:
        return flwr.Message(metadata=flwr.Metadata(**fields), content=content, error=error)

    def array(self, dtype: str, shape: Any, stype: str, data: bytes) -> Any:
        return flwr.Array(dtype=dtype, shape=shape[:], stype=stype, data=data)

    def record(self, kind: str, values: dict[str, Any]) -> Any:
        record = flwr.RECORD_TYPES[kind]()
        for key, value in values.items():
            record[key] = value
        return record

    content = staticmethod(flwr.content_from)


_make = _Constructors()


def use_speedup() -> None:
    """Call it once messages can be made."""
    global _make
    _make = speed_up("messages") or _make


class PackedMessage(NamedTuple):
    metadata: dict[str, Any]
    records: Records | None
    error: tuple[int, str] | None = None

    def unpack(self) -> Any:
        if self.records is None:
            return _make.message(self.metadata, None, flwr.Error(*self.error or ()))
        return _make.message(self.metadata, unpack(self.records), None)

    def array_bytes(self) -> int:
        records = self.records or ()
        return sum(
            [len(each[-1]) for _, kind, values in records if kind == "array" for each in values.values()]
        )

    def error_reply(self, code: int, reason: str) -> "PackedMessage":
        return self.reply(None, (code, reason))

    def reply(self, records: Records | None, error: tuple[int, str] | None) -> "PackedMessage":
        asked = self.metadata
        fields = asked | {name: asked[other] for name, other in _SWAPPED.items()}
        fields["message_id"] = f"{asked['message_id']}-reply"
        if "created_at" in fields:
            fields["created_at"] = time.time()
        return PackedMessage(fields, records, error)


_SWAPPED = {flwr.REPLY_TO: "message_id"} | {
    f"{ours}_{kind}_id": f"{theirs}_{kind}_id"
    for ours, theirs in (("src", "dst"), ("dst", "src"))
    for kind in ("node", "task")
    if f"{ours}_{kind}_id" in flwr.METADATA_FIELDS
}


def metadata_of(message: Any, **changes: Any) -> dict[str, Any]:
    metadata = message.metadata
    return {
        name: changes[name] if name in changes else getattr(metadata, name) for name in flwr.METADATA_FIELDS
    }


def new_message(content: Any, **fields: Any) -> Any:
    """Make a message as `Grid.create_message` does, on releases from before `Message` could."""
    defaults = {flwr.REPLY_TO: "", "message_id": "", "created_at": time.time()}
    return _make.message(
        {name: (defaults | fields).get(name) for name in flwr.METADATA_FIELDS}, content, None
    )


def pack(content: Any) -> Records:
    return [
        (name, kind, {key: (each.dtype, each.shape, each.stype, each.data) for key, each in record.items()})
        if kind == "array"
        else (name, kind, _copy(record))
        for name, kind, record in flwr.records_in(content)
    ]


def unpack(records: Records) -> Any:
    unpacked = []
    for name, kind, values in records:
        copy = {key: _make.array(*each) for key, each in values.items()} if kind == "array" else _copy(values)
        unpacked.append((name, kind, _make.record(kind, copy)))
    return _make.content(unpacked)


def _copy(values: Any) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, list) else value for key, value in values.items()}
