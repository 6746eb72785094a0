"""Which network runs, and where."""

from typing import Literal

from fbocc_core.config.group import Group, setting

Precision = Literal["auto", "fp32", "bf16", "fp16"]


class ModelConfig(Group):
    weights: str = setting("bundled", "A weights or ONNX file, `bundled`, or `none` for ray casting alone.")
    ensemble: tuple[str, ...] = setting((), "More weights files, whose outputs are averaged with the first.")
    augment: bool = setting(False, "Average over a mirror image and three scales. Six times slower.")
    device: str = setting("auto", "`auto`, `cpu`, `cuda` or `cuda:N`.", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    precision: Precision = setting(
        "auto", "`auto` is the fastest that the device has. On x86, parts of `compact` are then int8."
    )
    backward_cameras: tuple[str, ...] = setting(
        (), "The frame ids of the cameras that backward projection reads. Empty means all."
    )
