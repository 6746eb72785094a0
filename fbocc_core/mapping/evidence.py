"""What the lidars have measured so far, as free, occupied and unknown voxels.

The present scans are cast in the ego grid itself, so they are exact. Earlier ones are kept in the world
frame and resampled afresh each frame: hits as points, and free space in a volume that scrolls by whole cells.
"""

import math

import numpy as np

from fbocc_core.classes import STATE_FREE, STATE_OCCUPIED, STATE_UNKNOWN
from fbocc_core.config import Config
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import transform
from fbocc_core.kernel import apply, kernel
from fbocc_core.mapping.memory import PointMemory
from fbocc_core.mapping.rays import cast_rays, merge_rays, place, quarter
from fbocc_core.mapping.sight import Sight, View
from fbocc_core.result import Measurement, Scan

_TICK_NS = 100_000_000  # free space ages in these steps
_CROSSED, _RECALLED, _HIT = 1, 2, 4  # a voxel's marks. _HIT is the first of four bits, one for each quarter
_FRACTION = 14  # bits after the point in the resampler's integer coordinates


class Evidence:
    def __init__(self, grid: Grid, config: Config) -> None:
        self.grid = grid
        self.vehicle = config.vehicle  # may be replaced between frames
        self._lifetime = math.ceil(config.mapping.free_memory * 1e9 / _TICK_NS)
        self._sight, self._hits = Sight(), PointMemory()
        self._marks = np.zeros(grid.shape, np.uint8)
        # Wide enough for the grid in any pose, and tall enough for a moderate tilt.
        side = math.ceil(math.hypot(*grid.shape)) + 4
        self._ticks_left = np.zeros((side, side, 2 * grid.shape[2]), np.uint8)
        self._spare = np.empty_like(self._ticks_left)
        self._corner = np.zeros(3, np.int64)  # of that volume, in voxels from the world's origin
        self._stamp_ns: int | None = None

    def update(
        self,
        scans: tuple[Scan, ...],
        world_from_ego: np.ndarray,
        stamp_ns: int,
        views: tuple[View, ...] | None = None,
    ) -> Measurement:
        """Add a frame's scans, if any. `views` are theirs, for a caller that has made them already."""
        before = stamp_ns if self._stamp_ns is None else min(self._stamp_ns, stamp_ns)
        self._stamp_ns = stamp_ns
        hits = self._cast(scans)
        views = self._sight.views(scans) if views is None else views
        self._recall(hits, views, world_from_ego, (stamp_ns - before) / 1e9)
        cell_from_voxel = self._follow(world_from_ego, min(stamp_ns // _TICK_NS - before // _TICK_NS, 255))
        np.copyto(self._ticks_left, self._spare)
        state = _exchange(self._marks, self._spare, self._ticks_left, cell_from_voxel, self._lifetime)
        return Measurement(self.grid, scans, state)

    def _cast(self, scans: tuple[Scan, ...]) -> np.ndarray:
        """Mark what the scans cross. Returns their hits: several a voxel, lest regridding leave holes."""
        self._marks.fill(0)
        ends = [np.zeros((0, 3), np.float32)]
        for scan in scans:
            rays, hits = merge_rays(self.grid, scan.origin, scan.points)
            cast_rays(self.grid, scan.origin, rays, self._marks)
            ends.append(hits)
        return np.concatenate(ends)

    def _recall(self, hits: np.ndarray, views: tuple[View, ...], pose: np.ndarray, seconds: float) -> None:
        recalled = self._hits.recall(pose)
        keep = self._hits.review(recalled, views, seconds, self.vehicle, undercut=True)
        _mark(hits, recalled, keep, np.array(self.grid.origin, float), self.grid.voxel_size, self._marks)
        self._hits.renew(keep, hits, pose)

    def _follow(self, world_from_ego: np.ndarray, ticks: int) -> np.ndarray:
        """Scroll and age the volume into the spare one. Returns the map from a voxel to its place there."""
        size, origin = self.grid.voxel_size, np.array(self.grid.origin, float)
        centre = transform(world_from_ego, origin + self.grid.extent / 2)
        corner = np.floor(centre / size).astype(np.int64) - np.array(self._ticks_left.shape) // 2
        _scroll(self._ticks_left, corner - self._corner, ticks, self._spare)
        self._corner = corner
        cell_from_voxel = np.array(world_from_ego, float)
        cell_from_voxel[:3, 3] = transform(world_from_ego, origin + size / 2) / size - corner
        return cell_from_voxel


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


@kernel
def _scroll(volume: np.ndarray, shift: np.ndarray, ticks: int, target: np.ndarray) -> None:
    """A whole slice at a time, since columns are too short for vector instructions."""
    (side, _, layers), step = volume.shape, np.uint8(ticks)
    size, by, within = (
        side * layers,
        shift[1] * layers + shift[2],
        abs(shift[1]) < side and abs(shift[2]) < layers,
    )
    # Without the layers that would wrap into the next column.
    kept = np.zeros((side, layers), np.uint8)
    kept[:, max(-shift[2], 0) : max(layers - shift[2], 0)] = 255
    for x in range(side):
        row = target[x].reshape(-1)
        row[:] = 0
        if within and 0 <= x + shift[0] < side:
            old, first = volume[x + shift[0]].reshape(-1)[max(by, 0) :], max(-by, 0)
            new, mask = row[first:], kept.reshape(-1)[first:]
            for i in range(size - abs(by)):
                new[i] = np.uint8(max(old[i], step) - step) & mask[i]


@kernel
def _exchange(
    marks: np.ndarray, old: np.ndarray, new: np.ndarray, cell_from_voxel: np.ndarray, lifetime: int
) -> np.ndarray:
    """Write the marked voxels into the new volume, and read the others from the old one.

    It goes slice by slice in short branch-free loops, which compile to vector instructions.
    """
    nx, ny, nz = marks.shape
    side, layers, size = np.int32(old.shape[1]), np.uint32(old.shape[2]), np.uint32(old.size)
    state, flat = np.empty(marks.size, np.uint8), marks.reshape(-1)
    before, after = old.reshape(-1), new.reshape(-1)
    scale = 1 << _FRACTION
    offsets = np.empty((3, ny * nz), np.int32)  # of each voxel in a slice of the grid, from the slice's first
    for j in range(ny):
        for k in range(nz):
            for axis in range(3):
                offsets[axis, j * nz + k] = scale * (
                    cell_from_voxel[axis, 1] * j + cell_from_voxel[axis, 2] * k
                )
    cells, written = np.empty(ny * nz, np.uint32), np.empty(ny * nz, np.uint32)
    floored = np.arange(ny * nz) % nz > 0
    nowhere = np.uint32(0)  # a corner that no pose reaches
    for i in range(nx):
        a, b, c = apply(cell_from_voxel, i, 0, 0)
        x, y, z = np.int32(a * scale), np.int32(b * scale), np.int32(c * scale)
        own, out = flat[i * ny * nz :], state[i * ny * nz :]
        for v in range(ny * nz):
            cx, cy = np.int32(x + offsets[0, v]) >> _FRACTION, np.int32(y + offsets[1, v]) >> _FRACTION
            cz = np.int32(z + offsets[2, v]) >> _FRACTION
            cell = np.uint32((cx * side + cy) * layers + cz)
            cells[v] = cell if (np.uint32(cz) < layers) & (cell < size) else nowhere
        for v in range(ny * nz):
            out[v] = before[cells[v]]
        for v in range(ny * nz):
            free = STATE_FREE if (own[v] == _CROSSED) | (out[v] > 0) else STATE_UNKNOWN
            out[v] = STATE_OCCUPIED if own[v] > _CROSSED else free
        written[0] = cells[0] if own[0] > _CROSSED else nowhere
        for v in range(ny * nz - 1):
            # The floor of free space may be ground that was only grazed. Kept, it would leak under it.
            sure = (own[v + 1] == _CROSSED) & floored[v + 1] & (out[v] != STATE_UNKNOWN)
            written[v + 1] = cells[v + 1] if sure | (own[v + 1] > _CROSSED) else nowhere
        for v in range(ny * nz):
            after[written[v]] = lifetime * (own[v] == _CROSSED)
    after[nowhere] = 0
    return state.reshape(marks.shape)
