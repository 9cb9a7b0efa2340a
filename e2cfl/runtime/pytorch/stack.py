"""Many clients' copies of one model. Each tensor has the clients as its first dimension."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch.func import functional_call, vmap

from .convolutions import ChannelsLast
from .step import gradients_of, take_step
from .task import Task, Tensors

Clients = slice | int
"""Neighbours in the stack, or one client, whose tensors then have no dimension for the clients."""


class Stack:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self._task = task = tasks[0]
        self._model = model = copy.deepcopy(task.model).train()
        state = model.state_dict(keep_vars=True)
        if any(each.weights.keys() != state.keys() for each in tasks):
            raise ValueError("the weights have other names than the model's")
        own = dict(model.named_parameters()) | dict(model.named_buffers())
        # Tied weights have several names and one tensor, which is loaded from the last of them.
        first_names = {id(tensor): name for name, tensor in own.items()}
        self._names = {name: first_names[id(tensor)] for name, tensor in state.items()}
        sources = {first: name for name, first in self._names.items()}
        self._tensors = {
            name: _stacked([each.weights.get(sources.get(name, ""), tensor) for each in tasks], tensor)
            for name, tensor in own.items()
        }
        self._trained = [name for name, each in model.named_parameters() if each.requires_grad]
        self._momenta = {
            name: torch.zeros_like(self._tensors[name]) for name in self._trained if task.sgd.momentum
        }
        self._corrections = _stacked_corrections(tasks)
        self._places, self._has_convolutions = _places(model, own), has_convolutions(model)
        self._attributes = _attributes(model)
        self._clients: Clients | None = None

    def step(self, clients: Clients, inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Take one step of SGD for each of the clients, and return their losses."""
        if clients != self._clients:
            self._select(clients)
        tensors, parameters, momenta, corrections = self._views
        is_one = isinstance(clients, int)
        losses = (self._loss if is_one else vmap(self._loss))(inputs, labels, *tensors.values())
        # No client's loss depends on another's parameters, so each gets its own gradient.
        gradients = gradients_of(losses.sum(), parameters)
        with torch.no_grad():
            if correction := self._task.correction:
                correct = correction.function if is_one else vmap(correction.function)
                gradients = dict(correct(parameters, gradients, corrections, **correction.numbers))
            take_step(self._task.sgd, parameters, gradients, momenta)
        return losses.detach()

    def weights(self) -> list[dict[str, torch.Tensor]]:
        """Return each client's `state_dict`."""
        if _attributes(self._model) != self._attributes:
            raise ValueError("the model changes its own attributes as it trains")
        apart = {name: tensor.cpu().unbind() for name, tensor in self._tensors.items()}
        count = len(next(iter(apart.values())))
        return [
            {name: apart[first][client].contiguous() for name, first in self._names.items()}
            for client in range(count)
        ]

    def _select(self, clients: Clients) -> None:
        tensors = {name: each[clients].detach() for name, each in self._tensors.items()}
        parameters = {name: tensors[name].requires_grad_() for name in self._trained}
        momenta = {name: each[clients] for name, each in self._momenta.items()}
        corrections = {name: each[clients] for name, each in self._corrections.items()}
        self._clients, self._views = clients, (tensors, parameters, momenta, corrections)

    def _loss(self, inputs: torch.Tensor, labels: torch.Tensor, *tensors: torch.Tensor) -> torch.Tensor:
        given = {name: tensors[place] for name, place in self._places.items()}
        used = dict(given)
        with ChannelsLast(isinstance(self._clients, slice)) if self._has_convolutions else nullcontext():
            # Every name of a tied weight is given, which saves PyTorch from searching for them in each step.
            outputs = functional_call(self._model, used, (inputs,), tie_weights=False)
        if any(used[name] is not tensor for name, tensor in given.items()):
            raise ValueError("the model replaces a buffer, where it could change it in place")
        return self._task.loss(outputs, labels)


def has_convolutions(model: torch.nn.Module) -> bool:
    return any(each.dim() == 4 for each in model.parameters())


def _places(model: torch.nn.Module, tensors: Tensors) -> dict[str, int]:
    """Return the place among `tensors` of each module's each parameter and buffer."""
    places = {id(tensor): place for place, tensor in enumerate(tensors.values())}
    return {
        name: places[id(tensor)]
        for prefix, module in model.named_modules()
        for named in (module.named_parameters, module.named_buffers)
        for name, tensor in named(prefix, recurse=False, remove_duplicate=False)
    }


def _stacked(tensors: Sequence[torch.Tensor], like: torch.Tensor) -> torch.Tensor:
    """Lay the stack out in memory as its gradient will be, which keeps the step from striding."""
    if any(tensor.shape != like.shape for tensor in tensors):
        raise ValueError("the weights have other shapes than the model's")
    order = {2: (0, 2, 1), 4: (0, 1, 3, 4, 2)}.get(like.dim(), range(like.dim() + 1))
    shape = len(tensors), *like.shape
    stack = torch.empty_permuted(shape, tuple(order), dtype=like.dtype, device=like.device)
    for row, tensor in zip(stack.unbind(), tensors, strict=True):
        row.copy_(tensor.detach())
    return stack


def _stacked_corrections(tasks: Sequence[Task]) -> dict[str, torch.Tensor]:
    owns = [task.correction.tensors for task in tasks if task.correction]
    if any(own.keys() != owns[0].keys() for own in owns):
        raise ValueError("the corrections' tensors have different names")
    first = owns[0] if owns else {}
    return {
        name: _stacked([own[name] for own in owns], like.to(tasks[0].device)) for name, like in first.items()
    }


def _attributes(model: torch.nn.Module) -> list[dict[str, Any]]:
    """Return what the modules hold besides parameters and buffers. All the clients of a stack share that."""
    return [
        {name: value for name, value in vars(module).items() if isinstance(value, int | float | str)}
        for module in model.modules()
    ]
