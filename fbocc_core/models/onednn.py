"""Layers straight through oneDNN, the CPU library that torch ships.

torch's own route reorders the weights in every call, fuses nothing, and hands small kernels to a
matrix library that is half as fast on some CPUs.
"""

from collections.abc import Callable, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from fbocc_core.models.blocks import ConvNorm, Residual
from fbocc_core.models.sparse import SparseConv

Substitute = Callable[[str, nn.Conv2d | nn.Conv3d, bool], nn.Module | None]  # name, layer, with ReLU
_OPS = torch.ops.mkldnn


def onednn_runs(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    halves = {torch.bfloat16: _OPS._is_mkldnn_bf16_supported, torch.float16: _OPS._is_mkldnn_fp16_supported}
    return dtype not in halves or halves[dtype]()


def fuse(
    module: nn.Module, dtype: torch.dtype, substitute: Substitute | None = None, name: str = ""
) -> nn.Module:
    """Replace a network's convolutions in place, once its norms are folded. `substitute` picks first."""
    if isinstance(module, SparseConv):  # it uses only its convolution's weights
        return module
    if isinstance(module, ConvNorm | nn.Conv2d | nn.Conv3d):
        conv, relu = (module.conv, module.relu) if isinstance(module, ConvNorm) else (module, False)
        return (substitute and substitute(name, conv, relu)) or PackedConv.like(conv.to(dtype), relu)
    if isinstance(module, Residual):
        cast(ConvNorm, module.branch[-1]).relu = True
    for own, child in list(module.named_children()):
        setattr(module, own, fuse(child, dtype, substitute, f"{name}{own}."))
    return FusedResidual(module) if isinstance(module, Residual) else module


def pack_linears(network: nn.Module) -> None:
    for module in list(network.modules()):
        for own, child in list(module.named_children()):
            if isinstance(child, nn.Linear):
                setattr(module, own, PackedLinear(child))


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self._bias = (
            linear.weight.detach(),
            None if linear.bias is None else linear.bias.detach(),
        )
        self._packed = _OPS._reorder_linear_weight(self.weight, 4096)

    def forward(self, x: Tensor) -> Tensor:
        if not x.numel():
            return self.weight.new_zeros(*x.shape[:-1], len(self.weight))
        return _OPS._linear_pointwise(x.to(self.weight.dtype), self._packed, self._bias, "none", [], "")


class FusedResidual(nn.Module):
    """The last convolution adds the skip and applies the ReLU."""

    def __init__(self, block: Residual) -> None:
        super().__init__()
        self.first, self.last, self.skip = block.branch[:-1], block.branch[-1], block.skip

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.first(x), self.skip(x))


class PackedConv(nn.Module):
    """A convolution with an optional sum and ReLU, for inference on channels-last maps."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        geometry: Sequence[Sequence[int]] = ((0, 0), (1, 1), (1, 1)),  # padding, stride, dilation
        groups: int = 1,
        relu: bool = False,
    ) -> None:
        super().__init__()
        self.geometry, self.groups, self.relu = [list(sizes) for sizes in geometry], groups, relu
        self._weight, self._bias = weight.detach(), None if bias is None else bias.detach()
        self._packed_for = 0

    @classmethod
    def like(cls, conv: nn.Conv2d | nn.Conv3d, relu: bool = False) -> "PackedConv":
        assert not isinstance(conv.padding, str)
        return cls(conv.weight, conv.bias, (conv.padding, conv.stride, conv.dilation), conv.groups, relu)

    def forward(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        if x.numel() > self._packed_for:  # the layout depends on the size, and a warm-up's is too small
            self._packed_for = x.numel()
            self._weight = _OPS._reorder_convolution_weight(
                self._weight.to_dense(), *self.geometry, self.groups, x.shape
            )
        x, layer = x.to(self._weight.dtype), (self._weight, self._bias, *self.geometry, self.groups)
        if plus is None:
            return _OPS._convolution_pointwise(x, *layer, "relu" if self.relu else "none", [], "")
        after = "relu" if self.relu else None
        return _OPS._convolution_pointwise.binary(x, plus, *layer, "add", None, after, [], None)
