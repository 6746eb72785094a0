"""RayIoU, as SparseOcc defines it: what a lidar would see in the prediction, against the truth."""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from fbocc_core.classes import CLASS_COUNT, FREE
from fbocc_core.evaluation.voxel import percent
from fbocc_core.geometry.grid import Grid
from fbocc_core.kernel import inlined, kernel

THRESHOLDS = (1, 2, 4)  # metres
MAX_ORIGINS = 8


@dataclass(eq=False)
class RayScores:
    # By class: the rays that are truly of it, those predicted as it, and the matches at each threshold.
    counts: np.ndarray = field(default_factory=lambda: np.zeros((2 + len(THRESHOLDS), CLASS_COUNT), np.int64))

    def add(self, grid: Grid, truth: np.ndarray, prediction: np.ndarray, origins: np.ndarray) -> None:
        """`origins` (n, 3) are in the ego frame."""
        if not truth.shape == prediction.shape == grid.shape:
            raise ValueError(f"The shapes differ: {truth.shape}, {prediction.shape} and {grid.shape}.")
        starts = (np.asarray(origins, np.float64) - grid.origin) / grid.voxel_size
        both = truth.astype(np.uint16) << 8 | prediction.astype(np.uint8, copy=False)
        limits = np.divide(THRESHOLDS, grid.voxel_size)
        _cast(both.ravel(), grid.shape, starts, directions(), limits, self.counts)

    @property
    def rays(self) -> int:
        return int(self.counts[0].sum())

    @property
    def iou(self) -> np.ndarray:
        """In percent, as [threshold, class]."""
        real, predicted, matched = self.counts[0], self.counts[1], self.counts[2:]
        return percent(matched, real + predicted - matched)


@cache
def directions() -> np.ndarray:
    """The benchmark's 39 elevations by 360 azimuths, as unit vectors (n, 3)."""
    elevations = [-math.atan(1 / k) for k in range(1, 11)]
    step = elevations[-1] - elevations[-2]
    while elevations[-1] < 0.21:
        elevations.append(elevations[-1] + step)
    up, around = (a.ravel() for a in np.meshgrid(elevations, np.radians(np.arange(360))))
    return np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])


def pick_origins(grid: Grid, path: np.ndarray) -> np.ndarray:
    """The benchmark's choice among the lidar's positions (n, 3), in the ego frame and in time order."""
    margin = grid.extent[:2] / 80  # 1 m of the benchmark's grid
    offset = path[:, :2] - grid.origin[:2]
    path = path[((offset > margin) & (offset < grid.extent[:2] - margin)).all(axis=1)]
    if len(path) <= MAX_ORIGINS:
        return path
    return path[np.round(np.linspace(0, len(path) - 1, MAX_ORIGINS)).astype(int)]


@inlined
def _span(start: float, direction: float, size: int) -> tuple[float, float]:
    """From where to where along the ray it is within one axis of the grid."""
    if direction == 0:
        return (-math.inf, math.inf) if 0 <= start < size else (math.inf, -math.inf)
    low, high = -start / direction, (size - start) / direction
    return min(low, high), max(low, high)


@inlined
def _axis(start: float, direction: float, size: int, entry: float) -> tuple[int, int, int, float, float]:
    """The first index, its step, the steps left, the distance to the next face, and that between faces."""
    index = min(max(math.floor(start + entry * direction), 0), size - 1)
    if direction > 0:
        return index, 1, size - 1 - index, (index + 1 - start) / direction, 1 / direction
    if direction < 0:
        return index, -1, index, (index - start) / direction, -1 / direction
    return index, 0, 0, math.inf, math.inf


@kernel
def _cast(
    both: np.ndarray,
    shape: tuple[int, int, int],
    starts: np.ndarray,
    rays: np.ndarray,
    limits: np.ndarray,
    counts: np.ndarray,
) -> None:
    """One walk serves both grids: `both` holds the truth in its high byte and the prediction in its low."""
    nx, ny, nz = shape
    for origin in range(len(starts)):
        sx, sy, sz = starts[origin, 0], starts[origin, 1], starts[origin, 2]
        for ray in range(len(rays)):
            dx, dy, dz = rays[ray, 0], rays[ray, 1], rays[ray, 2]
            span_x, span_y, span_z = _span(sx, dx, nx), _span(sy, dy, ny), _span(sz, dz, nz)
            entry = max(0.0, span_x[0], span_y[0], span_z[0])
            if entry > min(span_x[1], span_y[1], span_z[1]):
                continue
            x, step_x, left_x, next_x, gap_x = _axis(sx, dx, nx, entry)
            y, step_y, left_y, next_y, gap_y = _axis(sy, dy, ny, entry)
            z, step_z, left_z, next_z, gap_z = _axis(sz, dz, nz, entry)
            index, step_x, step_y = (x * ny + y) * nz + z, step_x * ny * nz, step_y * nz
            real, predicted, real_distance, predicted_distance = FREE, FREE, 0.0, 0.0
            while left_x | left_y | left_z >= 0:
                pair = both[np.uint64(index)] & 0xFFFF  # unsigned indices skip a check for negative ones
                if pair != FREE << 8 | FREE:
                    leaves = min(next_x, next_y, next_z)
                    if real == FREE:
                        real, real_distance = pair >> 8, leaves
                    if predicted == FREE:
                        predicted, predicted_distance = pair & 255, leaves
                    if real != FREE and predicted != FREE:
                        break
                if next_z <= next_x and next_z <= next_y:
                    index, left_z, next_z = index + step_z, left_z - 1, next_z + gap_z
                elif next_y <= next_x:
                    index, left_y, next_y = index + step_y, left_y - 1, next_y + gap_y
                else:
                    index, left_x, next_x = index + step_x, left_x - 1, next_x + gap_x
            if real >= CLASS_COUNT:
                continue
            counts[0, real] += 1
            if predicted < CLASS_COUNT:
                counts[1, predicted] += 1
            for level in range(len(limits)):
                counts[2 + level, real] += (
                    real == predicted and abs(real_distance - predicted_distance) < limits[level]
                )
