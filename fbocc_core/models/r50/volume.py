"""From the fused volume to class logits: the 3D encoder, its pyramid and the head."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.classes import FREE
from fbocc_core.models.blocks import ConvNorm, Residual, conv, rows
from fbocc_core.models.r50.sizes import VOXELS, WIDTH

LEVEL_WIDTHS = (64, 128, 256)
MIX_WIDTH = 64


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvNorm(3, WIDTH, LEVEL_WIDTHS[0], 1)
        self.levels = nn.ModuleList(
            nn.Sequential(Residual(3, inputs, outputs, outputs // inputs), Residual(3, outputs, outputs))
            for inputs, outputs in zip((LEVEL_WIDTHS[0], *LEVEL_WIDTHS), LEVEL_WIDTHS, strict=False)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = [self.stem(x)]
        for level in self.levels:
            maps.append(level(maps[-1]))
        return maps[1:]


class Pyramid(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(ConvNorm(3, width, 256, 1) for width in LEVEL_WIDTHS)
        self.outputs = nn.ModuleList(ConvNorm(3, 256, 256) for _ in LEVEL_WIDTHS)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        maps = [lateral(level) for lateral, level in zip(self.laterals, levels, strict=True)]
        for level in (1, 0):
            maps[level] += trilinear(maps[level + 1], maps[level].shape[2:])
        return [output(level) for output, level in zip(self.outputs, maps, strict=True)]


class Head(nn.Module):
    """Each voxel mixes its own features with the three levels', by weights that sum to 1.

    So `narrow`, which follows the mixing in the original, can come first, at the levels' low resolutions.
    """

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList(ConvNorm(3, 256, 128) for _ in LEVEL_WIDTHS)
        self.split = ConvNorm(3, 256, 8 * 128, 1)  # a cell's eight voxels: a transposed convolution
        self.weigh = nn.Sequential(ConvNorm(3, 128, 64, 1), conv(3, 64, 4, 1, bias=False))
        self.narrow = conv(3, 128, MIX_WIDTH, 1)
        self.classifier = nn.Parameter(torch.empty(FREE + 1, MIX_WIDTH))

    def forward(self, pyramid: Sequence[Tensor]) -> Iterator[Tensor]:
        """Logits (classes, y, z, x) in float32, in one or more slabs along y."""
        weights, own = self.voxels(pyramid[0])
        weights = in_grid_order(weights.t(), VOXELS[0]).unsqueeze(-1)
        mixed = weights[0] * in_grid_order(own.t(), VOXELS[0]).movedim(0, -1)
        for number, level in enumerate(self.narrowed(pyramid), 1):
            mixed = mixed + weights[number] * trilinear(level, VOXELS)[0].movedim(0, -1)
        yield (self.classifier @ mixed.relu_().flatten(0, 2).t()).view(-1, *VOXELS)

    def narrowed(self, pyramid: Sequence[Tensor]) -> list[Tensor]:
        return [self.narrow(layer(level)) for layer, level in zip(self.levels, pyramid, strict=True)]

    def voxels(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Rows of mixing weights and of features, with each cell's eight voxels together."""
        voxels = rows(self.split(cells)).reshape(1, -1, 16, VOXELS[2], 128).movedim(-1, 1)
        return rows(self.weigh(voxels)).t().float().contiguous().softmax(0).t(), rows(self.narrow(voxels))


def in_grid_order(values: Tensor, length: int) -> Tensor:
    """From (n, voxels) as `Head.voxels` lists them to (n, y, z, x), with y that long."""
    _, layers, across = VOXELS
    by_cell = values.reshape(-1, length // 2, layers // 2, across // 2, 2, 2, 2)
    return by_cell.permute(0, 1, 4, 2, 5, 3, 6).reshape(-1, length, layers, across)


def trilinear(x: Tensor, size: Sequence[int]) -> Tensor:
    return functional.interpolate(x, tuple(size), mode="trilinear")
