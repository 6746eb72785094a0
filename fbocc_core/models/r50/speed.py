"""The same network, faster. On a CPU that means fewer products, and pieces that fit the cache."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.allocator import return_freed_memory
from fbocc_core.models.blocks import put_channels_last
from fbocc_core.models.onednn import fuse, onednn_runs
from fbocc_core.models.r50.network import R50
from fbocc_core.models.r50.sizes import VOXELS
from fbocc_core.models.r50.volume import Head, Pyramid, in_grid_order, trilinear
from fbocc_core.models.winograd import WinogradConv

_SLAB = 8  # rows of voxels: one cell of the coarsest level
_FACTORS = (2, 4, 8)  # by which the head enlarges each level
# Winograd's weights are several times larger, and only a history in half precision leaves room for many.
_LARGEST = ("pyramid.outputs.0", "head.levels.0")
_WINOGRAD_IN_FLOAT32 = (*_LARGEST, "encoder.levels.0")
_WINOGRAD_IN_HALVES = (*_LARGEST, "pyramid.outputs.1", "head.levels.1", "depth_net.blocks")


def freeze(network: R50, device: torch.device, dtype: torch.dtype) -> R50:
    """Make it fast, in place."""
    network.dtype = dtype
    if device.type == "cpu" and onednn_runs(dtype):
        fuse(network, dtype, partial(_winograd, dtype))
        network.images, network.history.slabs = InTurn(network.images), 50
        network.pyramid = SlabPyramid(cast(Pyramid, network.pyramid))
        head = cast(Head, network.head)
        network.head = SlabHead(head)
        return_freed_memory()
        if dtype == torch.float32:  # the heap's holes would take the process past 2 GB
            for stage in (*network.children(), *head.levels):
                stage.register_forward_pre_hook(lambda *_: return_freed_memory())
        return network
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            module.to(dtype)
    put_channels_last(network)
    return network.to(device)


def _winograd(dtype: torch.dtype, name: str, conv: nn.Conv2d | nn.Conv3d, relu: bool) -> nn.Module | None:
    chosen = name.startswith(_WINOGRAD_IN_FLOAT32 if dtype == torch.float32 else _WINOGRAD_IN_HALVES)
    return WinogradConv(conv, relu) if chosen and WinogradConv.can_replace(conv) else None


class InTurn(nn.Module):
    """As many images at a time as keep the maps in the cache."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat(
            [self.module(image) for image in images.split(1 if images.dtype == torch.float32 else 3)]
        )


class SlabPyramid(nn.Module):
    """The finest level's input is made as its convolution asks for it, and is never whole."""

    def __init__(self, pyramid: Pyramid) -> None:
        super().__init__()
        self.laterals, self.outputs = pyramid.laterals, pyramid.outputs

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        middle, coarse = self.laterals[1](levels[1]), self.laterals[2](levels[2])
        middle += trilinear(coarse, middle.shape[2:])

        def cells(_: slice, start: int, stop: int) -> Tensor:
            own, first = self.laterals[0](levels[0][:, :, start:stop]), max(start - 1, 0) // 2
            parents = middle[:, :, first : stop // 2 + 1]
            return own.add_(
                trilinear(parents, [2 * size for size in parents.shape[2:]]).narrow(
                    2, start - 2 * first, stop - start
                )
            )

        fine = cast(WinogradConv, self.outputs[0]).in_slabs(cells, (1, *levels[0].shape[2:]), middle.dtype)
        return [fine, self.outputs[1](middle), self.outputs[2](coarse)]


class SlabHead(nn.Module):
    """The head in slabs. A voxel is one weighted sum of the 24 cells around it, so nothing is enlarged."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head
        self._cells, self._shares = _neighbours()
        self._starts = torch.arange(0, self._cells.numel(), self._cells[0].numel(), dtype=torch.int32)

    def forward(self, pyramid: Sequence[Tensor]) -> Iterator[Tensor]:
        levels = self.head.narrowed(pyramid)
        for number, cells in enumerate(pyramid[0].split(_SLAB // 2, 2)):
            weights, own = self.head.voxels(cells)
            table = torch.cat([_rows_around(level, number) for level in levels]).float()
            shares = (self._shares * weights[:, 1:, None].contiguous()).flatten()
            mixed = functional.embedding_bag(
                self._cells.flatten(), table, self._starts, mode="sum", per_sample_weights=shares
            )
            mixed.addcmul_(own.float(), weights[:, :1]).relu_()
            yield in_grid_order(self.head.classifier @ mixed.t(), _SLAB)


def _rows_around(level: Tensor, slab: int) -> Tensor:
    """A slab's cells, and one more row on either side. At the grid's edge the last row repeats."""
    length = level.shape[2] * _SLAB // VOXELS[0]
    wanted = torch.arange(slab * length - 1, (slab + 1) * length + 1).clamp(0, level.shape[2] - 1)
    return level[0].movedim(0, -1).index_select(0, wanted).flatten(0, 2)


def _neighbours() -> tuple[Tensor, Tensor]:
    """For each voxel of a slab, (voxels, levels, 8): the rows of the levels' table, and their shares."""
    shape = np.array([_SLAB, *VOXELS[1:]])
    voxel_of_row = in_grid_order(torch.arange(shape.prod()), _SLAB).flatten().argsort().numpy()
    voxels = np.stack(np.unravel_index(voxel_of_row, shape), 1)[:, None]
    corners, cells, shares, first = np.indices((2, 2, 2)).reshape(3, -1).T, [], [], 0
    for factor in _FACTORS:
        size, places = shape // factor + (2, 0, 0), (voxels + 0.5) / factor + (0.5, -0.5, -0.5)
        ends = np.floor(places).astype(int) + corners
        cells.append(first + np.ravel_multi_index(tuple(np.moveaxis(ends, -1, 0)), size, mode="clip"))
        shares.append((1 - np.abs(places - ends)).prod(-1))
        first += size.prod()
    return torch.from_numpy(np.stack(cells, 1)).int(), torch.from_numpy(np.stack(shares, 1)).float()
