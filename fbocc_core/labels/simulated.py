"""Writing simulated drives with their exact labels."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.labels.files import header, label_path, lidar_position, write_arrays
from fbocc_core.sim import source
from fbocc_core.sim.drive import Drive, Step, random_plan
from fbocc_core.sim.truth import Seen

IMAGE_SIZE = (384, 192)


def write_drives(folder: Path, grid: Grid, drives: int, frames: int, seed: int) -> Iterator[Path]:
    """Yields each label file once it is written."""
    for number in range(drives):
        drive = Drive(random_plan((seed, number), frames, IMAGE_SIZE), f"drive_{seed}_{number:04d}")
        for step, truth in drive.labelled():
            frame, pose = step.frame, step.frame.world_from_ego
            semantics, observable = truth.voxelise(grid, np.eye(4))
            path = label_path(folder, frame.sequence, frame.name)
            arrays = header(grid, frame.stamp_ns, pose, lidar_position(frame, pose), {"labels": "simulated"})
            arrays["semantics"], arrays["mask_lidar"] = semantics, observable.view(np.uint8)
            arrays["mask_camera"] = (observable & _camera_mask(step, grid, semantics)).view(np.uint8)
            write_arrays(path, arrays)
            write_arrays(path.with_name(source.FILE_NAME), source.frame_arrays(frame))
            yield path


def _camera_mask(step: Step, grid: Grid, semantics: np.ndarray) -> np.ndarray:
    """What the cameras see. With no cameras it hides nothing, so that such a drive can still be scored."""
    if not step.frame.cameras:
        return np.ones(grid.shape, bool)
    seen = Seen(grid)
    ego_from_world = np.linalg.inv(step.frame.world_from_ego)
    for camera, ends in zip(step.frame.cameras, step.camera_ray_ends, strict=True):
        origin = relative(step.frame.world_from_ego, camera.world_from_ego @ camera.ego_from_camera)[:3, 3]
        seen.add(origin, transform(ego_from_world, ends))
    return seen.mask(semantics, grid, np.eye(4))
