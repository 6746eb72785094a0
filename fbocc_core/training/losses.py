"""Each loss is a mean over what it is given, and 0 when it is given nothing."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1e-6)


def class_weights(counts: Tensor) -> Tensor:
    """Inverse frequency, tempered: at full strength the rarest classes get predicted everywhere."""
    shares = (counts / counts.sum().clamp(min=1)).clamp(min=2e-4)
    weights = shares**-0.2
    return weights / (weights * shares).sum()


def focal(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Gamma is 2. The hardest quarter of the voxels counts twice."""
    log_chance = -functional.cross_entropy(logits, labels, reduction="none")
    losses = -((1 - log_chance.exp()) ** 2) * log_chance
    if len(losses):
        hardest = losses.detach().topk(math.ceil(len(losses) / 4), sorted=False).values
        weights = weights * (1 + (losses >= hardest.min()))  # kthvalue is slow on a GPU
    return weighted_mean(losses, weights)


def binary_focal(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    wrongness = logits * (1 - 2 * truth)
    return weighted_mean(wrongness.sigmoid().square() * functional.softplus(wrongness), weights)


def dice(chances: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    weighted = chances * weights
    return 1 - (2 * (weighted * truth).sum() + 1) / (weighted.sum() + (truth * weights).sum() + 1)


def soft_iou(chances: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """Over the whole batch, for each class (column) that is present. All are (voxels, classes)."""
    weighted = chances * weights
    both, real = (weighted * truth).sum(0), (truth * weights).sum(0)
    return weighted_mean(1 - both / (weighted.sum(0) + real - both).clamp(min=1e-6), real.clamp(max=8))


def lovasz(chances: Tensor, truth: Tensor) -> Tensor:
    """Lovász-softmax, over the classes that are present."""
    present = truth.any(0)
    chances, truth = chances.t()[present], truth.t()[present]
    errors, order = (truth - chances).abs().sort(dim=1, descending=True)
    truth = truth.gather(1, order)
    total = truth.sum(1, keepdim=True)
    jaccard = 1 - (total - truth.cumsum(1)) / (total + (1 - truth).cumsum(1))
    return (errors * functional.pad(jaccard, (1, 0)).diff(dim=1)).sum() / present.sum().clamp(min=1)


def depth(logits: Tensor, bins: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy on the bins plus SILog. `bins` are fractional, and -1 where the depth is unknown."""
    logits, bins = logits[bins >= 0], bins[bins >= 0]
    if not len(bins):
        return logits.sum()
    truth = (1 - (torch.arange(len(distances), device=bins.device) - bins.unsqueeze(1)).abs()).clamp(min=0)
    log_ratio = ((logits.softmax(1) * distances).sum(1) / (truth * distances).sum(1)).log()
    silog = (log_ratio.square().mean() - 0.85 * log_ratio.mean().square() + 1e-8).sqrt()
    return functional.cross_entropy(logits, truth) + silog
