"""How high each voxel is over the ground, and the size of the standing thing that it belongs to."""

import math

import cv2
import numpy as np

from fbocc_core.kernel import kernel
from fbocc_core.models.points.columns import squash
from fbocc_core.models.points.moments import HIGH, LOW, XX, XY, YY, Moments, X, Y, Z
from fbocc_core.models.points.shapes import axes, unravel

CLUMP_FEATURES = 11
_STANDING = (0.8, 5.5)  # voxels over the ground: above kerbs, and below most crowns


def describe_clumps(moments: Moments, lowest: np.ndarray, corner: np.ndarray, out: np.ndarray) -> None:
    """A clump is a group of touching columns that hold something at a person's height."""
    near, wide = (cv2.erode(lowest, np.ones((side, side), np.uint8)) for side in (7, 19))
    voxels, rows, nz = moments.voxels, moments.rows, moments.slots.shape[2]
    standing = _standing(voxels, rows, near.reshape(-1), nz).reshape(lowest.shape)
    count, clumps = cv2.connectedComponents(standing)
    _describe(voxels, rows, near, wide, clumps, count, corner, nz, out)


@kernel
def _standing(voxels: np.ndarray, rows: np.ndarray, ground: np.ndarray, nz: int) -> np.ndarray:
    standing = np.zeros(len(ground), np.uint8)
    for i, voxel in enumerate(voxels):
        base = voxel % nz - ground[voxel // nz]
        standing[voxel // nz] |= base + rows[i, HIGH] > _STANDING[0] and base + rows[i, LOW] < _STANDING[1]
    return standing


@kernel
def _describe(
    voxels: np.ndarray,
    rows: np.ndarray,
    near: np.ndarray,
    wide: np.ndarray,
    clumps: np.ndarray,
    count: int,
    corner: np.ndarray,
    nz: int,
    out: np.ndarray,
) -> None:
    sums, sizes = np.zeros((count, 8)), np.zeros((count, 6), np.float32)  # clump 0 is none
    for i, voxel in enumerate(voxels):
        a, b, layer = unravel(voxel, near.shape[1], nz)
        x, y, z, top = a + rows[i, X], b + rows[i, Y], layer + rows[i, Z], layer + rows[i, HIGH] - near[a, b]
        out[i, 0], out[i, 1] = (
            (z + corner[2]) / 5 - 0.5,
            math.log(1 + math.hypot(x + corner[0], y + corner[1])) - 3.5,
        )
        out[i, 2], out[i, 3] = squash(top), 2 * squash((z - near[a, b]) / 5) - 0.5
        out[i, 4] = 2 * squash((z - wide[a, b]) / 5) - 0.5
        clump = clumps[a, b]
        if clump and top > _STANDING[0]:
            sums[clump, 7] = max(sums[clump, 7], top)
            if top < _STANDING[1] + 1:
                values = (1.0, x, y, x * x + rows[i, XX], x * y + rows[i, XY], y * y + rows[i, YY], top)
                for k in range(7):
                    sums[clump, k] += values[k]
    for clump in range(1, count):
        n = max(sums[clump, 0], 1)
        x, y = sums[clump, 1] / n, sums[clump, 2] / n
        length, width = axes(
            sums[clump, 3] / n - x * x, sums[clump, 4] / n - x * y, sums[clump, 5] / n - y * y
        )
        sizes[clump] = (
            1.0, 0.7 * math.log(min(length, 20) + 0.1), 0.7 * math.log(min(width, 10) + 0.1),
            0.4 * math.log(min(n, 500)) - 1, 3 * squash(sums[clump, 7] / 8) - 1.5,
            sums[clump, 6] / n / 2 - 1.5,
        )  # fmt: skip
    for i, voxel in enumerate(voxels):
        clump = clumps.flat[voxel // nz]
        for k in range(6):
            out[i, 5 + k] = sizes[clump, k]
