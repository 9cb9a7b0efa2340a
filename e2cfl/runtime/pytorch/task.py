"""What a client's local training is given, and what it gives back."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

Tensors = Mapping[str, torch.Tensor]
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(frozen=True, kw_only=True)
class Sgd:
    """The settings of `torch.optim.SGD`, whose momentum starts from zero in each call of `train`."""

    learning_rate: float
    batch_size: int
    epochs: int = 1
    momentum: float = 0.0
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        for name in ("batch_size", "epochs"):
            value = getattr(self, name)
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"Sgd's {name} is {value!r}; it must be a whole number from 1 up")
        for name in ("learning_rate", "momentum", "weight_decay"):
            value = getattr(self, name)
            if not 0 <= value < math.inf:
                raise ValueError(f"Sgd's {name} is {value!r}; it must be a number from 0 up")


@dataclass(frozen=True)
class Examples:
    inputs: torch.Tensor
    labels: torch.Tensor
    rows: Sequence[int] | np.ndarray | None = None
    """The client's part of the two, if they hold other clients' examples too. That saves a copy."""

    def __post_init__(self) -> None:
        if len(self.inputs) != len(self.labels):
            raise ValueError(f"Examples has {len(self.inputs)} inputs and {len(self.labels)} labels")
        if self.rows is not None and len(self.rows):
            rows = np.asarray(self.rows)
            if rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= len(self.labels):
                raise ValueError(f"Examples' rows must be whole numbers from 0 to {len(self.labels) - 1}")

    def __len__(self) -> int:
        return len(self.labels if self.rows is None else self.rows)


@dataclass(frozen=True)
class Correction:
    """Changes the gradients before each step: `function(parameters, gradients, tensors, **numbers)`.

    The function is written for one client. It returns new gradients, and changes none of its arguments.
    """

    function: Callable[..., Tensors]
    tensors: Tensors = field(default_factory=dict)
    numbers: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Trained:
    weights: dict[str, torch.Tensor]
    """The model's `state_dict`, on the CPU."""
    loss: float
    """The mean over the examples of all epochs, each as its batch met it. NaN if there are none."""
    steps: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """One client's call of `train`."""

    model: torch.nn.Module
    weights: Tensors
    examples: Examples
    sgd: Sgd
    seed: int | Sequence[int]
    loss: Loss
    correction: Correction | None

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    @property
    def steps(self) -> int:
        return self.sgd.epochs * math.ceil(len(self.examples) / self.sgd.batch_size)

    def shuffled_rows(self) -> list[np.ndarray]:
        """Return the order of the examples in each epoch."""
        examples, generator = self.examples, np.random.default_rng(self.seed)
        rows = np.arange(len(examples)) if examples.rows is None else np.asarray(examples.rows, np.int64)
        return [generator.permutation(rows) for _ in range(self.sgd.epochs)]
