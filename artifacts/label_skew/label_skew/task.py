"""The clients' data, and a perceptron with one hidden layer, in NumPy."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import images

PIXELS, CLASSES = 28 * 28, 10
VALIDATION_EXAMPLES = 5000
"""The last of the training images, which no client gets."""
Model = list[np.ndarray]


def dataset(run: Mapping[str, Any]) -> images.Arrays:
    return images.mapped(str(run["cache-dir"]), images.fashion_mnist, str(run["data-dir"]))


def of_client(run: Mapping[str, Any], partition: int, partitions: int) -> tuple[np.ndarray, np.ndarray]:
    arrays = dataset(run)
    labels = arrays["train_labels"][:-VALIDATION_EXAMPLES][: int(run["examples"])].tobytes()
    owners = _owners(labels, partitions, float(run["alpha"]), int(run["seed"]))
    return images.take(arrays, "train", np.flatnonzero(owners == partition))


@functools.cache
def _owners(labels: bytes, partitions: int, alpha: float, seed: int) -> np.ndarray:
    """The client of each example (Hsu, Qi and Brown, 2019, describe the use of Dirichlet shares)."""
    classes, chance = np.frombuffer(labels, np.uint8), np.random.default_rng(seed)
    owners = np.empty(len(classes), np.int64)
    for label in range(CLASSES):
        rows = np.flatnonzero(classes == label)
        owners[rows] = chance.choice(partitions, len(rows), p=chance.dirichlet([alpha] * partitions))
    # No client is left with nothing.
    owners[:partitions] = np.arange(partitions)
    return owners


def new_model(hidden: int, seed: int) -> Model:
    chance, model = np.random.default_rng(seed), []
    for inputs, outputs in ((PIXELS, hidden), (hidden, CLASSES)):
        model += [chance.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)), np.zeros(outputs)]
    return [array.astype(np.float32) for array in model]


def forward(model: Model, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    hidden = np.maximum(batch @ model[0] + model[1], 0)
    scores = hidden @ model[2] + model[3]
    exponentials = np.exp(scores - scores.max(axis=1, keepdims=True))
    return hidden, exponentials / exponentials.sum(axis=1, keepdims=True)


def train_epoch(
    start: Model, inputs: np.ndarray, labels: np.ndarray, order: np.ndarray, size: int, rate: float, mu: float
) -> Model:
    """SGD, with FedProx's pull towards the model that it started from if `mu` is above 0."""
    model = [array.copy() for array in start]
    for first in range(0, len(order), size):
        rows = order[first : first + size]
        batch = inputs[rows]
        hidden, error = forward(model, batch)
        error[np.arange(len(rows)), labels[rows]] -= 1
        error /= len(rows)
        back = error @ model[2].T * (hidden > 0)
        gradients = [batch.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)]
        for array, gradient, anchor in zip(model, gradients, start, strict=True):
            array -= rate * (gradient + mu * (array - anchor) if mu else gradient)
    return model


def evaluate(model: Model, inputs: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    predicted = forward(model, inputs)[1]
    loss = -np.log(predicted[np.arange(len(labels)), labels] + 1e-12).mean()
    return {"accuracy": float((predicted.argmax(axis=1) == labels).mean()), "loss": float(loss)}


def in_single_precision(model: Model) -> Model:
    return [array.astype(np.float32, copy=False) for array in model]
