"""From images to a context vector and a depth distribution for each feature pixel."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.models.blocks import ConvNorm, Residual, conv, enlarge, rows
from fbocc_core.models.r50.sizes import DEPTH_BINS, FEATURE_SIZE, IMAGE_MEAN, IMAGE_SIZE, IMAGE_STD, WIDTH
from fbocc_core.models.resnet import ResNet

CALIBRATION_VALUES = 27


class ImageFeatures(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = ResNet("resnet50", 4)
        self.laterals = nn.ModuleList(conv(2, inputs, 256, 1) for inputs in self.backbone.widths[2:])
        self.output = conv(2, 256, 256)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.backbone(images)[2:]
        fine, coarse = (lateral(level) for lateral, level in zip(self.laterals, maps, strict=True))
        return self.output(fine + enlarge(coarse, fine))


def normalise(images: Tensor) -> Tensor:
    """From uint8 (cameras, height, width, BGR). Whole rows at once: broadcasting over 3 channels is slow."""
    mean, std = (torch.tensor(row * IMAGE_SIZE[0], device=images.device) for row in (IMAGE_MEAN, IMAGE_STD))
    return images.float().flatten(2).sub_(mean).div_(std).unflatten(2, (-1, 3)).movedim(-1, 1)


class CalibrationGate(nn.Sequential):
    """A weight for each channel, from a camera's intrinsics and pose alone."""

    def __init__(self) -> None:
        layers = [nn.Linear(CALIBRATION_VALUES, 512), nn.ReLU(), nn.Linear(512, 512), nn.Linear(512, 512)]
        super().__init__(*layers, nn.ReLU(), nn.Linear(512, 512), nn.Sigmoid())


class Atrous(nn.Module):
    """Atrous spatial pyramid pooling. Its pooled branch is only a bias of the layer that joins the rest."""

    def __init__(self) -> None:
        super().__init__()
        self.branches = nn.ModuleList([ConvNorm(2, 512, 512, 1)])
        for dilation in (6, 12, 18):
            height = 3 if dilation < FEATURE_SIZE[1] else 1  # the other taps would only read padding
            branch, padding = ConvNorm(2, 512, 512, 1), (dilation * (height // 2), dilation)
            branch.conv = nn.Conv2d(512, 512, (height, 3), 1, padding, dilation, bias=False)
            self.branches.append(branch)
        self.pooled = nn.Sequential(ConvNorm(2, 512, 512, 1), conv(2, 512, 512, 1))
        self.join = conv(2, 4 * 512, 512, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        joined = self.join(torch.cat([branch(x) for branch in self.branches], 1))
        return joined.add_(self.pooled(functional.adaptive_avg_pool2d(x, 1))).relu_()


class DepthNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.reduce = ConvNorm(2, 256, 512)
        self.context_gate, self.depth_gate = CalibrationGate(), CalibrationGate()
        self.context = conv(2, 512, WIDTH, 1)
        self.blocks = nn.Sequential(*(Residual(2, 512, 512) for _ in range(3)))
        self.atrous, self.depth = Atrous(), conv(2, 512, DEPTH_BINS, 1)

    def forward(self, features: Tensor, calibration: Tensor) -> tuple[Tensor, Tensor]:
        """Context and depth probabilities in float32, a row for each feature pixel."""
        x = self.reduce(features)
        for_context, for_depth = (
            x * gate(calibration)[..., None, None].to(x.dtype)
            for gate in (self.context_gate, self.depth_gate)
        )
        logits = self.depth(self.atrous(self.blocks(for_depth)))
        return rows(self.context(for_context)).float(), rows(logits).float().softmax(1)
