"""Sums over each voxel's points, from which every feature is worked out."""

from typing import NamedTuple

import numpy as np

from fbocc_core.geometry.grid import Grid
from fbocc_core.kernel import kernel
from fbocc_core.result import Scan

# A row of means, in coordinates that run from 0 to 1 inside the voxel. XX to ZZ are about the centroid.
COUNT, X, Y, Z, XX, XY, XZ, YY, YZ, ZZ, INTENSITY, LOW, HIGH = range(13)


class Moments(NamedTuple):
    voxels: np.ndarray  # (n,) rising flat indices of the voxels with points
    rows: np.ndarray  # float32 (n, 13)
    slots: np.ndarray  # int32, the grid's shape: one more than each voxel's row, or 0


def moments(scans: tuple[Scan, ...], grid: Grid, use_intensity: bool) -> Moments:
    points = np.concatenate([np.zeros((0, 3), np.float32), *(scan.points for scan in scans)])
    intensity = np.concatenate(
        [np.zeros(0, np.float32), *(_intensity(scan) for scan in scans if use_intensity)]
    )
    slots = np.zeros(grid.shape, np.int32)
    voxels, rows = _moments(points, intensity, np.array(grid.origin, float), grid.voxel_size, slots)
    order = voxels.argsort()
    slots.reshape(-1)[voxels[order]] = np.arange(1, len(order) + 1)
    return Moments(voxels[order], rows.take(order, axis=0), slots)


def _intensity(scan: Scan) -> np.ndarray:
    """Relative to the scan's mean, since every driver has its own scale."""
    if scan.intensity is None or not len(scan.intensity):
        return np.zeros(len(scan.points), np.float32)
    return np.log1p(np.maximum(scan.intensity, 0) / max(float(scan.intensity.mean()), 1e-6), dtype=np.float32)


@kernel
def _moments(
    points: np.ndarray, intensity: np.ndarray, corner: np.ndarray, size: float, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    (nx, ny, nz), flat = slots.shape, slots.reshape(-1)
    voxels, rows, used = np.empty(len(points), np.int64), np.empty((len(points), 13), np.float32), 0
    for i in range(len(points)):
        a, b = (points[i, 0] - corner[0]) / size, (points[i, 1] - corner[1]) / size
        c = (points[i, 2] - corner[2]) / size
        if not (0 <= a < nx and 0 <= b < ny and 0 <= c < nz):
            continue
        voxel = np.uint64((int(a) * ny + int(b)) * nz + int(c))
        x, y, z = np.float32(a - int(a)), np.float32(b - int(b)), np.float32(c - int(c))
        if not flat[voxel]:
            voxels[used], rows[used], rows[used, LOW] = voxel, 0, 1
            used += 1
            flat[voxel] = used
        row = np.uint64(flat[voxel] - 1)
        for k, value in enumerate((np.float32(1), x, y, z, x * x, x * y, x * z, y * y, y * z, z * z)):
            rows[row, k] += value
        rows[row, LOW], rows[row, HIGH] = min(rows[row, LOW], z), max(rows[row, HIGH], z)
        if len(intensity):
            rows[row, INTENSITY] += intensity[i]
    for i in range(used):
        for k in range(X, LOW):
            rows[i, k] /= rows[i, COUNT]
        x, y, z = rows[i, X], rows[i, Y], rows[i, Z]
        for k, value in enumerate((x * x, x * y, x * z, y * y, y * z, z * z)):
            rows[i, XX + k] -= value
    return voxels[:used], rows[:used]
