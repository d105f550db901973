"""What a maker of blocks is given and returns."""

from collections.abc import Callable
from random import Random

import torch
from torch import nn


class Block(nn.Module):
    """A function of its inputs, with the layers that it closes over."""

    def __init__(self, function: Callable, inputs: list[torch.Tensor], *layers: nn.Module) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        self.inputs = {f"x{index}": tensor for index, tensor in enumerate(inputs)}

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = self.function(*tensors)
        return tuple(results) if isinstance(results, tuple | list) else (results,)


class Sizes(Random):
    """Draws one block's batch, channels and sides, as ragged as those of pruned and searched models."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.batch, self.channels = self.one(1, 1, 2, 3), self.one(3, 6, 8, 10, 16, 18, 24, 37)
        self.height, self.width = self.one(7, 8, 12, 16, 19), self.one(8, 10, 13, 16, 20)
        self.steps = self.one(5, 12, 16, 25)

    def one(self, *choices):
        return self.choice(choices)

    def image(self, channels: int = 0, scale: int = 1) -> torch.Tensor:
        return torch.randn(self.batch, channels or self.channels, self.height * scale, self.width * scale)

    def tokens(self, features: int) -> torch.Tensor:
        return torch.randn(self.batch, self.steps, features)

    def activation(self) -> nn.Module:
        kinds = (nn.ReLU, nn.ReLU, nn.ReLU6, nn.SiLU, nn.Hardswish, nn.LeakyReLU, nn.GELU, nn.Mish, nn.PReLU, nn.ELU)
        return self.choice(kinds)()

    def conv(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, **options: int) -> nn.Sequential:
        """With its BatchNorm and activation."""
        padding = kernel // 2 * options.get("dilation", 1)
        layer = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False, **options)
        return nn.Sequential(layer, nn.BatchNorm2d(outputs), self.activation())


Maker = Callable[[Sizes], Block]
MAKERS: dict[str, Maker] = {}


def block(maker: Maker) -> Maker:
    MAKERS[maker.__name__] = maker
    return maker


def chain(x: torch.Tensor, *layers: nn.Module) -> Block:
    body = nn.Sequential(*layers)
    return Block(body.forward, [x], body)
