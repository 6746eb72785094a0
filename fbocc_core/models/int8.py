"""The image backbone in 8-bit integers, which x86 CPUs multiply two to four times as fast."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.models.blocks import ConvNorm, Residual
from fbocc_core.models.resnet import ResNet, max_pool

_OPS = torch.ops.onednn
_INPUT_LIMIT = 2.7  # of a normalised pixel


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


class _Conv:
    def __init__(self, layer: ConvNorm, limit: float, relu: bool) -> None:
        conv, self._activation = layer.conv, "relu" if relu else "none"
        self._code = (limit / 255, 0) if relu else (limit / 127, 128)
        # Seven bits: on a CPU without VNNI, sums of products of eight would saturate.
        scales = conv.weight.abs().amax((1, 2, 3)).clamp(min=1e-9) / 63
        geometry = (conv.stride, conv.padding, conv.dilation, 1)
        weight = (conv.weight / scales.view(-1, 1, 1, 1)).round().to(torch.int8).contiguous()
        self._weight = (
            _OPS.qconv_prepack(weight, scales, 1.0, 0, *geometry),
            scales,
            torch.zeros(len(scales)).long(),
        )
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
