"""Flower's arrays are .npy files in memory. With small models, their headers cost more than their numbers."""

import functools
import io
import sys
from typing import Any

from .patching import Call

_VERSION_1 = b"\x93NUMPY\x01\x00"
_MOST_HEADERS = 4096


def to_numpy(original: Call, /, array: Any) -> Any:
    data = array.data
    if array.stype == "numpy.ndarray" and data[:8] == _VERSION_1:
        start = _header_size(data)
        shape, in_columns, dtype = _parse(bytes(data[8:start]))
        if not (in_columns or dtype.hasobject):
            return sys.modules["numpy"].ndarray(shape, dtype, data, start).copy()
    return original(array)


def from_numpy(original: Call, known: dict[Any, Any], /, ndarray: Any) -> Any:
    is_plain = type(ndarray) is sys.modules["numpy"].ndarray and ndarray.dtype.kind in "biufc"
    if not (is_plain and ndarray.flags.c_contiguous):
        return original(ndarray)
    key = (ndarray.shape, ndarray.dtype)
    if found := known.get(key):
        kind, dtype, stype, header = found
        array = object.__new__(kind)
        vars(array).update(dtype=dtype, shape=ndarray.shape, stype=stype, data=b"".join([header, ndarray]))
        return array
    array = original(ndarray)
    if len(known) < _MOST_HEADERS:
        known[key] = type(array), array.dtype, array.stype, array.data[: len(array.data) - ndarray.nbytes]
    return array


def _header_size(data: bytes) -> int:
    return 10 + int.from_bytes(data[8:10], "little")


@functools.lru_cache(_MOST_HEADERS)
def _parse(header: bytes) -> Any:
    return sys.modules["numpy"].lib.format.read_array_header_1_0(io.BytesIO(header))
