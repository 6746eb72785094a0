"""The training-only heads, and how the losses add up."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fbocc_core.classes import CLASS_COUNT, FREE
from fbocc_core.config.training import TrainingConfig
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.blocks import rows
from fbocc_core.models.cameras import CameraFeatures
from fbocc_core.models.network import Decoded, Encoded
from fbocc_core.training import losses
from fbocc_core.training.clips import Clips
from fbocc_core.training.targets import Targets

DEPTH_RAMP_STEPS = 2000
COMMON_VOXELS = 3500  # per sample: about so many guessed voxels of the common classes get classified
LOVASZ_VOXELS = 1500  # per sample


class Objective(nn.Module):
    class_weights: Tensor
    bin_distances: Tensor

    def __init__(self, architecture: Architecture, recipe: TrainingConfig, clips: Clips) -> None:
        super().__init__()
        self.architecture, self.recipe, self.unobserved_weight = architecture, recipe, clips.unobserved_weight
        self.register_buffer("class_weights", losses.class_weights(torch.tensor(clips.class_counts).float()))
        self.register_buffer("bin_distances", torch.from_numpy(architecture.bin_distances()))
        self.branch_heads = nn.ModuleDict(
            {f"{name}_view": nn.Linear(architecture.context_width, 1) for name in ("forward", "backward")}
        )
        self.image_classes = nn.Linear(architecture.context_width, CLASS_COUNT)
        self.visibility = nn.Linear(
            architecture.width, 1 if architecture.volumetric else architecture.layers // 2
        )
        self.instances = nn.Linear(architecture.width, 2)

    def forward(self, encoded: Encoded, decoded: Decoded, targets: Targets, step: int) -> dict[str, Tensor]:
        """Each weighted term by its name."""
        late = step >= self.recipe.iou_from * self.recipe.steps
        solid = targets.semantics != FREE
        weights = torch.where(targets.observed, targets.closeness, targets.closeness * self.unobserved_weight)
        weights = torch.where(targets.in_view, weights * self.recipe.view_weight, weights)
        truth, logits = solid.float(), decoded.occupancy
        chances = logits.sigmoid()
        balance = self.recipe.free_weight + (1 - self.recipe.free_weight) * truth
        terms = {
            "occupancy": 10 * losses.binary_focal(logits, truth, weights * balance),
            "dice": 0.5 * losses.dice(chances, truth, weights),
        }

        # Hard negatives are mined too: free voxels that the network would fill.
        hits, labels = encoded.inputs.hit_voxels, targets.semantics.flatten()
        candidates = ((solid | (logits > 0)) if late else solid) & (weights > 0)
        others, boost = self._choose(candidates.flatten().index_fill(0, hits, False), labels, len(solid))
        voxels = torch.cat([hits, others])
        class_logits, labels = (
            torch.cat([decoded.classes.hits, decoded.classes.guessed(others)]),
            labels[voxels].long(),
        )
        # Hits count more: a vehicle acts on what was measured.
        importance = weights.flatten()[voxels] * functional.pad(boost, (len(hits), 0), value=4.0)
        known = labels < FREE
        class_importance = importance * known * self.class_weights[labels * known]
        terms["classes"] = 2 * losses.focal(class_logits, labels * known, class_importance)

        if late:
            joint = class_logits.softmax(1) * chances.flatten()[voxels].unsqueeze(1)
            one_hot = (labels.unsqueeze(1) == torch.arange(CLASS_COUNT, device=labels.device)).float()
            importance = importance * (labels <= FREE)
            semantic = losses.soft_iou(joint, one_hot, importance.unsqueeze(1))
            geometric = losses.soft_iou(*(each.reshape(-1, 1) for each in (chances, truth, weights)))
            terms["iou"] = semantic + geometric
            trusted = (importance > 0.4).nonzero()[:, 0]
            trusted = trusted[:: 1 + len(trusted) // (LOVASZ_VOXELS * len(solid))]
            terms["lovasz"] = 0.5 * losses.lovasz(joint[trusted], one_hot[trusted])
        if encoded.cameras:
            seen = class_importance[: len(hits)] * encoded.inputs.hit_looks[:, 2]
            image_logits = self.image_classes(encoded.cameras.at_hits).float()
            terms["image_classes"] = 0.3 * losses.weighted_mean(
                functional.cross_entropy(image_logits, (labels * known)[: len(hits)], reduction="none"), seen
            )
            terms |= self._camera_terms(encoded.cameras, encoded, targets, truth * weights, weights, step)
        if self.recipe.auxiliary_heads:
            terms |= self._auxiliary_terms(decoded.coarse, targets)
        return terms

    def _choose(self, candidates: Tensor, labels: Tensor, batch_size: int) -> tuple[Tensor, Tensor]:
        """All candidates of rare classes and a sample of the rest, with the weights that make up for it."""
        voxels = candidates.nonzero()[:, 0]
        common = functional.pad(self.class_weights < 1.4, (0, 256 - CLASS_COUNT), value=True)[
            labels[voxels].long()
        ]
        boost = torch.where(common, (common.sum() / (COMMON_VOXELS * batch_size)).clamp(min=1), 1.0)
        kept = torch.rand_like(boost) * boost < 1
        return voxels[kept], boost[kept]

    def _camera_terms(
        self,
        cameras: CameraFeatures,
        encoded: Encoded,
        targets: Targets,
        solid: Tensor,
        weights: Tensor,
        step: int,
    ) -> dict[str, Tensor]:
        ramp = 0.2 + 0.8 * min(step / DEPTH_RAMP_STEPS, 1)
        terms = {
            "depth": self.recipe.depth_weight
            * ramp
            * losses.depth(cameras.depth_logits, targets.depth_bins.flatten(), self.bin_distances)
        }
        cell = (2, 2, self.architecture.layers // self.architecture.camera_layers)
        truth = (functional.avg_pool3d(solid.unsqueeze(1), cell).flatten() > 0).float()
        weights = weights[:, :: cell[0], :: cell[1], cell[2] - 1 :: cell[2]].flatten() * (
            encoded.inputs.query_counts > 0
        )
        for name, volume in cameras.branches.items():
            logits = self.branch_heads[f"{name}_view"](volume).float().flatten()
            terms[f"{name}_view"] = 0.5 * losses.binary_focal(logits, truth, weights)
        return terms

    def _auxiliary_terms(self, coarse: Tensor, targets: Targets) -> dict[str, Tensor]:
        visible = targets.observed[:, ::2, ::2, ::2].flatten().float()
        visibility = functional.binary_cross_entropy_with_logits(
            self.visibility(rows(coarse)).float().flatten(), visible
        )
        from_above = coarse.amax(-1) if self.architecture.volumetric else coarse
        truth, logits = targets.instances.view(-1, 2), self.instances(rows(from_above)).float() - 3
        errors = functional.binary_cross_entropy_with_logits(logits, truth.clamp(min=0), reduction="none")
        return {
            "visibility": 0.05 * visibility,
            "instances": losses.weighted_mean(errors, (truth >= 0).float()),
        }
