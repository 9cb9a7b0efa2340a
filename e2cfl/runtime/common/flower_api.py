"""Flower's public names, wherever the installed release exports them."""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

_MODULES = ("flwr.app", "flwr.serverapp", "flwr.clientapp", "flwr.common", "flwr.server", "flwr.client")


def public(*names: str) -> Any:
    """Return the first of these names that Flower has. The later ones are what older releases call it."""
    for name in names:
        for module in _MODULES:
            with suppress(ImportError, AttributeError):
                return getattr(import_module(module), name)
    raise ImportError(f"this release of flwr has no {names[0]}")


Array, Context, Error = public("Array"), public("Context"), public("Error")
Message, Metadata, Grid = public("Message"), public("Metadata"), public("Grid", "Driver")
RecordDict = public("RecordDict", "RecordSet")
RECORD_TYPES = {
    "array": public("ArrayRecord", "ParametersRecord"),
    "metric": public("MetricRecord", "MetricsRecord"),
    "config": public("ConfigRecord", "ConfigsRecord"),
}
METADATA_FIELDS = tuple(inspect.signature(Metadata).parameters)
REPLY_TO = "reply_to_message_id" if "reply_to_message_id" in METADATA_FIELDS else "reply_to_message"
# Flower's codes for an error reply.
NOT_LOADED, RAISED, EXPIRED, UNANSWERED, CRASHED = 1, 2, 3, 4, 8

_IS_MAPPING = hasattr(RecordDict, "items")
# Before it became one mapping, a message's content had one for each kind of record.
_TABLES = {"array": "parameters_records", "metric": "metrics_records", "config": "configs_records"}
_KINDS = {record_type: kind for kind, record_type in RECORD_TYPES.items()}


def records_in(content: Any) -> list[tuple[str, str, Any]]:
    """Return the name and kind of each record, and the record."""
    if _IS_MAPPING:
        return [(name, _KINDS.get(type(each)) or _kind_of(each), each) for name, each in content.items()]
    return [(name, kind, each) for kind in _TABLES for name, each in getattr(content, _TABLES[kind]).items()]


def content_from(records: Iterable[tuple[str, str, Any]]) -> Any:
    content = RecordDict()
    for name, kind, record in records:
        (content if _IS_MAPPING else getattr(content, _TABLES[kind]))[name] = record
    return content


def relabelled(message: Any, error: Any = None, **changes: Any) -> Any:
    """Return a message with other metadata, and with the same content unless an error is given."""
    metadata = Metadata(**{name: getattr(message.metadata, name) for name in METADATA_FIELDS} | changes)
    if error or message.has_error():
        return Message(metadata=metadata, error=error or message.error)
    return Message(metadata=metadata, content=message.content)


def _kind_of(record: Any) -> str:
    return next(kind for kind, record_type in RECORD_TYPES.items() if isinstance(record, record_type))
