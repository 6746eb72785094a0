"""Layers and sampling that the networks share. Feature maps are [batch, channel, x, y] or [..., z]."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.models.portable import exporting

Module = TypeVar("Module", bound=nn.Module)


def conv(
    dims: int, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, bias: bool = True
) -> nn.Conv2d | nn.Conv3d:
    return (nn.Conv2d if dims == 2 else nn.Conv3d)(inputs, outputs, kernel, stride, kernel // 2, bias=bias)


class ConvNorm(nn.Module):
    """A convolution and its batch norm, which `fold` merges for inference."""

    def __init__(
        self, dims: int, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, relu: bool = True
    ) -> None:
        super().__init__()
        self.conv, self.relu = conv(dims, inputs, outputs, kernel, stride, bias=False), relu
        self.norm: nn.Module = (nn.BatchNorm2d if dims == 2 else nn.BatchNorm3d)(outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        return x.relu_() if self.relu else x

    def fold(self) -> None:
        if isinstance(self.norm, nn.BatchNorm2d | nn.BatchNorm3d):
            self.conv, self.norm = nn.utils.fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


class Residual(nn.Module):
    """ResNet's basic block, or its bottleneck."""

    def __init__(
        self, dims: int, inputs: int, outputs: int, stride: int = 1, bottleneck: bool = False
    ) -> None:
        super().__init__()
        if bottleneck:
            inner = outputs // 4
            layers = [ConvNorm(dims, inputs, inner, 1), ConvNorm(dims, inner, inner, 3, stride)]
            layers.append(ConvNorm(dims, inner, outputs, 1, relu=False))
        else:
            layers = [
                ConvNorm(dims, inputs, outputs, 3, stride),
                ConvNorm(dims, outputs, outputs, relu=False),
            ]
        self.branch = nn.Sequential(*layers)
        same = stride == 1 and inputs == outputs
        self.skip = nn.Identity() if same else ConvNorm(dims, inputs, outputs, 1, stride, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        return (self.branch(x) + self.skip(x)).relu_()


def fold_norms(network: Module) -> Module:
    for module in list(network.eval().modules()):
        if isinstance(module, ConvNorm):
            module.fold()
    return network


def put_channels_last(network: nn.Module) -> None:
    for parameter in network.parameters():
        if parameter.ndim > 3:
            layout = torch.channels_last if parameter.ndim == 4 else torch.channels_last_3d
            parameter.data = parameter.data.contiguous(memory_format=layout)


def enlarge(x: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(x, like.shape[2:], mode="nearest")


def rows(x: Tensor) -> Tensor:
    """A feature map as (cells, channels). Free for channels-last maps, which all of ours are."""
    return x.movedim(1, -1).reshape(-1, x.shape[1])


def from_rows(x: Tensor, like: Tensor) -> Tensor:
    return x.view(like.shape[0], *like.shape[2:], x.shape[1]).movedim(-1, 1)


def rounded_up(x: Tensor) -> Tensor:
    """With rows of zeros added, since the CPU's matrix library compiles a new kernel for every new size."""
    return x if exporting() else torch.cat([x, x.new_zeros(-len(x) % 1024, *x.shape[1:])])


def bilinear_corners(row: Tensor, column: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """The flat cells (..., 4) around fractional positions, and their weights. The border repeats."""
    row, column = row.clamp(0, height - 1), column.clamp(0, width - 1)
    top, left = row.detach().floor().clamp(max=height - 2), column.detach().floor().clamp(max=width - 2)
    down, right = row - top, column - left
    both = down * right
    weights = torch.stack([1 - down - right + both, right - both, down - both, both], -1)
    first = (top * width + left).long()
    return torch.stack([first, first + 1, first + width, first + (width + 1)], -1), weights
