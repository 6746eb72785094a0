"""A whole training run, which resumes by itself."""

import logging
import warnings
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import RichProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO

from fbocc_core.allocator import keep_freed_memory
from fbocc_core.config import Config
from fbocc_core.config.training import TrainingConfig
from fbocc_core.errors import InputError
from fbocc_core.labels.archive import whole_file
from fbocc_core.models.architecture import PRESETS
from fbocc_core.models.device import choose_device, choose_dtype
from fbocc_core.models.network import Network
from fbocc_core.models.resnet import imagenet_tensors
from fbocc_core.models.weights import Card, load_weights, serialise
from fbocc_core.training.clips import Clips
from fbocc_core.training.module import TrainingModule

WEIGHTS, CHECKPOINT = "weights.safetensors", "checkpoint.pt"
_PRECISIONS: dict[torch.dtype, Any] = {
    torch.float32: "32-true",
    torch.bfloat16: "bf16-mixed",
    torch.float16: "16-mixed",
}
_FREE_TO_CHANGE = {"workers", "checkpoint_steps", "gradient_checkpointing"}


def starting_network(config: Config, init: str | None) -> tuple[Network, Card | None]:
    recipe, grid = config.training, config.grid.build()
    torch.manual_seed(recipe.seed)
    if init:
        network, card = load_weights(init)
        card.architecture.check_fits(grid)
        return network, card
    preset = PRESETS[recipe.preset].fitted_to(grid)
    changes = {
        "views": recipe.views,
        "intensity": recipe.intensity,
        "past_frames": preset.past_frames * recipe.history,
    }
    return Network(preset.model_copy(update=changes)), None


def fit(network: Network, parent: Card | None, clips: Clips, config: Config, out: Path) -> Path:
    recipe, resuming = config.training, (out / CHECKPOINT).is_file()
    if recipe.imagenet and not parent and not resuming:
        tensors = imagenet_tensors(network.architecture.backbone, network.architecture.backbone_stages)
        network.cameras.encoder.backbone.load_state_dict(tensors)
    licences = dict.fromkeys([clips.licence, *([parent.licence] if parent else [])])
    card = Card(
        architecture=network.architecture,
        origin=clips.origin + (f", from weights {parent.origin}" if parent else ""),
        licence=recipe.licence or " and ".join(licences),
    )
    keep_freed_memory()
    device = choose_device(config.model.device)
    if device.type == "cpu":  # the workers run at a low priority, in the gaps
        torch.set_num_threads(max(1, torch.get_num_threads() // recipe.devices))
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    trainer = lightning.Trainer(
        accelerator=device.type,
        devices=recipe.devices
        if device.index is None
        else list(range(device.index, device.index + recipe.devices)),
        num_nodes=recipe.machines,
        # A batch may have no camera or no past, and then those layers get no gradient.
        strategy="ddp_find_unused_parameters_true" if recipe.devices * recipe.machines > 1 else "auto",
        precision=_PRECISIONS[choose_dtype(config.model.precision, device)],
        max_steps=recipe.steps,
        accumulate_grad_batches=recipe.accumulate,
        gradient_clip_val=5.0,
        logger=TensorBoardLogger(out, name="", version="tensorboard", default_hp_metric=False),
        callbacks=[_Saver(out, card, config), _StepBar()],
        plugins=[_WholeCheckpoints()],
        enable_checkpointing=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )
    trainer.fit(TrainingModule(network, clips, config), ckpt_path=out / CHECKPOINT if resuming else None)
    return out / WEIGHTS


class _Saver(lightning.Callback):
    """Writes the weights so far with each checkpoint. A finished run leaves the weights alone."""

    def __init__(self, out: Path, card: Card, config: Config) -> None:
        self._out, self._card, self._every = out, card, config.training.checkpoint_steps
        self._run = config.training.model_dump(exclude=_FREE_TO_CHANGE) | {
            "grid": config.grid.model_dump(),
            "data": card.origin,
        }

    def state_dict(self) -> dict[str, Any]:
        return self._run

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        earlier = TrainingConfig().model_dump() | state_dict  # a newer setting was as by default
        if changed := [key for key, value in self._run.items() if earlier[key] != value]:
            raise InputError(
                f"{self._out} holds an unfinished run with another {', '.join(changed)}. "
                "Repeat its command to resume it, or choose another folder, or pass --overwrite."
            )

    def on_train_batch_end(
        self, trainer: lightning.Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if (batch_idx + 1) % trainer.accumulate_grad_batches == 0 and trainer.global_step % self._every == 0:
            trainer.save_checkpoint(self._out / CHECKPOINT, weights_only=False)
            self._write_weights(trainer, module)

    def on_train_end(self, trainer: lightning.Trainer, module: Any) -> None:
        self._write_weights(trainer, module)
        if trainer.is_global_zero:
            (self._out / CHECKPOINT).unlink(missing_ok=True)

    def _write_weights(self, trainer: lightning.Trainer, module: TrainingModule) -> None:
        if trainer.is_global_zero:
            with whole_file(self._out / WEIGHTS) as draft:
                draft.write_bytes(serialise(module.average, self._card))


class _WholeCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with whole_file(Path(path)) as draft:
            torch.save(checkpoint, draft)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            _ = checkpoint["pytorch-lightning_version"]  # another program's file has none
            return checkpoint
        except Exception as error:  # torch raises half a dozen kinds for a damaged file
            raise InputError(
                f"{path} is damaged ({type(error).__name__}). Pass --overwrite to start again."
            ) from None


class _StepBar(RichProgressBar):
    """The stream of batches has no length, so Lightning cannot know the total."""

    def get_metrics(self, *_: Any, **__: Any) -> dict[str, Any]:
        return {}

    def _get_train_description(self, current_epoch: int) -> str:
        return "Training"

    @property
    def total_train_batches(self) -> int:
        return self.trainer.max_steps * self.trainer.accumulate_grad_batches
