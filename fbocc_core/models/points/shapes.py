"""The shape of the points in and around each voxel: what tells a fence from a hedge."""

import math

import numpy as np

from fbocc_core.classes import STATE_FREE, STATE_OCCUPIED
from fbocc_core.kernel import inlined, kernel
from fbocc_core.models.points.moments import COUNT, HIGH, INTENSITY, LOW, XX, XY, XZ, YY, YZ, ZZ, X, Y, Z

OWN_FEATURES, NEIGHBOUR_FEATURES, STATE_FEATURES = 12, 7, 8
_NOISE = 1e-4  # square voxels: a variance below it is rounding


@inlined
def unravel(voxel: int, ny: int, nz: int) -> tuple[int, int, int]:
    column, layer = divmod(np.int32(voxel), np.int32(nz))  # 32 bits divide faster
    x, y = divmod(column, np.int32(ny))
    return int(x), int(y), int(layer)


@inlined
def axes(xx: float, xy: float, yy: float) -> tuple[float, float]:
    """The spread along and across a shape that is seen from above."""
    mean, difference = (xx + yy) / 2, math.sqrt((xx - yy) ** 2 / 4 + xy * xy)
    return math.sqrt(max(mean + difference, 0)), math.sqrt(max(mean - difference, 0))


@inlined
def _plane(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float) -> tuple[float, float, float]:
    """A covariance's middle and least spread, and how level its plane is. Invariants replace eigenvalues."""
    xx, yy, zz = max(xx, 0) + _NOISE, max(yy, 0) + _NOISE, max(zz, 0) + _NOISE
    level = xx * yy - xy * xy
    minors = max(level + xx * zz - xz * xz + yy * zz - yz * yz, _NOISE**2)
    volume = zz * level - xx * yz * yz - yy * xz * xz + 2 * xy * xz * yz
    return (
        math.sqrt(minors / (xx + yy + zz)),
        math.sqrt(max(volume, 0) / minors),
        min(max(level / minors, 0), 1),
    )


@kernel
def describe_own(rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        count, low, high, xx, xy, yy = (
            rows[i, COUNT],
            rows[i, LOW],
            rows[i, HIGH],
            rows[i, XX],
            rows[i, XY],
            rows[i, YY],
        )
        length, width = axes(xx, xy, yy)
        thickness = _plane(xx, xy, rows[i, XZ], yy, rows[i, YZ], rows[i, ZZ])[1]
        values = (
            0.7 + 0.3 * math.log(count), 2.0 * rows[i, Z] - 1, 2.0 * high - 1, 2.0 * (high - low),
            2.0 * low - 1, 3 * max(rows[i, ZZ], 0.0) ** 0.25, 4 * length, 3 * math.sqrt(width),
            5 * math.sqrt(thickness) - 0.3, 2.0 * rows[i, X] - 1, 2.0 * rows[i, Y] - 1,
            1.0 * rows[i, INTENSITY],
        )  # fmt: skip
        for k in range(OWN_FEATURES):
            out[i, k] = values[k]


@kernel
def describe_neighbours(voxels: np.ndarray, rows: np.ndarray, slots: np.ndarray, out: np.ndarray) -> None:
    """Over 3 x 3 x 3 voxels. Each counts once, so that a lidar's density matters little."""
    nx, ny, nz = slots.shape
    for i, voxel in enumerate(voxels):
        own_x, own_y, layer = unravel(voxel, ny, nz)
        n = x = y = z = xx = xy = xz = yy = yz = zz = 0.0
        for a in range(max(own_x - 1, 0), min(own_x + 2, nx)):
            for b in range(max(own_y - 1, 0), min(own_y + 2, ny)):
                for c in range(max(layer - 1, 0), min(layer + 2, nz)):
                    slot = slots[np.uint32(a), np.uint32(b), np.uint32(c)]
                    if slot:
                        j = np.uint32(slot - 1)
                        u, v, w = a - own_x + rows[j, X], b - own_y + rows[j, Y], c - layer + rows[j, Z]
                        n, x, y, z = n + 1, x + u, y + v, z + w
                        xx, xy, xz = (
                            xx + u * u + rows[j, XX],
                            xy + u * v + rows[j, XY],
                            xz + u * w + rows[j, XZ],
                        )
                        yy, yz, zz = (
                            yy + v * v + rows[j, YY],
                            yz + v * w + rows[j, YZ],
                            zz + w * w + rows[j, ZZ],
                        )
        x, y, z = x / n, y / n, z / n
        xx, xy, yy, zz = xx / n - x * x, xy / n - x * y, yy / n - y * y, zz / n - z * z
        breadth, thickness, level = _plane(xx, xy, xz / n - x * z, yy, yz / n - y * z, zz)
        length, width = axes(xx, xy, yy)
        values = (
            math.sqrt(n) / 2 - 1, 2 * length - 1, 3 * math.sqrt(width) - 1.5, 3 * breadth - 1,
            5 * math.sqrt(thickness) - 1.5, 2 * level - 1, 3 * math.sqrt(math.sqrt(max(zz, 0))) - 1.5,
        )  # fmt: skip
        for k in range(NEIGHBOUR_FEATURES):
            out[i, k] = values[k]


@kernel
def describe_states(voxels: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
    """What all scans so far have measured in the three voxels above and below, and in the ring around."""
    nx, ny, nz = state.shape
    for i, voxel in enumerate(voxels):
        x, y, layer = unravel(voxel, ny, nz)
        for k, step in enumerate((-3, -2, -1, 1, 2, 3)):
            there = state[x, y, min(max(layer + step, 0), nz - 1)]
            out[i, k] = (0 <= layer + step < nz) * (int(there == STATE_OCCUPIED) - int(there == STATE_FREE))
        free = occupied = 0
        for a in range(max(x - 1, 0), min(x + 2, nx)):
            for b in range(max(y - 1, 0), min(y + 2, ny)):
                there = state[np.uint32(a), np.uint32(b), np.uint32(layer)]
                free, occupied = free + (there == STATE_FREE), occupied + (there == STATE_OCCUPIED)
        out[i, 6], out[i, 7] = free / 3 - 1, occupied / 3 - 1.5
