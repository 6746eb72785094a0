"""Returns from earlier scans, kept until a lidar shows that they are gone."""

import numpy as np

from fbocc_core.mapping.kernel import apply, kernel
from fbocc_core.mapping.sight import MISSED, PIERCED, View, judge

PATIENCE = 0.7  # seconds for which a point may be missed. One that was pierced goes three times as fast
_LONGEST_LOOK = 0.5  # seconds that one scan can count for


class PointMemory:
    """Points keep their exact world position, so no amount of driving and turning smears them."""

    def __init__(self) -> None:
        self._rows = np.zeros((0, 5))  # x, y, z in the world; seconds of doubt; how fast doubt grows

    def recall(self, ego_from_world: np.ndarray) -> np.ndarray:
        """The points, float32 (n, 3), in the ego frame."""
        return _recall(self._rows, ego_from_world)

    def review(
        self, recalled: np.ndarray, views: tuple[View, ...], seconds: float, pace: np.ndarray | None = None
    ) -> np.ndarray:
        """Hold the recalled points against the views, `seconds` after the last. Returns which survive.

        `pace` (n,) scales how fast doubt grows for each.
        """
        looks = np.full(len(recalled), min(seconds, _LONGEST_LOOK) if views else 0.0)
        return _doubt(self._rows, judge(recalled, views), looks if pace is None else looks * pace)

    @property
    def doubted(self) -> np.ndarray:
        """Which points some beam has passed."""
        return self._rows[:, 3] > 0

    def renew(self, keep: np.ndarray, fresh: np.ndarray, world_from_ego: np.ndarray) -> None:
        """Keep some of the recalled points, and add ego-frame ones."""
        self._rows = _renew(self._rows, keep, fresh, world_from_ego)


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
