"""Convolutions straight through oneDNN, the CPU library that torch ships.

torch's own route reorders the weights in every call, fuses nothing, and hands small kernels to a
matrix library that is half as fast on some CPUs.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_OPS = torch.ops.mkldnn


def onednn_runs(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    halves = {torch.bfloat16: _OPS._is_mkldnn_bf16_supported, torch.float16: _OPS._is_mkldnn_fp16_supported}
    return dtype not in halves or halves[dtype]()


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
        layer = (self._weight, self._bias, *self.geometry, self.groups)
        if plus is None:
            return _OPS._convolution_pointwise(x, *layer, "relu" if self.relu else "none", [], "")
        after = "relu" if self.relu else None
        return _OPS._convolution_pointwise.binary(x, plus, *layer, "add", None, after, [], None)
