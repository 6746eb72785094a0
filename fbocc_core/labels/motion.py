"""Finding moving things with no boxes: at other times, beams went through the place where they are."""

from dataclasses import replace

import numpy as np

from fbocc_core.classes import FREE, MOVABLE_CLASSES
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.labels.sweeps import Sweep
from fbocc_core.labels.windows import Window
from fbocc_core.mapping.sight import judge

_FIXED = np.isin(np.arange(256), np.setdiff1d(np.arange(1, FREE), MOVABLE_CLASSES))


def find_moving(window: Window) -> Sweep:
    sweep = window.present
    rows = np.flatnonzero((sweep.owners < 0) & ~_FIXED[sweep.classes])
    points, conflicts = sweep.points[rows], np.zeros(len(rows))
    for other in window.others:
        verdicts = judge(transform(relative(other.world_from_ego, sweep.world_from_ego), points), other.views)
        conflicts += verdicts > 0
    moving = np.zeros(len(sweep.points), bool)
    moving[rows] = conflicts >= 3
    return replace(sweep, moving=moving)
