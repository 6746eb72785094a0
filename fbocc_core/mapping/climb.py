"""The height that planar odometry leaves out. Without it, remembered road floats over a slope."""

import numpy as np

from fbocc_core.geometry.poses import relative
from fbocc_core.kernel import apply, kernel

_CELL, _CELLS = 0.4, 50  # the columns that are compared, each way from the vehicle
_FEWEST = 40  # shared columns
_STEEPEST = 0.3


class Climb:
    """Matches the ground in each scan to that in the one before, while the poses' own height stands still."""

    def __init__(self) -> None:
        self._height = 0.0
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def lifted(self, world_from_ego: np.ndarray, hits: np.ndarray) -> np.ndarray:
        if len(hits):
            if self._last and abs(world_from_ego[2, 3] - self._last[0][2, 3]) < 1e-6:
                motion = relative(world_from_ego, self._last[0])
                gaps = _lowest(self._last[1], motion) - _lowest(hits, np.eye(4))
                limit, gaps = _STEEPEST * np.hypot(*motion[:2, 3]), gaps[np.isfinite(gaps)]
                if len(gaps) >= _FEWEST:
                    self._height += float(np.clip(np.median(gaps), -limit, limit))
            self._last = world_from_ego, hits
        lifted = np.array(world_from_ego, float)
        lifted[2, 3] += self._height
        return lifted


@kernel
def _lowest(points: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """The lowest moved point in each column, or NaN."""
    lowest = np.full((2 * _CELLS, 2 * _CELLS), np.nan, np.float32)
    for i in range(len(points)):
        x, y, z = apply(motion, points[i, 0], points[i, 1], points[i, 2])
        x, y = x * (1 / _CELL) + _CELLS, y * (1 / _CELL) + _CELLS
        if 0 <= x < 2 * _CELLS and 0 <= y < 2 * _CELLS and not lowest[int(x), int(y)] <= z:
            lowest[int(x), int(y)] = z
    return lowest
