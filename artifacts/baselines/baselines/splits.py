"""Who gets what of the training set. Each process works that out from the seed, and they all agree."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from e2cfl_runtime.pytorch import Examples

from . import data
from .partitions import PARTITIONS, Shares


def for_validation(run: Mapping[str, Any]) -> Examples:
    examples = data.load(run, "train")
    held_out, _ = _hold_out(run, len(examples))
    return Examples(examples.inputs, examples.labels, held_out)


def of_client(run: Mapping[str, Any], client: int, clients: int) -> Examples:
    examples = data.load(run, "train")
    return Examples(examples.inputs, examples.labels, _shares(tuple(run.items()), clients)[client])


@functools.cache
def _shares(settings: tuple[tuple[str, Any], ...], clients: int) -> Shares:
    run = dict(settings)
    if run["partition"] not in PARTITIONS:
        raise ValueError(f"`partition` is {run['partition']!r}; partitions.py has {', '.join(PARTITIONS)}")
    labels = data.load(run, "train").labels.cpu().numpy()
    _, rows = _hold_out(run, len(labels))
    generator = np.random.default_rng([run["seed"], clients])
    return [rows[share] for share in PARTITIONS[run["partition"]](labels[rows], clients, run, generator)]


def _hold_out(run: Mapping[str, Any], examples: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows for validation, and those for the clients."""
    fraction = run["validation-fraction"]
    if not 0 <= fraction < 1:
        raise ValueError(f"`validation-fraction` is {fraction}; it must be from 0 up to, but not, 1")
    rows, count = np.random.default_rng(run["seed"]).permutation(examples), round(fraction * examples)
    return rows[:count], rows[count:]
