"""Small label folders, and the command line as a user sees it."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from fbocc_core.classes import FREE, Label
from fbocc_core.cli import main
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import from_euler, quaternion_of
from fbocc_core.labels.files import header, label_path, write_arrays
from fbocc_core.result import Costmap, Result, Voxels

GRID = Grid((-16.0, -16.0, -1.0), 0.4, (80, 80, 8))
LIDAR = np.array([0.9858, 0.0, 1.8402])


class Outcome(NamedTuple):
    status: int
    text: str


@pytest.fixture
def fbocc(monkeypatch, capsys):
    def call(*arguments) -> Outcome:
        monkeypatch.setattr(sys, "argv", ["fbocc", *map(str, arguments)])
        monkeypatch.setenv("COLUMNS", "200")
        with pytest.raises(SystemExit) as ending:
            main()
        return Outcome(ending.value.code or 0, "".join(capsys.readouterr()))

    return call


def street(number: int, grid: Grid = GRID) -> np.ndarray:
    """A road, a wall and a car, as seen after driving two voxels a frame."""
    semantics = np.full(grid.shape, FREE, np.uint8)
    semantics[:, :, 2] = Label.DRIVEABLE_SURFACE
    semantics[60 - 2 * number, 20:60, 3:] = Label.MANMADE
    semantics[30:40, 50:55, 3:6] = Label.CAR
    return semantics


def stamp_of(number: int) -> int:
    return 1_600_000_000 * 10**9 + number * 500_000_000


def pose_of(number: int) -> np.ndarray:
    return from_euler((500, -70, 0), yaw=0.7) @ from_euler((0.8 * number, 0, 0))


def write_drive(folder: Path, grids: list[np.ndarray], sequence: str = "drive", **provenance: str) -> Path:
    for number, semantics in enumerate(grids):
        arrays = header(GRID, stamp_of(number), pose_of(number), LIDAR, provenance)
        arrays |= {"semantics": semantics, "mask_camera": np.ones(GRID.shape, np.uint8)}
        write_arrays(label_path(folder, sequence, f"frame{9 - number}"), arrays)  # names against time
    return folder


def write_occ3d(root: Path, train: dict[str, int], val: dict[str, int]) -> Path:
    """Occ3D's download, with so many frames in each scene. Returns its gts folder."""
    scenes: dict[str, dict] = {}
    for scene, count in (train | val).items():
        for number in range(count):
            path = label_path(root / "gts", scene, f"token{9 - number}")
            path.parent.mkdir(parents=True)
            np.savez(path, semantics=street(number, Grid()), mask_camera=np.ones(Grid().shape, np.uint8))
            pose = pose_of(number)
            ego_pose = {"translation": [*pose[:3, 3]], "rotation": [*np.roll(quaternion_of(pose), 1)]}
            cameras = {"CAM_FRONT": {"img_path": "a.jpg", "ego_pose": ego_pose}}
            row = {"timestamp": str(stamp_of(number) // 1000), "ego_pose": ego_pose, "camera_sensor": cameras}
            scenes.setdefault(scene, {})[path.parent.name] = row
    table = {"train_split": list(train), "val_split": list(val), "scene_infos": scenes}
    (root / "annotations.json").write_text(json.dumps(table))
    return root / "gts"


def result_of(semantics: np.ndarray, number: int = 0, grid: Grid = GRID) -> Result:
    occupied, cost = semantics != FREE, np.zeros((160, 160), np.int8)
    pose = pose_of(number)
    costmap = Costmap((pose[0, 3] - 16, pose[1, 3] - 16), 0.2, cost, cost)
    voxels = Voxels(grid, semantics, occupied.astype(np.uint8), occupied.astype(np.float32))
    return Result(stamp_of(number), pose, voxels, costmap, ())
