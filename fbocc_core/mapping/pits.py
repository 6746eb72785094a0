"""Holes that a beam fell into. Their floor is out of sight, so even a shallow fall may hide any depth."""

import numpy as np

from fbocc_core.kernel import kernel
from fbocc_core.mapping.anchors import BIN, HIGH, LOW, RANGE, Limits, expected, roughness
from fbocc_core.mapping.profile import GROUND, PIT, USUAL_GRADE


@kernel
def mark_pits(bins: np.ndarray, anchors: np.ndarray, eye: float, limits: Limits, seen: np.ndarray) -> None:
    """Along one bearing, mark the stretch before each return from a far wall."""
    a, last = 0, -1
    for b in range(len(bins)):
        distance, z = bins[b, RANGE], bins[b, LOW]
        if z == np.inf:
            continue
        while a + 1 < len(anchors) and anchors[a + 1, BIN] < b:
            a += 1
        if (last < 0 or seen[last] == GROUND) and anchors[a, LOW] - z > roughness(limits):
            # In the blind zone, the ground may have stepped down. Between rings, it may have drifted.
            near_rim, least = expected(anchors, a, distance)[0], 0.75 * limits.step
            if last >= 0:
                near_rim, least = min(near_rim, bins[last, LOW]), USUAL_GRADE * (distance - bins[last, RANGE])
            sunk = distance * (near_rim - z) / (eye - z)  # metres that the ray went beneath the rim
            if sunk > limits.step and near_rim - z > least and _climbs_out(bins, b, near_rim, limits):
                first = last + 1 if last >= 0 else min(int((distance - sunk) / limits.cell), b - 1)
                seen[first:b] = PIT
        last = b


@kernel
def _climbs_out(bins: np.ndarray, b: int, rim: float, limits: Limits) -> bool:
    """Whether the ground comes back towards the rim's height, more steeply than the vehicle can."""
    for ahead in range(b, min(b + 1 + int((rim - bins[b, LOW]) / (limits.slope * limits.cell)), len(bins))):
        top, run = bins[ahead, HIGH], bins[ahead, RANGE] - bins[b, RANGE]
        if top < rim + limits.step:
            if min(top, rim) - bins[b, LOW] > max(roughness(limits), limits.slope * run):
                return True
        elif top < rim + limits.clearance:
            break  # a thing, whose foot this is
    return False
