"""One step of SGD. It works number by number, so a stack of many clients' tensors takes the same step."""

from collections.abc import Mapping

import torch

from .task import Sgd, Tensors


def gradients_of(loss: torch.Tensor, parameters: Tensors) -> dict[str, torch.Tensor]:
    """Leave out the parameters that the loss does not use, which `torch.optim` does not move either."""
    found = torch.autograd.grad(loss, list(parameters.values()), allow_unused=True)
    return {name: gradient for name, gradient in zip(parameters, found, strict=True) if gradient is not None}


def take_step(sgd: Sgd, parameters: Tensors, gradients: Tensors, momenta: Mapping[str, torch.Tensor]) -> None:
    """Call it under `torch.no_grad`."""
    for name, gradient in gradients.items():
        parameter = parameters[name]
        if sgd.momentum:
            momentum = momenta[name]
            torch.add(gradient, momentum, alpha=sgd.momentum, out=momentum)
            if sgd.weight_decay:
                momentum.add_(parameter, alpha=sgd.weight_decay)
            parameter.sub_(momentum, alpha=sgd.learning_rate)
        else:
            if sgd.weight_decay:
                gradient = gradient.add(parameter, alpha=sgd.weight_decay)
            parameter.sub_(gradient, alpha=sgd.learning_rate)
