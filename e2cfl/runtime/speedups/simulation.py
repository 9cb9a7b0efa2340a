"""The patches that lower a simulation's cost for each client."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from ..common import flower_api as flwr
from . import arrays
from .patching import Call, Patches


def patch_records(patches: Patches, _release: dict[str, Any]) -> None:
    """Drop the `cast(Callable[...], ...)` that Flower evaluates at each access, and cache arrays' headers."""
    records = import_module(flwr.RecordDict.__module__)
    _check_fields(flwr.RecordDict(), "_check_key_fn", "_check_value_fn", "_data")
    view_class, check_key = records._SyncedDict, records._check_key
    _check_fields(flwr.RecordDict().array_records, "recorddict", "allowed_type")

    def set_item(record: Any, key: str, value: object) -> None:
        record._check_key_fn(key)
        record._check_value_fn(value)
        record._data[key] = value

    def view_of(kind: type, check: Call, content: Any) -> Any:
        # Flower's own refers to itself, so it would keep a reply's model until the collector's next pass.
        view = object.__new__(view_class)
        chosen = {name: record for name, record in content._data.items() if kind in type(record).__mro__}
        vars(view).update(
            _check_key_fn=check_key,
            _check_value_fn=check,
            _data=chosen,
            recorddict=content,
            allowed_type=kind,
        )
        return view

    methods = {
        "__setitem__": set_item,
        "__getitem__": lambda record, key: record._data[key],
        "__len__": lambda record: len(record._data),
        "get": lambda record, key, default=None: record._data.get(key, default),
        "keys": lambda record: record._data.keys(),
        "values": lambda record: record._data.values(),
        "items": lambda record: record._data.items(),
    }
    for name, method in methods.items():
        patches.replace(records.TypedDict, name, method)
    for kind, record_type in flwr.RECORD_TYPES.items():
        check = view_class(flwr.RecordDict(), record_type).check_value
        patches.replace(flwr.RecordDict, f"{kind}_records", property(partial(view_of, record_type, check)))
    patches.around(flwr.Array, "numpy", arrays.to_numpy)
    from_numpy = partial(arrays.from_numpy, flwr.Array.from_numpy_ndarray, {})
    patches.replace(flwr.Array, "from_numpy_ndarray", staticmethod(from_numpy))


class UncheckedConstructors:
    """The constructors of `message_codec`, without the checks that a message passed when it was made."""

    def message(self, fields: dict[str, Any], content: Any, error: Any) -> Any:
        message, metadata = object.__new__(flwr.Message), object.__new__(flwr.Metadata)
        vars(metadata).update(zip(_PRIVATE_FIELDS, fields.values(), strict=True))
        vars(message).update(_metadata=metadata, _content=content, _error=error)
        return message

    def array(self, dtype: str, shape: tuple[int, ...], stype: str, data: bytes) -> Any:
        array = object.__new__(flwr.Array)
        vars(array).update(dtype=dtype, shape=shape, stype=stype, data=data)
        return array

    def record(self, kind: str, values: dict[str, Any]) -> Any:
        return _filled(flwr.RECORD_TYPES[kind](), values)

    def content(self, records: list[tuple[str, str, Any]]) -> Any:
        return _filled(flwr.RecordDict(), {name: record for name, _, record in records})


_PRIVATE_FIELDS = [f"_{name}" for name in flwr.METADATA_FIELDS]


def patch_messages(_patches: Patches, _release: dict[str, Any]) -> UncheckedConstructors:
    message = flwr.Message(flwr.RecordDict(), 1, "train")
    _check_fields(message, "_metadata", "_content", "_error")
    _check_fields(message.metadata, *_PRIVATE_FIELDS)
    _check_fields(message.content, "_data")
    _check_fields(flwr.Array(dtype="", shape=(), stype="", data=b""), "dtype", "shape", "stype", "data")
    return UncheckedConstructors()


def patch_task_identity(_patches: Patches, _release: dict[str, Any], run_id: int, node_id: int) -> None:
    identity = import_module("flwr.supercore.task_identity").TaskIdentity
    identity.task_id, identity.run_id, identity.node_id = 1, run_id, node_id


def patch_legacy_server(
    patches: Patches,
    _release: dict[str, Any],
    concurrency: Callable[[], int],
    expected_seconds: Callable[[int, str], float],
) -> None:
    """Give it a thread for each client that the workers can take, and have it ask the slow ones first."""

    def ask(kind: str, original: Call, /, client_instructions: Any, max_workers: Any, **rest: Any) -> Any:
        slow_first = sorted(client_instructions, key=lambda each: -expected_seconds(each[0].node_id, kind))
        return original(slow_first, max_workers or 2 * concurrency() + 4, **rest)

    patches.around("flwr.server.server:", "fit_clients", partial(ask, "train"))
    patches.around("flwr.server.server:", "evaluate_clients", partial(ask, "evaluate"))


def _check_fields(instance: object, *names: str) -> None:
    if missing := set(names) - vars(instance).keys():
        raise AttributeError(*missing)


def _filled(empty_record: Any, checked_values: dict[str, Any]) -> Any:
    vars(empty_record)["_data"] = checked_values
    return empty_record
