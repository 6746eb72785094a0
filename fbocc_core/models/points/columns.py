"""The ground in each column, across voxel boundaries, since kerbs and grass are centimetres high."""

import math

import numpy as np

from fbocc_core.kernel import inlined, kernel
from fbocc_core.models.points.moments import COUNT, HIGH, LOW, ZZ, Z

COLUMN_FEATURES = 12
SURFACE = 5  # the features from here on are the lowest surface's shape


@kernel
def lowest_points(voxels: np.ndarray, rows: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    """Infinite in an empty column. In voxels, as are all heights here."""
    nx, ny, nz = shape
    lowest = np.full(nx * ny, np.inf, np.float32)
    for i, voxel in enumerate(voxels):
        lowest[voxel // nz] = min(lowest[voxel // nz], voxel % nz + rows[i, LOW])
    return lowest.reshape(nx, ny)


@kernel
def describe_columns(
    voxels: np.ndarray, rows: np.ndarray, lowest: np.ndarray, corner: np.ndarray, nz: int
) -> np.ndarray:
    """`corner` is the grid's, in voxels."""
    (nx, ny), level = lowest.shape, lowest.copy().reshape(-1)
    sums = np.zeros(
        (nx * ny, 5), np.float32
    )  # the lowest surface's count, height, square and top; the summit
    for i, voxel in enumerate(voxels):
        column, layer = divmod(voxel, nz)
        base, count = layer - level[column], rows[i, COUNT]
        sums[column, 4] = max(sums[column, 4], base + rows[i, HIGH])
        if base + rows[i, LOW] < 0.5:
            height = base + rows[i, Z]
            sums[column, 0] += count
            sums[column, 1] += count * height
            sums[column, 2] += count * (height * height + rows[i, ZZ])
            sums[column, 3] = max(sums[column, 3], base + rows[i, HIGH])
    for column in range(nx * ny):
        level[column] += sums[column, 1] / max(sums[column, 0], np.float32(1))
    levels, features = level.reshape(nx, ny), np.zeros((nx, ny, COLUMN_FEATURES), np.float32)
    for i in range(nx):
        for j in range(ny):
            x, y, own = np.float32(corner[0] + i + 0.5), np.float32(corner[1] + j + 0.5), i * ny + j
            distance = np.sqrt(x * x + y * y) + np.float32(1)
            features[i, j, 0] = distance * np.float32(0.02) - 1
            features[i, j, 1], features[i, j, 2] = x / distance, y / distance
            count = sums[own, 0]
            if count:
                spread = math.sqrt(max(sums[own, 2] / count - (sums[own, 1] / count) ** 2, 0))
                features[i, j, 3], features[i, j, 4] = 1, (level[own] + corner[2]) / 3
                features[i, j, 5], features[i, j, 6] = 4 * math.sqrt(spread), 2 * min(sums[own, 3], 1)
                features[i, j, 7] = sums[own, 4] / 5
                features[i, j, 8], features[i, j, 9] = _steps(levels, i, j, 1, 1)
                features[i, j, 10], features[i, j, 11] = _steps(levels, i, j, 6, 2)
    return features


@inlined
def squash(value: float) -> float:
    """Like tanh, and quicker."""
    return value / math.sqrt(1 + value * value)


@kernel
def _steps(level: np.ndarray, i: int, j: int, reach: int, stride: int) -> tuple[float, float]:
    """How far a surface lies above its neighbours of about the same height, and how much they differ."""
    total, absolute, count, own = np.float32(0), np.float32(0), 0, level[i, j]
    for a in range(max(i - reach, 0), min(i + reach + 1, level.shape[0]), stride):
        for b in range(max(j - reach, 0), min(j + reach + 1, level.shape[1]), stride):
            step = own - level[np.uint32(a), np.uint32(b)]
            alike = abs(step) < np.float32(0.9)
            step = step if alike else np.float32(0)
            total, absolute, count = total + step, absolute + abs(step), count + alike
    return 1.5 * squash(10 * float(total) / max(count, 1)), 3 * math.sqrt(absolute / max(count, 1))
