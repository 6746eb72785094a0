"""The lidar encoder, and the gate that joins it with the cameras."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.classes import STATE_UNKNOWN
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.blocks import ConvNorm, conv, from_rows, rounded_up, rows
from fbocc_core.models.inputs import Inputs
from fbocc_core.models.points.columns import COLUMN_FEATURES
from fbocc_core.models.points.features import VOXEL_FEATURES
from fbocc_core.models.portable import exporting, sums_by_cell

HIT_WIDTH = 64


class LidarEncoder(nn.Module):
    """Point statistics, and the free and occupied space that ray casting has found so far."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.volumetric, width = architecture.volumetric, architecture.fine_width
        self.per_cell = 1 if self.volumetric else architecture.layers
        self.hits = nn.Linear(VOXEL_FEATURES, HIT_WIDTH)
        # A column sums its hits. Each layer scales them in its own way, so the sum still shows their heights.
        self.pillars = nn.Linear(HIT_WIDTH, width, bias=False)
        self.layer_gains = nn.Parameter(0.6 + 0.4 * torch.randn(self.per_cell, width))
        self.free, self.occupied = (nn.Linear(self.per_cell, width, bias=False) for _ in range(2))
        self.columns = nn.Linear(COLUMN_FEATURES, width)
        self.down = conv(3 if self.volumetric else 2, width, architecture.width, 3, 2)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """Maps at the grid's resolution and at half of it, and a row for each of the rounded-up hits."""
        state, columns = inputs.state, self.columns(inputs.columns)
        if self.volumetric:
            columns = columns.unsqueeze(3).expand(*state.shape, -1)
        # By arithmetic, as comparing and then converting takes five times as long.
        known = STATE_UNKNOWN - state.view(-1, self.per_cell).to(columns.dtype)
        free = (known - 1).relu_()
        fine = self.free(free).add_(self.occupied(known.sub_(free, alpha=2))).add_(columns.flatten(0, -2))

        hits, voxels = self.hits(rounded_up(inputs.hit_features)).relu_(), inputs.hit_voxels
        gains = self.layer_gains.index_select(0, voxels % self.per_cell)
        pillars = (self.pillars(hits).narrow(0, 0, voxels.shape[0]) * gains).to(fine.dtype)
        if exporting():
            fine = fine + sums_by_cell(pillars, _point_counts(inputs).view(-1, self.per_cell) > 0)
        else:
            # Rows that only fill a fixed size are zeros or repeats.
            real = (inputs.hit_features[:, 0] > 0) & (voxels != functional.pad(voxels + 1, (1, 0))[:-1] - 1)
            fine = fine.index_add_(0, voxels // self.per_cell, pillars * real.unsqueeze(1))
        fine = fine.relu_().view(columns.shape).movedim(-1, 1)
        return fine, self.down(fine).relu_(), hits


def _point_counts(inputs: Inputs) -> Tensor:
    """The logarithm in every voxel, 0 without points."""
    counts = inputs.hit_features.new_zeros(inputs.state.numel())
    return counts.scatter_(0, inputs.hit_voxels, inputs.hit_features[:, 0]).view(inputs.state.shape)


class ModalityGate(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.volumetric, self.layers, width = (
            architecture.volumetric,
            architecture.camera_layers,
            architecture.width,
        )
        self.camera = nn.Linear(architecture.context_width * (1 if self.volumetric else self.layers), width)
        self.camera_norm, self.lidar_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.gate = nn.Linear(2 * width, 1)
        self.count_gain = nn.Parameter(torch.tensor(0.5))
        self.align = ConvNorm(3 if self.volumetric else 2, width, width)

    def forward(self, lidar: Tensor, volume: Tensor | None, inputs: Inputs) -> tuple[Tensor, Tensor | None]:
        """The fused map, and the cameras' share of each cell. With no camera that share is 0."""
        fused, share = self.lidar_norm(rows(lidar)), None
        if volume is not None:
            camera = self.camera_norm(self.camera(volume.view(len(fused), -1)))
            in_view = (inputs.query_counts + inputs.lift_counts).view(len(fused), -1).any(1, keepdim=True)
            logit = self.gate(torch.cat([camera, fused], 1)) - self.count_gain * self._density(inputs)
            share = (logit.sigmoid() * in_view).to(fused.dtype)
            fused = torch.lerp(fused, camera.to(fused.dtype), share)
        fused = from_rows(fused, lidar)
        return fused + self.align(fused), share

    def _density(self, inputs: Inputs) -> Tensor:
        """The log point counts of each coarse cell's voxels, pooled."""
        counts = _point_counts(inputs)
        if self.volumetric:
            return (functional.avg_pool3d(counts.unsqueeze(1), 2) * 8).log1p().view(-1, 1)
        return (functional.avg_pool2d(counts.sum(-1).unsqueeze(1), 2) * 4).log1p().view(-1, 1)
