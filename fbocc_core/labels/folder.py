"""The folder that `fbocc label` fills, and may have begun to fill before."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fbocc_core.config import Config
from fbocc_core.errors import InputError
from fbocc_core.labels.earlier import earlier_files, remove_files
from fbocc_core.labels.files import label_path, read_header, write_arrays

COMMAND = "fbocc label"


class LabelFolder:
    """Earlier labels are kept if they were made in the same way. Others go only once there is a new one."""

    def __init__(self, path: Path, config: Config, overwrite: bool) -> None:
        self.path = path
        self.provenance = {"command": COMMAND, "version": version("fbocc"), "settings": _digest(config)}
        earlier = earlier_files(path, COMMAND)
        self._replaced = list(earlier) if overwrite else []
        for file, found in earlier.items():
            if not overwrite and not self.provenance.items() <= found.items():
                raise InputError(
                    f"{file} was made with other settings, weights or another version. "
                    "Repeat its command to resume, or choose another --out, or pass --overwrite."
                )

    def has(self, sequence: str, frame: str) -> bool:
        return not self._replaced and label_path(self.path, sequence, frame).is_file()

    def stamp_ns(self, sequence: str, frame: str) -> int:
        return read_header(label_path(self.path, sequence, frame)).stamp_ns or 0

    def write(self, sequence: str, frame: str, arrays: dict[str, Any]) -> None:
        remove_files(self._replaced)
        self._replaced.clear()
        write_arrays(label_path(self.path, sequence, frame), arrays)


def _digest(config: Config) -> str:
    """Of all that changes a label."""
    used: Any = {"grid": True, "sensors": True, "vehicle": True, "model": {"augment", "backward_cameras"}}
    digest = hashlib.sha256(config.model_dump_json(include=used).encode())
    for name in (config.model.weights, *config.model.ensemble):
        file = Path(name).expanduser()
        digest.update(file.read_bytes() if file.is_file() else name.encode())
    return digest.hexdigest()[:16]
