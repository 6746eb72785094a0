"""An exported file on ONNX Runtime."""

from collections.abc import Iterable
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor

from fbocc_core.config.model import ModelConfig
from fbocc_core.errors import InputError
from fbocc_core.geometry.grid import Grid
from fbocc_core.models.card import KEY, read_card
from fbocc_core.models.exported.feeds import Feed, r50_feed
from fbocc_core.models.r50.inputs import Inputs as R50Inputs
from fbocc_core.models.r50.network import Verdict

_CPU, _NVIDIA = "CPUExecutionProvider", ("TensorrtExecutionProvider", "CUDAExecutionProvider")


class Session:
    def __init__(self, path: Path, settings: ModelConfig, grid: Grid) -> None:
        if settings.precision not in ("auto", "fp32"):
            raise InputError(
                f"An ONNX file runs in fp32. Leave the precision at auto, not {settings.precision}."
            )
        options, providers = onnxruntime.SessionOptions(), _providers(settings.device)
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        options.add_session_config_entry(
            "session.intra_op.allow_spinning", "0"
        )  # the other steps need the cores
        options.enable_mem_pattern = False  # it would plan anew for each frame's sizes, and keep every plan
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers)
        except Exception as error:  # its errors share no other base
            raise InputError(f"ONNX Runtime cannot load {path}: {error} Run `fbocc export` again.") from None
        self.card = read_card(self._session.get_modelmeta().custom_metadata_map.get(KEY), path)
        self.provider = self._session.get_providers()[0]
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        self.card.check_fits(grid)
        if (shape := tuple(self._session.get_outputs()[0].shape)) != grid.shape:
            raise InputError(
                f"{path} was exported for a grid of {shape} voxels, not {grid.shape}. "
                "Give `fbocc export` the same --config."
            )

    def run(self, feed: Feed) -> list[Tensor]:
        outputs = self._session.run(None, {name: feed[name].numpy() for name in self._inputs})
        return list(map(torch.from_numpy, outputs))

    def run_r50(
        self, inputs: R50Inputs, past: Iterable[Tensor] | None, _: bool
    ) -> tuple[Verdict, list[Tensor]]:
        probability, classes, labels, *volumes = self.run(r50_feed(inputs, past))
        return Verdict(probability, classes, labels), volumes


def _providers(device: str) -> list[str | tuple[str, dict[str, int]]]:
    """In ONNX Runtime's own order of preference. Azure's runs nothing on this machine."""
    installed = [name for name in onnxruntime.get_available_providers() if not name.startswith("Azure")]
    if not device.startswith("cuda"):
        return installed if device == "auto" else [_CPU]
    if not (found := [name for name in _NVIDIA if name in installed]):
        raise InputError("This ONNX Runtime has no CUDA. Install onnxruntime-gpu, or use the device 'cpu'.")
    return [*((name, {"device_id": torch.device(device).index or 0}) for name in found), _CPU]
