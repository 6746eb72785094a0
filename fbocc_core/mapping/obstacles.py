"""The cells that hold an obstacle, now or as last seen."""

import numpy as np

from fbocc_core.geometry.poses import relative
from fbocc_core.mapping.kernel import apply, inlined, kernel
from fbocc_core.mapping.memory import PointMemory
from fbocc_core.mapping.sight import View
from fbocc_core.mapping.window import Window


class Obstacles:
    """Remembers the highest blocking return of each cell, which is the last to drop out of view."""

    def __init__(self) -> None:
        self._memory = PointMemory()

    def update(
        self, points: np.ndarray, touched: np.ndarray, views: tuple[View, ...], window: Window, seconds: float
    ) -> np.ndarray:
        """Add ego-frame returns (n, 3). `touched` cells hold a ground return. Returns the blocked cells."""
        world_from_ego = window.world_from_window @ window.window_from_ego
        cells_from_ego = window.window_from_ego / window.cell
        highest, blocked = _highest(points, cells_from_ego, window.side)
        fresh = points.take(highest, axis=0)
        recalled = self._memory.recall(relative(world_from_ego, np.eye(4)))
        keep = self._memory.review(recalled, views, seconds)
        _add_recalled(recalled, keep, self._memory.doubted, touched, cells_from_ego, blocked)
        self._memory.renew(keep, fresh, world_from_ego)
        return blocked


@inlined
def _cell(points: np.ndarray, i: int, cells_from_ego: np.ndarray, side: int) -> int:
    x, y, _ = apply(cells_from_ego, points[i, 0], points[i, 1], points[i, 2])
    return int(y) * side + int(x) if 0 <= x < side and 0 <= y < side else -1


@kernel
def _highest(points: np.ndarray, cells_from_ego: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    slots, chosen, count = np.zeros(side * side, np.int32), np.empty(len(points), np.int32), 0
    for i in range(len(points)):
        cell = _cell(points, i, cells_from_ego, side)
        if cell < 0:
            continue
        if slots[cell] == 0:
            chosen[count] = i
            slots[cell] = count = count + 1
        elif points[i, 2] > points[chosen[slots[cell] - 1], 2]:
            chosen[slots[cell] - 1] = i
    return chosen[:count], (slots > 0).reshape(side, side)


@kernel
def _add_recalled(
    points: np.ndarray,
    keep: np.ndarray,
    doubted: np.ndarray,
    touched: np.ndarray,
    cells_from_ego: np.ndarray,
    blocked: np.ndarray,
) -> None:
    flat_blocked, flat_touched = blocked.reshape(-1), touched.reshape(-1)
    for i in range(len(points)):
        cell = _cell(points, i, cells_from_ego, len(blocked))
        # Beams that pass a thing and land on the ground where it stood need no second opinion.
        keep[i] &= cell >= 0 and not flat_blocked[cell] and not (doubted[i] and flat_touched[cell])
        if keep[i]:
            flat_blocked[cell] = True
