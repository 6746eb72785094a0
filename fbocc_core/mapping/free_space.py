"""Space that earlier scans found free, in a world-aligned volume that scrolls by whole cells.

Voxels are moved in upright stacks of four, as one 32-bit word, which is faster than one by one.
Each 10° of tilt then misplaces a stack's ends by a quarter of a voxel.
"""

import math

import numpy as np

from fbocc_core.classes import STATE_FREE, STATE_OCCUPIED, STATE_UNKNOWN
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import transform
from fbocc_core.kernel import apply, kernel
from fbocc_core.mapping.scrolling import scrolled

CROSSED = 1  # a voxel's mark where rays only passed through. Any higher mark is a hit

_TICK_NS = 100_000_000  # free space ages in these steps
_STACK = 4
_SLACK = np.array([24, 24, 2])  # cells that the vehicle may move before the volume scrolls
_UPRIGHT = math.cos(math.radians(20))  # the tilt beyond which nothing is kept or recalled
_NOWHERE = 0  # a corner of the volume that no pose reaches


class FreeSpace:
    def __init__(self, grid: Grid, seconds: float) -> None:
        self._grid, self._lifetime = grid, math.ceil(seconds * 1e9 / _TICK_NS)
        # Wide enough for the grid at any heading, and tall enough for a moderate tilt.
        side = math.ceil(math.hypot(*grid.shape)) + 4
        shape = (side, side, 2 * grid.shape[2] + _STACK) + 2 * _SLACK
        self._expiries = np.zeros(shape, np.uint8)  # in ticks, as `_now` counts them
        self._corner = np.zeros(3, np.int64)  # in voxels from the world's origin
        self._now = 0

    def advance(self, world_from_ego: np.ndarray, before_ns: int, stamp_ns: int) -> np.ndarray:
        """Scroll and age the volume if it is due. Returns the cells of the grid's stacks, for `exchange`."""
        size, origin = self._grid.voxel_size, np.array(self._grid.origin, float)
        centre = transform(world_from_ego, origin + self._grid.extent / 2)
        corner = np.floor(centre / size).astype(np.int64) - np.array(self._expiries.shape) // 2
        if (np.abs(corner - self._corner) > _SLACK).any():
            self._expiries, self._corner = scrolled(self._expiries, corner - self._corner, 0), corner
        self._now = min(self._now + stamp_ns // _TICK_NS - before_ns // _TICK_NS, 255)
        if self._now + self._lifetime > 255:
            np.maximum(self._expiries, self._now, out=self._expiries)
            self._expiries -= self._now
            self._now = 0
        cell_from_voxel = np.array(world_from_ego, float)
        cell_from_voxel[:3, 3] = transform(world_from_ego, origin + size / 2) / size - self._corner
        return _stack_cells(cell_from_voxel, self._grid.shape, self._expiries.shape)

    def exchange(self, marks: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Each voxel's state, by its mark or else from memory. The marks are remembered."""
        layers, now = marks.shape[2], self._now
        if layers % _STACK:
            marks = np.pad(marks, ((0, 0), (0, 0), (0, -layers % _STACK)))
        # A word starts at every byte, since a stack may start at any height.
        words = np.ndarray(self._expiries.size - _STACK + 1, np.uint32, self._expiries, strides=(1,))
        state = _recall(marks.reshape(len(marks), -1), words, cells, now)
        _keep(marks.reshape(len(marks), -1), state, marks.shape[2], words, cells, now + self._lifetime)
        return np.ascontiguousarray(state.reshape(marks.shape)[:, :, :layers])


@kernel
def _stack_cells(cell_from_voxel: np.ndarray, shape: tuple, volume: tuple) -> np.ndarray:
    """For each slice of the grid, the flat cell of the lowest voxel in each of its stacks."""
    per_column, middle = -(-shape[2] // _STACK), (_STACK - 1) / 2
    cells = np.full((shape[0], shape[1] * per_column), _NOWHERE, np.uint32)
    if cell_from_voxel[2, 2] < _UPRIGHT:
        return cells
    j, k = np.divmod(np.arange(cells.shape[1]), per_column)
    offsets = cell_from_voxel[:3, 1:2] * j + cell_from_voxel[:3, 2:3] * (k * _STACK + middle)
    offsets, side, layers = offsets.astype(np.float32), np.int32(volume[1]), np.int32(volume[2])
    for i in range(shape[0]):
        a, b, c = apply(cell_from_voxel, i, 0, 0)
        x0, y0, z0, out = np.float32(a), np.float32(b), np.float32(c - middle), cells[i]
        for s in range(len(out)):
            x, y, z = x0 + offsets[0, s], y0 + offsets[1, s], z0 + offsets[2, s]
            inside = (x >= 0) & (x < side) & (y >= 0) & (y < side) & (z >= 0) & (z < layers - _STACK)
            cell = np.uint32((np.int32(x) * side + np.int32(y)) * layers + np.int32(z))
            out[s] = cell if inside else np.uint32(_NOWHERE)
    return cells


@kernel
def _recall(marks: np.ndarray, words: np.ndarray, cells: np.ndarray, now: int) -> np.ndarray:
    """Slice by slice, in short loops without branches, which compile to vector instructions."""
    state, stacks, tick = np.empty(marks.shape, np.uint8), np.empty(cells.shape[1], np.uint32), np.uint8(now)
    expiries = stacks.view(np.uint8)
    for i in range(len(marks)):
        own, out, places = marks[i], state[i], cells[i]
        for s in range(len(stacks)):
            stacks[s] = words[places[s]]
        for v in range(len(own)):
            free = STATE_FREE if (own[v] == CROSSED) | (expiries[v] > tick) else STATE_UNKNOWN
            out[v] = STATE_OCCUPIED if own[v] > CROSSED else free
    return state


@kernel
def _keep(
    marks: np.ndarray, state: np.ndarray, layers: int, words: np.ndarray, cells: np.ndarray, expiry: int
) -> None:
    masks, values = np.empty((2, cells.shape[1]), np.uint32)
    changed, expiries, fresh = masks.view(np.uint8), values.view(np.uint8), np.uint8(expiry)
    floored = np.arange(marks.shape[1]) % layers > 0
    for i in range(len(marks)):
        own, known, places = marks[i], state[i], cells[i]
        changed[0], expiries[0] = 255 * (own[0] > CROSSED), 0
        for v in range(len(own) - 1):
            # The floor of free space may be ground that was only grazed. Kept, it would leak under it.
            sure = (own[v + 1] == CROSSED) & floored[v + 1] & (known[v] != STATE_UNKNOWN)
            changed[v + 1] = 255 if sure | (own[v + 1] > CROSSED) else 0
            expiries[v + 1] = fresh if sure else 0
        for s in range(len(masks)):
            if masks[s]:
                words[places[s]] = words[places[s]] & ~masks[s] | values[s]
    words[_NOWHERE] = 0
