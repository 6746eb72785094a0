"""KITTI odometry and SemanticKITTI.

The ego frame is the lidar's, lowered to the ground, and the world is the first ego frame.
"""

import logging
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from fbocc_core.classes import UNLABELLED, Label
from fbocc_core.errors import InputError
from fbocc_core.frame import Camera, Frame, Lidar
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import from_euler, twist_between
from fbocc_core.sensors.headers import SECOND
from fbocc_core.sources.base import Source
from fbocc_core.sources.files import read_picture, read_point_labels, read_scan, skipping_damage

log = logging.getLogger(__name__)

EGO_FROM_LIDAR = from_euler((0.0, 0.0, 1.73))
_IDS_OF_LABEL = {
    Label.OTHERS: (16, 99, 256),
    Label.BICYCLE: (11, 31, 253),
    Label.BUS: (13, 257),
    Label.CAR: (10, 252),
    Label.MOTORCYCLE: (15, 32, 255),
    Label.PEDESTRIAN: (30, 254),
    Label.TRUCK: (18, 20, 258, 259),
    Label.DRIVEABLE_SURFACE: (40, 44, 60),
    Label.OTHER_FLAT: (49,),
    Label.SIDEWALK: (48,),
    Label.TERRAIN: (72,),
    Label.MANMADE: (50, 51, 52, 80, 81),
    Label.VEGETATION: (70, 71),
}
_LABEL_OF_ID = np.full(1 << 16, UNLABELLED, np.uint8)
for _label, _ids in _IDS_OF_LABEL.items():
    _LABEL_OF_ID[list(_ids)] = _label


def find_kitti_sequences(path: Path) -> list[Path]:
    def is_sequence(folder: Path) -> bool:
        return (folder / "velodyne").is_dir() or any(folder.glob("image_[0-3]/"))

    if is_sequence(path):
        return [path.absolute()]
    patterns = ("sequences/*", "dataset/sequences/*", "[0-9][0-9]")
    return sorted(
        folder.absolute() for pattern in patterns for folder in path.glob(pattern) if is_sequence(folder)
    )


class _Sequence:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.resolve().name
        # The grey pair sees what the colour pair sees.
        colour, grey = (
            [n for n in pair if any(folder.glob(f"image_{n}/*.png"))] for pair in ((2, 3), (0, 1))
        )
        self.cameras = colour or grey
        self.names = _numbered(folder / "velodyne", "bin")
        self.has_lidar = bool(self.names)
        if not self.has_lidar and self.cameras:
            self.names = _numbered(folder / f"image_{self.cameras[0]}", "png")
        if not self.names:
            raise InputError(f"{folder} has no scans in velodyne/ and no images in image_2/.")
        self.calibration = _read_calibration(folder / "calib.txt", ["Tr", *(f"P{n}" for n in self.cameras)])
        places = (folder / "poses.txt", folder.resolve().parent.parent / "poses" / f"{self.name}.txt")
        self.poses_path = next((path for path in places if path.is_file()), None)

    @cached_property
    def poses(self) -> np.ndarray:
        if self.poses_path is None:
            raise InputError(
                f"{self.folder} has no poses. Put SemanticKITTI's poses.txt there, "
                f"or KITTI's poses/{self.name}.txt beside sequences/."
            )
        camera_from_ego = _rigid(self.calibration["Tr"]) @ np.linalg.inv(EGO_FROM_LIDAR)
        rows = self._rows(self.poses_path, 12)
        try:
            poses = _rigid(rows) @ camera_from_ego
        except ValueError:
            raise InputError(f"{self.poses_path} holds a line that is no pose. Download it again.") from None
        return np.linalg.solve(poses[0], poses)

    @cached_property
    def stamps(self) -> list[int]:
        path = self.folder / "times.txt"
        # SemanticKITTI's own download has no times, and the lidar turns at 10 Hz.
        times = self._rows(path, 1)[:, 0] if path.is_file() else np.arange(int(self.names[-1]) + 1) / 10
        return [round(time * SECOND) for time in times]

    def frame(self, position: int) -> Frame:
        name = self.names[position]
        stamp_ns, pose = self.stamps[int(name)], self.poses[int(name)]
        before = int(self.names[max(position - 1, 0)])
        seconds = (stamp_ns - self.stamps[before]) / SECOND
        twist = twist_between(self.poses[before], pose, seconds) if 0 < seconds <= 1 else None
        cameras, lidars = [], []
        for number in self.cameras:
            with skipping_damage():
                cameras.append(self._camera(number, name, stamp_ns, pose))
        if self.has_lidar:
            with skipping_damage():
                lidars.append(self._lidar(name, stamp_ns, pose))
        return Frame(self.name, name, stamp_ns, pose, tuple(cameras), tuple(lidars), twist)

    def _lidar(self, name: str, stamp_ns: int, pose: np.ndarray) -> Lidar:
        points, intensity, valid = read_scan(self.folder / "velodyne" / f"{name}.bin", 4)
        labels = None
        if (path := self.folder / "labels" / f"{name}.label").is_file():
            labels = read_point_labels(path, "<u4", valid, _LABEL_OF_ID)
        return Lidar("velodyne", stamp_ns, pose, EGO_FROM_LIDAR, points, None, intensity, labels)

    def _camera(self, number: int, name: str, stamp_ns: int, pose: np.ndarray) -> Camera:
        image = read_picture(self.folder / f"image_{number}" / f"{name}.png")
        projection = self.calibration[f"P{number}"].reshape(3, 4)
        (fx, _, cx, _), (_, fy, cy, _), _ = projection.tolist()
        lens = Lens(image.width, image.height, fx, fy, cx, cy)
        first_from_camera = from_euler(-np.linalg.solve(projection[:, :3], projection[:, 3]))
        mounting = EGO_FROM_LIDAR @ np.linalg.solve(_rigid(self.calibration["Tr"]), first_from_camera)
        return Camera(f"image_{number}", stamp_ns, pose, mounting, lens, image)

    def _rows(self, path: Path, width: int) -> np.ndarray:
        try:
            rows = np.array([line.split() for line in _lines(path)], float)
        except ValueError:
            rows = np.full((1, 1), np.nan)
        if rows.shape[1:] != (width,) or not np.isfinite(rows).all():
            raise InputError(f"{path} must hold {width} numbers on each line. Download it again.")
        if len(rows) <= int(self.names[-1]):
            raise InputError(f"{path} has {len(rows)} lines, but there is a frame {self.names[-1]}.")
        return rows


class KittiSource(Source):
    def __init__(self, folders: list[Path]) -> None:
        sequences = [_Sequence(folder) for folder in folders]
        # KITTI publishes no poses for its test sequences.
        posed = [sequence for sequence in sequences if sequence.poses_path] or sequences
        if len(posed) < len(sequences):
            log.warning(
                "Leaving out sequences with no poses: %s.",
                ", ".join(s.name for s in sequences if s not in posed),
            )
        for sequence in posed:
            _ = sequence.poses, sequence.stamps  # refuse now, not in the middle of a run
        self._sequences = {sequence.name: sequence for sequence in posed}

    @property
    def sequences(self) -> list[str]:
        return list(self._sequences)

    def frame_names(self, sequence: str) -> list[str]:
        return self._sequences[sequence].names

    def frames(self, sequence: str, start: int = 0) -> Iterator[Frame]:
        return map(self._sequences[sequence].frame, range(start, len(self.frame_names(sequence))))


def _numbered(folder: Path, suffix: str) -> list[str]:
    return sorted((path.stem for path in folder.glob(f"*.{suffix}") if path.stem.isdecimal()), key=int)


def _lines(path: Path) -> list[str]:
    return [line for line in path.read_text("utf-8-sig", "replace").splitlines() if line.strip()]


def _rigid(rows: np.ndarray) -> np.ndarray:
    """Poses (..., 4, 4) from rows (..., 12). The files round, so their rotations are not quite rotations."""
    poses = np.zeros((*rows.shape[:-1], 4, 4))
    poses[..., :3, :], poses[..., 3, 3] = rows.reshape(*rows.shape[:-1], 3, 4), 1.0
    poses[..., :3, :3] = Rotation.from_matrix(poses[..., :3, :3]).as_matrix()
    return poses


def _read_calibration(path: Path, keys: list[str]) -> dict[str, np.ndarray]:
    cure = "Use the one in KITTI's data_odometry_calib.zip."
    if not path.is_file():
        raise InputError(f"{path} is missing. {cure}")
    text = {key.strip(): numbers for key, _, numbers in (line.partition(":") for line in _lines(path))}
    table = {}
    for key in keys:
        try:
            table[key] = np.array(text[key].split(), float).reshape(12)
            if not np.linalg.det(table[key].reshape(3, 4)[:, :3]) > 0:
                raise ValueError(key)
        except (KeyError, ValueError):
            raise InputError(f"{path} has no valid line '{key}:' of 12 numbers. {cure}") from None
    return table
