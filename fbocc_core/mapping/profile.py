"""The ground's height along one bearing from a lidar, and where it can be driven on."""

import numpy as np

from fbocc_core.kernel import inlined, kernel
from fbocc_core.mapping.anchors import (
    BASELINE,
    BIN,
    HIGH,
    LIFT,
    LOW,
    RANGE,
    RISE,
    ROW,
    SLOPE,
    SPAN,
    TRUST,
    Limits,
    climb_after,
    is_foot,
)

# What a scan shows of a place, by rising precedence. NEAR and BLIND are both under the lowest beam,
# but only along a BLIND bearing did it land on ground. GROUND may lie between returns, and TOUCHED holds one.
UNSEEN, NEAR, BLIND, DROP, GROUND, PIT, TOUCHED, STEEP = range(8)

USUAL_GRADE = 0.05  # how fast unseen ground is taken to drift up or down
_CAMBER = 0.025  # how fast a road falls away from under the vehicle, to drain


@inlined
def is_guess(doubt: float, limits: Limits) -> bool:
    """Whether a height was inferred from so far away that a return at it may be on a thing."""
    return USUAL_GRADE * doubt > limits.step / 2


@kernel
def fill_heights(anchors: np.ndarray, limits: Limits, heights: np.ndarray, doubts: np.ndarray) -> None:
    """The ground's height in every bin, and how many metres from an anchor that was inferred."""
    for a in range(len(anchors)):
        first, near, z = int(anchors[a, BIN]), anchors[a, RANGE], anchors[a, LOW]
        doubt = max(anchors[a, LIFT] - limits.step, 0) / USUAL_GRADE
        climb, trusted = max(anchors[a, SLOPE], 0), TRUST * anchors[a, SPAN]
        end, slope, drift = len(heights), climb, 1.0
        if a + 1 < len(anchors):
            slope = (anchors[a + 1, LOW] - z) / (anchors[a + 1, RANGE] - near)
            end, drift = int(anchors[a + 1, BIN]), 0.5
        if a:
            heights[first], doubts[first] = z, doubt
        for b in range(np.uint32(first + 1), np.uint32(end)):
            run = (b + 0.5) * limits.cell - near
            # Never above what the near side promised, so that a ledge shows its whole height.
            heights[b], doubts[b] = z + min(slope * run, climb * min(run, trusted)), doubt + drift * run


@inlined
def _fall(anchors: np.ndarray, a: int) -> float:
    """How far the ground fell just before an anchor, beyond what the slope after it accounts for."""
    rise, run = climb_after(anchors, a, BASELINE)
    slope = rise / max(run, 0.5)
    return -anchors[a, RISE] + min(slope, 0) * (anchors[a, RANGE] - anchors[a - 1, RANGE])


@kernel
def fill_verdicts(
    bins: np.ndarray,
    anchors: np.ndarray,
    heights: np.ndarray,
    doubts: np.ndarray,
    gaps: np.ndarray,
    eye: float,
    limits: Limits,
    seen: np.ndarray,
) -> None:
    """What each bin shows. `gaps` holds the rows from one beam to the next, by row of the range image."""
    a, last, clear, hole, rim = 1, -1, True, False, -np.inf
    for b in range(len(bins)):
        z = bins[b, LOW]
        if z == np.inf:
            continue
        hole |= z < heights[b] - limits.step
        if bins[b, HIGH] - z > limits.step:  # upright things block even where the ground is unsure
            heights[b] = min(heights[b], z)
        if (
            last >= 0
            and heights[last] + limits.step < z < heights[b] + limits.step
            and is_foot(bins, b, limits)
        ):
            heights[b] = heights[
                last
            ]  # a raised return at a thing's foot is on the thing, though a hill fits too
        if last < 0 and clear and not hole:
            seen[:b] = BLIND
        if abs(z - heights[b]) > limits.step or (not clear and is_guess(doubts[b], limits)):
            clear &= z > heights[b] + limits.clearance
            continue
        while a < len(anchors) and anchors[a, BIN] < b:
            a += 1
        fall = 0.0
        if a < len(anchors) and anchors[a, BIN] == b:
            fall = _fall(anchors, a) if anchors[a, RISE] < -limits.step else 0.0
            if fall > 2 * limits.step and clear:  # what follows is a lower level, until it climbs back
                rim = max(rim, anchors[a - 1, LOW])
        sunken = (
            hole
            or fall > limits.step + (_CAMBER * bins[b, RANGE] if last < 0 else 0)
            or z < rim - limits.step
        )
        if sunken:
            seen[last + 1 : b] = DROP if clear else UNSEEN
            if (
                last < 0
            ):  # the blind zone is open to doubt, but only where the ray sank beneath it is it wrong
                seen[: int(b * eye / max(eye - z, eye, 1e-3))] = UNSEEN
        elif last >= 0:
            run, rows = bins[b, RANGE] - bins[last, RANGE], bins[b, ROW] - bins[last, ROW]
            adjacent = b - last <= 2 or rows <= 1.5 * gaps[int(bins[b, ROW] - rows / 2)] + 1
            if adjacent and abs(z - bins[last, LOW]) <= limits.step + limits.slope * run:
                rise = (heights[b] - heights[last]) / (b - last)
                for between in range(last + 1, b):
                    seen[between] = GROUND
                    if bins[between, LOW] == np.inf:
                        heights[between] = heights[last] + rise * (between - last)
        upright = bins[b, HIGH] - heights[b] > limits.step
        if z < rim - limits.step:
            seen[b] = DROP
        else:
            seen[b], rim = UNSEEN if upright or sunken else GROUND, -np.inf
        last, clear, hole = b, not upright, False
