"""A weighted sum of replies, which forgets each model once it has added it."""

import math
from typing import Any
from weakref import WeakSet

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.exception import InconsistentMessageReplies

from ..common.partial_sum import PartialSum

# So many numbers at a time stay in the processor's cache, and need no second copy of a large array.
_BLOCK = 2**16


class Sum:
    """Kept in double precision, so that the order of arrival hardly ever shows in a float32 model."""

    def __init__(self, weighted_by_key: str) -> None:
        self._key = weighted_by_key
        self._totals: dict[str, Any] = {}
        self._types: dict[str, Any] = {}
        self._metric_names: set[str] = set()
        self._added: WeakSet[PartialSum] = WeakSet()
        self.weight = 0.0
        self.metrics: list[RecordDict] = []
        """Each reply without its model."""

    def add(self, reply: Message, origin: ArrayRecord | None = None, discount: float = 1.0) -> None:
        """Adds the reply's model, or how far that has moved from `origin`."""
        content, node = reply.content, reply.metadata.src_node_id
        models, reports = _records(content, ArrayRecord), _records(content, MetricRecord)
        if len(models) != 1 or len(reports) != 1:
            raise _inconsistent(node, "must hold exactly one ArrayRecord and one MetricRecord")
        (arrays,), (metrics,) = models, reports
        weight = self._count(node, metrics, RecordDict({k: v for k, v in content.items() if v is not arrays}))
        _check_shapes(node, arrays, origin or self._totals)
        # Not multiplied by 0: a client with no examples may send NaN.
        if weight and discount:
            for name, array in arrays.items():
                self._fold(name, array.numpy(), origin[name].numpy() if origin else None, weight * discount)

    def add_summed(self, reply: Message, partial_sum: PartialSum) -> None:
        """Add a reply whose model a worker has put in `partial_sum`, along with others."""
        content, node = reply.content, reply.metadata.src_node_id
        self._count(node, _records(content, MetricRecord)[0], content)
        if partial_sum in self._added:
            return
        _check_shapes(node, partial_sum.totals, self._totals)
        self._added.add(partial_sum)
        for name, total in partial_sum.totals.items():
            self._types.setdefault(name, partial_sum.types[name])
            self._totals[name] = np.asarray(self._totals.get(name, 0.0) + total)

    def mean(self) -> ArrayRecord:
        return ArrayRecord(
            {name: _array(total / self.weight, self._types[name]) for name, total in self._totals.items()}
        )

    def added_to(self, model: ArrayRecord, rate: float) -> ArrayRecord:
        """The model, moved by `rate` times the mean."""
        moved = {}
        for name, array in model.items():
            values = array.numpy()
            step = np.asarray(self._totals.get(name, 0.0)) * (rate / self.weight)
            moved[name] = _array(values + step, values.dtype)
        return ArrayRecord(moved)

    def _count(self, node: int, metrics: MetricRecord, without_model: RecordDict) -> float:
        """Note a reply's metrics, and return its weight."""
        weight = metrics.get(self._key)
        if not isinstance(weight, int | float) or not 0 <= weight < math.inf:
            raise _inconsistent(node, f"needs the metric `{self._key}`, a number from 0 up; it is {weight}")
        if not self.metrics:
            self._metric_names = set(metrics)
        if set(metrics.keys()) != self._metric_names:
            raise _inconsistent(node, f"has other metrics than the replies before it: {sorted(metrics)}")
        self.metrics.append(without_model)
        self.weight += weight
        return weight

    def _fold(self, name: str, values: Any, origin: Any, factor: float) -> None:
        if name not in self._totals:
            self._totals[name] = np.zeros(values.shape, np.result_type(values.dtype, np.float64))
            self._types[name] = values.dtype
        total, flat = self._totals[name].reshape(-1), values.reshape(-1)
        base = None if origin is None else origin.reshape(-1)
        for start in range(0, len(total), _BLOCK):
            block = slice(start, start + _BLOCK)
            term = flat[block].astype(np.result_type(flat.dtype, total.dtype))
            if base is not None:
                term -= base[block]
            term *= factor
            total[block] += term


def _records(content: RecordDict, kind: type) -> list[Any]:
    # Flower's `array_records` makes a cycle, which would hold the reply until the collector's next pass.
    return [record for record in content.values() if isinstance(record, kind)]


def _check_shapes(node: int, arrays: Any, expected: Any) -> None:
    if expected and (odd := sorted(_shapes(arrays) ^ _shapes(expected))):
        raise _inconsistent(node, f"has arrays of other names or shapes than expected: {odd}")


def _shapes(arrays: Any) -> set[tuple[str, tuple[int, ...]]]:
    return {(name, tuple(array.shape)) for name, array in arrays.items()}


def _array(values: Any, kind: Any) -> Array:
    # Such as the batches that a BatchNorm layer has counted.
    is_whole = not np.issubdtype(kind, np.inexact)
    return Array(np.asarray(np.rint(values) if is_whole else values).astype(kind))


def _inconsistent(node: int, complaint: str) -> Exception:
    error: Exception = InconsistentMessageReplies(reason=f"The reply of node {node} {complaint}.")
    return error
