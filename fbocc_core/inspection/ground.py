"""The ground's plane under the vehicle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_REACH = (1.5, 15.0)  # metres from the lidar: past its own roof, and short of where roads bend
_COLUMN = 0.25
_THICKNESS = 0.06
_STEEPEST = 0.75  # the cosine of the most that a lidar may be tilted
_LEAST_POINTS = 40
_TRIALS = 200
_REFITS, _STIFFNESS = 10, 0.3


class Ground(NamedTuple):
    normal: np.ndarray  # upward, in the points' frame
    height: float  # of that frame's origin above it
    spread: float  # metres by which the scans disagree

    @property
    def tilt(self) -> float:
        return float(np.degrees(np.arccos(min(self.normal[2], 1.0))))


def find_ground(scans: Sequence[tuple[np.ndarray, np.ndarray]]) -> Ground | None:
    """From each scan's origin and points. The median over scans cancels slopes and the body's sway."""
    rng = np.random.default_rng(0)
    planes = np.array([plane for scan in scans if (plane := _plane(*scan, rng)) is not None])
    if len(planes) < max(1, len(scans) / 3):
        return None
    middle = np.median(planes, axis=0)
    spread = float(np.median(np.abs(planes[:, 3] - middle[3])))
    return Ground(middle[:3] / np.linalg.norm(middle[:3]), float(middle[3]), spread)


def _plane(origin: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """It starts from the plane below the lidar with the most returns on it and the fewest under it."""
    distance = np.linalg.norm(points - origin, axis=1)
    near = points[(distance > _REACH[0]) & (distance < _REACH[1])].astype(np.float64)
    # The lowest return of each column, so that walls and decks, however densely hit, count by their area.
    near = near[np.argsort(near[:, 2])]
    near = near[np.unique(np.floor(near[:, :2] / _COLUMN) @ (1e6, 1), return_index=True)[1]]
    if len(near) < _LEAST_POINTS:
        return None
    lower = near[near[:, 2] <= np.quantile(near[:, 2], 0.7)]
    a, b, c = lower[rng.integers(len(lower), size=(3, _TRIALS))]
    normals = np.cross(b - a, c - a)
    normals /= np.copysign(np.maximum(np.linalg.norm(normals, axis=1), 1e-12), normals[:, 2])[:, None]
    levels = (a * normals).sum(axis=1)
    heights = near @ normals.T - levels
    votes = (np.abs(heights) < _THICKNESS).sum(axis=0) - 2 * (heights < -3 * _THICKNESS).sum(axis=0)
    votes[(normals[:, 2] < _STEEPEST) | (normals @ origin - levels < 2 * _THICKNESS)] = 0
    if votes.max() < max(_LEAST_POINTS, len(near) / 10):
        return None
    return _tangent(near, np.abs(heights[:, votes.argmax()]) < _THICKNESS, origin)


def _tangent(points: np.ndarray, on_it: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Roads have dips and crests, where a plane through far returns misses the ground under the lidar."""
    axes = np.linalg.eigh(np.cov(points[on_it].T))[1]  # the normal, and two along the plane
    heights, u, v = ((points - origin) @ axes).T
    terms = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=1)
    weighted = terms / (1 + u * u + v * v)[:, None]  # the nearest returns tell the most
    # One ring of returns fits a bowl as well as a plane, so bending has a price.
    stiffness = np.diag([0, 0, 0, 1, 1, 1]) * _STIFFNESS * on_it.sum()
    for slack in np.geomspace(3, 1, _REFITS):  # wide at first, to take in the rings off the plane
        rows = weighted[on_it].T
        fit = np.linalg.lstsq(rows @ terms[on_it] + stiffness, rows @ heights[on_it], rcond=None)[0]
        on_it = np.abs(heights - terms @ fit) < slack * _THICKNESS
    normal = axes @ (1, -fit[1], -fit[2])
    normal /= np.copysign(np.linalg.norm(normal), normal[2])
    return np.r_[normal, -normal @ (origin + fit[0] * axes[:, 0])]
