"""The cells that hold an obstacle, now or as last seen."""

import numpy as np

from fbocc_core.config.mapping import VehicleConfig
from fbocc_core.kernel import apply, kernel
from fbocc_core.mapping.anchors import Limits
from fbocc_core.mapping.memory import PointMemory
from fbocc_core.mapping.profile import TOUCHED
from fbocc_core.mapping.sight import View, hanging, out_of_view
from fbocc_core.mapping.terrain import Survey
from fbocc_core.mapping.window import Window

# A bar can hide between two beams for seconds as the vehicle nears it. So a thin thing that has stood still
# is doubted more slowly, once the vehicle has moved from where it last saw it.
_STANDING = 0.3  # seconds
_MOVED = 0.1  # metres
_THIN_PACE = 0.05
_NONE = np.zeros((0, 3), np.float32)


class Obstacles:
    """Remembers one blocking return of each cell, and beside it any older one that is out of view."""

    def __init__(self, inherited: np.ndarray = _NONE) -> None:
        """`inherited` points (n, 3) are in the ego frame of the first update."""
        self._inherited = inherited
        self._pose = np.eye(4)
        self._views: tuple[View, ...] = ()  # the last that there were
        self._memory = PointMemory()
        self._clock = 0.0
        self._hit_at = np.zeros(0)  # when each point was measured
        self._since = np.zeros(0)  # when each point's cell first held a thin thing, or infinity
        self._bar_ranges = np.zeros(0)  # the range at which a standing thin thing was last hit, or NaN

    def unseen(self) -> np.ndarray:
        """The points that no lidar has in view, in the last ego frame."""
        points = self._memory.recall(self._pose)
        return points[out_of_view(points, self._views)]

    def update(
        self,
        surveys: list[Survey],
        views: tuple[View, ...],
        window: Window,
        levelled: np.ndarray,
        limits: Limits,
        vehicle: VehicleConfig,
        seconds: float,
    ) -> np.ndarray:
        """Returns the blocked cells, bool [y, x]."""
        self._clock += seconds
        points = np.concatenate([self._inherited, *(found.obstacles for found in surveys)])
        ranks = np.concatenate([self._inherited[:, 2], *(found.ranks for found in surveys)])
        self._inherited, self._pose, self._views = _NONE, levelled, views or self._views
        cells_from_ego = window.window_from_ego / window.cell
        chosen, slots = _least(ranks, _cells(points, cells_from_ego, window.side), window.side)
        fresh = points.take(chosen, axis=0)

        recalled = self._memory.recall(levelled)
        cells = _cells(recalled, cells_from_ego, window.side)
        elusive = np.abs(np.hypot(recalled[:, 0], recalled[:, 1]) - self._bar_ranges) > _MOVED
        keep = self._memory.review(recalled, views, seconds, vehicle, np.where(elusive, _THIN_PACE, 1.0))
        heights = recalled @ window.window_from_ego[2, :3]
        for found in surveys:
            # Beams that pass a thing and land on the ground where it stood need no second opinion.
            keep &= ~(self._memory.doubted & (found.seen.take(cells) == TOUCHED) & ~elusive)
            # Until the ground there is seen, a hill's foot or a tree's crown may look like an obstacle.
            above = heights - found.ground.take(cells)
            keep &= ~(above > limits.clearance + limits.step / 2)
            low = np.flatnonzero(keep & (above < limits.step / 2))
            excess = np.where(above[low] > limits.step / 4, above[low], 0)  # less is noise on a kerb's top
            keep[low] &= excess + found.steps_to(recalled[low], limits) > limits.step
        successors = np.where(cells >= 0, slots[cells], 0)
        # What passes by, or under, a thing that is out of view must not take its place and then leave.
        older = np.flatnonzero(keep & (successors > 0) & (self._clock - self._hit_at > _STANDING))
        keep &= (cells >= 0) & (successors == 0)
        keep[older] = out_of_view(recalled[older], views)

        since = np.full(len(fresh) + 1, self._clock)
        since[successors] = np.minimum(self._since, self._clock)
        since = np.where(hanging(fresh, views), since[1:], np.inf)
        bar_ranges = np.where(self._clock - since >= _STANDING, np.hypot(fresh[:, 0], fresh[:, 1]), np.nan)
        self._memory.renew(keep, fresh, levelled)
        self._hit_at = np.concatenate([self._hit_at[keep], np.full(len(fresh), self._clock)])
        self._since = np.concatenate([self._since[keep], since])
        self._bar_ranges = np.concatenate([self._bar_ranges[keep], bar_ranges])

        blocked = slots > 0
        blocked[cells[keep]] = True
        return blocked.reshape(window.shape)


@kernel
def _cells(points: np.ndarray, cells_from_ego: np.ndarray, side: int) -> np.ndarray:
    """Each point's flat cell index, or -1 outside."""
    cells = np.empty(len(points), np.int64)
    for i in range(len(points)):
        x, y, _ = apply(cells_from_ego, points[i, 0], points[i, 1], points[i, 2])
        cells[i] = int(y) * side + int(x) if 0 <= x < side and 0 <= y < side else -1
    return cells


@kernel
def _least(values: np.ndarray, cells: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The index of the least value in each cell that has one, and each cell's place among them, from 1."""
    slots, chosen, count = np.zeros(side * side, np.int32), np.empty(len(values), np.int32), 0
    for i, cell in enumerate(cells):
        if cell < 0:
            continue
        if slots[cell] == 0:
            chosen[count] = i
            slots[cell] = count = count + 1
        elif values[i] < values[chosen[slots[cell] - 1]]:
            chosen[slots[cell] - 1] = i
    return chosen[:count], slots
