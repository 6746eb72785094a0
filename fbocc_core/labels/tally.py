"""How thoroughly rays have searched each voxel, and what they hit there.

A ray that crosses a voxel may have passed beside a leaf, a pole or the corner of a wall in it. So the nearer
a voxel is to a surface, the more rays it takes to call it free.
"""

import numpy as np

from fbocc_core.classes import STATE_FREE, STATE_OCCUPIED, STATE_UNKNOWN
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.resample import index_from_metres
from fbocc_core.kernel import apply, kernel

_STRIDE = 0.5  # voxels between two samples on a ray
_RANGE_NOISE = 0.05  # metres
_EIGHTHS, _SAMPLE = 0xFF, 0x100  # a search is a bit for each eighth that was sampled, and above them a count
_MOST = 0xFF00
_SHALLOW, _FIRM = 1, 2  # whether a voxel's returns are within the noise of its faces
_LEAST_SAMPLES = 3  # in a free voxel: more than one ray
_SAMPLES_PER_HIT = 14  # and so many for each occupied neighbour


class Tally:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.search = np.zeros(grid.shape, np.uint16)
        self.hits = np.zeros(grid.shape, np.uint8)
        self._index_from_ego = index_from_metres(grid)

    def cast(self, ego_from_points: np.ndarray, origin: np.ndarray, ends: np.ndarray) -> None:
        _search(self._index_from_ego @ ego_from_points, origin, ends, self.search)

    def hit(self, motions: np.ndarray, taken: np.ndarray, points: np.ndarray, exact: bool) -> np.ndarray:
        """Move each point by the motion that it takes, or by none for -1. Returns its voxel, or -1."""
        margin = -1.0 if exact else min(_RANGE_NOISE / self.grid.voxel_size, 0.125)
        return _hit(self._index_from_ego @ motions, taken, points, margin, self.hits)

    def verdicts(self) -> np.ndarray:
        """STATE_* of each voxel."""
        return _verdicts(self.search, self.hits)


@kernel
def _search(index_from_points: np.ndarray, origin: np.ndarray, ends: np.ndarray, search: np.ndarray) -> None:
    start = apply(index_from_points, origin[0], origin[1], origin[2])
    flat, (_, ny, nz) = search.reshape(-1), search.shape
    for ray in range(len(ends)):
        end = apply(index_from_points, ends[ray, 0], ends[ray, 1], ends[ray, 2])
        way = end[0] - start[0], end[1] - start[1], end[2] - start[2]
        length = np.sqrt(way[0] ** 2 + way[1] ** 2 + way[2] ** 2)
        enter, leave = 0.0, 1 - _STRIDE / length  # short of the surface
        for axis in range(3):
            pace = way[axis] + 1e-12
            low, high = (1e-3 - start[axis]) / pace, (search.shape[axis] - 1e-3 - start[axis]) / pace
            enter, leave = max(enter, min(low, high)), min(leave, max(low, high))
        step = _STRIDE / length
        enter += step * (ray * 0.618 % 1)  # or all rays would sample the same spheres around the lidar
        if not enter < leave:
            continue
        # Integers with 32 bits after the point, of which the first tells the half.
        x, y, z = [int((start[axis] + enter * way[axis]) * 2**32) for axis in range(3)]
        dx, dy, dz = int(step * way[0] * 2**32), int(step * way[1] * 2**32), int(step * way[2] * 2**32)
        for _ in range(int((leave - enter) / step) + 1):
            voxel = np.uint64(((x >> 32) * ny + (y >> 32)) * nz + (z >> 32))
            found = flat[voxel] | 1 << ((x >> 29 & 4) | (y >> 30 & 2) | (z >> 31 & 1))
            flat[voxel] = found + _SAMPLE * (found < _MOST)
            x, y, z = x + dx, y + dy, z + dz


@kernel
def _hit(
    motions: np.ndarray, taken: np.ndarray, points: np.ndarray, margin: float, hits: np.ndarray
) -> np.ndarray:
    voxels, (nx, ny, nz) = np.full(len(points), -1, np.int32), hits.shape
    for n in range(len(points)):
        if taken[n] >= 0:
            x, y, z = apply(motions[taken[n]], points[n, 0], points[n, 1], points[n, 2])
            if 0 <= x < nx and 0 <= y < ny and 0 <= z < nz:
                i, j, k = int(x), int(y), int(z)
                voxels[n] = (i * ny + j) * nz + k
                deep = max(abs(x - i - 0.5), abs(y - j - 0.5), abs(z - k - 0.5)) < 0.5 - margin
                hits[i, j, k] |= _FIRM if deep else _SHALLOW
    return voxels


@kernel
def _hits_around(hits: np.ndarray, i: int, j: int, k: int) -> int:
    """In the 3 x 3 voxels of one layer."""
    count = 0
    if 0 <= k < hits.shape[2]:
        for a in range(max(i - 1, 0), min(i + 2, hits.shape[0])):
            for b in range(max(j - 1, 0), min(j + 2, hits.shape[1])):
                count += hits[a, b, k] != 0
    return count


@kernel
def _verdicts(search: np.ndarray, hits: np.ndarray) -> np.ndarray:
    states = np.full(hits.shape, STATE_UNKNOWN, np.uint8)
    for i, j, k in np.ndindex(hits.shape):
        samples, everywhere = search[i, j, k] // _SAMPLE, search[i, j, k] & _EIGHTHS == _EIGHTHS
        if hits[i, j, k]:
            # Noise carries a return just over a face, into a voxel that rays have searched all through.
            if hits[i, j, k] & _FIRM or not everywhere:
                states[i, j, k] = STATE_OCCUPIED
        # The lowest voxel that rays cross may hold the ground, in the gap between two beams.
        elif samples >= _LEAST_SAMPLES and k and (search[i, j, k - 1] or hits[i, j, k - 1]):
            beside = _hits_around(hits, i, j, k) + _hits_around(hits, i, j, k + 1)
            if beside:
                free = everywhere and samples >= _SAMPLES_PER_HIT * beside
            else:
                free = samples >= _SAMPLES_PER_HIT or not _hits_around(hits, i, j, k - 1)
            if free:
                states[i, j, k] = STATE_FREE
    return states
