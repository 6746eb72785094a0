"""What one scan shows of each costmap cell: ground, a drop, or an obstacle."""

import math
from typing import NamedTuple

import numpy as np

from fbocc_core.mapping import profile
from fbocc_core.mapping.kernel import apply, inlined, kernel
from fbocc_core.mapping.profile import BLIND, DROP, GROUND, HIGH, LOW, RANGE, ROW, STEEP, UNSEEN, Limits
from fbocc_core.mapping.sight import ROWS, View, beam_gaps, turn_of
from fbocc_core.mapping.window import Window
from fbocc_core.result import Scan

SECTORS = 512
_WIDEST_SPOKE = 5  # sectors between two columns of the sparsest lidar
_TRUSTED_REACH = 1.0  # metres from an anchor within which a bearing needs no second opinion
_SLOPE_SPAN = 0.6  # metres on each side of a cell over which its slope is measured


class Survey(NamedTuple):
    seen: np.ndarray  # uint8 [y, x]: profile's verdicts
    touched: np.ndarray  # bool [y, x]: holds a ground return
    obstacles: np.ndarray  # float32 (n, 3), ego frame: the returns that the vehicle would hit
    blind_radius: float  # metres from the lidar to where its lowest beam usually lands


def survey(scan: Scan, view: View, window: Window, limits: Limits) -> Survey:
    pose = window.window_from_ego
    eye = pose[:3, :3] @ scan.origin + pose[:3, 3]
    foot = np.array([eye[0], eye[1], eye[2] - scan.origin[2] * pose[2, 2]])  # the ground under the lidar
    foot_from_ego = pose.copy()
    foot_from_ego[:3, 3] -= foot
    # Past the corners too, since a return out there tells a hill's foot from an obstacle.
    count = math.ceil(0.85 * window.side)
    level, places = _locate(scan.points, foot_from_ego.astype(np.float32), limits.cell, count)
    bins = _gather(level, places, view.pixels, count, limits.clearance)
    tilt = -pose[:2, 2] / max(pose[2, 2], 0.5)
    heights, verdicts = _profiles(bins, eye[2] - foot[2], tilt, beam_gaps(view), limits)
    blind_radius = _limit_blind_zone(verdicts) * limits.cell
    verdicts = _close_spokes(
        verdicts, heights, np.bincount(places[places >= 0] // count, minlength=SECTORS) > 0
    )
    seen, ground = _to_cells(verdicts, heights, foot, window.side, limits.cell)
    touched, blocking = _sort_points(level, places, verdicts, heights, foot, limits, seen, ground)
    _mark_steep(seen, ground, touched, limits)
    return Survey(seen, touched, scan.points.take(blocking, axis=0), blind_radius)


@inlined
def _polar(x: float, y: float, per_metre: float, count: int) -> int:
    """The flat index of a place's sector and range bin, or -1 beyond the last bin."""
    sector = min(np.int32(turn_of(x, y) * np.float32(SECTORS)), np.int32(SECTORS - 1))
    b = np.int32(math.sqrt(x * x + y * y) * per_metre)
    return np.int32(sector * count + b if b < count else -1)


@kernel
def _locate(points: np.ndarray, pose: np.ndarray, cell: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    level, places = np.empty((3, len(points)), np.float32), np.empty(len(points), np.int32)
    flat, per_metre = points.reshape(-1), np.float32(1 / cell)
    for i in range(len(points)):
        level[0, i], level[1, i], level[2, i] = apply(pose, flat[3 * i], flat[3 * i + 1], flat[3 * i + 2])
    for i in range(len(points)):
        places[i] = _polar(level[0, i], level[1, i], per_metre, count)
    return level, places


@kernel
def _gather(
    level: np.ndarray, places: np.ndarray, pixels: np.ndarray, count: int, reach: float
) -> np.ndarray:
    bins = np.full((SECTORS * count, 4), np.inf, np.float32)
    for i, place in enumerate(places):
        if place >= 0 and level[2, i] < bins[place, LOW]:
            bins[place, RANGE] = math.sqrt(level[0, i] ** 2 + level[1, i] ** 2) + 1e-6
            bins[place, LOW] = bins[place, HIGH] = level[2, i]
            bins[place, ROW] = pixels[i] % ROWS
    for i, place in enumerate(places):
        if place >= 0 and level[2, i] < bins[place, LOW] + reach:
            bins[place, HIGH] = max(bins[place, HIGH], level[2, i])
    return bins.reshape(SECTORS, count, 4)


@kernel
def _profiles(
    bins: np.ndarray, eye: float, tilt: np.ndarray, gaps: np.ndarray, limits: Limits
) -> tuple[np.ndarray, np.ndarray]:
    heights, verdicts = np.empty(bins.shape[:2], np.float32), np.zeros(bins.shape[:2], np.uint8)
    anchors = np.empty((SECTORS, bins.shape[1] + 1, profile.ANCHOR_FIELDS), np.float32)
    counts, doubts = np.empty(SECTORS, np.int64), np.empty_like(heights)
    for sector in range(SECTORS):
        turn = (sector + 0.5) / SECTORS
        x = abs(4 * turn - 2) - 1  # the inverse of turn_of
        y = math.copysign(1 - abs(x), 0.5 - turn)
        slope = (tilt[0] * x + tilt[1] * y) / math.hypot(x, y)
        count = counts[sector] = profile.find_anchors(bins[sector], eye, slope, limits, anchors[sector])
        profile.fill_heights(bins[sector], anchors[sector, :count], limits, heights[sector], doubts[sector])
    _borrow_heights(heights, doubts, limits.cell)
    for sector in range(SECTORS):
        found = anchors[sector, : counts[sector]]
        profile.fill_verdicts(bins[sector], found, heights[sector], gaps, limits, verdicts[sector])
    return heights, verdicts


@kernel
def _borrow_heights(heights: np.ndarray, doubts: np.ndarray, cell: float) -> None:
    """In a shadow, ground seen just to the side says more than the bearing's own, far back."""
    arcs = ((np.arange(heights.shape[1]) + 0.5) * (cell * 2 * np.pi / SECTORS)).astype(np.float32)
    for way in (1, -1):
        for step in range(SECTORS + SECTORS // 8):
            here, there = (way * step) % SECTORS, (way * (step - 1)) % SECTORS
            height, doubt, other_height, other_doubt = heights[here], doubts[here], heights[there], doubts[there]
            for b in range(len(arcs)):
                offered = other_doubt[b] + arcs[b]
                better = offered < doubt[b] and doubt[b] > _TRUSTED_REACH
                height[b], doubt[b] = (other_height[b], offered) if better else (height[b], doubt[b])


def _limit_blind_zone(verdicts: np.ndarray) -> int:
    """Cut back sectors that are blind for far longer than most: their returns are missing, not out of view."""
    lengths = (verdicts != BLIND).argmax(axis=1)
    usual = int(np.median(lengths[lengths > 0])) if lengths.any() else 0
    for sector in np.flatnonzero(lengths > 2.5 * usual):
        verdicts[sector, usual : lengths[sector]] = UNSEEN
    return usual


@kernel
def _close_spokes(verdicts: np.ndarray, heights: np.ndarray, returned: np.ndarray) -> np.ndarray:
    """Fill what a sector missed where the nearest sectors with returns on both sides agree."""
    closed = verdicts.copy()
    for sector in range(SECTORS):
        left = right = 1
        while left < _WIDEST_SPOKE and not returned[sector - left]:
            left += 1
        while right < _WIDEST_SPOKE and not returned[(sector + right) % SECTORS]:
            right += 1
        if left + right > _WIDEST_SPOKE + 1:
            continue
        one, other, own = verdicts[sector - left], verdicts[(sector + right) % SECTORS], closed[sector]
        for b in range(len(own)):
            if own[b] == UNSEEN and one[b] != UNSEEN and other[b] != UNSEEN:
                own[b] = DROP if DROP in (one[b], other[b]) else min(one[b], other[b])
                if not returned[sector]:
                    heights[sector, b] = heights[sector - left, b]
    return closed


@kernel
def _to_cells(
    verdicts: np.ndarray, heights: np.ndarray, foot: np.ndarray, side: int, cell: float
) -> tuple[np.ndarray, np.ndarray]:
    seen, ground = np.zeros((side, side), np.uint8), np.empty((side, side), np.float32)
    xs, places = ((np.arange(side) + 0.5) * cell - foot[0]).astype(np.float32), np.empty(side, np.int32)
    flat_verdicts, flat_heights, per_metre = verdicts.reshape(-1), heights.reshape(-1), np.float32(1 / cell)
    for row in range(side):
        y = np.float32((row + 0.5) * cell - foot[1])
        for column in range(side):
            places[column] = _polar(xs[column], y, per_metre, verdicts.shape[1])
        for column in range(side):
            if places[column] >= 0:
                place = np.uint32(places[column])
                seen[row, column], ground[row, column] = flat_verdicts[place], flat_heights[place]
    return seen, ground


@kernel
def _sort_points(
    level: np.ndarray,
    places: np.ndarray,
    verdicts: np.ndarray,
    heights: np.ndarray,
    foot: np.ndarray,
    limits: Limits,
    seen: np.ndarray,
    ground: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the cells of ground returns. Returns those cells, and the indices of returns that block."""
    touched, blocking, count = np.zeros(seen.shape, np.bool_), np.empty(len(places), np.int32), 0
    flat_verdicts, flat_heights, per_metre = verdicts.reshape(-1), heights.reshape(-1), 1 / limits.cell
    for i, place in enumerate(places):
        x, y = (level[0, i] + foot[0]) * per_metre, (level[1, i] + foot[1]) * per_metre
        if place < 0 or not (0 <= x < len(seen) and 0 <= y < len(seen)):
            continue
        height = level[2, i] - flat_heights[place]
        if limits.step < height < limits.clearance:
            blocking[count] = i
            count += 1
        elif abs(height) <= limits.step and flat_verdicts[place] != DROP:
            row, column = int(y), int(x)
            seen[row, column], touched[row, column], ground[row, column] = GROUND, True, flat_heights[place]
    return touched, blocking[:count]


@inlined
def _steady_rise(
    seen: np.ndarray, ground: np.ndarray, row: int, column: int, down: int, across: int
) -> float:
    """The rise that both sides of a cell share. A kerb rises on one side only, and has none."""
    if seen[row - down, column - across] < GROUND or seen[row + down, column + across] < GROUND:
        return 0.0
    before = ground[row, column] - ground[row - down, column - across]
    after = ground[row + down, column + across] - ground[row, column]
    return min(abs(before), abs(after)) if before * after > 0 else 0.0


@kernel
def _mark_steep(seen: np.ndarray, ground: np.ndarray, touched: np.ndarray, limits: Limits) -> None:
    """A bank is gentle along a bearing that meets it at a slant, so slope is checked across bearings too."""
    span = max(1, round(_SLOPE_SPAN / limits.cell))
    for row in range(span, len(seen) - span):
        for column in range(span, len(seen) - span):
            if touched[row, column]:
                along_x = _steady_rise(seen, ground, row, column, 0, span)
                along_y = _steady_rise(seen, ground, row, column, span, 0)
                if along_x**2 + along_y**2 > (limits.slope * span * limits.cell) ** 2:
                    seen[row, column] = STEEP
