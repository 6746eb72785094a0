"""The folder of label files that `fbocc run` fills."""

import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from fbocc_core.config import Config
from fbocc_core.frame import Frame, SensorSet
from fbocc_core.labels.earlier import earlier_files, remove_files
from fbocc_core.labels.files import write_result
from fbocc_core.result import Result

COMMAND = "fbocc run"


class ResultFolder:
    """Earlier results go only once there is a new one, so a run that cannot start loses nothing."""

    def __init__(self, folder: Path, provenance: dict[str, str], sensors: SensorSet) -> None:
        self._folder, self._provenance, self._sensors = folder, provenance, sensors
        self._earlier = list(earlier_files(folder, COMMAND))

    def __call__(self, frame: Frame, result: Result) -> None:
        remove_files(self._earlier)
        self._earlier.clear()
        shown = frame.showing(self._sensors)
        sensors = f"{self._sensors} (cameras: {len(shown.cameras)}, lidars: {len(shown.lidars)})"
        write_result(self._folder, frame, result, self._provenance | {"sensors": sensors})


def describe_run(config: Config, weights: str) -> dict[str, str]:
    """What a report needs to say where results came from."""
    return {
        "command": COMMAND,
        "version": version("fbocc"),
        "weights": weights,
        "augmentation": "mirror and scales" if config.model.augment else "none",
        "precision": config.model.precision,
        "hardware": _hardware(config.model.device),
    }


def _hardware(device: str) -> str:
    torch = sys.modules.get("torch")  # without a network it is not loaded, and no GPU is in use
    if torch and torch.cuda.is_initialized() and device != "cpu":
        return torch.cuda.get_device_name(None if device == "auto" else device)
    table = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", table.read_text()) if table.exists() else None
    return model[1] if model else f"{platform.machine()} CPU"
