"""Returns from earlier scans, kept until a lidar shows that they are gone."""

import numpy as np

from fbocc_core.config.mapping import VehicleConfig
from fbocc_core.kernel import apply, kernel
from fbocc_core.mapping.sight import BENEATH, MISSED, PIERCED, View, judge

PATIENCE = 0.7  # seconds for which a point may be missed. One that was pierced goes three times as fast
_LONGEST_LOOK = 0.5  # seconds that one scan can count for
_ANCHOR_STEP = 256.0  # metres
_CELL, _NEAR_CELLS = 0.2, 64  # the columns in which `_undercut` looks, each way from the vehicle


class PointMemory:
    """Points keep their exact world position, so no amount of driving and turning smears them."""

    def __init__(self) -> None:
        self._rows = np.zeros((0, 5), np.float32)  # x, y, z; seconds of doubt; how fast doubt grows
        self._anchor = np.zeros(3)  # where they count from, so that float32 is precise anywhere on Earth

    def recall(self, world_from_ego: np.ndarray) -> np.ndarray:
        """The points, float32 (n, 3), in the ego frame."""
        return _recall(self._rows, np.linalg.inv(self._anchored(world_from_ego)).astype(np.float32))

    def review(
        self,
        recalled: np.ndarray,
        views: tuple[View, ...],
        seconds: float,
        vehicle: VehicleConfig,
        pace: np.ndarray | None = None,
        undercut: bool = False,
    ) -> np.ndarray:
        """Which recalled points survive `seconds` of looking. `pace` (n,) scales how fast doubt grows."""
        if not views:
            return np.ones(len(recalled), bool)
        verdicts = judge(recalled, views)
        if undercut:
            _undercut(recalled, verdicts, vehicle.step)
        looks = np.full(len(verdicts), min(seconds, _LONGEST_LOOK), np.float32)
        if pace is not None:
            looks *= pace
        body = np.array([vehicle.front, vehicle.rear, vehicle.width / 2, vehicle.step, vehicle.height])
        return _doubt(self._rows, recalled, verdicts, looks, body)

    @property
    def doubted(self) -> np.ndarray:
        """Which points some beam has passed."""
        return self._rows[:, 3] > 0

    def renew(self, keep: np.ndarray, fresh: np.ndarray, world_from_ego: np.ndarray) -> None:
        """Keep some of the recalled points, and add ego-frame ones."""
        anchor = np.round(world_from_ego[:3, 3] / _ANCHOR_STEP) * _ANCHOR_STEP
        if (anchor != self._anchor).any():
            self._rows[:, :3] += self._anchor - anchor
            self._anchor = anchor
        self._rows = _renew(self._rows, keep, fresh, self._anchored(world_from_ego))

    def _anchored(self, world_from_ego: np.ndarray) -> np.ndarray:
        pose = np.array(world_from_ego, float)
        pose[:3, 3] -= self._anchor
        return pose


@kernel
def _undercut(points: np.ndarray, verdicts: np.ndarray, ground: float) -> None:
    """A point under the lowest beam goes with the pierced points over it, unless it is as low as `ground`.

    The bumper of a car close ahead slips into the blind zone before any beam can show that it has moved on.
    """
    side = 2 * _NEAR_CELLS
    gone = np.full((side + 2, side + 2), -np.inf, np.float32)  # the highest pierced point
    for wanted in (PIERCED, BENEATH):
        for i in range(len(points)):
            if verdicts[i] != wanted:
                continue
            x, y = points[i, 0] / _CELL + _NEAR_CELLS, points[i, 1] / _CELL + _NEAR_CELLS
            if not (0 <= x < side and 0 <= y < side and points[i, 2] > ground):
                continue
            row, column = int(x) + 1, int(y) + 1
            if wanted == PIERCED:
                gone[row, column] = max(gone[row, column], points[i, 2])
            elif gone[row - 1 : row + 2, column - 1 : column + 2].max() > points[i, 2]:
                verdicts[i] = PIERCED


@kernel
def _recall(rows: np.ndarray, pose: np.ndarray) -> np.ndarray:
    points, pose = np.empty((len(rows), 3), np.float32), pose.copy()
    for i in range(len(rows)):
        points[i, 0], points[i, 1], points[i, 2] = apply(pose, rows[i, 0], rows[i, 1], rows[i, 2])
    return points


@kernel
def _doubt(
    rows: np.ndarray, points: np.ndarray, verdicts: np.ndarray, seconds: np.ndarray, body: np.ndarray
) -> np.ndarray:
    survives, (front, rear, side, step, top) = np.empty(len(rows), np.bool_), body
    for i, verdict in enumerate(verdicts):
        # A pierced point stays in doubt, since a moving lidar's beam seldom passes twice.
        rows[i, 4] = max(rows[i, 4], np.float32(3 * (verdict == PIERCED)))
        rows[i, 3] += seconds[i] * max(rows[i, 4], np.float32(verdict == MISSED))
        # The vehicle soon is where a followed car was. But its bumper may be just short of a low thing.
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        displaced = (
            (x < front) & (x > -rear) & (abs(y) < side) & (z > step) & (z < top) & (verdict != BENEATH)
        )
        survives[i] = (rows[i, 3] < PATIENCE) & ~displaced
    return survives


@kernel
def _renew(rows: np.ndarray, keep: np.ndarray, fresh: np.ndarray, pose: np.ndarray) -> np.ndarray:
    renewed, count = np.empty((len(rows) + len(fresh), 5), np.float32), 0
    for i in range(len(rows)):
        for k in range(5):
            renewed[np.uint64(count), k] = rows[i, k]
        count += keep[i]
    for i in range(len(fresh)):
        x, y, z = apply(pose, fresh[i, 0], fresh[i, 1], fresh[i, 2])
        for k, value in enumerate((x, y, z, 0.0, 0.0)):
            renewed[count + i, k] = value
    return renewed[: count + len(fresh)]
