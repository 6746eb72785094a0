"""The `compact` and `full` networks: pure functions of their inputs and history."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fbocc_core.classes import STATE_UNKNOWN
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.blocks import fold_norms
from fbocc_core.models.cameras import CameraBranch, CameraFeatures
from fbocc_core.models.decoder import ClassHead, Context, FlatDecoder, OccupancyHead, SparseDecoder
from fbocc_core.models.fusion import LidarEncoder, ModalityGate
from fbocc_core.models.history import HistoryFusion, Past
from fbocc_core.models.inputs import Inputs


class Encoded(NamedTuple):
    inputs: Inputs
    fine: Tensor
    coarse: Tensor
    memory: Tensor  # for a later frame's Past
    cameras: CameraFeatures | None
    camera_share: Tensor | None


class Decoded(NamedTuple):
    fine: Tensor
    coarse: Tensor
    occupancy: Tensor  # logits (batch, x, y, z)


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
        for parameter in self.parameters():
            if parameter.ndim > 3:
                layout = torch.channels_last if parameter.ndim == 4 else torch.channels_last_3d
                parameter.data = parameter.data.contiguous(memory_format=layout)

    def encode(self, inputs: Inputs, pasts: Sequence[Past] = ()) -> Encoded:
        if not self.architecture.lidar:
            inputs = inputs._replace(state=torch.full_like(inputs.state, STATE_UNKNOWN))
        cameras = self.cameras(inputs) if inputs.images.shape[0] else None
        fine, coarse = self.lidar(inputs)
        coarse, share = self.modality_gate(coarse, cameras.volume if cameras else None, inputs)
        coarse, memory = self.history(coarse, pasts)
        return Encoded(inputs, fine, coarse, memory, cameras, share)

    def decode(self, encoded: Encoded) -> Decoded:
        coarse = self.context(encoded.coarse)
        fine = self.decoder(
            coarse, encoded.fine, encoded.inputs, encoded.cameras.confidence if encoded.cameras else None
        )
        return Decoded(fine, coarse, self.occupancy_head(fine, encoded.inputs.state))

    def classify(self, encoded: Encoded, decoded: Decoded, others: Tensor) -> Tensor:
        """Class logits of the hit voxels and then of `others`."""
        at_hits = encoded.cameras.at_hits if encoded.cameras else None
        return self.class_head(decoded.coarse, decoded.fine, at_hits, encoded.inputs, others)

    def freeze(self, dtype: torch.dtype) -> "Network":
        """Make it fast, and fit for inference only."""
        fold_norms(self).requires_grad_(False)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Conv2d | nn.Conv3d | nn.ConvTranspose3d):
                module.to(dtype)
        return self
