"""What the network is told of the lidar's points, by voxel and by column."""

import math
from typing import NamedTuple

import numba
import numpy as np

from fbocc_core.geometry.grid import Grid
from fbocc_core.result import Scan

VOXEL_FEATURES = 10
STEM_FEATURES = 5  # the first of those, which go through the convolutions; the class head gets all
COLUMN_FEATURES = 12


class PointFeatures(NamedTuple):
    voxels: np.ndarray  # (n,) flat indices of the voxels with points
    features: np.ndarray  # (n, VOXEL_FEATURES)
    centroids: np.ndarray  # (n, 3) metres
    columns: np.ndarray  # (x, y, COLUMN_FEATURES)


def point_features(scans: tuple[Scan, ...], grid: Grid, use_intensity: bool) -> PointFeatures:
    points = np.concatenate([np.zeros((0, 3), np.float32), *(scan.points for scan in scans)])
    intensity = np.concatenate(
        [np.zeros(0, np.float32), *(_intensity(scan) for scan in scans if use_intensity)]
    )
    corner = np.array(grid.origin, np.float64)
    voxels, moments = _moments(points, intensity, corner, grid.voxel_size, grid.shape)
    features, centroids = _describe_voxels(voxels, moments, corner, grid.voxel_size, grid.shape)
    return PointFeatures(
        voxels, features, centroids, _describe_columns(voxels, moments, corner, grid.voxel_size, grid.shape)
    )


def _intensity(scan: Scan) -> np.ndarray:
    """Relative to the scan's mean, since every driver has its own scale."""
    if scan.intensity is None:
        return np.zeros(len(scan.points), np.float32)
    return np.log1p(np.maximum(scan.intensity, 0) / max(float(scan.intensity.mean()), 1e-6), dtype=np.float32)


_COUNT, _X, _Y, _Z, _ACROSS2, _Z2, _LOW, _HIGH, _INTENSITY = range(9)


@numba.njit(cache=True, nogil=True)
def _moments(
    points: np.ndarray, intensity: np.ndarray, corner: np.ndarray, size: float, shape: tuple[int, int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Sums over each voxel's points, whose coordinates run from 0 to 1 inside it."""
    nx, ny, nz = shape
    slots = np.zeros(nx * ny * nz, np.int32)
    voxels, moments, used = np.empty(len(points), np.int64), np.empty((len(points), 9), np.float32), 0
    for i in range(len(points)):
        x, y, z = (
            (points[i, 0] - corner[0]) / size,
            (points[i, 1] - corner[1]) / size,
            (points[i, 2] - corner[2]) / size,
        )
        if not (0 <= x < nx and 0 <= y < ny and 0 <= z < nz):
            continue
        voxel = (int(x) * ny + int(y)) * nz + int(z)
        x, y, z = x - int(x), y - int(y), z - int(z)
        if not slots[voxel]:
            voxels[used], moments[used], moments[used, _LOW] = voxel, 0, 1
            used += 1
            slots[voxel] = used
        slot = slots[voxel] - 1
        moments[slot, _COUNT] += 1
        moments[slot, _X] += x
        moments[slot, _Y] += y
        moments[slot, _Z] += z
        moments[slot, _ACROSS2] += x * x + y * y
        moments[slot, _Z2] += z * z
        moments[slot, _LOW], moments[slot, _HIGH] = min(moments[slot, _LOW], z), max(moments[slot, _HIGH], z)
        if len(intensity):
            moments[slot, _INTENSITY] += intensity[i]
    return voxels[:used], moments[:used]


@numba.njit(cache=True, nogil=True)
def _describe_voxels(
    voxels: np.ndarray, moments: np.ndarray, corner: np.ndarray, size: float, shape: tuple[int, int, int]
) -> tuple[np.ndarray, np.ndarray]:
    features, centroids = (
        np.empty((len(voxels), VOXEL_FEATURES), np.float32),
        np.empty((len(voxels), 3), np.float32),
    )
    for i, voxel in enumerate(voxels):
        count, low, high = moments[i, _COUNT], moments[i, _LOW], moments[i, _HIGH]
        x, y, z = moments[i, _X] / count, moments[i, _Y] / count, moments[i, _Z] / count
        across = math.sqrt(max(moments[i, _ACROSS2] / count - x * x - y * y, 0))
        upward = math.sqrt(max(moments[i, _Z2] / count - z * z, 0))
        features[i] = (
            0.7 + 0.3 * math.log(count), 2 * z - 1, 2 * high - 1, 2 * (high - low), 3 * across,
            2 * x - 1, 2 * y - 1, 2 * low - 1, 3 * math.sqrt(upward),
            np.float64(moments[i, _INTENSITY] / count),
        )  # fmt: skip
        column, layer = divmod(voxel, shape[2])
        centroids[i, 0] = corner[0] + size * (column // shape[1] + x)
        centroids[i, 1] = corner[1] + size * (column % shape[1] + y)
        centroids[i, 2] = corner[2] + size * (layer + z)
    return features, centroids


@numba.njit(cache=True, nogil=True)
def _describe_columns(
    voxels: np.ndarray, moments: np.ndarray, corner: np.ndarray, size: float, shape: tuple[int, int, int]
) -> np.ndarray:
    """Kerbs and grass are centimetres high, so the lowest surface is described across voxel boundaries."""
    nx, ny, nz = shape
    lowest = np.full(nx * ny, np.inf, np.float32)  # in voxels, as are all heights here
    for i, voxel in enumerate(voxels):
        lowest[voxel // nz] = min(lowest[voxel // nz], voxel % nz + moments[i, _LOW])
    sums = np.zeros(
        (nx * ny, 5)
    )  # of the lowest surface: count, height, its square, top; and the column's top
    for i, voxel in enumerate(voxels):
        column, layer = divmod(voxel, nz)
        base, count = layer - lowest[column], moments[i, _COUNT]
        sums[column, 4] = max(sums[column, 4], base + moments[i, _HIGH])
        if base + moments[i, _LOW] < 0.5:
            sums[column, 0] += count
            sums[column, 1] += moments[i, _Z] + count * base
            sums[column, 2] += moments[i, _Z2] + 2 * base * moments[i, _Z] + count * base * base
            sums[column, 3] = max(sums[column, 3], base + moments[i, _HIGH])
    level = (lowest + sums[:, 1] / np.maximum(sums[:, 0], 1)).reshape(nx, ny)
    columns = np.zeros((nx, ny, COLUMN_FEATURES), np.float32)
    for i in range(nx):
        for j in range(ny):
            x, y = corner[0] + size * (i + 0.5), corner[1] + size * (j + 0.5)
            distance = math.sqrt(x * x + y * y) + size
            columns[i, j, 0], columns[i, j, 1], columns[i, j, 2] = (
                distance / size / 50 - 1,
                x / distance,
                y / distance,
            )
            count, height, square, top, summit = sums[i * ny + j]
            if count:
                spread = math.sqrt(max(square / count - (height / count) ** 2, 0))
                columns[i, j, 3], columns[i, j, 4] = 1, (level[i, j] + corner[2] / size) / 3
                columns[i, j, 5], columns[i, j, 6], columns[i, j, 7] = (
                    4 * math.sqrt(spread),
                    2 * min(top, 1),
                    summit / 5,
                )
                columns[i, j, 8], columns[i, j, 9] = _steps(level, i, j, 1, 1)
                columns[i, j, 10], columns[i, j, 11] = _steps(level, i, j, 6, 2)
    return columns


@numba.njit(cache=True, nogil=True)
def _steps(level: np.ndarray, i: int, j: int, reach: int, stride: int) -> tuple[float, float]:
    """How far a surface lies above its neighbours of about the same height, and how much they differ."""
    total, absolute, count = 0.0, 0.0, 0
    for a in range(max(i - reach, 0), min(i + reach + 1, level.shape[0]), stride):
        for b in range(max(j - reach, 0), min(j + reach + 1, level.shape[1]), stride):
            step = level[i, j] - level[a, b]
            if abs(step) < 0.9:
                total, absolute, count = total + step, absolute + abs(step), count + 1
    return math.tanh(10 * total / max(count, 1)) * 1.5, 3 * math.sqrt(absolute / max(count, 1))
