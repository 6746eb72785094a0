"""The training recipe."""

from typing import Literal

from fbocc_core.config.group import Group, setting


def _share(default: float, description: str) -> float:
    return setting(default, description, ge=0.0, le=1.0)


class TrainingConfig(Group):
    preset: Literal["compact", "full", "full-camera"] = setting(
        "compact", "The network, unless --init gives one."
    )
    views: Literal["both", "forward", "backward"] = setting("both", "Which projections a new network uses.")
    history: bool = setting(True, "Whether a new network uses past frames.")
    intensity: bool = setting(False, "Whether a new network reads the lidar's intensity.")
    imagenet: bool = setting(True, "Download ImageNet weights for a new network's image backbone.")
    licence: str = setting("", "Written into the weights. Empty means that of the data and of --init.")
    held_out_share: float = setting(
        0.15,
        "The share of a recording that fine-tuning keeps for its report. With 0, nothing is validated.",
        ge=0.0,
        le=0.5,
    )

    steps: int = setting(10_000, "Optimiser steps.", ge=1)
    batch_size: int = setting(4, "Samples per device in one pass.", ge=1, le=256)
    accumulate: int = setting(1, "Passes per optimiser step.", ge=1, le=256)
    repeats: int = setting(
        1, "How often a batch is trained on. More keeps a GPU busy when the workers cannot.", ge=1, le=64
    )
    crop: int = setting(
        128,
        "The side of the random window that a sample covers. 0 is the whole grid.",
        "voxels",
        ge=0,
        le=4096,
        multiple_of=8,
    )
    optimiser: Literal["muon", "adamw"] = setting(
        "muon", "`muon` orthogonalises the updates of convolutions."
    )
    learning_rate: float = setting(3e-3, "The peak rate.", gt=0.0, le=1.0)
    backbone_rate: float = _share(0.1, "The image backbone's rate, as a share of that. 0 freezes it.")
    camera_rate: float = setting(
        1.0, "The rate of the cameras' other layers, as a multiple of the peak rate.", gt=0.0, le=100.0
    )
    weight_decay: float = _share(0.01, "Decoupled weight decay.")
    warmup_steps: int = setting(500, "Steps of linear warm-up, at most a tenth of the run.", ge=0)
    ema_decay: float = _share(0.9998, "The weights written are a moving average with at most this decay.")
    free_weight: float = _share(0.5, "The weight of a free voxel against an occupied one.")
    view_weight: float = setting(
        1.0, "The weight of a voxel in a recording's `mask_camera` against one outside it.", ge=1.0, le=1000.0
    )
    depth_weight: float = setting(0.1, "The weight of the depth loss.", ge=0.0, le=100.0)
    auxiliary_heads: bool = setting(True, "Also learn visibility, and object centres and masks from boxes.")

    history_from: float = _share(0.5, "The share of the run after which past frames come in.")
    iou_from: float = _share(0.7, "The share of the run after which the IoU and Lovász losses come in.")
    fixed_norms_from: float = _share(
        1.0, "The share of the run after which batch norms keep their statistics."
    )
    plain_from: float = _share(0.95, "The share of the run after which scenes are neither moved nor cropped.")

    augment: bool = setting(True, "False turns every augmentation off.")
    calibration_noise: bool = setting(True, "Disturb each camera's mounting and focal length.")
    lidar_dropout: float = _share(0.1, "The share of samples without their lidar.")
    camera_dropout: float = _share(0.1, "The share of samples without their cameras.")
    misleading_share: float = _share(
        0.0, "The share of samples with a lidar whose images are shifted, so that it is trusted over them."
    )
    turn_share: float = _share(0.0, "The share of clips turned by any angle, not only by 10°.")
    paste_share: float = _share(0.25, "The share of clips into which rare objects are pasted.")

    devices: int = setting(1, "GPUs on each machine, or CPU processes.", ge=1, le=64)
    machines: int = setting(1, "Machines that train together.", ge=1, le=1024)
    workers: int = setting(1, "Processes that prepare samples for each device.", ge=0, le=64)
    gradient_checkpointing: bool = setting(False, "Recompute activations to save memory.")
    checkpoint_steps: int = setting(250, "Steps between checkpoints.", ge=1)
    seed: int = setting(0, "Seeds the network and the samples.", ge=0)
