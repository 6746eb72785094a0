"""Where one scan may have taken an edge for a slope.

A return low on a thing's face passes for ground, and then its top does too, as two small steps.
"""

import math

import numpy as np

from fbocc_core.kernel import kernel
from fbocc_core.mapping.anchors import RANGE, RISE, Limits, climb_after, roughness
from fbocc_core.mapping.sectors import SECTORS, Sectors
from fbocc_core.mapping.sight import turn_of

_ALONG, _ACROSS = 1.0, 2.0  # metres around a place in which steps may be parts of its edge
_LEVEL = 0.03  # the most that a platform's top rises by, to drain


@kernel
def steps_at(sectors: Sectors, points: np.ndarray, limits: Limits) -> np.ndarray:
    """How far the ground steps up at each point (n, 3), or beside it, where its height may be from."""
    steps = np.zeros(len(points), np.float32)
    for i, (x, y, _) in enumerate(points):
        own, distance = int(turn_of(x, y) * SECTORS), math.hypot(x, y)
        reach = int(SECTORS * _ACROSS / (2 * np.pi * max(distance, _ACROSS)))
        for sector in range(own - reach, own + reach + 1):
            anchors = sectors.anchors[sector % SECTORS, : sectors.anchor_counts[sector % SECTORS]]
            steps[i] = max(steps[i], _stepped_up(anchors, distance, limits))
    return steps


@kernel
def _stepped_up(anchors: np.ndarray, distance: float, limits: Limits) -> float:
    total = 0.0
    for a in range(1, len(anchors)):
        if anchors[a, RANGE] > distance + _ALONG:
            rise, run = climb_after(anchors, a, _ALONG / 2)
            return 0.0 if rise > _LEVEL * run else total  # a hill goes on rising
        # A rise of over a step was checked to be a hill's, but weakly if its foot is in the blind zone.
        sudden = roughness(limits) / 2 < abs(anchors[a, RISE]) and (a == 1 or anchors[a, RISE] <= limits.step)
        if sudden and anchors[a, RANGE] > distance - _ALONG:
            total += anchors[a, RISE]
    return total
