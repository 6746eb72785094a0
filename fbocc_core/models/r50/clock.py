"""Keeps the history's slots half a second apart, as in training, at any frame rate."""

import math
from typing import NamedTuple

from fbocc_core.models.r50.sizes import STEP

_JITTER = 0.151  # seconds. nuScenes' key frames are not evenly spaced, yet each was one step in training


class Tick(NamedTuple):
    steps: int  # whole steps since the newest stored volume, to the nearest
    store: bool  # whether this frame's volume joins the history
    phase: float  # seconds since the newest stored volume was due, afterwards


def tick(phase: float, interval: float) -> Tick:
    """Advance by the seconds since the last frame. The frame nearest to each step is stored."""
    interval = STEP if abs(interval - STEP) < _JITTER else interval
    phase += interval
    steps = math.floor(phase / STEP + 0.5)
    store = steps > 0 and phase + interval / 2 >= STEP
    return Tick(steps, store, phase - store * steps * STEP)
