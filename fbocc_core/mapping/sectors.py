"""A scan cut into sectors and range bins, with the ground traced through each sector."""

import math
from typing import NamedTuple

import numpy as np

from fbocc_core.kernel import apply, inlined, kernel
from fbocc_core.mapping.anchors import ANCHOR_FIELDS, HIGH, LOW, RANGE, ROW, Limits, find_anchors
from fbocc_core.mapping.pits import mark_pits
from fbocc_core.mapping.profile import BLIND, DROP, NEAR, PIT, UNSEEN, fill_heights, fill_verdicts
from fbocc_core.mapping.sight import ROWS, View, beam_gaps, turn_of
from fbocc_core.result import Scan

SECTORS = 512
_WIDEST_SPOKE = 5  # sectors between two columns of the sparsest lidar
_TRUSTED_REACH = np.float32(1.0)  # metres from an anchor within which a bearing needs no second opinion


class Sectors(NamedTuple):
    """Positions have the world's axes, and start at the lidar's foot: the ground under it."""

    points: np.ndarray  # float32 (3, n)
    places: np.ndarray  # int32 (n,): each point's flat index in the arrays below, or -1
    verdicts: np.ndarray  # uint8 (SECTORS, bins)
    heights: np.ndarray  # float32, of the ground
    doubts: np.ndarray  # float32: metres from the return that a height was inferred from
    anchors: np.ndarray  # float32 (SECTORS, bins + 1, fields)
    anchor_counts: np.ndarray


def trace(scan: Scan, view: View, foot_from_ego: np.ndarray, count: int, limits: Limits) -> Sectors:
    """`count` is the number of bins in a sector."""
    points, places = _locate(scan.points, foot_from_ego.astype(np.float32), limits.cell, count)
    bins = _gather(points, places, view.pixels, count, limits.clearance)
    eye, tilt = (
        foot_from_ego[2] @ np.r_[scan.origin, 1],
        -foot_from_ego[:2, 2] / max(foot_from_ego[2, 2], 0.5),
    )
    heights, doubts, verdicts, *anchors = _profiles(bins, eye, tilt, beam_gaps(view), limits)
    blind = _limit_blind_zone(verdicts)
    returned = np.bincount(places[places >= 0] // count, minlength=SECTORS) > 0
    verdicts = _close_spokes(verdicts, heights, returned)
    np.maximum(
        verdicts[:, :blind], _watched(returned, blind, limits) * np.uint8(NEAR), out=verdicts[:, :blind]
    )
    return Sectors(points, places, verdicts, heights, doubts, *anchors)


@inlined
def polar(x: np.float32, y: np.float32, per_metre: np.float32, count: int) -> np.int32:
    """The flat index of a place's sector and range bin, or -1 beyond the last bin."""
    sector = min(np.int32(turn_of(x, y) * np.float32(SECTORS)), np.int32(SECTORS - 1))
    b = np.int32(math.sqrt(x * x + y * y) * per_metre)
    return np.int32(sector * count + b if b < count else -1)


@inlined
def _bearing(sector: int) -> tuple[float, float]:
    """The inverse of turn_of, with |x| + |y| = 1."""
    turn = (sector + 0.5) / SECTORS
    x = abs(4 * turn - 2) - 1
    return x, math.copysign(1 - abs(x), 0.5 - turn)


@kernel
def _locate(points: np.ndarray, pose: np.ndarray, cell: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    level, places = np.empty((3, len(points)), np.float32), np.empty(len(points), np.int32)
    flat, per_metre = points.reshape(-1), np.float32(1 / cell)
    for i in range(len(points)):
        level[0, i], level[1, i], level[2, i] = apply(pose, flat[3 * i], flat[3 * i + 1], flat[3 * i + 2])
    for i in range(len(points)):
        places[i] = polar(level[0, i], level[1, i], per_metre, count)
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
) -> tuple[np.ndarray, ...]:
    heights, verdicts = np.empty(bins.shape[:2], np.float32), np.zeros(bins.shape[:2], np.uint8)
    anchors = np.empty((SECTORS, bins.shape[1] + 1, ANCHOR_FIELDS), np.float32)
    counts, doubts = np.empty(SECTORS, np.int64), np.empty_like(heights)
    for sector in range(SECTORS):
        x, y = _bearing(sector)
        slope = (tilt[0] * x + tilt[1] * y) / math.hypot(x, y)
        count = counts[sector] = find_anchors(bins[sector], eye, slope, limits, anchors[sector])
        fill_heights(anchors[sector, :count], limits, heights[sector], doubts[sector])
    _borrow_heights(heights, doubts, limits.cell)
    _drop_reflections(bins, heights, limits)
    for sector in range(SECTORS):
        found = anchors[sector, : counts[sector]]
        fill_verdicts(
            bins[sector], found, heights[sector], doubts[sector], gaps, eye, limits, verdicts[sector]
        )
        mark_pits(bins[sector], found, eye, limits, verdicts[sector])
    return heights, doubts, verdicts, anchors, counts


@kernel
def _borrow_heights(heights: np.ndarray, doubts: np.ndarray, cell: float) -> None:
    """In a shadow, ground seen just to the side says more than the bearing's own, far back."""
    arcs = ((np.arange(heights.shape[1]) + 0.5) * (cell * 2 * np.pi / SECTORS)).astype(np.float32)
    for way in (1, -1):
        for step in range(SECTORS + SECTORS // 8):
            here, there = (way * step) % SECTORS, (way * (step - 1)) % SECTORS
            height, doubt = heights[here], doubts[here]
            other_height, other_doubt = heights[there], doubts[there]
            for b in range(len(arcs)):
                offered = other_doubt[b] + arcs[b]
                own, other, better = height[b], other_height[b], max(offered, _TRUSTED_REACH) < doubt[b]
                height[b] = other if better else own
                doubt[b] = offered if better else doubt[b]


@kernel
def _drop_reflections(bins: np.ndarray, heights: np.ndarray, limits: Limits) -> None:
    """A beam that glances off the bonnet seems to end underground, in a pit too narrow for any wheel."""
    for sector in range(SECTORS):
        x, y = _bearing(sector)
        spread = limits.cell * 4 / (SECTORS * (x * x + y * y))  # metres that a sector widens by in a bin
        for b in range(min(bins.shape[1], int(limits.step / spread))):
            if bins[sector, b, LOW] < heights[sector, b] - limits.step:
                widest, width = int(limits.step / ((b + 0.5) * spread)), 1
                for way in (1, -1):
                    other = (sector + way) % SECTORS
                    while width <= widest and not _is_whole(bins[other], heights[other], b, limits):
                        other, width = (other + way) % SECTORS, width + 1
                if width <= widest:
                    bins[sector, b, LOW] = np.inf


@kernel
def _is_whole(bins: np.ndarray, heights: np.ndarray, b: int, limits: Limits) -> bool:
    """Whether the lowest return near a bin is on the ground."""
    reach, lowest = int(_TRUSTED_REACH / limits.cell), np.inf
    for near in range(max(b - reach, 0), min(b + reach + 1, len(bins))):
        lowest = min(lowest, bins[near, LOW] - heights[near])
    return abs(lowest) < limits.step / 2


def _limit_blind_zone(verdicts: np.ndarray) -> int:
    """Cut back sectors that are blind for far longer than most, since they have lost returns."""
    lengths = (verdicts != BLIND).argmax(axis=1)
    usual = int(np.median(lengths[lengths > 0])) if lengths.any() else 0
    for sector in np.flatnonzero(lengths > 2.5 * usual):
        verdicts[sector, usual : lengths[sector]] = UNSEEN
    return usual


def _watched(returned: np.ndarray, count: int, limits: Limits) -> np.ndarray:
    """Which of the first bins are in a lidar's field of view. Into the others, a thing can walk unseen.

    Close by, half the vehicle's width is added, or a lidar on the bumper would lose its lane's corners.
    """
    sectors, found = np.arange(SECTORS), np.flatnonzero(returned)
    around = np.r_[-np.inf, found - SECTORS, found, found + SECTORS, np.inf]
    after = np.searchsorted(around, sectors)
    outside = np.minimum(around[after] - sectors, sectors - around[after - 1])[:, None]
    sines = np.sin(np.minimum(outside * (2 * np.pi / SECTORS), np.pi / 2))
    reach = np.where(outside <= _WIDEST_SPOKE, np.inf, limits.width / np.maximum(2 * sines, 1))
    return np.arange(count) * limits.cell <= reach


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
                sunken = one[b] in (DROP, PIT) or other[b] in (DROP, PIT)
                own[b] = DROP if sunken and one[b] != other[b] else min(one[b], other[b])
                if not returned[sector]:
                    heights[sector, b] = heights[sector - left, b]
    return closed
