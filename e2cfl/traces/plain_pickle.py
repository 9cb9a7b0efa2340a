"""Reading a pickle as data. It can name no function but the few here, which only make numbers and lists."""

import pickle
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

_CODES = {"f8": "d", "f4": "f", "i8": "q", "i4": "i", "i2": "h", "u8": "Q", "u4": "I", "u2": "H", "b1": "?"}


class _NumberType:
    """Stands for NumPy's dtype."""

    def __init__(self, name: str, *_: object) -> None:
        self.code, self.order = _CODES[name], "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if state[1] == ">" else "<"

    def numbers(self, data: bytes | str) -> list[Any]:
        raw = data.encode("latin1") if isinstance(data, str) else data
        return [each for (each,) in struct.iter_unpack(self.order + self.code, raw)]


class _Array(list[Any]):
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self[:] = state[2].numbers(state[4])


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": lambda *arguments: _NumberType(*arguments),
    "numpy.ndarray": lambda: None,
    "numpy.multiarray.scalar": lambda kind, data: kind.numbers(data)[0],
    "numpy.multiarray._reconstruct": lambda *_: _Array(),
    "numpy.numeric._frombuffer": lambda data, kind, *_: kind.numbers(data),
    "collections.OrderedDict": lambda *items: dict(*items),
    "__builtin__.bytes": lambda: b"",
    "_codecs.encode": lambda text, _: text.encode("latin1"),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if stand_in := _STAND_INS.get(re.sub(r"\._?core", "", f"{module}.{name}")):
            # A pickle may set attributes on what it is given.
            return lambda *arguments: stand_in(*arguments)
        raise pickle.UnpicklingError(f"it would call {module}.{name}, and only data is read")


def read_pickle(file: Path) -> Any:
    with file.open("rb") as stream:
        return _Unpickler(stream, encoding="latin1").load()
