"""The lidar encoder, and the gate that joins it with the cameras."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.classes import STATE_FREE, STATE_OCCUPIED
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.blocks import ConvNorm, conv, from_rows, rows
from fbocc_core.models.inputs import Inputs
from fbocc_core.models.point_features import COLUMN_FEATURES, STEM_FEATURES


class LidarEncoder(nn.Module):
    """Point statistics, and the free and occupied space that ray casting has found so far."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.volumetric, width = architecture.volumetric, architecture.fine_width
        per_cell = 1 if self.volumetric else architecture.layers
        self.points = nn.Linear(per_cell * STEM_FEATURES, width, bias=False)
        self.evidence = nn.Linear(per_cell * 2, width, bias=False)
        self.columns = nn.Linear(COLUMN_FEATURES, width)
        self.down = conv(3 if self.volumetric else 2, width, architecture.width, 3, 2)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Feature maps at the grid's resolution and at half of it."""
        state, columns = inputs.state, self.columns(inputs.columns)
        points = columns.new_zeros(state.numel(), STEM_FEATURES)
        points[inputs.hit_voxels] = inputs.hit_features[:, :STEM_FEATURES].to(points.dtype)
        if self.volumetric:
            state, columns = state.unsqueeze(-1), columns.unsqueeze(3)
        evidence = torch.cat([state == STATE_FREE, state == STATE_OCCUPIED], -1).to(points.dtype)
        fine = self.points(points.view(*state.shape[:-1], -1)).add_(self.evidence(evidence)).add_(columns)
        fine = fine.relu_().movedim(-1, 1)
        return fine, self.down(fine).relu_()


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
        counts = inputs.hit_features.new_zeros(inputs.state.shape)
        counts.view(-1)[inputs.hit_voxels] = inputs.hit_features[:, 0]
        if self.volumetric:
            return (functional.avg_pool3d(counts.unsqueeze(1), 2) * 8).log1p().view(-1, 1)
        return (functional.avg_pool2d(counts.sum(-1).unsqueeze(1), 2) * 4).log1p().view(-1, 1)
