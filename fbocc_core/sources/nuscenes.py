"""nuScenes' key frames, read without its devkit."""

import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from fbocc_core.errors import InputError
from fbocc_core.frame import Box, Camera, Frame, Lidar
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import twist_between
from fbocc_core.sensors.calibration import fit_lens
from fbocc_core.sensors.headers import SECOND
from fbocc_core.sources.base import Source
from fbocc_core.sources.files import read_picture, read_point_labels, read_scan, skipping_damage
from fbocc_core.sources.nuscenes_tables import Capture, Scene, read_scenes

log = logging.getLogger(__name__)


def find_nuscenes_tables(path: Path) -> list[Path]:
    """The version folders of a root, or the one that is named."""
    if (path / "sample_data.json").is_file():
        return [path.absolute()]
    # The archives' names start alike, and so do the folders that some tools unpack them into.
    return sorted({table.parent.absolute() for table in path.glob("v1.0-*/*.json")})


class NuScenesSource(Source):
    def __init__(self, versions: list[Path], wanted: Collection[str] | None, boxes: bool) -> None:
        root, listed = versions[0].parent, dict[str, Scene]()
        for tables in versions:
            listed |= read_scenes(tables, wanted, boxes)
        if not listed:
            raise InputError(f"{root} lists no scene{'' if wanted is None else ' of that split'}.")
        self._scenes = {name: listed[name] for name in sorted(listed) if _keep_downloaded(listed[name])}
        if not self._scenes:
            raise InputError(f"{root} has nuScenes' tables but no sensor files. Unpack samples/ there.")
        # The full set comes in ten parts, and the tables list them all.
        expected = len(listed if wanted is None else wanted)
        if len(self._scenes) < expected:
            log.warning("Only %d of %d scenes have their files in %s.", len(self._scenes), expected, root)

    @property
    def sequences(self) -> list[str]:
        return list(self._scenes)

    def frame_names(self, sequence: str) -> list[str]:
        return self._scenes[sequence].tokens

    def frames(self, sequence: str, start: int = 0) -> Iterator[Frame]:
        scene = self._scenes[sequence]
        return (_frame(sequence, scene, index) for index in range(start, len(scene.tokens)))


def _keep_downloaded(scene: Scene) -> bool:
    """Forget the sensors that this copy has no files of, as when only the cameras were downloaded."""
    scene.absent = {sensor.channel for sensor in scene.sensors}
    for index in range(len(scene.tokens)):
        unseen = [capture for capture in scene.captures(index) if capture.sensor.channel in scene.absent]
        scene.absent -= {
            capture.sensor.channel for capture in unseen if (scene.root / capture.filename).is_file()
        }
        if not scene.absent:
            break
    return any(sensor.channel not in scene.absent for sensor in scene.sensors)


def _matrices(rows: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
    """Poses (n, 4, 4) from rows of a translation and a w, x, y, z quaternion."""
    table = np.array(rows, np.float64).reshape(-1, 7)
    poses = np.tile(np.eye(4), (len(table), 1, 1))
    poses[:, :3, 3] = table[:, :3]
    if len(table):
        poses[:, :3, :3] = Rotation.from_quat(table[:, [4, 5, 6, 3]]).as_matrix()
    return poses


def _leader(captures: list[Capture]) -> Capture:
    return next((capture for capture in captures if not capture.sensor.intrinsic), captures[0])


def _frame(sequence: str, scene: Scene, index: int) -> Frame:
    captures = scene.captures(index)
    now, before = _leader(captures), _leader(scene.captures(max(index - 1, 0)))
    # In one call, since SciPy's time goes into each call and not into each row.
    rows = [now.pose, before.pose, *(row for each in captures for row in (each.pose, each.sensor.pose))]
    (pose, pose_before), *placings = _matrices(rows).reshape(-1, 2, 4, 4)
    cameras, lidars = [], []
    for capture, placing in zip(captures, placings, strict=True):
        if capture.sensor.channel not in scene.absent:
            with skipping_damage():
                if capture.sensor.intrinsic:
                    cameras.append(_camera(scene, capture, *placing))
                else:
                    lidars.append(_lidar(scene, capture, *placing))
    seconds = (now.stamp_ns - before.stamp_ns) / SECOND
    twist = twist_between(pose_before, pose, seconds) if 0 < seconds <= 1 else None
    boxes = None if scene.boxes is None else _boxes(scene.boxes[index], scene.tracks, pose)
    name = scene.tokens[index]
    return Frame(sequence, name, now.stamp_ns, pose, tuple(cameras), tuple(lidars), twist, boxes=boxes)


def _camera(scene: Scene, capture: Capture, pose: np.ndarray, mounting: np.ndarray) -> Camera:
    image = read_picture(scene.root / capture.filename)
    (fx, _, cx), (_, fy, cy), _ = capture.sensor.intrinsic
    lens = fit_lens(Lens(capture.size[0], capture.size[1], fx, fy, cx, cy), image.width, image.height)
    return Camera(capture.sensor.channel, capture.stamp_ns, pose, mounting, lens, image)


def _lidar(scene: Scene, capture: Capture, pose: np.ndarray, mounting: np.ndarray) -> Lidar:
    points, intensity, valid = read_scan(scene.root / capture.filename, 5)
    labels = None
    if capture.labels and (path := scene.root / capture.labels).is_file():
        labels = read_point_labels(path, "u1", valid, scene.label_of_id)
    return Lidar(capture.sensor.channel, capture.stamp_ns, pose, mounting, points, None, intensity, labels)


def _boxes(table: np.ndarray, tracks: list[str], world_from_ego: np.ndarray) -> tuple[Box, ...]:
    poses = np.linalg.inv(world_from_ego) @ _matrices(table[:, 2:9])
    return tuple(
        Box(tracks[int(track)], int(label), pose, (length, width, height))
        for (track, label, *_, width, length, height), pose in zip(table.tolist(), poses, strict=True)
    )
