"""Pickling that takes Flower's records by their public fields. In a federation they cache memory views."""

import hashlib
import inspect
import io
import os
import pickle
from contextlib import suppress
from typing import Any

from ..common import flower_api as flwr

_UNPICKLABLE = (pickle.PicklingError, TypeError, AttributeError, RuntimeError)
_KINDS = {record_type: kind for kind, record_type in flwr.RECORD_TYPES.items()}


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is flwr.Array:
            return _array, (value.dtype, value.shape, value.stype, value.data)
        if type(value) in _KINDS:
            return _record, (_KINDS[type(value)],), None, None, iter(list(value.items()))
        return NotImplemented


def pickled(value: Any) -> bytes:
    _Pickler(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


# Checkpoints name these two, so they must keep their names and their module.
def _array(dtype: str, shape: Any, stype: str, data: bytes) -> Any:
    return flwr.Array(dtype=dtype, shape=shape, stype=stype, data=data)


def _record(kind: str) -> Any:
    return flwr.RECORD_TYPES[kind]()


class _ForgivingPickler(_Pickler):
    def reducer_override(self, value: Any) -> Any:
        if inspect.isgenerator(value):
            # Nothing tells how far it has come.
            return bytes, (os.urandom(16),)
        if inspect.isroutine(value) or inspect.isclass(value):
            name = getattr(value, "__qualname__", "")
            return (str, (name,)) if "<" in name else NotImplemented
        if (reduced := super().reducer_override(value)) is not NotImplemented:
            return reduced
        try:
            return value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        except _UNPICKLABLE:
            return str, (type(value).__name__,)


def fingerprint(value: Any) -> tuple[bytes, bool]:
    """Return a digest that changes when the value does, and whether the value can be pickled."""
    with suppress(*_UNPICKLABLE):
        return hashlib.sha256(pickled(value)).digest(), True
    # A lock or a lambda in it must not hide that the rest has changed.
    with suppress(*_UNPICKLABLE):
        _ForgivingPickler(stream := io.BytesIO()).dump(value)
        return hashlib.sha256(stream.getvalue()).digest(), False
    return b"", False
