"""Where a scan shows an edge that a camera should see too: the end of a surface, or a change of paint.

It needs no ring numbers and no order. An end is found from the near surface alone, since deskewing
shifts the background against it.
"""

import math
from typing import NamedTuple

import numpy as np

from fbocc_core.kernel import inlined, kernel
from fbocc_core.result import Scan

NEAREST = 3.0  # metres; any nearer, a centimetre in the mounting outweighs the rotation
_WIDEST_STEP = math.radians(3.0)
_FINEST_STEP = math.radians(0.08)
_PROBES = 64
_SIDE, _TOP, _PAINT = range(3)  # the kinds of edge; a top may also be an underside


class Outlines(NamedTuple):
    """Each edge lies somewhere between two neighbouring rays. Vectors are (n, 3) in the ego frame."""

    points: np.ndarray  # midway between the two rays
    steps: np.ndarray  # from the one ray to the other; at the end of a surface, outward
    ends: np.ndarray  # (n,), true for the end of a surface, false for a change of paint
    beam_gaps: np.ndarray  # (n,), degrees between the rays of the edge's lidar, where they are sparsest


def find_outlines(scans: tuple[Scan, ...]) -> Outlines:
    rows = np.vstack([np.empty((0, 8)), *map(_outlines_of, scans)])
    return Outlines(rows[:, :3], rows[:, 3:6], rows[:, 6] > 0, rows[:, 7])


def _outlines_of(scan: Scan) -> np.ndarray:
    x, y, z = scan.rotation.T.astype(np.float32) @ (scan.points - scan.origin.astype(np.float32)).T
    level = np.sqrt(x * x + y * y)
    rays = np.column_stack([np.arctan2(y, x), np.arctan2(z, level), np.sqrt(level * level + z * z)])
    across, up = _spacing(rays)
    if max(across, up) >= _WIDEST_STEP:
        return np.empty((0, 8))
    paint = np.zeros(len(rays), np.float32) if scan.intensity is None else np.nan_to_num(scan.intensity)
    # Drivers scale intensity as they like, so a change counts if it exceeds the scan's own spread.
    low, high = np.percentile(paint[::7], (25, 75))
    found = _find(rays, paint.astype(np.float32), float(high - low), across, up)
    index, way, kind = np.unravel_index(np.flatnonzero(found != 0), found.shape)
    turn = found[index, way, kind, None] * np.eye(3)[(kind == _TOP).astype(int)]
    start, end = _cartesian(rays[index]), _cartesian(rays[index] + turn)
    points, steps = (start + end) / 2 @ scan.rotation.T + scan.origin, (end - start) @ scan.rotation.T
    return np.column_stack([points, steps, kind != _PAINT, np.full(len(kind), math.degrees(max(across, up)))])


def _cartesian(rays: np.ndarray) -> np.ndarray:
    azimuth, elevation, distance = rays.T
    level = distance * np.cos(elevation)
    return np.column_stack([level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)])


def _spacing(rays: np.ndarray) -> tuple[float, float]:
    """The usual angle between neighbouring rays, in azimuth and in elevation."""
    far = np.flatnonzero(rays[:, 2] > min(3 * NEAREST, np.median(rays[::16, 2])))
    if len(far) < _PROBES:
        return _WIDEST_STEP, _WIDEST_STEP
    probes = np.random.default_rng(0).choice(far, _PROBES, replace=False)
    across, up = np.median(_gaps(np.ascontiguousarray(rays[:, :2].T), probes), axis=0)
    return max(float(across), _FINEST_STEP), max(float(up), _FINEST_STEP)


@kernel
def _gaps(angles: np.ndarray, probes: np.ndarray) -> np.ndarray:
    gaps = np.full((len(probes), 2), _WIDEST_STEP)
    for row, probe in enumerate(probes):
        for i in range(angles.shape[1]):
            across = angles[0, i] - angles[0, probe]
            if abs(across) < _WIDEST_STEP:
                up = angles[1, i] - angles[1, probe]
                # A second return of the same ray is no neighbour.
                if across > max(2 * abs(up), _FINEST_STEP / 4):
                    gaps[row, 0] = min(gaps[row, 0], across)
                elif up > max(2 * abs(across), _FINEST_STEP / 2):
                    gaps[row, 1] = min(gaps[row, 1], up)
    return gaps


class _Table(NamedTuple):
    """The rays in cells of one step by one step, as linked lists."""

    rays: np.ndarray  # azimuth, elevation, distance
    first: np.ndarray
    following: np.ndarray
    across: float
    up: float
    lowest: float


@kernel
def _find(rays: np.ndarray, paint: np.ndarray, paint_step: float, across: float, up: float) -> np.ndarray:
    """For each ray, each way and each kind of edge: the angle to the ray beyond that edge, or 0."""
    lowest, columns = rays[:, 1].min(), round(2 * math.pi / across)
    first = np.full((columns, int((rays[:, 1].max() - lowest) / up) + 2), -1, np.int32)
    following, across = np.empty(len(rays), np.int32), 2 * math.pi / columns
    for i in range(len(rays)):
        column, row = math.floor(rays[i, 0] / across) % columns, int((rays[i, 1] - lowest) / up)
        following[i], first[column, row] = first[column, row], i
    table = _Table(rays, first, following, across, up, lowest)
    found = np.zeros((len(rays), 2, 3), np.float32)
    for i in range(len(rays)):
        if rays[i, 2] < NEAREST:
            continue
        left, right = _nearest(table, i, 1.0, 0.0, 0.6), _nearest(table, i, -1.0, 0.0, 0.6)
        for way, (side, ahead, behind) in enumerate(((1, left, right), (-1, right, left))):
            if not _joins(rays, i, ahead, across):
                if _ends_sideways(table, i, side):
                    found[i, way, _SIDE] = side * across
            elif _joins(rays, i, behind, across):
                found[i, way, _TOP] = _ends_upward(table, i, side)
                if paint[ahead] - paint[i] > max(paint_step / 2, abs(paint[i] - paint[behind])):
                    further = _nearest(table, i, 2.0 * side, 0.0, 0.6)
                    dark, bright = (paint[behind] + paint[i]) / 2, (paint[ahead] + paint[further]) / 2
                    steepest = paint[ahead] - paint[i] > abs(paint[further] - paint[ahead])
                    if steepest and bright > dark + paint_step and _joins(rays, ahead, further, across):
                        found[i, way, _PAINT] = side * across
    return found


@kernel
def _ends_sideways(table: _Table, i: int, side: int) -> bool:
    rays = table.rays
    beyond = _nearest(table, i, 2.0 * side, 0.0, 1.6)
    if beyond < 0:  # the sky, unless it is a few lost returns or the shadow of something nearer
        beyond = _nearest(table, i, 6.0 * side, 0.0, 2.6)
    if beyond >= 0 and rays[beyond, 2] < 1.1 * rays[i, 2] + 0.3:
        return False
    # Leaves end everywhere, so the surface must be solid: a wall's end, or a pole.
    above, below = _continues(table, i, 1) >= 0, _continues(table, i, -1) >= 0
    behind = _nearest(table, i, -1.0 * side, 0.0, 0.6)
    wide = _joins(rays, i, behind, table.across) and _joins(
        rays, behind, _nearest(table, i, -2.0 * side, 0.0, 0.6), table.across
    )
    return int(above) + int(below) + int(wide) >= 2


@kernel
def _ends_upward(table: _Table, i: int, side: int) -> float:
    """The step to the next beam, or 0. That beam must have a return, or it may not exist at all."""
    rays = table.rays
    beyond = _nearest(table, i, 0.0, 1.0 * side, 1.5)
    if beyond < 0 or rays[beyond, 2] < 1.2 * rays[i, 2] + 0.5:
        return 0.0
    behind = _continues(table, i, -side)
    if behind < 0 or _continues(table, i, side) >= 0:
        return 0.0
    return float(rays[i, 1] - rays[behind, 1])


@kernel
def _continues(table: _Table, i: int, side: int) -> int:
    """The next beam's ray on the same surface, or -1. Beams are not evenly spaced, so it looks twice."""
    for steps in (1.0, 1.3):
        other = _nearest(table, i, 0.0, steps * side, 1.0)
        if _joins(table.rays, i, other, table.up):
            return other
    return -1


@inlined
def _joins(rays: np.ndarray, i: int, other: int, step: float) -> bool:
    """Whether two neighbouring rays hit one surface, which may slant by up to 72 degrees."""
    return other >= 0 and abs(rays[other, 2] - rays[i, 2]) < 0.08 + 3 * step * rays[i, 2]


@kernel
def _nearest(table: _Table, i: int, sideways: float, upward: float, half_width: float) -> int:
    """The shortest ray in a box one step high, this many steps from ray i. -1 if there is none."""
    rays, first, following, across, up, lowest = table
    azimuth, elevation, best = rays[i, 0] + sideways * across, rays[i, 1] + upward * up, -1
    row = math.floor((elevation - lowest) / up - 0.5)
    for column in range(
        math.floor(azimuth / across - half_width), math.floor(azimuth / across + half_width) + 1
    ):
        for near_row in range(max(row, 0), min(row + 2, first.shape[1])):
            j = first[column % first.shape[0], near_row]
            while j >= 0:
                apart = abs(rays[j, 0] - azimuth)
                inside = min(apart, abs(2 * math.pi - apart)) <= half_width * across
                if (
                    inside
                    and abs(rays[j, 1] - elevation) <= up / 2
                    and (best < 0 or rays[j, 2] < rays[best, 2])
                ):
                    best = j
                j = following[j]
    return best
