"""Returns from earlier scans, kept until a lidar shows that they are gone."""

import numpy as np

from fbocc_core.config.mapping import VehicleConfig
from fbocc_core.mapping.kernel import apply, kernel
from fbocc_core.mapping.sight import BENEATH, MISSED, PIERCED

PATIENCE = 0.7  # seconds for which a point may be missed. One that was pierced goes three times as fast
_LONGEST_LOOK = 0.5  # seconds that one scan can count for
_CELL, _NEAR_CELLS = 0.2, 64  # the columns in which `undercut` looks, each way from the vehicle


class PointMemory:
    """Points keep their exact world position, so no amount of driving and turning smears them."""

    def __init__(self) -> None:
        self._rows = np.zeros((0, 5))  # x, y, z in the world; seconds of doubt; how fast doubt grows

    def recall(self, ego_from_world: np.ndarray) -> np.ndarray:
        """The points, float32 (n, 3), in the ego frame."""
        return _recall(self._rows, ego_from_world)

    def review(self, verdicts: np.ndarray, seconds: float, pace: np.ndarray | None = None) -> np.ndarray:
        """Apply the verdicts on the recalled points, after `seconds` of looking. Returns which survive.

        `pace` (n,) scales how fast doubt grows for each.
        """
        looks = np.full(len(verdicts), min(seconds, _LONGEST_LOOK))
        return _doubt(self._rows, verdicts, looks if pace is None else looks * pace)

    @property
    def doubted(self) -> np.ndarray:
        """Which points some beam has passed."""
        return self._rows[:, 3] > 0

    def renew(self, keep: np.ndarray, fresh: np.ndarray, world_from_ego: np.ndarray) -> None:
        """Keep some of the recalled points, and add ego-frame ones."""
        self._rows = _renew(self._rows, keep, fresh, world_from_ego)


def displaced(points: np.ndarray, verdicts: np.ndarray, vehicle: VehicleConfig) -> np.ndarray:
    """Which points lie where the vehicle now is, as those of a car that it follows closely soon do.

    A low thing under the beams is never among them: the bumper may be just short of it.
    """
    x, y, z = points.T
    inside = (x < vehicle.front) & (x > -vehicle.rear) & (np.abs(y) < vehicle.width / 2)
    return inside & (z > vehicle.max_step) & (z < vehicle.height) & (verdicts != BENEATH)


@kernel
def undercut(points: np.ndarray, verdicts: np.ndarray, ground: float) -> None:
    """A point under the lowest beam goes with the pierced points over it, unless it is as low as `ground`.

    The bumper of a car close ahead slips into the blind zone before any beam can show that it has moved on.
    """
    side = 2 * _NEAR_CELLS
    gone = np.full((side + 2, side + 2), -np.inf, np.float32)  # the highest pierced point
    for wanted in (PIERCED, BENEATH):
        for i in range(len(points)):
            x, y = points[i, 0] / _CELL + _NEAR_CELLS, points[i, 1] / _CELL + _NEAR_CELLS
            if verdicts[i] != wanted or not (0 <= x < side and 0 <= y < side and points[i, 2] > ground):
                continue
            row, column = int(x) + 1, int(y) + 1
            if wanted == PIERCED:
                gone[row, column] = max(gone[row, column], points[i, 2])
            elif gone[row - 1 : row + 2, column - 1 : column + 2].max() > points[i, 2]:
                verdicts[i] = PIERCED


@kernel
def _recall(rows: np.ndarray, ego_from_world: np.ndarray) -> np.ndarray:
    points = np.empty((len(rows), 3), np.float32)
    for i in range(len(rows)):
        points[i, 0], points[i, 1], points[i, 2] = apply(ego_from_world, rows[i, 0], rows[i, 1], rows[i, 2])
    return points


@kernel
def _doubt(rows: np.ndarray, verdicts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    survives = np.empty(len(rows), np.bool_)
    for i in range(len(rows)):
        if verdicts[i] == PIERCED:  # it stays in doubt, since a moving lidar's beam seldom passes twice
            rows[i, 4] = 3.0
        rows[i, 3] += seconds[i] * max(rows[i, 4], 1.0 if verdicts[i] == MISSED else 0.0)
        survives[i] = rows[i, 3] < PATIENCE
    return survives


@kernel
def _renew(rows: np.ndarray, keep: np.ndarray, fresh: np.ndarray, world_from_ego: np.ndarray) -> np.ndarray:
    renewed, count = np.zeros((len(rows) + len(fresh), 5)), 0
    for i in range(len(rows)):
        if keep[i]:
            for k in range(5):
                renewed[count, k] = rows[i, k]
            count += 1
    for i in range(len(fresh)):
        x, y, z = apply(world_from_ego, fresh[i, 0], fresh[i, 1], fresh[i, 2])
        renewed[count, 0], renewed[count, 1], renewed[count, 2] = x, y, z
        count += 1
    return renewed[:count]
