"""What is read from a message: its size, its metrics and its round."""

import math
import numbers
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

from ..common.flower_api import records_in

KINDS = ("train", "evaluate", "query")
WEIGHTS = ("num-examples", "num_examples")

_NUMBER_BYTES = 8
_ROUND_KEYS = ("server-round", "server_round", "current-round", "current_round", "round")


def kind_of(message: Any) -> str:
    """Return `train` for `train.finetune`."""
    return str(message.metadata.message_type).partition(".")[0]


def round_label(message: Any) -> str:
    """Return what the app calls the message's round, or nothing."""
    if message.metadata.group_id:
        return str(message.metadata.group_id)
    configs = [record for _, kind, record in records_in(message.content) if kind == "config"]
    return next((str(record[key]) for record in configs for key in _ROUND_KEYS if key in record), "")


def measure(content: Any) -> tuple[int, dict[str, Any]]:
    """Return the bytes of the content's values, and its metrics."""
    size, metrics = 0, {}
    for name, kind, record in records_in(content):
        if kind == "array":
            size += sum([len(array.data) for array in record.values()])
            continue
        size += sum(map(value_bytes, record.values()))
        # A NumPyClient's metrics may be text, so they travel as a config record.
        if kind == "metric" or name.endswith(".metrics"):
            metrics.update(record.items())
    return size, metrics


def weighted_means(reports: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """Average each number over the clients that gave it, weighted by their examples."""
    sums: dict[str, float] = {}
    weights: dict[str, float] = {}
    for report in reports:
        scalars = {name: value for name, value in report.items() if isinstance(value, int | float)}
        weight = next((scalars[name] for name in WEIGHTS if name in scalars), 1)
        # A client with no examples may send NaN.
        for name, value in scalars.items() if weight > 0 else ():
            if name not in WEIGHTS:
                sums[name] = sums.get(name, 0) + weight * value
                weights[name] = weights.get(name, 0) + weight
    return {name: sums[name] / weights[name] for name in sums}


def spreads_of(examples: Mapping[int, Any], metrics: Mapping[str, Mapping[int, float]]) -> dict[str, Any]:
    """Say how each number varies over the clients that have examples. Each client counts alike."""
    numpy, spreads = import_module("numpy"), {}
    empty = {client for client, count in examples.items() if count == 0}
    for name, by_client in metrics.items():
        own = (
            [value for client, value in by_client.items() if client not in empty]
            if empty
            else [*by_client.values()]
        )
        if len(own) < 2:
            continue
        values, tenth = numpy.sort(numpy.array(own, float)), math.ceil(len(own) / 10)
        # A client that has diverged must not drop out of sight.
        if not numpy.isfinite(values).all():
            values = numpy.full(2, math.nan)
        with numpy.errstate(all="ignore"):
            spreads[name] = {
                "lowest_tenth": values[:tenth].mean(),
                "highest_tenth": values[-tenth:].mean(),
                "spread": values.std(ddof=1),
            }
    return spreads


def plain(value: Any) -> Any:
    """Turn whatever an app calls a metric into strict JSON, which has no NaN."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else None
    return repr(value)


def value_bytes(value: Any) -> int:
    if isinstance(value, list):
        return (
            sum(map(value_bytes, value))
            if value and isinstance(value[0], str | bytes)
            else len(value) * _NUMBER_BYTES
        )
    if isinstance(value, str):
        return len(value.encode(errors="replace"))
    return len(value) if isinstance(value, bytes) else _NUMBER_BYTES
