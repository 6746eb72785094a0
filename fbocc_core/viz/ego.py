"""A little car of fine cubes, which stands for the vehicle."""

from typing import NamedTuple

import numpy as np

from fbocc_core.geometry.grid import Grid
from fbocc_core.viz.raster import EMPTY

_PAINT, _GLASS, _TYRE, _LAMP, _LIDAR = range(5)
EGO_PALETTE = np.tile([(252, 252, 255), (28, 42, 66), (22, 22, 26), (255, 50, 50), (0, 200, 190)], 2)


class Body(NamedTuple):
    """The vehicle's extent in the ego frame, in metres."""

    rear: float = -1.0
    front: float = 3.5
    width: float = 1.9


def ego_model(body: Body) -> tuple[Grid, np.ndarray]:
    """Its grid, and the row of EGO_PALETTE for each cube."""
    length = body.front - body.rear
    size = max(length, body.width) / 64
    shape = (
        max(round(length / size), 1),
        max(round(body.width / size), 1),
        max(round(0.95 * body.width / size), 1),
    )
    # x runs from the rear to the front, z from the ground to the top, and y from the middle to either side.
    x, y, z = ((index + 0.5) / count for index, count in zip(np.indices(shape), shape, strict=True))
    y = np.abs(2 * y - 1)
    hull = (z > 0.12) & (z < 0.52 - np.maximum(x - 0.78, 0) * 0.4) & (np.abs(2 * x - 1) ** 8 + y**6 < 1)
    rise = z - 0.5
    cabin = (
        (rise > 0) & (z < 0.84) & (x > 0.08 + 0.5 * rise) & (x < 0.76 - 0.5 * rise) & (y < 0.92 - 0.5 * rise)
    )
    paints = np.full(shape, EMPTY, np.uint8)
    paints[cabin] = _GLASS
    paints[hull | (cabin & (z > 0.77))] = _PAINT
    paints[hull & (x < 0.05) & (z > 0.36) & (z < 0.46) & (y > 0.35)] = _LAMP
    paints[(np.hypot((np.abs(x - 0.5) - 0.3) / 0.08, (z - 0.19) / 0.19) < 1) & (y > 0.7)] = _TYRE
    paints[(np.hypot((x - 0.44) / 0.035, y / 0.18) < 1) & (z > 0.8)] = _LIDAR
    return Grid((body.rear, -shape[1] * size / 2, 0.0), size, shape), paints
