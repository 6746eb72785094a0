"""The `compact` and `full` networks: pure functions of their inputs and history."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fbocc_core.classes import STATE_OCCUPIED, STATE_UNKNOWN
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.blocks import fold_norms, put_channels_last
from fbocc_core.models.cameras import CameraBranch, CameraFeatures
from fbocc_core.models.decoder import Context, FlatDecoder, SparseDecoder
from fbocc_core.models.fusion import LidarEncoder, ModalityGate
from fbocc_core.models.heads import ClassHead, ClassScores, OccupancyHead
from fbocc_core.models.history import HistoryFusion, Past
from fbocc_core.models.inputs import Inputs


class Encoded(NamedTuple):
    inputs: Inputs
    fine: Tensor
    coarse: Tensor
    hits: Tensor
    memory: Tensor  # for a later frame's Past
    cameras: CameraFeatures | None
    camera_share: Tensor | None


class Decoded(NamedTuple):
    coarse: Tensor
    occupancy: Tensor  # logits (batch, x, y, z)
    classes: ClassScores

    def verdict(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Each voxel's chance of being occupied, and the classes of the likely and the measured."""
        probability = self.occupancy.sigmoid()
        return probability, self.classes.best((probability >= 0.5) | (state == STATE_OCCUPIED))


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.cameras = CameraBranch(architecture)
        self.lidar = LidarEncoder(architecture)
        self.modality_gate = ModalityGate(architecture)
        self.history = HistoryFusion(architecture)
        self.context = Context(3 if architecture.volumetric else 2, architecture.width)
        self.decoder = (SparseDecoder if architecture.volumetric else FlatDecoder)(architecture)
        self.occupancy_head, self.class_head = OccupancyHead(architecture), ClassHead(architecture)
        put_channels_last(self)

    def encode(
        self, inputs: Inputs, pasts: Sequence[Past] = (), images: tuple[Tensor, Tensor] | None = None
    ) -> Encoded:
        if not self.architecture.lidar:
            inputs = inputs._replace(state=torch.full_like(inputs.state, STATE_UNKNOWN))
        cameras = self.cameras(inputs, images) if inputs.images.shape[0] else None
        fine, coarse, hits = self.lidar(inputs)
        coarse, share = self.modality_gate(coarse, cameras.volume if cameras else None, inputs)
        coarse, memory = self.history(coarse, pasts)
        return Encoded(inputs, fine, coarse, hits, memory, cameras, share)

    def decode(self, encoded: Encoded) -> Decoded:
        inputs, cameras, coarse = encoded.inputs, encoded.cameras, self.context(encoded.coarse)
        fine = self.decoder(coarse, encoded.fine, inputs, cameras.confidence if cameras else None)
        classes = self.class_head(coarse, fine, encoded.hits, cameras.at_hits if cameras else None, inputs)
        return Decoded(coarse, self.occupancy_head(fine, inputs.state), classes)

    def freeze(self, dtype: torch.dtype) -> "Network":
        """Make it fast, and fit for inference only."""
        fold_norms(self).requires_grad_(False)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Conv2d | nn.Conv3d | nn.ConvTranspose3d):
                module.to(dtype)
        return self
