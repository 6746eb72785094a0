"""FB-OCC R50 as a function of its inputs and history, with its norms folded."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fbocc_core.classes import FREE
from fbocc_core.models.blocks import fold_norms, rows
from fbocc_core.models.r50.attention import BackwardProjection
from fbocc_core.models.r50.history import HistoryFusion, as_volume
from fbocc_core.models.r50.images import DepthNet, ImageFeatures, normalise
from fbocc_core.models.r50.inputs import Inputs
from fbocc_core.models.r50.sizes import DEPTH_BINS, LAYERS, SIDE, SLOTS, VOXELS, WIDTH
from fbocc_core.models.r50.volume import Encoder, Head, Pyramid
from fbocc_core.models.sums import weighted_sums


class Verdict(NamedTuple):
    """Each is [x, y, z]."""

    probability: Tensor  # of being occupied
    classes: Tensor  # the likeliest class other than free
    labels: Tensor  # the likeliest of all


class R50(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.images: nn.Module = ImageFeatures()
        self.depth_net = DepthNet()
        self.backward_projection, self.history = BackwardProjection(), HistoryFusion()
        self.encoder = Encoder()
        self.pyramid: nn.Module = Pyramid()
        self.head: nn.Module = Head()
        self.dtype = torch.float32  # of the convolutions. Geometry, attention and logits stay in float32
        fold_norms(self).requires_grad_(False)

    def forward(
        self, inputs: Inputs, past: Iterable[Tensor] | None, keep: bool
    ) -> tuple[Verdict, list[Tensor]]:
        """`past` has a volume for each slot, newest first. With `keep`, the new history is returned."""
        present = self.perceive(inputs)
        return self.conclude(inputs, present, [present] * SLOTS if past is None else past, keep)

    def perceive(self, inputs: Inputs) -> Tensor:
        features = self.images(normalise(inputs.images).to(self.dtype))
        context, depth = self.depth_net(features, inputs.calibration)
        shares = depth.flatten().index_select(0, inputs.lift_entries)
        lifted = weighted_sums(context, inputs.lift_entries // DEPTH_BINS, shares, inputs.lift_counts)
        lifted = lifted.view(SIDE, LAYERS, SIDE, WIDTH)
        columns = self.backward_projection(lifted.mean(1).flatten(0, 1), context, depth, inputs)
        volume = lifted.add_(columns.view(SIDE, 1, SIDE, WIDTH))
        return rows(self.history.embed(as_volume(volume.flatten(0, 2).to(self.dtype))))

    def conclude(
        self, inputs: Inputs, present: Tensor, past: Iterable[Tensor], keep: bool
    ) -> tuple[Verdict, list[Tensor]]:
        fused, volumes = self.history(present, past, inputs.motion, inputs.ages, keep)
        maps = self.encoder(fused)
        del fused  # the pyramid and the head are where memory peaks
        maps = self.pyramid(maps)
        return _joined(map(_decide, self.head(maps)), present.device), volumes


def _joined(slabs: Iterable[Verdict], device: torch.device) -> Verdict:
    """Joined as they come: slabs that wait would pin the freed blocks between them."""
    kinds, start = (torch.float32, torch.int32, torch.int32), 0
    wholes = [torch.empty(VOXELS, dtype=kind, device=device) for kind in kinds]
    for slab in slabs:
        stop = start + len(slab.labels)
        for whole, part in zip(wholes, slab, strict=True):
            whole[start:stop] = part
        start = stop
    return Verdict(*(whole.permute(2, 0, 1).contiguous() for whole in wholes))


def _decide(logits: Tensor) -> Verdict:
    best, classes = logits[:FREE].max(0)
    labels = torch.where(logits[FREE] > best, FREE, classes)
    return Verdict(1 - logits.softmax(0)[FREE], classes.int(), labels.int())
