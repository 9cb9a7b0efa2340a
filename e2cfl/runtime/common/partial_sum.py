"""The weighted sum of some replies' models, which a worker sends in their place."""

import math
from typing import Any, NamedTuple

import numpy as np

from .flower_api import Array
from .message_codec import Records


class PartialSum:
    """Kept in double precision, as the strategy's own sum is."""

    def __init__(self, weighted_by_key: str) -> None:
        self._key = weighted_by_key
        self._headers: dict[str, bytes] = {}
        self._sizes: dict[str, int] = {}
        self.totals: dict[str, Any] = {}
        self.types: dict[str, Any] = {}

    @property
    def reply_bytes(self) -> int:
        """The size of the model in each reply that it took."""
        return sum(self._sizes.values())

    def take(self, records: Records) -> Records | None:
        """Add the reply's model, and return its other records.

        Return None for a reply that is in any way odd. That goes whole to the strategy, which judges it.
        """
        models = [values for _, kind, values in records if kind == "array"]
        reports = [values for _, kind, values in records if kind == "metric"]
        if len(models) != 1 or len(reports) != 1:
            return None
        (model,), weight = models, reports[0].get(self._key)
        if not isinstance(weight, int | float) or not 0 < weight < math.inf:
            return None
        if not self.totals:
            self._begin(model)
        if not (self.totals and self._fits(model)):
            return None
        for name, total in self.totals.items():
            values = np.ndarray(total.shape, self.types[name], model[name][-1], len(self._headers[name]))
            term: Any = values.astype(np.float64)
            term *= weight
            total += term
        return [record for record in records if record[1] != "array"]

    def _begin(self, model: dict[str, Any]) -> None:
        try:
            arrays = {
                name: Array(dtype=dtype, shape=shape, stype=stype, data=data).numpy()
                for name, (dtype, shape, stype, data) in model.items()
            }
        except (TypeError, ValueError, EOFError):
            return
        if not all(
            each.flags.c_contiguous and np.can_cast(each.dtype, np.float64) for each in arrays.values()
        ):
            return
        for name, values in arrays.items():
            # An array is a .npy file, whose header gives the type and shape of the numbers that follow it.
            data = model[name][-1]
            self._headers[name], self._sizes[name] = data[: len(data) - values.nbytes], len(data)
            self.totals[name], self.types[name] = np.zeros(values.shape), values.dtype

    def _fits(self, model: dict[str, Any]) -> bool:
        if model.keys() != self._headers.keys():
            return False
        for name, header in self._headers.items():
            data = model[name][-1]
            if len(data) != self._sizes[name] or not data.startswith(header):
                return False
        return True


class SummedReply(NamedTuple):
    message: Any
    partial_sum: PartialSum | None
    """The sum that holds its model, and those of other replies. With none, the message is whole."""
