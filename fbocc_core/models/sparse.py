"""Submanifold 3D convolution: computed at chosen voxels, and from chosen voxels only."""

from functools import cached_property
from importlib.util import find_spec
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.models.blocks import rows
from fbocc_core.models.portable import exporting

Form = Literal["gather", "spconv", "dense"]


class Sites:
    """The chosen voxels of a batch, in flat order."""

    def __init__(self, mask: Tensor) -> None:
        self.mask, self.flat = mask, mask.flatten().nonzero()[:, 0]

    @cached_property
    def neighbours(self) -> Tensor:
        """(sites, 27): each neighbour's place in the list plus 1, or 0 if it is not chosen."""
        places = functional.pad(self.mask.flatten().cumsum(0).view_as(self.mask) * self.mask, (1,) * 6)
        around = torch.cartesian_prod(*[torch.arange(-1, 2, device=self.flat.device)] * 3)
        steps = (around * around.new_tensor(places.stride()[1:])).sum(1)
        return places.flatten()[places.flatten().nonzero() + steps]


class SparseConv(nn.Module):
    """Its three forms give the same result from the same weights. The dense one is for export."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv3d(width, width, 3, padding=1, bias=False)

    def forward(self, features: Tensor, sites: Sites, form: Form | None = None) -> Tensor:
        form = "dense" if exporting() else form
        form = form or ("spconv" if features.is_cuda and find_spec("spconv") else "gather")
        if form == "dense":
            volume = features.new_zeros(sites.mask.numel(), features.shape[1]).index_copy(
                0, sites.flat, features
            )
            return rows(self.conv(volume.view(*sites.mask.shape, -1).movedim(-1, 1)))[sites.flat]
        weight = self.conv.weight.movedim(1, -1)  # (out, 3, 3, 3, in)
        if form == "spconv" and len(features):
            return _spconv(features, sites, weight)
        gathered = functional.pad(features, (0, 0, 1, 0)).index_select(0, sites.neighbours.flatten())
        return functional.linear(gathered.view(len(features), weight[0].numel()), weight.flatten(1))


def _spconv(features: Tensor, sites: Sites, weight: Tensor) -> Tensor:
    import spconv.pytorch as spconv

    batch, *shape = sites.mask.shape
    layer: Any = spconv.SubMConv3d(weight.shape[-1], weight.shape[0], 3, bias=False).train(
        torch.is_grad_enabled()
    )
    tensor = spconv.SparseConvTensor(features.float(), sites.mask.nonzero().int().contiguous(), shape, batch)
    with torch.autocast(features.device.type, enabled=False):  # spconv has no bf16
        result = torch.func.functional_call(layer, {"weight": weight.float().contiguous()}, (tensor,))
    return result.features.to(features.dtype)
