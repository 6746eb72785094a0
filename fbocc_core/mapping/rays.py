"""Exact ray casting through a voxel grid."""

import numpy as np

from fbocc_core.geometry.grid import Grid
from fbocc_core.mapping.kernel import inlined, kernel

_INSET = 1e-6  # voxels; rays are clipped this far inside the grid, so that rounding never steps outside


def merge_rays(grid: Grid, origin: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of one point for each voxel that is hit, and of one for each voxel by which rays leave."""
    return _merge(points, _in_voxels(grid, origin), np.array(grid.origin, float), grid.voxel_size, grid.shape)


def cast_rays(grid: Grid, origin: np.ndarray, ends: np.ndarray, crossed: np.ndarray) -> None:
    """Set `crossed` (uint8, the grid's shape) to 1 in each voxel that a ray touches, its last included.

    The origin and the ends (n, 3) may lie outside the grid.
    """
    _cast(_in_voxels(grid, origin), _in_voxels(grid, ends), grid.shape, crossed.reshape(-1))


def _in_voxels(grid: Grid, points: np.ndarray) -> np.ndarray:
    return (points - np.array(grid.origin, float)) / grid.voxel_size


@inlined
def _clip_axis(start: float, delta: float, size: int, enter: float, leave: float) -> tuple[float, float]:
    if delta == 0:
        return (enter, leave) if 0 <= start < size else (1.0, 0.0)
    low, high = (_INSET - start) / delta, (size - _INSET - start) / delta
    return max(enter, min(low, high)), min(leave, max(low, high))


@inlined
def _clip(start: np.ndarray, dx: float, dy: float, dz: float, shape: tuple) -> tuple[float, float]:
    """The fractions of the ray at which it enters and leaves the grid. It misses unless enter <= leave."""
    enter, leave = _clip_axis(start[0], dx, shape[0], 0.0, 1.0)
    enter, leave = _clip_axis(start[1], dy, shape[1], enter, leave)
    return _clip_axis(start[2], dz, shape[2], enter, leave)


@kernel
def _merge(
    points: np.ndarray, start: np.ndarray, corner: np.ndarray, size: float, shape: tuple
) -> tuple[np.ndarray, np.ndarray]:
    nx, ny, nz = shape
    taken = np.zeros(nx * ny * nz, np.uint8)  # bit 1: by a hit, bit 2: by a leaving ray
    hits, leaving = np.empty(len(points), np.int32), np.empty(len(points), np.int32)
    hit_count = leaving_count = 0
    for i in range(len(points)):
        x = (points[i, 0] - corner[0]) / size
        y = (points[i, 1] - corner[1]) / size
        z = (points[i, 2] - corner[2]) / size
        if 0 <= x < nx and 0 <= y < ny and 0 <= z < nz:
            voxel = np.uint64((int(x) * ny + int(y)) * nz + int(z))
            hits[hit_count] = i
            hit_count += 1 - (taken[voxel] & 1)
            taken[voxel] |= 1
            continue
        dx, dy, dz = x - start[0], y - start[1], z - start[2]
        enter, leave = _clip(start, dx, dy, dz, shape)
        if enter <= leave and np.isfinite(dx + dy + dz):
            x, y, z = start[0] + leave * dx, start[1] + leave * dy, start[2] + leave * dz
            voxel = np.uint64((int(x) * ny + int(y)) * nz + int(z))
            leaving[leaving_count] = i
            leaving_count += 1 - (taken[voxel] >> 1)
            taken[voxel] |= 2
    return hits[:hit_count], leaving[:leaving_count]


@inlined
def _walk_axis(start: float, delta: float, enter: float) -> tuple[int, int, float, float]:
    """The first cell, the direction, the fraction at which the ray leaves that cell, and a cell's share."""
    cell = int(start + enter * delta)
    if delta == 0:
        return cell, 0, np.inf, 0.0
    return cell, 1 if delta > 0 else -1, (cell + (delta > 0) - start) / delta, 1 / abs(delta)


@kernel
def _cast(start: np.ndarray, ends: np.ndarray, shape: tuple, crossed: np.ndarray) -> None:
    """Amanatides and Woo's traversal."""
    _, ny, nz = shape
    for ray in range(len(ends)):
        dx, dy, dz = ends[ray, 0] - start[0], ends[ray, 1] - start[1], ends[ray, 2] - start[2]
        enter, leave = _clip(start, dx, dy, dz, shape)
        if not (enter <= leave and np.isfinite(dx + dy + dz)):
            continue
        i, step_x, next_x, each_x = _walk_axis(start[0], dx, enter)
        j, step_y, next_y, each_y = _walk_axis(start[1], dy, enter)
        k, step_z, next_z, each_z = _walk_axis(start[2], dz, enter)
        voxel, step_x, step_y = (i * ny + j) * nz + k, step_x * ny * nz, step_y * nz
        while True:  # one layer at a time, since rays seldom change layer
            crossed[np.uint64(voxel)] = 1
            until = min(next_z, leave)
            while min(next_x, next_y) < until:
                along_x = next_x < next_y
                voxel += step_x if along_x else step_y
                next_x += each_x if along_x else 0.0
                next_y += 0.0 if along_x else each_y
                crossed[np.uint64(voxel)] = 1
            if next_z >= leave:
                break
            voxel += step_z
            next_z += each_z
