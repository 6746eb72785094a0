"""Flicker: static voxels whose prediction flips between occupied and free from frame to frame."""

from typing import NamedTuple

import numpy as np

from fbocc_core.classes import FREE, MOVABLE_CLASSES
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative
from fbocc_core.geometry.resample import index_from_metres
from fbocc_core.kernel import kernel

_STATIC = np.array([label <= FREE and label not in MOVABLE_CLASSES for label in range(256)])


class View(NamedTuple):
    truth: np.ndarray
    prediction: np.ndarray
    mask: np.ndarray  # bool


def count_flips(
    grid: Grid, before: View, world_from_before: np.ndarray, now: View, world_from_now: np.ndarray
) -> np.ndarray:
    """Counts as [truly occupied, flipped], over voxels that both truths see and give one immovable label."""
    ego_from_voxel = np.linalg.inv(index_from_metres(grid))
    before_from_now = relative(world_from_before @ ego_from_voxel, world_from_now @ ego_from_voxel)
    return _count(*before, *now, before_from_now)


@kernel
def _count(
    old_truth: np.ndarray,
    old_prediction: np.ndarray,
    old_mask: np.ndarray,
    truth: np.ndarray,
    prediction: np.ndarray,
    mask: np.ndarray,
    move: np.ndarray,
) -> np.ndarray:
    counts = np.zeros((2, 2), np.int64)
    nx, ny, nz = truth.shape
    for x in range(nx):
        for y in range(ny):
            for z in range(nz):
                if not (mask[x, y, z] and _STATIC[truth[x, y, z]]):
                    continue
                a = move[0, 0] * (x + 0.5) + move[0, 1] * (y + 0.5) + move[0, 2] * (z + 0.5) + move[0, 3]
                b = move[1, 0] * (x + 0.5) + move[1, 1] * (y + 0.5) + move[1, 2] * (z + 0.5) + move[1, 3]
                c = move[2, 0] * (x + 0.5) + move[2, 1] * (y + 0.5) + move[2, 2] * (z + 0.5) + move[2, 3]
                if not (0 <= a < nx and 0 <= b < ny and 0 <= c < nz):
                    continue
                old = int(a), int(b), int(c)
                if old_mask[old] and old_truth[old] == truth[x, y, z]:
                    flipped = (old_prediction[old] == FREE) != (prediction[x, y, z] == FREE)
                    counts[int(truth[x, y, z] != FREE), int(flipped)] += 1
    return counts
