"""The optimiser and its schedule."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fbocc_core.config.training import TrainingConfig
from fbocc_core.models.device import choose_dtype


class MuonAdamW(torch.optim.AdamW):
    """AdamW, except that groups marked `orthogonal` take Muon's step, scaled to AdamW's size.

    torch's own Muon takes no convolution kernels.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"] if group.get("orthogonal") else ():
                    if parameter.grad is not None:
                        self._muon_step(parameter, parameter.grad, group["lr"], group["weight_decay"])
                        parameter.grad = None  # so that AdamW passes over it
        super().step()
        return loss

    def _muon_step(self, parameter: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        # Under AdamW's own names, which it expects when it loads a checkpoint.
        state = self.state[parameter]
        if not state:
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(parameter))
        update = gradient.lerp(state["exp_avg"].lerp_(gradient, 0.05), 0.95).movedim(1, -1)
        matrix = orthogonalise(update.flatten(1))
        parameter.mul_(1 - rate * decay)
        parameter.add_(
            matrix.reshape(update.shape).movedim(-1, 1), alpha=-0.2 * rate * math.sqrt(max(matrix.shape))
        )


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1, by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.t()).t()
    x = (matrix / (matrix.norm() + 1e-9)).to(choose_dtype("auto", matrix.device))
    for _ in range(5):
        gram = x @ x.t()
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def make_optimiser(module: nn.Module, recipe: TrainingConfig) -> torch.optim.Optimizer:
    groups: dict[tuple[float, bool, bool], list[nn.Parameter]] = {}
    for name, parameter in module.named_parameters():
        if parameter.requires_grad:
            pretrained = ".backbone." in name
            share = recipe.backbone_rate if pretrained else _rate_share(name, recipe)
            matrix = parameter.ndim > 1 and name.endswith("weight")
            orthogonal = (
                recipe.optimiser == "muon" and matrix and min(parameter.shape[:2]) >= 24 and not pretrained
            )
            groups.setdefault((share, matrix, orthogonal), []).append(parameter)
    return MuonAdamW(
        [
            {
                "params": parameters,
                "lr": share * recipe.learning_rate,
                "weight_decay": matrix * recipe.weight_decay,
                "orthogonal": orthogonal,
            }
            for (share, matrix, orthogonal), parameters in groups.items()
        ],
        betas=(0.9, 0.99),
        foreach=True,
    )


def _rate_share(name: str, recipe: TrainingConfig) -> float:
    if ".cameras." in name or ".modality_gate.camera" in name:
        return recipe.camera_rate
    return 0.1 if ".visibility." in name else 1.0


def rate_factor(step: int, recipe: TrainingConfig) -> float:
    """Linear warm-up, then cosine decay."""
    warmup = min(recipe.warmup_steps, recipe.steps // 10)
    return min((step + 1) / (warmup + 1), 1) * (0.505 + 0.495 * math.cos(math.pi * step / recipe.steps))
