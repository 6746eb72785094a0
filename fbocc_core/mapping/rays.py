"""Exact ray casting through a voxel grid."""

import numpy as np

from fbocc_core.geometry.grid import Grid
from fbocc_core.kernel import inlined, kernel

_INSET = 1e-6  # voxels; rays are clipped this far inside the grid, so that rounding never steps outside
_FRACTION = 40  # bits after the point in integer coordinates
_ONE = 1 << _FRACTION


def merge_rays(grid: Grid, origin: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thin a scan to its rays and its hits.

    The rays are one point for each voxel that is hit, and one for each voxel by which rays leave the grid.
    The hits are one point for each `quarter` of a voxel.
    """
    corner = np.array(grid.origin, float)
    rays, hits = _merge(points, _in_voxels(grid, origin), corner, grid.voxel_size, grid.shape)
    return points.take(rays, axis=0), points.take(hits, axis=0)


def cast_rays(grid: Grid, origin: np.ndarray, ends: np.ndarray, crossed: np.ndarray) -> None:
    """Set `crossed` (uint8, the grid's shape) to 1 in each voxel that a ray touches, its last included.

    The origin and the ends (n, 3) may lie outside the grid.
    """
    _cast(_in_voxels(grid, origin), _in_voxels(grid, ends), grid.shape, crossed.reshape(-1))


def _in_voxels(grid: Grid, points: np.ndarray) -> np.ndarray:
    return (points - np.array(grid.origin, float)) / grid.voxel_size


@inlined
def place(points: np.ndarray, i: int, corner: np.ndarray, size: float) -> tuple[float, float, float]:
    """A point in voxel units, rounded exactly as by Grid.locate."""
    x, y, z = points[i, 0] - corner[0], points[i, 1] - corner[1], points[i, 2] - corner[2]
    return x / size, y / size, z / size


@inlined
def quarter(x: float, y: float) -> int:
    """One of four bits, for the quarter of its voxel, seen from above, that a place in voxel units is in."""
    return 1 << ((int(2 * x) & 1) * 2 + (int(2 * y) & 1))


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
    taken = np.zeros(nx * ny * nz, np.uint8)  # a bit for each quarter that is hit; 16 for a leaving ray
    rays, hits = np.empty(len(points), np.int32), np.empty(len(points), np.int32)
    ray_count = hit_count = 0
    for i in range(len(points)):
        x, y, z = place(points, i, corner, size)
        if 0 <= x < nx and 0 <= y < ny and 0 <= z < nz:
            voxel = np.uint64((int(x) * ny + int(y)) * nz + int(z))
            rays[ray_count] = hits[hit_count] = i
            ray_count += taken[voxel] & 15 == 0
            hit_count += taken[voxel] & quarter(x, y) == 0
            taken[voxel] |= quarter(x, y)
            continue
        dx, dy, dz = x - start[0], y - start[1], z - start[2]
        enter, leave = _clip(start, dx, dy, dz, shape)
        if enter <= leave and np.isfinite(dx + dy + dz):
            x, y, z = start[0] + leave * dx, start[1] + leave * dy, start[2] + leave * dz
            voxel = np.uint64((int(x) * ny + int(y)) * nz + int(z))
            rays[ray_count] = i
            ray_count += taken[voxel] & 16 == 0
            taken[voxel] |= 16
    return rays[:ray_count], hits[:hit_count]


@kernel
def _cast(start: np.ndarray, ends: np.ndarray, shape: tuple, crossed: np.ndarray) -> None:
    """Cut each ray where it changes layer, which it seldom does, and draw the pieces as plane lines."""
    _, ny, nz = shape
    for ray in range(len(ends)):
        dx, dy, dz = ends[ray, 0] - start[0], ends[ray, 1] - start[1], ends[ray, 2] - start[2]
        enter, leave = _clip(start, dx, dy, dz, shape)
        if not (enter <= leave and np.isfinite(dx + dy + dz)):
            continue
        if abs(dx) >= abs(dy):  # u is the axis along which the ray moves fastest
            u, du, u_stride, v, dv, v_stride = start[0], dx, ny * nz, start[1], dy, nz
        else:
            u, du, u_stride, v, dv, v_stride = start[1], dy, nz, start[0], dx, ny * nz
        slope = dv / du if du else 0.0
        first, last, up = int(start[2] + enter * dz), int(start[2] + leave * dz), dz > 0
        for layer in range(first, last + (1 if up else -1), 1 if up else -1):
            until = leave if layer == last else min(max((layer + up - start[2]) / dz, enter), leave)
            a, b = (enter, until) if du > 0 else (until, enter)
            u0, v0, u1, v1 = u + a * du, v + a * dv, int(u + b * du), int(v + b * dv)
            row = int(u0) * u_stride + layer
            crossed[np.uint64(row + int(v0) * v_stride)] = 1
            crossed[np.uint64(u1 * u_stride + layer + v1 * v_stride)] = 1
            # At each border along u, the ray touches the voxel on either side.
            fixed, step = int((v0 + (int(u0) + 1 - u0) * slope) * _ONE), int(slope * _ONE)
            for _ in range(u1 - int(u0)):
                voxel = row + (fixed >> _FRACTION) * v_stride
                crossed[np.uint64(voxel)] = crossed[np.uint64(voxel + u_stride)] = 1
                row += u_stride
                fixed += step
            enter = until
