"""The model and its loss. Put your own here."""

import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn


def mlp() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 64), nn.ReLU(), nn.Linear(64, 10))


def cnn() -> nn.Module:
    """NIID-Bench's network (Li, Diao, Chen and He, 2022). Pooling before ReLU is the same, and faster."""
    layers = nn.Sequential(
        nn.Conv2d(1, 6, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(6, 16, 5),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(256, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, 10),
    )
    return layers.to(memory_format=torch.channels_last)


MODELS = {"mlp": mlp, "cnn": cnn}


def loss(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return the mean over a batch."""
    return nn.functional.cross_entropy(outputs, labels)


def first_model(run: Mapping[str, Any]) -> nn.Module:
    """Return the model as it is before round 1. All the clients of a process get the same object."""
    return _seeded_model(run["model"], run["seed"])


def parameter_names(model: nn.Module) -> list[str]:
    """Name what SGD trains. The rest of a `state_dict`, such as BatchNorm's statistics, is only averaged."""
    return [name for name, each in model.named_parameters(remove_duplicate=False) if each.requires_grad]


@functools.cache
def _seeded_model(name: str, seed: int) -> nn.Module:
    if name not in MODELS:
        raise ValueError(f"`model` is {name!r}; model.py has {', '.join(MODELS)}")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = MODELS[name]()
    return model.to("cuda" if torch.cuda.is_available() else "cpu")
