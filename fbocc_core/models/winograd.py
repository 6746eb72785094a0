"""Winograd's F(4, 3) on every axis: a 3 x 3 kernel takes a quarter of the products, 3 x 3 x 3 an eighth.

Each transform is a sparse matrix times the map's rows. Only float32 is precise enough for it.
"""

from collections.abc import Callable
from functools import lru_cache, reduce
from math import prod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.models.device import large_empty
from fbocc_core.models.onednn import PackedConv

TILE, SPAN = 4, 6  # outputs and inputs of a tile, along one axis
_POINTS = np.array([0, 2 / 3, -2 / 3, 3 / 2, -3 / 2])  # these round far less than the usual 0, ±1, ±2
_SLAB_TILES = 100  # enough to pay for reading the weights, in blocks that glibc reuses: under 32 MiB


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points, and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_OF_KERNEL, _OF_INPUT, _OF_OUTPUT = _evaluation(3), np.linalg.inv(_evaluation(SPAN)).T, _evaluation(TILE).T


class _Mix(NamedTuple):
    """A sparse matrix, by rows."""

    columns: Tensor
    starts: Tensor
    values: Tensor

    def __call__(self, rows: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.columns, rows, self.starts, per_sample_weights=self.values, mode="sum"
        )


class WinogradConv(nn.Module):
    """Stands in for a convolution of kernel 3, stride 1 and padding 1, with an optional sum and ReLU."""

    def __init__(self, conv: nn.Conv2d | nn.Conv3d, relu: bool) -> None:
        super().__init__()
        self.relu, self.inputs, self.outputs = relu, conv.in_channels, conv.out_channels
        self.bias = torch.zeros(self.outputs) if conv.bias is None else conv.bias.detach().float()
        of_kernel = torch.from_numpy(reduce(np.kron, [_OF_KERNEL] * (conv.weight.ndim - 2))).float()
        spectra = of_kernel @ conv.weight.detach().float().flatten(2).flatten(0, 1).t()
        self.products = PackedConv(spectra.view(-1, conv.in_channels, 1, 1), groups=len(spectra))

    @staticmethod
    def can_replace(conv: nn.Conv2d | nn.Conv3d) -> bool:
        return set(conv.kernel_size) == {3} and {
            *conv.stride,
            *conv.dilation,
            *conv.padding,
            conv.groups,
        } == {1}

    def forward(self, x: Tensor, plus: Tensor | None = None) -> Tensor:
        shape = (len(x), *x.shape[2:])
        return self.in_slabs(lambda items, start, stop: x[items, :, start:stop], shape, x.dtype, plus)

    def in_slabs(
        self,
        part: Callable[[slice, int, int], Tensor],
        shape: tuple[int, ...],
        dtype: torch.dtype,
        plus: Tensor | None = None,
    ) -> Tensor:
        """`part` gives some items of the batch, and a range of their first axis. `shape` has no channels."""
        batch, length, *others = shape
        result = large_empty((*shape, self.outputs), dtype)
        tiles_in_row = prod(-(-size // TILE) for size in others)
        # Slabs leave holes in the heap, for which maps in float32 leave only half the room.
        tiles = _SLAB_TILES // 2 if dtype == torch.float32 else _SLAB_TILES
        step = TILE * max(1, tiles // tiles_in_row)
        together = max(1, step // (-(-length // TILE) * TILE))
        for first in range(0, batch, together):
            items = slice(first, first + together)
            for start in range(0, length, step):
                stop, before = min(start + step, length), min(start, 1)
                slab = self._convolve(
                    part(items, start - before, min(stop + 1, length)), before, stop - start
                )
                if plus is not None:
                    slab += plus.movedim(1, -1)[items, start:stop]
                result[items, start:stop] = slab.relu_() if self.relu else slab
        return result.movedim(-1, 1)

    def _convolve(self, slab: Tensor, before: int, length: int) -> Tensor:
        """The output for `length` rows of a slab, which has `before` more rows in front of them."""
        shape = (len(slab), *slab.shape[2:])
        into, out_of = _transforms(shape, before, length)
        rows = slab.movedim(1, -1).float().reshape(-1, self.inputs).contiguous()
        for mix in into:
            rows = mix(rows)
        rows = self.products(rows.view(1, 1, -1, self.products.groups * self.inputs).movedim(-1, 1))
        rows = rows.movedim(1, -1).reshape(-1, self.outputs)
        for mix in out_of:
            rows = mix(rows)
        return rows.add_(self.bias).view(shape[0], length, *shape[2:], self.outputs)


@lru_cache(maxsize=64)
def _transforms(shape: tuple[int, ...], before: int, length: int) -> tuple[list[_Mix], list[_Mix]]:
    """The passes from cells (batch, *axes) to spectra (batch, *tiles, *frequencies), and back."""
    sizes, dims = (length, *shape[2:]), len(shape) - 1
    tiles = [-(-size // TILE) for size in sizes]
    paired = (shape[0], *(size for count in tiles for size in (count, SPAN)))
    order = (0, *range(1, 2 * dims, 2), *range(2, 2 * dims + 1, 2))
    spectrum_of_row = np.arange(prod(paired)).reshape(paired).transpose(order).ravel()
    into, out_of = [], []
    rows = np.arange(prod(shape)).reshape(shape)
    for axis, count in enumerate(tiles, 1):
        start = 1 + TILE * count  # where the zeros of the padding end and the slab's cells begin
        matrix = np.zeros((count * SPAN, 2 * start + shape[axis]))
        for tile in range(count):
            first = start - 1 + TILE * tile + before * (axis == 1)
            matrix[tile * SPAN :, first:][:SPAN, :SPAN] = _OF_INPUT
        mix, rows = _along(
            matrix[:, start : start + shape[axis]], rows, axis, spectrum_of_row if axis == dims else None
        )
        into.append(mix)
    rows = np.argsort(spectrum_of_row).reshape(rows.shape)
    for axis in range(dims, 0, -1):
        mix, rows = _along(np.kron(np.eye(tiles[axis - 1]), _OF_OUTPUT)[: sizes[axis - 1]], rows, axis)
        out_of.append(mix)
    return into, out_of


def _along(
    matrix: np.ndarray, rows: np.ndarray, axis: int, order: np.ndarray | None = None
) -> tuple[_Mix, np.ndarray]:
    """Apply a matrix along one axis of the numbered rows. Returns that, and the numbers of its own rows."""
    used = np.abs(matrix) > 1e-9
    taps = np.argsort(~used, axis=1, kind="stable")[:, :SPAN]
    columns = np.moveaxis(rows.take(taps, axis), axis + 1, -1)
    shape, values = columns.shape[:-1], np.take_along_axis(matrix * used, taps, 1)
    values = np.broadcast_to(np.expand_dims(values, tuple(range(1, rows.ndim - axis))), columns.shape)
    columns, values = (table.reshape(-1, taps.shape[1]) for table in (columns, values))
    if order is not None:
        columns, values = columns[order], values[order]
    kept = values != 0
    starts = np.cumsum(kept.sum(1)) - kept.sum(1)
    tables = columns[kept].astype(np.int32), starts.astype(np.int32), values[kept].astype(np.float32)
    return _Mix(*map(torch.from_numpy, tables)), np.arange(len(starts)).reshape(shape)
