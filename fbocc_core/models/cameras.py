"""From images to a volume of features: the image encoder, both projections and the view gate."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.models.architecture import Architecture
from fbocc_core.models.backward_projection import BackwardProjection
from fbocc_core.models.blocks import bilinear_corners, conv, enlarge, fold_norms, rows
from fbocc_core.models.inputs import Inputs
from fbocc_core.models.projection_tables import RAY_FEATURES
from fbocc_core.models.resnet import ResNet
from fbocc_core.models.sums import weighted_sums


class CameraFeatures(NamedTuple):
    volume: Tensor  # (cells, channels)
    confidence: Tensor  # (cells,) the depth probability that fell into each
    at_hits: Tensor  # (hits, channels), 0 where no camera sees the hit
    depth_logits: Tensor  # (pixels, bins), from the image alone
    branches: dict[str, Tensor]  # each projection's own volume
    gate: Tensor | None


class ImageEncoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, self.stride = architecture.pyramid_width, architecture.stride
        columns = architecture.image_size[0]  # a whole row at once: broadcasting over 3 channels is slow
        self.register_buffer("mean", torch.tensor(architecture.image_mean * columns), persistent=False)
        self.register_buffer("std", torch.tensor(architecture.image_std * columns), persistent=False)
        # Its norms keep ImageNet's statistics for good: one rig's images are a poor sample.
        self.backbone = fold_norms(ResNet(architecture.backbone, architecture.backbone_stages))
        levels = self.backbone.widths[self.stride // 8 :]
        self.laterals = nn.ModuleList(
            nn.Sequential(conv(2, inputs, width, 1), nn.GroupNorm(4, width)) for inputs in levels
        )
        self.geometry = conv(2, RAY_FEATURES + 3, width, 1)
        self.top = nn.Sequential(conv(2, width, width, 3, 2), nn.ReLU(), conv(2, width, width))
        self.output = nn.Sequential(nn.ReLU(), conv(2, width, width), nn.ReLU())
        self.context = nn.Linear(width, architecture.context_width - 1)
        self.depth = nn.Linear(width, architecture.depth_bins)

    def forward(self, images: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
        """Context and depth logits, a row for each feature pixel."""
        images = images.flatten(2).float().sub_(self.mean).div_(self.std).view(images.shape)
        # The mean colour of each feature pixel. Rows first, as pooling 3 channels at once is slow.
        strips = images.unflatten(1, (-1, self.stride)).mean(2)
        colour, images = strips.unflatten(2, (-1, self.stride)).mean(3), images.movedim(-1, 1)
        maps = self.backbone(images)[-len(self.laterals) :]
        levels = [lateral(level) for lateral, level in zip(self.laterals, maps, strict=True)]

        levels[0] = levels[0] + self.geometry(torch.cat([rays, colour], -1).movedim(-1, 1))
        x = self.top(levels[-1].relu())
        for level in reversed(levels):
            x = level + enlarge(x, level)
        x = rows(self.output(x))
        return self.context(x).float(), self.depth(x).float()


def forward_projection(context: Tensor, depth: Tensor, inputs: Inputs) -> Tensor:
    """Spread each pixel's context along its ray by depth probability, and sum by cell."""
    entries = inputs.lift_entries
    return weighted_sums(
        context, entries // depth.shape[1], depth.flatten().index_select(0, entries), inputs.lift_counts
    )


class ViewGate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.product = nn.Linear(2 * width, 1), nn.Linear(width, width, bias=False)
        nn.init.constant_(self.gate.bias, 2.0)

    def forward(self, lifted: Tensor, sampled: Tensor) -> tuple[Tensor, Tensor]:
        lifted, sampled = (each.to(self.product.weight.dtype) for each in (lifted, sampled))
        gate = self.gate(torch.cat([lifted, sampled], 1)).sigmoid()
        # The gated mix, the mean as a residual, and the product term.
        mixed = (
            ((lifted - sampled) * gate.expand_as(lifted).contiguous())
            .add_(lifted, alpha=0.5)
            .add_(sampled, alpha=1.5)
        )
        return mixed.add_(self.product(lifted * sampled)), gate


class CameraBranch(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.views, self.size = architecture.views, architecture.feature_size
        self.encoder = ImageEncoder(architecture)
        self.backward_projection = BackwardProjection(architecture)
        self.view_gate = ViewGate(architecture.context_width)
        self.trust_in_lidar = nn.Parameter(torch.tensor(4.0))

    def forward(self, inputs: Inputs, encoded: tuple[Tensor, Tensor] | None = None) -> CameraFeatures:
        """`encoded` is the encoder's output, for a caller that ran it ahead."""
        context, depth_logits = encoded or self.encoder(inputs.images, inputs.rays)
        context = functional.pad(context, (1, 0), value=1.0)  # the first channel sums to the confidence
        hint = inputs.lidar_bins.view(-1, 1)
        gap = torch.arange(depth_logits.shape[1], device=hint.device) - hint
        depth = (depth_logits + self.trust_in_lidar * (hint >= 0) / (1 + gap.square() / 4)).softmax(1)

        summed = forward_projection(context, depth, inputs)
        lifted = summed / (1 + summed[:, :1])  # or near cells, which many rays cross, would drown far ones
        branches, gate = {} if self.views == "backward" else {"forward": lifted}, None
        if self.views != "forward":
            queries = lifted if branches else torch.zeros_like(lifted)
            branches["backward"] = self.backward_projection(queries, context, depth, inputs)
        if self.views == "both":
            volume, gate = self.view_gate(*branches.values())
        else:
            volume = branches[self.views]
        return CameraFeatures(
            volume, summed[:, 0], self._at_hits(context, inputs), depth_logits, branches, gate
        )

    def _at_hits(self, context: Tensor, inputs: Inputs) -> Tensor:
        (width, height), looks = self.size, inputs.hit_looks
        pixels, weights = bilinear_corners(looks[:, 0], looks[:, 1], height, width)
        return weighted_sums(
            context, pixels + (inputs.hit_cameras * (height * width)).unsqueeze(1), weights * looks[:, 2:3]
        )
