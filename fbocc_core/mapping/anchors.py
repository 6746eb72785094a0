"""Which returns along one bearing from a lidar are surely ground.

A bearing is cut into range bins. Flat bins that the vehicle could climb to become anchors, and the ground
runs through those. Every limit derives from the vehicle's step and slope.
"""

from typing import NamedTuple

import numpy as np

from fbocc_core.kernel import inlined, kernel

# A bin's fields: its lowest return's range, height and range-image row, and the top of what stands on it.
RANGE, LOW, ROW, HIGH = 0, 1, 2, 3
# An anchor has a RANGE and a LOW too, and these.
BIN = 2
SLOPE, SPAN = 3, 4  # the slope up to it, and the metres that this was measured over
_CEILING = 5  # the highest that ground could have climbed to by there
RISE = 6  # its height over what the anchor before it promised
LIFT = 7  # how much of its height was gained out of sight, behind obstacles
ANCHOR_FIELDS = 8

BASELINE = 2.0  # the fewest metres over which a slope is measured
TRUST = 2.5  # a climb is expected to go on for this many times the length that it was measured over
_LONGEST_BUMP = 5.0  # metres; a car


class Limits(NamedTuple):
    step: float
    slope: float
    clearance: float
    width: float
    cell: float


@kernel
def roughness(limits: Limits) -> float:
    return max(limits.step / 2, 0.04)  # never under a lidar's noise


@kernel
def expected(anchors: np.ndarray, a: int, distance: float) -> tuple[float, float]:
    """The band that the ground is expected in beyond an anchor: it keeps its slope or levels off."""
    run, slope, z = distance - anchors[a, RANGE], anchors[a, SLOPE], anchors[a, LOW]
    return z + min(slope, 0) * run, z + max(slope, 0) * min(run, TRUST * anchors[a, SPAN])


@inlined
def climb_after(anchors: np.ndarray, a: int, length: float) -> tuple[float, float]:
    """The rise and run from an anchor to the first that is `length` beyond it, or else to the last."""
    ahead = a
    while ahead + 1 < len(anchors) and anchors[ahead, RANGE] - anchors[a, RANGE] < length:
        ahead += 1
    return anchors[ahead, LOW] - anchors[a, LOW], anchors[ahead, RANGE] - anchors[a, RANGE]


@kernel
def _chord(anchors: np.ndarray, a: int, far: float, far_z: float, distance: float) -> float:
    share = (distance - anchors[a, RANGE]) / max(far - anchors[a, RANGE], 1e-3)
    return anchors[a, LOW] + (far_z - anchors[a, LOW]) * min(max(share, 0.0), 1.0)


@kernel
def is_foot(bins: np.ndarray, b: int, limits: Limits) -> bool:
    """Whether something rises steeply from a bin's lowest return."""
    for other in range(max(b - 1, 0), min(b + 4, len(bins))):
        if bins[other, LOW] - bins[b, LOW] < limits.clearance:
            climb = limits.slope * abs(bins[other, RANGE] - bins[b, RANGE])
            if bins[other, HIGH] - bins[b, LOW] > limits.step + climb:
                return True
    return False


@kernel
def _is_flat(bins: np.ndarray, b: int, limits: Limits) -> bool:
    tilt = limits.slope * max(limits.cell - 0.2, 0)  # a coarse bin holds a stretch of hill
    return bins[b, HIGH] - bins[b, LOW] <= roughness(limits) + tilt and not is_foot(bins, b, limits)


@kernel
def _without_outliers(anchors: np.ndarray, top: int, distance: float, z: float, limits: Limits) -> int:
    """The last anchor that stands, once a new return shows that later ones were on a bump or in a pit."""
    a = top
    while a > 0 and anchors[top, RANGE] - anchors[a, RANGE] < _LONGEST_BUMP:
        if a < top and anchors[top, LOW] - z < limits.step:
            break
        low, high = expected(anchors, a - 1, distance)
        if low - limits.step < z < high + limits.step or (a == top and z > low - limits.step):
            above = anchors[a, LOW] - _chord(anchors, a - 1, distance, z, anchors[a, RANGE])
            bump = min(anchors[a, RISE], above) > (roughness(limits) if a == top else limits.step)
            if not bump and anchors[top, RANGE] - anchors[a - 1, RANGE] < BASELINE:  # climbed in small steps
                rise = anchors[top, LOW] - expected(anchors, a - 1, anchors[top, RANGE])[1]
                bump = min(rise, anchors[top, LOW] - z) > limits.step
            pit = a == top and max(anchors[a, RISE], above) < -limits.step and z < high + limits.step
            if bump or pit:
                return a - 1
        a -= 1
    return top


@kernel
def _not_undercut(
    anchors: np.ndarray, top: int, distance: float, z: float, eye: float, limits: Limits
) -> int:
    """The last anchor that a return's ray did not pass beneath."""
    while top and anchors[top, LOW] - roughness(limits) > eye + (z - eye) * anchors[top, RANGE] / distance:
        top -= 1
    return top


@kernel
def _is_break(anchors: np.ndarray, a: int, limits: Limits) -> bool:
    """Whether the ground fell just before an anchor, or rose out of sight."""
    return anchors[a, RISE] < -limits.step or anchors[a, LIFT] - anchors[a - 1, LIFT] > limits.step


@kernel
def _slope_onward(bins: np.ndarray, b: int, gap: float, foot_hidden: bool, limits: Limits) -> float:
    """The slope of the even ground that follows a bin after a gap, or NaN if none does."""
    last, length, returns = b, BASELINE if foot_hidden else BASELINE / 2, 3 if foot_hidden else 1
    for ahead in range(b + 1, len(bins)):
        rise, run = bins[ahead, LOW] - bins[last, LOW], bins[ahead, RANGE] - bins[last, RANGE]
        if rise > limits.clearance:
            continue
        even = -limits.step < rise < roughness(limits) + limits.slope * run and _is_flat(bins, ahead, limits)
        if not even or run > TRUST * gap:  # a hill faces the lidar, and is not short of returns
            break
        last, returns = ahead, returns - 1
        if returns <= 0 and bins[ahead, RANGE] - bins[b, RANGE] >= length:
            return (bins[ahead, LOW] - bins[b, LOW]) / (bins[ahead, RANGE] - bins[b, RANGE])
    return np.nan


@kernel
def find_anchors(bins: np.ndarray, eye: float, slope: float, limits: Limits, anchors: np.ndarray) -> int:
    """Fill `anchors` and return their number. The first is under the lidar, which is `eye` above it."""
    anchors[0] = 0
    anchors[0, BIN], anchors[0, SLOPE], anchors[0, SPAN] = -1, slope, BASELINE
    top, obstructed, cone = 0, False, np.inf  # no ground is above cone + slope * distance
    for b in range(len(bins)):
        distance, z = bins[b, RANGE], bins[b, LOW]
        if z == np.inf:
            continue
        base = _not_undercut(anchors, top, distance, z, eye, limits)
        if base < top and z < expected(anchors, base, distance)[0] - limits.step:
            bins[b, LOW] = np.inf  # its ray would have gone through the ground: a reflection
            continue
        top = base
        base = _without_outliers(anchors, top, distance, z, limits)
        low, high = expected(anchors, base, distance)
        ceiling = anchors[base, _CEILING] + limits.slope * (distance - anchors[base, RANGE])
        ground = z <= min(ceiling, cone + limits.slope * distance) + limits.step and _is_flat(bins, b, limits)
        onward = 0.0
        if ground and z > high + limits.step:
            # Only a hill that leads back down will do.
            gap = distance - anchors[base, RANGE]
            onward = _slope_onward(bins, b, gap, obstructed or base == 0, limits)
            ground = z - onward * gap < anchors[base, LOW] + limits.step
        if not ground:
            obstructed |= z < high + limits.clearance and bins[b, HIGH] > high + limits.step
            cone = min(cone, max(z, low) - limits.slope * distance)
            continue
        back = base
        while back and distance - anchors[back, RANGE] < BASELINE and not _is_break(anchors, back, limits):
            back -= 1
        span = max(distance - anchors[back, RANGE], BASELINE)
        top, slope = base + 1, (z - anchors[back, LOW]) / span
        anchors[top, SPAN] = BASELINE if obstructed else span
        lift = np.float64(anchors[base, LIFT])
        if obstructed:  # a downhill seldom levels off just where it is hidden
            lift += z - low
        elif z < low:
            lift += z - anchors[base, LOW]
        anchors[top, LIFT], obstructed = max(lift, 0), obstructed and z > high
        anchors[top, RANGE], anchors[top, LOW], anchors[top, BIN] = distance, z, b
        anchors[top, _CEILING], anchors[top, RISE] = min(ceiling, z), max(z - high, 0) + min(z - low, 0)
        if _is_break(anchors, top, limits) and abs(anchors[top, RISE]) > limits.step:
            slope = onward
        anchors[top, SLOPE] = min(max(slope, -limits.slope), limits.slope)
    return top + 1
