"""From cameras and poses to the network's tensors. All geometry is in float32, as in the original."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fbocc_core.frame import Camera
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import relative
from fbocc_core.geometry.resample import index_from_metres
from fbocc_core.models.projection_tables import group_by_cell
from fbocc_core.models.r50 import sizes
from fbocc_core.models.r50.photos import network_image, photo_lens
from fbocc_core.models.r50.sizes import CELLS, CROP_TOP, IMAGE_SIZE, LAYERS, SCALE, SIDE, SLOTS, STEP

_TINY = 1e-5


class Inputs(NamedTuple):
    images: Tensor  # uint8 (cameras, 256, 704, BGR)
    calibration: Tensor  # (cameras, 27)
    lift_entries: Tensor  # flat (camera, row, column, depth bin), grouped by cell
    lift_counts: Tensor  # (cells,)
    query_columns: Tensor  # (cameras, q): the columns that each camera sees, padded to one length
    anchors: Tensor  # (cameras, 4, q, 3): those columns' places across and down from 0 to 1, and depth bins
    view_rows: Tensor  # (columns, cameras): each column's place in query_columns, flat
    view_shares: Tensor  # (columns, cameras): 1 / how many cameras see it, or 0
    motion: Tensor  # (3, 4) from a present cell's index to its index in the past volumes
    ages: Tensor  # (17,) the seconds that the present and each slot stand for

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(tensor.to(device, non_blocking=True) for tensor in self))


def encode(cameras: Sequence[Camera], world_from_grid: np.ndarray) -> Inputs:
    """As for a sequence's first frame."""
    mounts = [relative(world_from_grid, c.world_from_ego) @ c.ego_from_camera for c in cameras]
    views = [
        (_matrix(photo_lens(camera.lens)), mount[:3].astype(np.float32))
        for camera, mount in zip(cameras, mounts, strict=True)
    ]
    with ThreadPoolExecutor(min(len(cameras), torch.get_num_threads()), "decode") as pool:
        images = pool.map(network_image, cameras)
        geometry = (
            np.array([_calibration(*view) for view in views], np.float32),
            *group_by_cell(np.concatenate([_lift(*view) for view in views]), CELLS.voxel_count),
            *_queries([_anchors(*view) for view in views]),
        )
        at_rest = np.eye(3, 4, dtype=np.float32), np.zeros(SLOTS + 1, np.float32)
        return Inputs(*map(torch.from_numpy, (np.stack(list(images)), *geometry, *at_rest)))


def following(inputs: Inputs, past_from_present: np.ndarray, steps: int) -> Inputs:
    """For a later frame. `steps` is how many slots of history the sequence has filled."""
    to_index = index_from_metres(CELLS)
    return inputs._replace(
        motion=torch.from_numpy((to_index @ past_from_present @ np.linalg.inv(to_index))[:3]).float(),
        ages=STEP * torch.arange(SLOTS + 1.0).clamp(max=steps),
    )


def _matrix(lens: Lens) -> np.ndarray:
    return np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]], np.float32)


def _calibration(intrinsics: np.ndarray, mount: np.ndarray) -> np.ndarray:
    (fx, _, cx), (_, fy, cy), _ = intrinsics
    return np.r_[fx, fy, cx, cy, SCALE, 0, 0, 0, SCALE, -CROP_TOP, 1, 0, 0, 1, 1, mount.ravel()]


def _lift(intrinsics: np.ndarray, mount: np.ndarray) -> np.ndarray:
    """The cell of every depth bin of every feature pixel, or -1."""
    across, down = (
        np.linspace(0, pixels - 1, features, dtype=np.float32)
        for pixels, features in zip(IMAGE_SIZE, sizes.FEATURE_SIZE, strict=True)
    )
    depth = sizes.NEAREST + sizes.BIN_SIZE * np.arange(sizes.DEPTH_BINS, dtype=np.float32)
    u, v = (across / SCALE)[:, None] * depth, ((down + CROP_TOP) / SCALE)[:, None, None] * depth
    # Rounded towards zero, not down: the weights were trained so.
    x, y, z = (
        ((row[0] * u + row[1] * v + row[2] * depth + shift - corner) / CELLS.voxel_size).astype(np.int64)
        for row, shift, corner in zip(
            mount[:, :3] @ np.linalg.inv(intrinsics), mount[:, 3], CELLS.origin, strict=True
        )
    )
    inside = (x >= 0) & (x < SIDE) & (y >= 0) & (y < SIDE) & (z >= 0) & (z < LAYERS)
    return np.where(inside, (y * LAYERS + z) * SIDE + x, -1).ravel()


def _anchors(intrinsics: np.ndarray, mount: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns that a camera sees, and their anchors (4, columns, 3)."""
    centres = ((np.arange(SIDE) + 0.5) * CELLS.voxel_size + CELLS.origin[0]).astype(np.float32)
    x, y = centres - mount[0, 3], (centres - mount[1, 3])[:, None]
    z = (np.array(sizes.ANCHOR_HEIGHTS, np.float32) - mount[2, 3])[:, None, None]
    u, v, depth = (
        (row[0] * x + row[1] * y + row[2] * z).reshape(len(z), -1)
        for row in intrinsics @ np.linalg.inv(mount[:, :3])
    )
    across = SCALE * u / np.maximum(depth, _TINY) / IMAGE_SIZE[0]
    down = (SCALE * v / np.maximum(depth, _TINY) - CROP_TOP) / IMAGE_SIZE[1]
    visible = (depth > _TINY) & (np.minimum(across, down) > _TINY) & (np.maximum(across, down) < 1 - _TINY)
    seen = np.flatnonzero(visible.any(0))
    bins = np.floor((depth[:, seen] - sizes.NEAREST) / sizes.BIN_SIZE).clip(0, sizes.DEPTH_BINS - 1)
    return seen, np.stack([across[:, seen].clip(-100, 100), down[:, seen].clip(-100, 100), bins], -1)


def _queries(views: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, ...]:
    length = max(2, *(len(seen) for seen, _ in views))
    columns = np.zeros((len(views), length), np.int64)
    anchors = np.zeros((len(views), len(sizes.ANCHOR_HEIGHTS), length, 3), np.float32)
    rows, shares = (
        np.zeros((SIDE * SIDE, len(views)), np.int64),
        np.zeros((SIDE * SIDE, len(views)), np.float32),
    )
    for camera, (seen, own) in enumerate(views):
        columns[camera, : len(seen)], anchors[camera, :, : len(seen)] = seen, own
        rows[seen, camera], shares[seen, camera] = camera * length + np.arange(len(seen)), 1
    return columns, anchors, rows, shares / np.maximum(shares.sum(1, keepdims=True), 1)
