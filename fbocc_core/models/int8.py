"""Convolutions in 8-bit integers, which x86 CPUs multiply two to four times as fast."""

import math
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.kernel import kernel
from fbocc_core.models.blocks import ConvNorm, Residual
from fbocc_core.models.resnet import ResNet, max_pool

_OPS = torch.ops.onednn
_INPUT_LIMIT = 2.7  # of a normalised pixel
_DELICATE = ("lidar.", "modality_gate.")  # rounding these two layers would cost more than all the others


def int8_runs() -> bool:
    """Older releases of torch name and order the operators' arguments otherwise."""
    return (
        hasattr(_OPS, "qconv_pointwise")
        and torch.backends.mkldnn.is_available()
        and torch.cpu._is_avx2_supported()
    )


class _Coded(NamedTuple):
    values: Tensor  # uint8
    scale: float
    zero: int


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The integers, and each output's scale and zero."""
    # Seven bits: on a CPU without VNNI, sums of products of eight would saturate.
    scales = weight.detach().abs().amax((1, 2, 3)).clamp(min=1e-9) / 63
    exact = (weight.detach() / scales.view(-1, 1, 1, 1)).flatten(2)
    # Neighbouring inputs are alike, so errors cancel if each kernel keeps its sum: the nearest go up.
    floors = exact.floor()
    ranks = (floors - exact).argsort().argsort()
    integers = floors + (ranks < (exact - floors).sum(-1, keepdim=True).round())
    integers = integers.clamp(-64, 63).reshape(weight.shape).to(torch.int8).contiguous()
    return integers, scales, torch.zeros(len(scales)).long()


class Int8Conv(nn.Module):
    """Float32 in and out. Each input is rounded within its own range, so nothing has to be calibrated."""

    def __init__(self, conv: nn.Conv2d, relu: bool) -> None:
        super().__init__()
        self._integers, self._scales, self._zeros = _rounded(conv.weight)
        self._bias, self._relu = None if conv.bias is None else conv.bias.detach(), relu
        self._geometry = (conv.stride, conv.padding, conv.dilation, 1)
        self._packed: dict[tuple[bool, torch.Size], Tensor] = {}

    def forward(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        cells = x.movedim(1, -1).contiguous()
        low, high = (float(limit) for limit in cells.aminmax())
        scale = max(high - min(low, 0), -low, 1e-9) / 255
        zero = round(-low / scale) if low < 0 and math.isfinite(scale) else 0
        codes = torch.from_numpy(_encode(cells.numpy(), 1 / scale, zero)).movedim(-1, 1)
        if (key := (zero > 0, x.shape)) not in self._packed:  # the layout depends on both
            self._packed[key] = _OPS.qconv_prepack(
                self._integers, self._scales, 1.0, zero, *self._geometry, x.shape
            )
        layer = (self._packed[key], self._scales, self._zeros, self._bias, *self._geometry)
        activation = "relu" if self._relu and plus is None else "none"
        y = _OPS.qconv_pointwise(codes, scale, zero, *layer, 1.0, 0, torch.float32, activation, [], "")
        if plus is None:
            return y
        return y.add_(plus).relu_() if self._relu else y.add_(plus)


def in_int8(name: str, conv: nn.Conv2d | nn.Conv3d, relu: bool) -> nn.Module | None:
    """For `onednn.fuse`. With few products for each input, rounding would cost more than it saves."""
    worthwhile = conv.kernel_size == (3, 3) and conv.out_channels >= 32 and not name.startswith(_DELICATE)
    return Int8Conv(conv, relu) if isinstance(conv, nn.Conv2d) and worthwhile else None


@kernel
def _encode(values: np.ndarray, gain: float, zero: int) -> np.ndarray:
    flat, codes = values.reshape(-1), np.empty(values.size, np.uint8)
    factor, offset = np.float32(gain), np.float32(zero + 0.5)
    for i in range(len(flat)):
        codes[i] = min(np.int32(flat[i] * factor + offset), np.int32(255))
    return codes.reshape(values.shape)


class _Conv:
    """Integers in and out, within a fixed limit."""

    def __init__(self, layer: ConvNorm, limit: float, relu: bool) -> None:
        conv, self._activation = layer.conv, "relu" if relu else "none"
        self._code = (limit / 255, 0) if relu else (limit / 127, 128)
        integers, scales, zeros = _rounded(conv.weight)
        geometry = (conv.stride, conv.padding, conv.dilation, 1)
        self._weight = (_OPS.qconv_prepack(integers, scales, 1.0, 0, *geometry), scales, zeros)
        self._rest = (cast(Tensor, conv.bias).detach(), *geometry, *self._code, None)

    def __call__(self, x: _Coded, plus: _Coded | None = None) -> _Coded:
        """It overwrites `plus`."""
        if plus is None:
            return _Coded(
                _OPS.qconv_pointwise(*x, *self._weight, *self._rest, self._activation, [], ""), *self._code
            )
        summed = _OPS.qconv2d_pointwise.binary(
            *x, *self._weight, plus.values, *self._rest, *plus[1:], "sum", 1.0, self._activation, [], ""
        )
        return _Coded(summed, *self._code)


class Int8ResNet(nn.Module):
    """Made from a float32 ResNet whose norms are folded."""

    @torch.no_grad()
    def __init__(self, resnet: ResNet, dtype: torch.dtype) -> None:
        super().__init__()
        limits, self._dtype = _limits(resnet), dtype

        def coded(block: Residual) -> tuple[list[_Conv], _Conv, _Conv | None]:
            *first, last = cast(list[ConvNorm], block.branch)
            skip = _Conv(block.skip, limits[block.skip], False) if isinstance(block.skip, ConvNorm) else None
            return (
                [_Conv(layer, limits[layer], True) for layer in first],
                _Conv(last, limits[block], True),
                skip,
            )

        self._stem = _Conv(resnet.stem, limits[resnet.stem], True)
        self._stages = [[coded(block) for block in cast(list[Residual], stage)] for stage in resnet.stages]

    def forward(self, images: Tensor) -> list[Tensor]:
        pixels = (images * (127 / _INPUT_LIMIT)).add_(128.5).clamp_(0, 255).byte()
        x = self._stem(_Coded(pixels, _INPUT_LIMIT / 127, 128))
        x, maps = x._replace(values=max_pool(x.values)), []
        for stage in self._stages:
            for first, last, skip in stage:
                y = x
                for layer in first:
                    y = layer(y)
                x = last(y, skip(x) if skip else x)
            maps.append(x.values.to(self._dtype).mul_(x.scale))
        return maps


def _limits(resnet: ResNet) -> dict[nn.Module, float]:
    """Each layer's largest output on hard-edged patches, which excite it as much as any photo."""
    generator, limits = torch.Generator().manual_seed(0), {}
    patches = (torch.randn(1, 3, 96 // side, 96 // side, generator=generator) for side in (2, 4, 8, 16))
    pictures = torch.cat([functional.interpolate(each + each.mean(1, keepdim=True), 96) for each in patches])

    def note(module: nn.Module, _: object, output: Tensor) -> None:
        limits[module] = max(float(output.abs().max()), 1e-6)

    hooks = [
        each.register_forward_hook(note) for each in resnet.modules() if isinstance(each, ConvNorm | Residual)
    ]
    resnet(pictures.clamp(-_INPUT_LIMIT, _INPUT_LIMIT))
    for hook in hooks:
        hook.remove()
    return limits
