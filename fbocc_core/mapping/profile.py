"""The ground's height along one bearing from a lidar, and where it can be driven on.

A bearing is cut into range bins. Flat bins that the vehicle could climb to become anchors, and the ground
runs through those. Every limit derives from the vehicle's step and slope.
"""

from typing import NamedTuple

import numpy as np

from fbocc_core.mapping.kernel import inlined, kernel

# What a scan shows of a place, by rising precedence. BLIND is under the lowest beam.
UNSEEN, BLIND, DROP, GROUND, STEEP = 0, 1, 2, 3, 4

# A bin's fields: its lowest return's range, height and range-image row, and the top of what stands on it.
RANGE, LOW, ROW, HIGH = 0, 1, 2, 3
# An anchor's further fields: its bin, the slope up to it, the highest that ground could have climbed to by
# there, its rise over what the anchor before it promised, and the sum of such rises behind obstacles.
_BIN, _SLOPE, _CEILING, _RISE, _LIFT = 2, 3, 4, 5, 6
ANCHOR_FIELDS = 7

_BASELINE = 2.0  # metres over which a slope is measured, and for which it is trusted
_LONGEST_BUMP = 5.0  # metres; a car
_USUAL_GRADE = 0.05  # turns an unexplained rise into the distance over which ground drifts as much
_PITCH = 0.06  # radians by which the body may tilt on its springs without the pose showing it


class Limits(NamedTuple):
    step: float
    slope: float
    clearance: float
    cell: float


@inlined
def _roughness(limits: Limits) -> float:
    return max(limits.step / 2, 0.04)  # never under a lidar's noise


@inlined
def _expected(anchors: np.ndarray, a: int, distance: float) -> tuple[float, float]:
    """The band that the ground is expected in beyond an anchor: it keeps its slope or levels off."""
    run, slope, z = distance - anchors[a, RANGE], anchors[a, _SLOPE], anchors[a, LOW]
    doubt = _PITCH * min(run, 4 * _BASELINE) if a == 0 else 0.0
    return z + min(slope, 0) * run - doubt, z + max(slope, 0) * min(run, 2 * _BASELINE)


@inlined
def _chord(anchors: np.ndarray, a: int, far: float, far_z: float, distance: float) -> float:
    share = (distance - anchors[a, RANGE]) / max(far - anchors[a, RANGE], 1e-3)
    return anchors[a, LOW] + (far_z - anchors[a, LOW]) * min(max(share, 0.0), 1.0)


@inlined
def _is_flat(bins: np.ndarray, b: int, limits: Limits) -> bool:
    """Whether a bin is neither on something upright nor at its foot."""
    if bins[b, HIGH] - bins[b, LOW] > _roughness(limits):
        return False
    for ahead in range(b + 1, min(b + 4, len(bins))):
        if bins[ahead, LOW] - bins[b, LOW] < limits.clearance:
            climb = limits.slope * (bins[ahead, RANGE] - bins[b, RANGE])
            if bins[ahead, HIGH] - bins[b, LOW] > limits.step + climb:
                return False
    return True


@inlined
def _without_outliers(anchors: np.ndarray, top: int, distance: float, z: float, limits: Limits) -> int:
    """The last anchor that stands, once a new return shows that later ones were on a bump or in a pit."""
    a = top
    while a > 0 and anchors[top, RANGE] - anchors[a, RANGE] < _LONGEST_BUMP:
        if a < top and anchors[top, LOW] - z < limits.step:
            break
        low, high = _expected(anchors, a - 1, distance)
        if low - limits.step < z < high + limits.step or (a == top and z > low - limits.step):
            above = anchors[a, LOW] - _chord(anchors, a - 1, distance, z, anchors[a, RANGE])
            bump = min(anchors[a, _RISE], above) > (_roughness(limits) if a == top else limits.step)
            pit = a == top and max(anchors[a, _RISE], above) < -limits.step and z < high + limits.step
            if bump or pit:
                return a - 1
        a -= 1
    return top


@inlined
def _not_undercut(anchors: np.ndarray, top: int, distance: float, z: float, eye: float, limits: Limits) -> int:
    """The last anchor that a return's ray did not pass beneath."""
    while top and anchors[top, LOW] - _roughness(limits) > eye + (z - eye) * anchors[top, RANGE] / distance:
        top -= 1
    return top


@inlined
def _slope_onward(bins: np.ndarray, b: int, length: float, returns: int, limits: Limits) -> float:
    """The slope of the even ground that follows a bin, for some length and returns. NaN if there is none."""
    last = b
    for ahead in range(b + 1, len(bins)):
        rise = bins[ahead, LOW] - bins[last, LOW]
        if rise > limits.clearance:
            continue
        climb = limits.slope * (bins[ahead, RANGE] - bins[last, RANGE])
        if not -limits.step < rise < _roughness(limits) + climb or not _is_flat(bins, ahead, limits):
            break
        last, returns = ahead, returns - 1
        if returns <= 0 and bins[ahead, RANGE] - bins[b, RANGE] >= length:
            return (bins[ahead, LOW] - bins[b, LOW]) / (bins[ahead, RANGE] - bins[b, RANGE])
    return np.nan


@kernel
def find_anchors(bins: np.ndarray, eye: float, slope: float, limits: Limits, anchors: np.ndarray) -> int:
    """Fill `anchors` and return their number. The first is under the lidar, which is `eye` above it."""
    anchors[0] = 0
    anchors[0, _BIN], anchors[0, _SLOPE] = -1, slope
    top, obstructed, cone = 0, False, np.inf  # no ground is above cone + slope * distance
    for b in range(len(bins)):
        distance, z = bins[b, RANGE], bins[b, LOW]
        if z == np.inf:
            continue
        base = _not_undercut(anchors, top, distance, z, eye, limits)
        if base < top and z < _expected(anchors, base, distance)[0] - limits.step:
            bins[b, LOW] = np.inf  # its ray would have gone through the ground: a reflection
            continue
        top = base
        base = _without_outliers(anchors, top, distance, z, limits)
        low, high = _expected(anchors, base, distance)
        ceiling = anchors[base, _CEILING] + limits.slope * (distance - anchors[base, RANGE])
        ground = z <= min(ceiling, cone + limits.slope * distance) + limits.step and _is_flat(bins, b, limits)
        if ground and z > high + limits.step + (_PITCH * min(distance, _BASELINE) if base == 0 else 0):
            if obstructed or base == 0:  # the way up is hidden: only a hill that leads back down will do
                onward = _slope_onward(bins, b, _BASELINE, 3, limits)
                ground = z - onward * (distance - anchors[base, RANGE]) < anchors[base, LOW] + limits.step
            else:
                ground = not np.isnan(_slope_onward(bins, b, _BASELINE / 2, 1, limits))
        if not ground:
            obstructed |= z < high + limits.clearance and bins[b, HIGH] > high + limits.step
            cone = min(cone, max(z, low) - limits.slope * distance)
            continue
        back = base
        while back and distance - anchors[back, RANGE] < _BASELINE and anchors[back, _RISE] > -limits.step:
            back -= 1
        slope = (z - anchors[back, LOW]) / max(distance - anchors[back, RANGE], _BASELINE)
        top = base + 1
        lift = anchors[base, _LIFT] + (z - anchors[base, LOW] if obstructed or z < low else 0)
        anchors[top, _LIFT], obstructed = max(lift, 0), obstructed and z > high
        anchors[top, RANGE], anchors[top, LOW], anchors[top, _BIN] = distance, z, b
        anchors[top, _CEILING], anchors[top, _RISE] = min(ceiling, z), max(z - high, 0) + min(z - low, 0)
        fell = anchors[top, _RISE] < -limits.step
        anchors[top, _SLOPE] = 0 if fell else min(max(slope, -limits.slope), limits.slope)
    return top + 1


@kernel
def fill_heights(
    bins: np.ndarray, anchors: np.ndarray, limits: Limits, heights: np.ndarray, doubts: np.ndarray
) -> None:
    """The ground's height in every bin, and how many metres from an anchor that was inferred."""
    for a in range(len(anchors)):
        first, last = int(anchors[a, _BIN]), a == len(anchors) - 1
        near, far = anchors[a, RANGE], np.inf if last else anchors[a + 1, RANGE]
        slope = 0.0 if last else (anchors[a + 1, LOW] - anchors[a, LOW]) / (far - near)
        doubt = max(anchors[a, _LIFT] - limits.step, 0) / _USUAL_GRADE
        if a:
            heights[first], doubts[first] = anchors[a, LOW], doubt
        for b in range(first + 1, len(bins) if last else int(anchors[a + 1, _BIN])):
            distance = (b + 0.5) * limits.cell
            # Never above what the near side promised, so that a ledge shows its whole height.
            promised = _expected(anchors, a, distance)[1]
            heights[b] = promised if last else min(anchors[a, LOW] + slope * (distance - near), promised)
            doubts[b] = doubt + (distance - near) * (1 if last else 0.5)


@inlined
def _fall(anchors: np.ndarray, a: int) -> float:
    """How far the ground fell just before an anchor, beyond what the slope after it accounts for."""
    ahead = a
    while ahead + 1 < len(anchors) and anchors[ahead, RANGE] - anchors[a, RANGE] < _BASELINE:
        ahead += 1
    slope = (anchors[ahead, LOW] - anchors[a, LOW]) / max(anchors[ahead, RANGE] - anchors[a, RANGE], 0.5)
    return -anchors[a, _RISE] + min(slope, 0) * (anchors[a, RANGE] - anchors[a - 1, RANGE])


@kernel
def fill_verdicts(
    bins: np.ndarray,
    anchors: np.ndarray,
    heights: np.ndarray,
    gaps: np.ndarray,
    limits: Limits,
    seen: np.ndarray,
) -> None:
    """What each bin shows. `gaps` holds the rows from one beam to the next, by row of the range image."""
    a, last, clear, hole, rim = 1, -1, True, False, -np.inf
    for b in range(len(bins)):
        z = bins[b, LOW]
        if z == np.inf:
            continue
        if bins[b, HIGH] - z > limits.step:  # upright things block even where the ground is unsure
            heights[b] = min(heights[b], z)
        if last < 0 and clear and z > heights[b] - limits.step:
            seen[:b] = BLIND
        if abs(z - heights[b]) > limits.step:
            hole |= z < heights[b]
            clear &= z > heights[b] + limits.clearance
            continue
        while a < len(anchors) and anchors[a, _BIN] < b:
            a += 1
        fall = 0.0
        if a < len(anchors) and anchors[a, _BIN] == b:
            fall = _fall(anchors, a) if anchors[a, _RISE] < -limits.step else 0.0
            if fall > 2 * limits.step and clear:  # what follows is a lower level, until it climbs back
                rim = max(rim, anchors[a - 1, LOW])
        if hole or fall > limits.step or z < rim - limits.step:
            seen[last + 1 : b] = DROP if clear else UNSEEN
        elif last >= 0:
            run, rows = bins[b, RANGE] - bins[last, RANGE], bins[b, ROW] - bins[last, ROW]
            adjacent = b - last <= 2 or rows <= 1.5 * gaps[int(bins[b, ROW] - rows / 2)] + 1
            if adjacent and abs(z - bins[last, LOW]) <= limits.step + limits.slope * run:
                seen[last + 1 : b] = GROUND
        upright = bins[b, HIGH] - heights[b] > limits.step
        if z < rim - limits.step:
            seen[b] = DROP
        else:
            seen[b], rim = UNSEEN if upright else GROUND, -np.inf
        last, clear, hole = b, not upright, False
