"""What the lidars have measured so far, as free, occupied and unknown voxels.

The present scans are cast in the ego grid itself, so they are exact. Earlier ones are kept in the world
frame and resampled afresh each frame: hits as points, and free space in a volume.
"""

from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from fbocc_core.config import Config
from fbocc_core.geometry.grid import Grid
from fbocc_core.kernel import kernel
from fbocc_core.mapping.free_space import FreeSpace
from fbocc_core.mapping.memory import PointMemory
from fbocc_core.mapping.rays import cast_rays, merge_rays, place, quarter
from fbocc_core.mapping.sight import Sight, View
from fbocc_core.result import Measurement, Scan

# A voxel's marks, above the 1 that rays leave. _HIT is the first of four bits, one for each quarter.
_RECALLED, _HIT = 2, 4


class Cast(NamedTuple):
    marks: np.ndarray  # uint8, the grid's shape: 1 where the scans' rays went
    hits: np.ndarray  # (n, 3): several a voxel, lest regridding leave holes


class Evidence:
    def __init__(self, grid: Grid, config: Config) -> None:
        self.grid = grid
        self.vehicle = config.vehicle  # may be replaced between frames
        self._free = FreeSpace(grid, config.mapping.free_memory)
        self._sight, self._hits = Sight(), PointMemory()
        self._stamp_ns: int | None = None

    def cast(self, scans: tuple[Scan, ...]) -> Cast:
        """It needs no past, so any thread may do it."""
        marks, ends = np.zeros(self.grid.shape, np.uint8), [np.zeros((0, 3), np.float32)]
        for scan in scans:
            rays, hits = merge_rays(self.grid, scan.origin, scan.points)
            cast_rays(self.grid, scan.origin, rays, marks)
            ends.append(hits)
        return Cast(marks, np.concatenate(ends))

    def update(
        self,
        scans: tuple[Scan, ...],
        world_from_ego: np.ndarray,
        stamp_ns: int,
        views: tuple[View, ...] | None = None,
        casting: Future[Cast] | None = None,
    ) -> Measurement:
        """Add a frame's scans, if any. `views` and `casting` are theirs, for a caller that has begun them."""
        before = stamp_ns if self._stamp_ns is None else min(self._stamp_ns, stamp_ns)
        self._stamp_ns = stamp_ns
        views = self._sight.views(scans) if views is None else views
        recalled = self._hits.recall(world_from_ego)
        keep = self._hits.review(recalled, views, (stamp_ns - before) / 1e9, self.vehicle, undercut=True)
        cells = self._free.advance(world_from_ego, before, stamp_ns)
        marks, hits = casting.result() if casting else self.cast(scans)
        _mark(hits, recalled, keep, np.array(self.grid.origin, float), self.grid.voxel_size, marks)
        self._hits.renew(keep, hits, world_from_ego)
        return Measurement(self.grid, scans, self._free.exchange(marks, cells))


@kernel
def _mark(
    hits: np.ndarray,
    recalled: np.ndarray,
    keep: np.ndarray,
    corner: np.ndarray,
    size: float,
    marks: np.ndarray,
) -> None:
    """Mark both kinds of point, and stop keeping those that a new hit replaces or that are left behind."""
    nx, ny, nz = marks.shape
    for i in range(len(hits)):
        x, y, z = place(hits, i, corner, size)
        marks[int(x), int(y), int(z)] |= _HIT * quarter(x, y)
    # Two passes without branches: the first compiles to vector instructions.
    voxels, quarters = np.empty(len(recalled), np.uint32), np.empty(len(recalled), np.uint8)
    flat, (x0, y0, z0), scale = recalled.reshape(-1), corner.astype(np.float32), np.float32(1 / size)
    for i in range(len(recalled)):
        u, v, w = (flat[3 * i] - x0) * scale, (flat[3 * i + 1] - y0) * scale, (flat[3 * i + 2] - z0) * scale
        keep[i] &= (u >= 0) & (u < nx) & (v >= 0) & (v < ny) & (w >= 0) & (w < nz)
        voxels[i], quarters[i] = (
            ((np.int32(u) * ny + np.int32(v)) * nz + np.int32(w)) * keep[i],
            quarter(u, v),
        )
    cells = marks.reshape(-1)
    for i, voxel in enumerate(voxels):
        cells[voxel] |= _RECALLED * keep[i]
        keep[i] &= cells[voxel] & _HIT * quarters[i] == 0
