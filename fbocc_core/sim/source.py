"""Simulated drives on disk: `<drive>/<frame>/sensors.npz`, beside that frame's labels."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.frame import Box, Camera, Frame, Lidar
from fbocc_core.geometry.lens import Lens
from fbocc_core.sensors.images import EncodedImage
from fbocc_core.sources.base import Source

FILE_NAME = "sensors.npz"
FORMAT_VERSION = 1
_LIDAR_ARRAYS = ("ego_from_lidar", "points", "times", "intensity", "labels")


def is_simulated(path: Path) -> bool:
    return any(path.glob(f"*/{FILE_NAME}")) or any(path.glob(f"*/*/{FILE_NAME}"))


def frame_arrays(frame: Frame) -> dict[str, Any]:
    (lidar,) = frame.lidars
    arrays = {key: getattr(lidar, key) for key in _LIDAR_ARRAYS}
    for camera in frame.cameras:
        pixels = camera.image.rgb(camera.lens.width, camera.lens.height)
        arrays[camera.name] = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1]
    description = {
        "format_version": FORMAT_VERSION,
        "stamp_ns": frame.stamp_ns,
        "pose": frame.world_from_ego,
        "twist": frame.twist,
        "cameras": [
            (c.name, c.stamp_ns, c.world_from_ego, c.ego_from_camera, asdict(c.lens)) for c in frame.cameras
        ],
        "boxes": [(box.track, box.label, box.ego_from_box, box.size) for box in frame.boxes or ()],
    }
    return arrays | {"description": np.bytes_(json.dumps(description, default=lambda value: value.tolist()))}


class SimulatedSource(Source):
    """The folder that `fbocc simulate` wrote, or one drive in it."""

    def __init__(self, path: Path) -> None:
        folders = [path.resolve()] if any(path.glob(f"*/{FILE_NAME}")) else sorted(path.iterdir())
        self._drives = {folder.name: folder for folder in folders if any(folder.glob(f"*/{FILE_NAME}"))}

    @property
    def sequences(self) -> list[str]:
        return list(self._drives)

    def frame_names(self, sequence: str) -> list[str]:
        return sorted(file.parent.name for file in self._drives[sequence].glob(f"*/{FILE_NAME}"))

    def frames(self, sequence: str, start: int = 0) -> Iterator[Frame]:
        for name in self.frame_names(sequence)[start:]:
            path = self._drives[sequence] / name / FILE_NAME
            try:
                with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                    frame = _frame(sequence, name, file)
            except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
                raise InputError(f"Cannot read {path} ({error}). Run `fbocc simulate` again.") from None
            yield frame


def _frame(sequence: str, name: str, file: Mapping[str, np.ndarray]) -> Frame:
    description = json.loads(file["description"].item())
    if description["format_version"] > FORMAT_VERSION:
        raise ValueError("a newer fbocc wrote it")
    stamp, pose = description["stamp_ns"], np.array(description["pose"])
    cameras = []
    for camera, own_stamp, own_pose, mount, values in description["cameras"]:
        lens = Lens(**(values | {"distortion": tuple(values["distortion"])}))
        image = EncodedImage(file[camera].tobytes(), lens.width, lens.height)
        cameras.append(Camera(camera, own_stamp, np.array(own_pose), np.array(mount), lens, image))
    lidar = Lidar("lidar", stamp, pose, *(file[key] for key in _LIDAR_ARRAYS))
    boxes = tuple(
        Box(track, label, np.array(at), tuple(size)) for track, label, at, size in description["boxes"]
    )
    return Frame(
        sequence, name, stamp, pose, tuple(cameras), (lidar,), np.array(description["twist"]), boxes=boxes
    )
