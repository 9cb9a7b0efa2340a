"""Many clients' local training at once. Each takes the very steps that it would take alone."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from .alone import train_alone
from .stack import Clients, Stack, has_convolutions
from .task import Task, Trained

# For fewer clients, `vmap` costs more than it saves.
_FEWEST_MAPPED = 4
# On a CPU, a stack is fastest while its parameters, gradients and activations stay in the cache.
_CPU_STACK_BYTES = 16 * 2**20
_CPU_STACK_IMAGES = 640


def train_together(tasks: Sequence[Task]) -> list[Trained]:
    # With the largest first, those that still have a batch to take are always neighbours.
    ordered = sorted(tasks, key=lambda task: -len(task.examples))
    size = math.ceil(len(tasks) / math.ceil(len(tasks) / _largest_stack(tasks)))
    results: dict[Task, Trained] = {}
    for first in range(0, len(tasks), size):
        some = ordered[first : first + size]
        results |= zip(some, _train_stack(some), strict=True)
    # A kernel that pads may multiply a neighbour's NaN by zero, so only a client alone is known to diverge.
    return [results[task] if _is_finite(results[task]) else train_alone(task) for task in tasks]


def _largest_stack(tasks: Sequence[Task]) -> int:
    task = tasks[0]
    if task.device.type != "cpu":
        return len(tasks)
    size = _CPU_STACK_BYTES // sum(each.nbytes for each in task.model.parameters())
    if has_convolutions(task.model):
        size = min(size, _CPU_STACK_IMAGES // task.sgd.batch_size)
    return max(int(size), _FEWEST_MAPPED)


def _train_stack(tasks: Sequence[Task]) -> list[Trained]:
    stack, batches, sgd = Stack(tasks), _Batches(tasks), tasks[0].sgd
    sizes = [len(task.examples) for task in tasks]
    steps = list(_steps(sizes, sgd.batch_size))
    losses = torch.zeros(len(tasks), dtype=torch.float64, device=tasks[0].device)
    for epoch in range(sgd.epochs):
        for clients, places in steps:
            loss = stack.step(clients, *batches.take(epoch, clients, places))
            losses[clients].add_(loss, alpha=places.stop - places.start)
    return [
        Trained(weights, total / (size * sgd.epochs) if size else math.nan, task.steps)
        for task, weights, total, size in zip(tasks, stack.weights(), losses.tolist(), sizes, strict=True)
    ]


def _steps(sizes: Sequence[int], batch_size: int) -> Iterator[tuple[Clients, slice]]:
    """Yield who steps, and on which places of their shuffled examples, for one epoch. `sizes` descend.

    A short last batch is not padded, since that would change BatchNorm and many a loss.
    """
    for start in range(0, sizes[0], batch_size):
        ends, first = [min(size, start + batch_size) for size in sizes if size > start], 0
        for end, alike in itertools.groupby(ends):
            last = first + len(list(alike))
            if last - first >= _FEWEST_MAPPED:
                yield slice(first, last), slice(start, end)
            else:
                yield from ((client, slice(start, end)) for client in range(first, last))
            first = last


class _Batches:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._device, first = tasks[0].device, tasks[0].examples
        self._examples = [task.examples for task in tasks]
        self._is_shared = all(
            each.inputs is first.inputs and each.labels is first.labels for each in self._examples
        )
        rows: np.ndarray = np.zeros((tasks[0].sgd.epochs, len(tasks), len(first)), np.int64)
        for client, task in enumerate(tasks):
            rows[:, client, : len(task.examples)] = task.shuffled_rows()
        self._rows = torch.from_numpy(rows).to(first.inputs.device)

    def take(self, epoch: int, clients: Clients, places: slice) -> tuple[torch.Tensor, torch.Tensor]:
        rows = self._rows[epoch, clients, places]
        if isinstance(clients, int) or self._is_shared:
            examples = self._examples[clients if isinstance(clients, int) else 0]
            inputs, labels = _rows_of(examples.inputs, rows), _rows_of(examples.labels, rows)
        else:
            owns = list(zip(self._examples[clients], rows.unbind(), strict=True))
            inputs = torch.stack([each.inputs.index_select(0, own) for each, own in owns])
            labels = torch.stack([each.labels.index_select(0, own) for each, own in owns])
        return inputs.to(self._device), labels.to(self._device)


def _rows_of(tensor: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return tensor.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _is_finite(trained: Trained) -> bool:
    return math.isfinite(trained.loss) and all(each.sum().isfinite() for each in trained.weights.values())
