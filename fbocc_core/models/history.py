"""Past features, warped by ego motion and gated into the present."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.resample import resample
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.blocks import bilinear_corners, conv, from_rows, rows
from fbocc_core.models.sums import weighted_sums

SPAN = 2.0  # seconds that a frame stays of use
MAX_OFFSET = 4.0  # cells by which a moving thing may be fetched


class Warp(NamedTuple):
    """For each present cell, (batch, cells): the past cell at its place, and how far to believe it."""

    cells: Tensor
    trust: Tensor


class Past(NamedTuple):
    features: Tensor  # (cells, width + 1); the last channel is the weight that history had there
    warp: Warp
    gain: Tensor | float = 1.0  # in the mean. An exported graph has fixed slots, and some may be empty


def warp_table(
    grid: Grid, architecture: Architecture, past_from_present: np.ndarray, seconds: float, pose_sigma: float
) -> Warp:
    """Nearest neighbour, which keeps thin things sharper than interpolation does."""
    size, (nx, ny, nz), motion = 2 * grid.voxel_size, grid.shape, past_from_present.copy()
    if architecture.volumetric:
        coarse = Grid(grid.origin, size, (nx // 2, ny // 2, nz // 2))
    else:
        coarse, motion[2] = Grid((*grid.origin[:2], -size / 2), size, (nx // 2, ny // 2, 1)), (0, 0, 1, 0)
    numbers = np.arange(coarse.voxel_count).reshape(coarse.shape)
    cells = torch.from_numpy(resample(numbers, coarse, coarse, motion, -1)).view(1, -1)
    trust = (0 < seconds <= SPAN) * np.exp(-((pose_sigma / size) ** 2))
    return Warp(cells.clamp(min=0), (cells >= 0) * float(trust))


class HistoryFusion(nn.Module):
    """History holds features from before this step, so an error cannot feed on itself."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        dims, width, narrow = 3 if architecture.volumetric else 2, architecture.width, architecture.width // 2
        self.squeeze, self.smooth = (
            nn.Linear(width, narrow, bias=False),
            conv(dims, narrow, narrow, bias=False),
        )
        self.compare = conv(dims, 2 * narrow, 3)
        self.expand = nn.Linear(narrow, width, bias=False)
        nn.init.zeros_(self.expand.weight)

    def forward(self, present: Tensor, pasts: Sequence[Past]) -> tuple[Tensor, Tensor]:
        """The map with its history, and the features to remember."""
        now = rows(present)
        weights, recalled = [], []
        for past in pasts:
            first_cells = (
                torch.arange(len(present), device=now.device).unsqueeze(1) * past.warp.cells.shape[1]
            )
            warped, trust = (
                past.features.index_select(0, (past.warp.cells + first_cells).flatten()),
                past.warp.trust.view(-1, 1),
            )
            then = self.smooth(from_rows(self.squeeze(warped[:, :-1]) * trust.to(warped.dtype), present))
            verdict = rows(self.compare(torch.cat([from_rows(self.squeeze(now), present), then], 1))).float()
            # Averaged with the last frame's weight, against flicker.
            weight = verdict[:, 2:].sigmoid()
            weights.append(trust * torch.where(warped[:, -1:] > 0, (weight + warped[:, -1:]) / 2, weight))
            offsets = MAX_OFFSET * (verdict[:, :2] / MAX_OFFSET).tanh()
            recalled.append(weights[-1] * past.gain * _fetch(then, offsets))
        if recalled:
            present = present + from_rows(self.expand(torch.stack(recalled).mean(0)), present)
        weight = weights[0].to(now.dtype) if weights else now.new_zeros(len(now), 1)
        return present, torch.cat([now, weight], 1)


def _fetch(features: Tensor, offsets: Tensor) -> Tensor:
    """Read each cell's features from its own place plus a horizontal offset."""
    nx, ny = features.shape[2:4]
    layers = features.shape[4] if features.ndim == 5 else 1
    cell = torch.arange(len(offsets), device=offsets.device)
    column = cell // layers % (nx * ny)
    corners, weights = bilinear_corners(column // ny + offsets[:, 0], column % ny + offsets[:, 1], nx, ny)
    return weighted_sums(
        rows(features), (corners - column.unsqueeze(1)) * layers + cell.unsqueeze(1), weights
    )
