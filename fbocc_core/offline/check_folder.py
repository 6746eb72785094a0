"""The folder that `fbocc check` fills: an overlay for each image, and check.json."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np

from fbocc_core.calibration.checker import Checker
from fbocc_core.calibration.verdict import Finding
from fbocc_core.errors import InputError
from fbocc_core.frame import Camera, Frame
from fbocc_core.labels.archive import write_whole
from fbocc_core.offline.runner import Lost
from fbocc_core.result import Result
from fbocc_core.sensors.images import ArrayImage
from fbocc_core.sources.base import Source
from fbocc_core.sources.messages import sensor_namespace
from fbocc_core.viz.overlay import lidar_overlay, tile_size
from fbocc_core.viz.voxel_overlay import voxel_overlay

FILE_NAME = "check.json"
SAMPLES = 48  # images of each camera in each sequence
_PATIENCE = 100  # frames for a late sensor to start in


def needing_both(frames: Iterable[Frame | Lost]) -> Iterator[Frame | Lost]:
    """Refuse early where there is nothing to compare."""
    absent = {"camera", "lidar"}
    for number, frame in enumerate(frames):
        if isinstance(frame, Frame):
            absent -= {"camera" * bool(frame.cameras), "lidar" * bool(frame.lidars)}
        if len(absent) == 1 and number >= _PATIENCE:
            break
        yield frame
    if len(absent) == 1:
        raise InputError(
            f"The check compares cameras with a lidar, and the frames have no {absent.pop()}. "
            "`fbocc inspect` says what the recording holds, and why a sensor is left out."
        )


class CheckFolder:
    """Each sequence is judged alone, since it may have its own calibration."""

    def __init__(self, folder: Path, source: Source, every_image: bool) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. --out takes a folder.")
        self._folder, self._source, self._every_image = folder, source, every_image
        self._sequence: str | None = None
        self._checker = Checker(SAMPLES)
        self._stride = self._number = 0
        self._due: dict[str, int] = {}  # the frame from which each camera's next image counts
        self._mountings: dict[str, bytes] = {}
        # By camera, then by calibration, then by sequence.
        self._findings: dict[str, dict[bytes, dict[str, Finding]]] = defaultdict(lambda: defaultdict(dict))

    def __call__(self, frame: Frame, result: Result) -> None:
        if frame.sequence != self._sequence:
            self._start(frame.sequence)
        self._number += 1
        if not frame.lidars:
            return
        due = tuple(camera for camera in frame.cameras if self._due.get(camera.name, 0) <= self._number)
        for camera in due:
            self._due[camera.name] = self._number + self._stride
            self._mountings[camera.name] = camera.ego_from_camera.round(6).tobytes()
        self._checker.add(replace(frame, cameras=due), result.scans)
        for camera in frame.cameras if self._every_image else due:
            path = self._folder / frame.sequence / sensor_namespace(camera.name)[1:] / f"{frame.name}.jpg"
            write_whole(path, _overlay(camera, result))

    def conclude(self) -> dict[str, tuple[str, Finding]]:
        """Write check.json. Returns each camera's deciding sequence, and the finding there."""
        self._finish()
        if not self._findings:
            raise InputError("No frame has both an image and a scan. `fbocc inspect` shows their stamps.")
        deciding = {camera: _deciding(groups.values()) for camera, groups in self._findings.items()}
        table = {
            camera: asdict(finding)
            | {
                "sequence": sequence,
                "sequences": {
                    s: f.verdict for group in self._findings[camera].values() for s, f in group.items()
                },
            }
            for camera, (sequence, finding) in deciding.items()
        }
        write_whole(self._folder / FILE_NAME, json.dumps(table, indent=2).encode() + b"\n")
        return deciding

    def _start(self, sequence: str) -> None:
        self._finish()
        source = self._source
        count = len(source.frame_names(sequence)) if len(source.sequences) > 1 else source.frame_count()
        self._sequence, self._stride, self._number = sequence, math.ceil(count / SAMPLES), 0
        self._checker, self._due = Checker(SAMPLES), {}

    def _finish(self) -> None:
        for camera, finding in self._checker.conclude().items():
            self._findings[camera][self._mountings[camera]][self._sequence or ""] = finding


def _deciding(calibrations: Iterable[dict[str, Finding]]) -> tuple[str, Finding]:
    """A good sequence vouches for an unsure one only if they have the same calibration."""
    each = (
        min(findings.items(), key=lambda item: ("bad", "good", "unsure").index(item[1].verdict))
        for findings in calibrations
    )
    return min(each, key=lambda item: ("bad", "unsure", "good").index(item[1].verdict))


def _overlay(camera: Camera, result: Result) -> bytes:
    """A JPEG of the picture twice: under the lidar's points, and under the voxels."""
    picture = camera.image.rgb(*tile_size(camera))
    points = lidar_overlay([replace(camera, image=ArrayImage(picture))], result)
    both = cv2.cvtColor(np.vstack([points, voxel_overlay(camera, picture, result)]), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", both, (cv2.IMWRITE_JPEG_QUALITY, 88))[1].tobytes()
