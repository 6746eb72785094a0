"""One training step, as Lightning wants it."""

import copy
from collections.abc import Iterable
from functools import partial
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

from fbocc_core.classes import FREE
from fbocc_core.config import Config
from fbocc_core.errors import InputError
from fbocc_core.models.history import Past
from fbocc_core.models.network import Decoded, Encoded, Network
from fbocc_core.training.clips import Clips
from fbocc_core.training.echo import Echoes
from fbocc_core.training.objective import Objective
from fbocc_core.training.optimiser import make_optimiser, rate_factor
from fbocc_core.training.samples import Batch, Batches
from fbocc_core.viz.slices import top_view

PREFETCHED_SAMPLES = 64  # by each worker: they last while it simulates a new drive


class TrainingModule(lightning.LightningModule):
    def __init__(self, network: Network, clips: Clips, config: Config) -> None:
        super().__init__()
        self.clips, self.config, self.recipe = clips, config, config.training
        self.network, self.average = network, copy.deepcopy(network).requires_grad_(False)
        self.objective = Objective(network.architecture, self.recipe, clips)
        network.cameras.encoder.backbone.requires_grad_(self.recipe.backbone_rate > 0)
        self._first_step = 0

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._first_step = checkpoint["global_step"]

    def train_dataloader(self) -> Iterable[Batch]:
        batches = Batches(
            self.clips, self.config, self.network.architecture, self._first_step, self.global_rank
        )
        recipe = self.recipe
        loader = DataLoader(
            batches,
            None,
            num_workers=recipe.workers,
            prefetch_factor=max(2, PREFETCHED_SAMPLES // recipe.batch_size) if recipe.workers else None,
            collate_fn=_unchanged,
            pin_memory=self.device.type == "cuda",
        )
        return Echoes(loader, recipe.repeats, self.device) if recipe.repeats > 1 else loader

    def configure_optimizers(self) -> Any:
        optimiser = make_optimiser(self, self.recipe)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: rate_factor(step, self.recipe))
        return [optimiser], [{"scheduler": schedule, "interval": "step"}]

    def training_step(self, batch: Batch) -> Tensor:
        # Batch norms are the only layers that heed the mode.
        self.network.train(self.global_step < self.recipe.fixed_norms_from * self.recipe.steps)
        encoded, decoded = self._run(batch)
        terms = self.objective(encoded, decoded, batch.targets, self.global_step)
        loss = torch.stack(list(terms.values())).sum()
        if not torch.isfinite(loss):
            broken = ", ".join(name for name, term in terms.items() if not torch.isfinite(term))
            raise InputError(
                f"The loss ({broken}) is not finite at step {self.global_step}, on the samples "
                f"{', '.join(batch.names)}. Check their data, or lower training.learning_rate."
            )
        if self.logger and self.global_step % min(10, 1 + self.recipe.steps // 100) == 0:
            self.logger.log_metrics(
                {f"loss/{name}": term.item() for name, term in (terms | {"total": loss}).items()}
                | _gates(encoded),
                self.global_step,
            )
        if self.trainer.is_global_zero and self.global_step % self.recipe.checkpoint_steps == 0:
            self._log_picture(batch, decoded)
        return loss

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        super().optimizer_step(*arguments, **options)
        # A short run would be over before a slow average had forgotten its random start.
        decay = min(self.recipe.ema_decay, self.global_step / (self.global_step + 20))
        averaged, current = (
            [tensor for tensor in (*each.parameters(), *each.buffers()) if tensor.is_floating_point()]
            for each in (self.average, self.network)
        )
        get_ema_multi_avg_fn(decay)(averaged, current, None)

    def _run(self, batch: Batch) -> tuple[Encoded, Decoded]:
        # Past frames teach nothing themselves, which keeps their cost to a forward pass of the encoders.
        with torch.no_grad():
            pasts = [Past(self.network.encode(inputs).memory, warp) for inputs, warp in batch.pasts]
        torch.clear_autocast_cache()  # it now holds casts of the weights that carry no gradient
        run: Any = partial(checkpoint, use_reentrant=False) if self.recipe.gradient_checkpointing else _call
        encoded = run(self.network.encode, batch.inputs, pasts)
        return encoded, run(self.network.decode, encoded)

    def _log_picture(self, batch: Batch, decoded: Decoded) -> None:
        with torch.no_grad():
            solid = decoded.occupancy > 0
            guess = decoded.classes.best(solid).where(solid, FREE)
        rows = [
            np.hstack([top_view(grid) for grid in grids.cpu().numpy()])
            for grids in (batch.targets.semantics, guess)
        ]
        logger: Any = self.logger
        logger.experiment.add_image(
            "truth over prediction", np.vstack(rows), self.global_step, dataformats="HWC"
        )


def _gates(encoded: Encoded) -> dict[str, float]:
    """The mean and spread of each gate where the cameras look. A spread of 0 is a gate that is stuck."""
    values = {}
    if encoded.cameras and encoded.cameras.gate is not None:
        values["forward_share"] = encoded.cameras.gate[encoded.inputs.query_counts > 0]
    if encoded.camera_share is not None:
        values["camera_share"] = encoded.camera_share[encoded.camera_share > 0]
    return {
        f"gates/{name}_{statistic.__name__}": statistic(gate.detach().float()).item()
        for name, gate in values.items()
        for statistic in (torch.mean, torch.std)
        if len(gate) > 1
    }


def _call(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


def _unchanged(batch: Any) -> Any:
    return batch
