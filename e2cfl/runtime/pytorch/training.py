"""The function that a client calls to train."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import torch

from ..batching import Batched
from .alone import train_alone
from .task import Correction, Examples, Loss, Sgd, Task, Tensors, Trained
from .together import train_together

# Copying the model takes about as long as so many steps.
_SETUP_STEPS = 2


def _kind(task: Task) -> Hashable:
    correction = task.correction and (task.correction.function, *sorted(task.correction.numbers.items()))
    return id(task.model), task.sgd, task.loss, correction


_WHERE_FASTER = Batched(
    alone=train_alone, together=train_together, kind=_kind, work=lambda task: task.steps + _SETUP_STEPS
)
_WAYS: dict[str, Callable[[Task], Trained]] = {
    "auto": _WHERE_FASTER,
    "always": replace(_WHERE_FASTER, always=True),
    "never": train_alone,
}


def train(
    model: torch.nn.Module,
    weights: Tensors,
    examples: Examples,
    sgd: Sgd,
    *,
    seed: int | Sequence[int],
    loss: Loss = torch.nn.functional.cross_entropy,
    correction: Correction | None = None,
    batching: str = "auto",
) -> Trained:
    """Train a copy of `model` from `weights`, in an order of batches that `seed` decides.

    A simulation trains together those clients that pass the same `model` object, settings and functions.
    """
    if batching not in _WAYS:
        raise ValueError(f"`batching` is {batching!r}; it must be one of {', '.join(_WAYS)}")
    task = Task(
        model=model, weights=weights, examples=examples, sgd=sgd, seed=seed, loss=loss, correction=correction
    )
    # Autocast holds for the caller's thread, and a group trains in another.
    if torch.is_autocast_enabled(task.device.type):
        return train_alone(task)
    return _WAYS[batching](task)
