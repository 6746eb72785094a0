"""Patterns that are functions of the position in the world, so that all sensors agree on them."""

import math

from fbocc_core.kernel import inlined


@inlined
def speckle(x: float, y: float, z: float) -> float:
    """A value from -1 to 1 that is constant in each unit cube."""
    mixed = (math.floor(x) * 73856093) ^ (math.floor(y) * 19349663) ^ (math.floor(z) * 83492791)
    return (((mixed & 0xFFFFFF) * 2654435761 >> 16) & 1023) / 511.5 - 1


@inlined
def mottle(x: float, y: float) -> float:
    """A smooth value from -1 to 1 with features of about unit size."""
    a, b = x - math.floor(x), y - math.floor(y)
    near = speckle(x, y, 0) * (1 - a) + speckle(x + 1, y, 0) * a
    far = speckle(x, y + 1, 0) * (1 - a) + speckle(x + 1, y + 1, 0) * a
    return near * (1 - b) + far * b


@inlined
def is_window(x: float, y: float, z: float) -> bool:
    bay = (x + 0.83 * y) / 2.6
    return bay - math.floor(bay) < 0.5 and 0.35 < z / 2.9 - math.floor(z / 2.9) < 0.8
