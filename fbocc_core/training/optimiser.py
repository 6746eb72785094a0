"""The optimiser and its schedule."""

import math
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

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
                if group.get("orthogonal"):
                    # Many small matrices one by one would leave a GPU idle.
                    by_rows: dict[int, list[Tensor]] = {}
                    for parameter in group["params"]:
                        if parameter.grad is not None:
                            by_rows.setdefault(min(len(parameter), parameter[0].numel()), []).append(
                                parameter
                            )
                    for parameters in by_rows.values():
                        self._muon_step(parameters, group["lr"], group["weight_decay"])
        super().step()
        return loss

    def _muon_step(self, parameters: list[Tensor], rate: float, decay: float) -> None:
        updates = []
        for parameter in parameters:
            # Under AdamW's own names, which it expects when it loads a checkpoint.
            state, gradient = self.state[parameter], cast(Tensor, parameter.grad)
            if not state:
                state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(parameter))
            updates.append(gradient.lerp(state["exp_avg"].lerp_(gradient, 0.05), 0.95).movedim(1, -1))
            parameter.grad = None  # so that AdamW passes over it
        matrices = orthogonalise([update.flatten(1) for update in updates])
        for parameter, update, matrix in zip(parameters, updates, matrices, strict=True):
            parameter.mul_(1 - rate * decay).add_(
                matrix.reshape(update.shape).movedim(-1, 1), alpha=-0.2 * rate * math.sqrt(max(matrix.shape))
            )


def orthogonalise(matrices: list[Tensor]) -> list[Tensor]:
    """Bring all singular values near 1, by five Newton-Schulz steps. The shorter sides must be equal."""
    tall = [len(matrix) >= matrix.shape[1] for matrix in matrices]
    x = pad_sequence([m if upright else m.t() for m, upright in zip(matrices, tall, strict=True)], True).mT
    x = (x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-9)).to(choose_dtype("auto", x.device))
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    wide = (padded[:, : max(matrix.shape)] for padded, matrix in zip(x, matrices, strict=True))
    return [matrix.t() if upright else matrix for matrix, upright in zip(wide, tall, strict=True)]


def make_optimiser(module: nn.Module, recipe: TrainingConfig) -> torch.optim.Optimizer:
    groups: dict[tuple[float, bool, bool], list[nn.Parameter]] = {}
    for name, parameter in module.named_parameters():
        if parameter.requires_grad:
            pretrained = ".backbone." in name
            share = recipe.backbone_rate if pretrained else 0.1 if ".visibility." in name else 1.0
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


def rate_factor(step: int, recipe: TrainingConfig) -> float:
    """Linear warm-up, then cosine decay."""
    warmup = min(recipe.warmup_steps, recipe.steps // 10)
    return min((step + 1) / (warmup + 1), 1) * (0.505 + 0.495 * math.cos(math.pi * step / recipe.steps))
