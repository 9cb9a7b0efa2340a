"""Convolution and pooling under `vmap`, with all clients' channels side by side in memory.

`vmap`'s own rules copy the activations to another layout at each layer, which costs more than batching gains.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class ChannelsLast(TorchFunctionMode):
    """Enter it around a model whose kernels have their channels last, and within `vmap` if that is used."""

    def __init__(self, is_mapped: bool) -> None:
        super().__init__()
        self._is_mapped = is_mapped

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        # Many models flatten their images with `view`, which in this layout needs a copy.
        if function is torch.Tensor.view and not keywords and not isinstance(arguments[-1], torch.dtype):
            return torch.Tensor.reshape(*arguments)
        is_layer = function in (functional.conv2d, functional.max_pool2d)
        if self._is_mapped and is_layer and arguments and arguments[0].dim() == 4:
            if function is functional.conv2d:
                return _convolve(*arguments, **keywords)
            return _Layer.apply(lambda images: function(images, *arguments[1:], **keywords), arguments[0])
        return function(*arguments, **keywords)


def _convolve(
    images: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> torch.Tensor:
    channels = images.shape[1]

    def convolve(
        images: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
    ) -> torch.Tensor:
        clients = images.shape[1] // channels
        return functional.conv2d(images, weight, bias, stride, padding, dilation, groups * clients)

    return _Layer.apply(convolve, images, weight, *([] if bias is None else [bias]))


class _Layer(torch.autograd.Function):
    """Applies a layer to all clients' channels. Autograd follows its `vmap`, so it needs no backward."""

    @staticmethod
    def forward(layer: Callable[..., torch.Tensor], *tensors: torch.Tensor) -> torch.Tensor:
        return layer(*tensors)

    @staticmethod
    def setup_context(_context: Any, _inputs: Any, _output: Any) -> None:
        """Keep nothing."""

    @staticmethod
    def vmap(
        info: Any, dimensions: Any, layer: Callable[..., torch.Tensor], *tensors: torch.Tensor
    ) -> tuple[torch.Tensor, int]:
        clients = info.batch_size
        images, *parameters = (
            tensor.expand(clients, *tensor.shape) if dimension is None else tensor.movedim(dimension, 0)
            for tensor, dimension in zip(tensors, dimensions[1:], strict=True)
        )
        # In memory: example, row, column, client, channel.
        side_by_side = images.permute(1, 3, 4, 0, 2).flatten(3).contiguous().permute(0, 3, 1, 2)
        outputs = layer(side_by_side, *(each.flatten(0, 1) for each in parameters))
        return outputs.unflatten(1, (clients, -1)), 1
