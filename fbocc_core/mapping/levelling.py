"""The height that odometry lets drift, and the tilt that it may leave out, as the ground shows them."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from fbocc_core.geometry.poses import from_euler, relative
from fbocc_core.kernel import apply, kernel

_STILL = 1e-6  # a height or a tilt that changes by less is not being measured
_CELL, _SIDE = 0.5, 80  # the columns that are compared, around the vehicle
_THICKEST = 0.1  # metres; a column whose returns spread over more is not bare ground
_LEEWAY, _STEEPEST = 0.3, 0.15  # how far ground may be off the vehicle's plane: metres, and more per metre
_MOST_POINTS = 20_000  # of a cloud. The step through them is odd, or it would keep to a few beams
_FEWEST = 40  # shared columns
_TOLERANCES = (1.0, 0.2, 0.06, 0.03, 0.03)  # metres of misfit, for each round of the fit
_STRIDE = 4.0  # metres between references. Nearer ones would match each beam's ring with itself
_RIGHTING = 0.005  # the share of the tilt that each stride takes back, so that errors cannot pile up


class BareGround:
    """The bare ground in a frame's clouds. It is looked for when it is first needed."""

    def __init__(self, clouds: Iterable[np.ndarray]) -> None:
        self.clouds = tuple(clouds)

    @cached_property
    def columns(self) -> np.ndarray:
        """Each column's mean return, or NaN."""
        thinned = [cloud[:: (1 + len(cloud) // _MOST_POINTS) | 1] for cloud in self.clouds]
        return _flat_columns(np.concatenate(thinned))


class Levelling:
    """Matches each frame's ground to an earlier frame's, so that remembered road neither floats nor sinks.

    A tilt that the poses measure is trusted. Its own poses drift, so only the motion between them is of use.
    """

    def __init__(self) -> None:
        self._correction = np.eye(4)
        self._up = np.zeros(3)  # in the ego frame, by the last pose
        self._reference: tuple[BareGround, np.ndarray] | None = None  # and its levelled pose

    def levelled(self, world_from_ego: np.ndarray, ground: BareGround) -> np.ndarray:
        pose, up = self._correction @ world_from_ego, world_from_ego[2, :3].copy()
        tilt_missing = bool(np.abs(up - self._up).max() < _STILL)
        self._up = up
        if not ground.clouds:
            return pose
        earlier, then = self._reference or (None, pose)
        plane = None
        if earlier:
            plane = _fit(_gaps(earlier.columns, relative(pose, then), ground.columns), tilt_missing)
        if plane is None:
            self._reference = ground, pose
            return pose
        moved_on = np.linalg.norm(pose[:3, 3] - then[:3, 3]) > _STRIDE
        ahead, left = plane[1:] + moved_on * _RIGHTING * (up[:2] - pose[2, :2])
        pose = pose @ from_euler(plane[0] * up, roll=left, pitch=-ahead)
        if moved_on:
            self._reference = ground, pose
        self._correction = pose @ np.linalg.inv(world_from_ego)
        return pose


def is_planar(poses: Sequence[np.ndarray]) -> bool:
    """Whether they all have one height and one tilt."""
    return bool(np.ptp([pose[2] for pose in poses], axis=0).max() < _STILL)


def _fit(gaps: np.ndarray, tilted: bool) -> np.ndarray | None:
    """The plane through most of the gaps: its height, and its slopes along x and y. None if there is none."""
    if len(gaps) < _FEWEST:
        return None
    gaps[:, 1:3] *= tilted
    plane = np.zeros(3)
    for tolerance in _TOLERANCES:
        sums = _weighted_products(gaps, plane, tolerance)
        # The diagonal holds a slope at 0 where the ground is too narrow to show it.
        plane = np.linalg.solve(sums[:, :3] + np.diag((0, 20, 20)), sums[:, 3])
    return plane if np.mean(np.abs(gaps[:, 3] - gaps[:, :3] @ plane) < _THICKEST) > 0.5 else None


@kernel
def _weighted_products(gaps: np.ndarray, plane: np.ndarray, tolerance: float) -> np.ndarray:
    sums = np.zeros((3, 4))
    for i in range(len(gaps)):
        misfit = (gaps[i, 3] - plane[0] - plane[1] * gaps[i, 1] - plane[2] * gaps[i, 2]) / tolerance
        weight = 1 / (1 + misfit * misfit)
        for row in range(3):
            for column in range(4):
                sums[row, column] += weight * gaps[i, row] * gaps[i, column]
    return sums


@kernel
def _flat_columns(points: np.ndarray) -> np.ndarray:
    sums = np.zeros((_SIDE**2, 4), np.float32)  # of x, y, z and 1
    low, high = np.full(_SIDE**2, np.inf, np.float32), np.full(_SIDE**2, -np.inf, np.float32)
    for i in range(len(points)):
        column = _column(points[i, 0], points[i, 1])
        if column >= 0:
            for axis in range(3):
                sums[column, axis] += points[i, axis]
            sums[column, 3] += 1
            low[column], high[column] = min(low[column], points[i, 2]), max(high[column], points[i, 2])
    means = np.full((_SIDE**2, 3), np.nan, np.float32)
    for column in range(_SIDE**2):
        if 0 <= high[column] - low[column] < _THICKEST:
            count = sums[column, 3]
            x, y, z = sums[column, 0] / count, sums[column, 1] / count, sums[column, 2] / count
            if abs(z) < _LEEWAY + _STEEPEST * np.sqrt(x * x + y * y):
                means[column, 0], means[column, 1], means[column, 2] = x, y, z
    return means


@kernel
def _gaps(earlier: np.ndarray, motion: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Rows of 1, x, y and the height of the moved earlier ground over the present one."""
    gaps, count = np.ones((len(earlier), 4)), 0
    for i in range(len(earlier)):
        x, y, z = apply(motion, earlier[i, 0], earlier[i, 1], earlier[i, 2])
        column = _column(x, y)
        if column >= 0 and np.isfinite(present[column, 2]):
            gaps[count, 1], gaps[count, 2], gaps[count, 3] = x, y, z - present[column, 2]
            count += 1
    return gaps[:count]


@kernel
def _column(x: float, y: float) -> int:
    """-1 outside, and for NaN."""
    u, v = x * (1 / _CELL) + _SIDE / 2, y * (1 / _CELL) + _SIDE / 2
    return int(u) * _SIDE + int(v) if 0 <= u < _SIDE and 0 <= v < _SIDE else -1
