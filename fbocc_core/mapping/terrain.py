"""What one scan shows of each costmap cell: ground, a drop, a bank or an obstacle."""

import math
from typing import NamedTuple

import numpy as np

from fbocc_core.geometry.poses import transform
from fbocc_core.kernel import inlined, kernel
from fbocc_core.mapping.anchors import Limits
from fbocc_core.mapping.edges import steps_at
from fbocc_core.mapping.profile import DROP, GROUND, PIT, STEEP, TOUCHED, USUAL_GRADE, is_guess
from fbocc_core.mapping.sectors import SECTORS, Sectors, polar, trace
from fbocc_core.mapping.sight import View
from fbocc_core.mapping.window import Window
from fbocc_core.result import Scan

_CLOSE = 1.2  # metres from a lidar, a little over the least range of any
_STRIP = 64  # cells whose slope is checked at once
_SLOPE_SPAN = 0.6  # metres on each side of a cell over which its slope is measured


class Survey(NamedTuple):
    seen: np.ndarray  # uint8 [y, x]: profile's verdicts
    ground: np.ndarray  # float32 [y, x]: its height in the window's frame, or NaN
    obstacles: np.ndarray  # float32 (n, 3), ego frame: the returns that the vehicle would hit
    ranks: np.ndarray  # float32 (n,): a cell is best remembered by its return of lowest rank
    sectors: Sectors
    foot_from_ego: np.ndarray

    def steps_to(self, points: np.ndarray, limits: Limits) -> np.ndarray:
        """How much of the ground's height at each ego-frame point (n, 3) was gained in sudden steps."""
        return steps_at(self.sectors, transform(self.foot_from_ego, points).astype(np.float32), limits)


def survey(scan: Scan, view: View, window: Window, limits: Limits) -> Survey:
    # A lidar cannot see the top of a step that is as high as itself. To a low 2D one, walls would be ground.
    limits = limits._replace(step=min(limits.step, max(0.75 * float(scan.origin[2]), 0.02)))
    pose = window.window_from_ego
    eye = pose[:3, :3] @ scan.origin + pose[:3, 3]
    foot = np.array([eye[0], eye[1], eye[2] - scan.origin[2] * pose[2, 2]])  # the ground under the lidar
    foot_from_ego = pose.copy()
    foot_from_ego[:3, 3] -= foot
    # Well past the corners, since a return out there tells a hill's foot from an obstacle.
    sectors = trace(scan, view, foot_from_ego, math.ceil(0.85 * window.side), limits)
    seen, ground = _to_cells(sectors.verdicts, sectors.heights, foot, window.side, limits.cell)
    blocking = _sort_points(sectors, foot, limits, seen, ground)
    _mark_steep(seen, ground, limits)
    ranks = _ranks(sectors.points, blocking, float(scan.origin[2]))
    return Survey(seen, ground, scan.points.take(blocking, axis=0), ranks, sectors, foot_from_ego)


@kernel
def _to_cells(
    verdicts: np.ndarray, heights: np.ndarray, foot: np.ndarray, side: int, cell: float
) -> tuple[np.ndarray, np.ndarray]:
    seen, ground = np.zeros((side, side), np.uint8), np.full((side, side), np.nan, np.float32)
    xs, places = ((np.arange(side) + 0.5) * cell - foot[0]).astype(np.float32), np.empty(side, np.int32)
    flat_verdicts, flat_heights, per_metre = verdicts.reshape(-1), heights.reshape(-1), np.float32(1 / cell)
    for row in range(side):
        y = np.float32((row + 0.5) * cell - foot[1])
        for column in range(side):
            places[column] = polar(xs[column], y, per_metre, verdicts.shape[1])
        for column in range(side):
            if places[column] >= 0:
                place = np.uint32(places[column])
                verdict = seen[row, column] = flat_verdicts[place]
                ground[row, column] = flat_heights[place] + foot[2] if verdict == GROUND else np.nan
    return seen, ground


@kernel
def _sort_points(
    sectors: Sectors, foot: np.ndarray, limits: Limits, seen: np.ndarray, ground: np.ndarray
) -> np.ndarray:
    """Mark the cells of ground returns. Returns the indices of returns that block."""
    level, places, verdicts, heights, doubts, _, _ = sectors
    blocking, count = np.empty(len(places), np.int32), 0
    flat_verdicts, flat_heights, per_metre = verdicts.reshape(-1), heights.reshape(-1), 1 / limits.cell
    flat_doubts = doubts.reshape(-1)
    for i, place in enumerate(places):
        x, y = (level[0, i] + foot[0]) * per_metre, (level[1, i] + foot[1]) * per_metre
        if place < 0 or not (0 <= x < len(seen) and 0 <= y < len(seen)):
            continue
        height = level[2, i] - flat_heights[place]
        # Hidden ground may be higher than thought, and leave less headroom.
        doubt = 0.0 if flat_verdicts[place] == GROUND else flat_doubts[place]
        if limits.step < height < limits.clearance + min(USUAL_GRADE * doubt, limits.clearance / 2):
            blocking[count] = i
            count += 1
        elif (
            abs(height) <= limits.step
            and flat_verdicts[place] not in (DROP, PIT)
            and not is_guess(doubt, limits)
        ):
            row, column = int(y), int(x)
            seen[row, column], ground[row, column] = TOUCHED, flat_heights[place] + foot[2]
    return blocking[:count]


@kernel
def _ranks(level: np.ndarray, blocking: np.ndarray, eye: float) -> np.ndarray:
    """A return that is level with the lidar stays in view longest, so it is cleared once its thing has left.

    But a thing inside the least range gives no return either. So close by, the highest is safer.
    """
    ranks = np.empty(len(blocking), np.float32)
    for n, i in enumerate(blocking):
        close = level[0, i] ** 2 + level[1, i] ** 2 < _CLOSE**2
        ranks[n] = -level[2, i] if close else abs(level[2, i] - eye)
    return ranks


@inlined
def _shared_rise(before: np.float32, here: np.float32, after: np.float32) -> np.float32:
    """The rise that both sides of a place share. A kerb rises on one side only, and has none."""
    one, other = here - before, after - here
    return np.minimum(abs(one), abs(other)) if one * other > 0 else np.float32(0)


@kernel
def _mark_steep(seen: np.ndarray, ground: np.ndarray, limits: Limits) -> None:
    """A bank is gentle along a bearing that meets it at a slant, so slope is checked across bearings too."""
    side, middle = len(seen), len(seen) // 2
    for row in range(side):
        for first in range(0, side, _STRIP):
            # Far out, sectors are wide, and a slope across them looks like stairs over a short span.
            reach = max(abs(row - middle), abs(first + _STRIP // 2 - middle))
            span = max(int(_SLOPE_SPAN / limits.cell + 0.5), reach * 24 // SECTORS, 1)
            a, b = max(first, span), min(first + _STRIP, side - span)
            if not span <= row < side - span:
                continue
            here, verdicts, most = ground[row, a:b], seen[row, a:b], (limits.slope * span * limits.cell) ** 2
            west, east = ground[row, a - span :], ground[row, a + span :]
            south, north = ground[row - span, a:], ground[row + span, a:]
            for i in range(len(here)):
                along_x, along_y = (
                    _shared_rise(west[i], here[i], east[i]),
                    _shared_rise(south[i], here[i], north[i]),
                )
                verdicts[i] = STEEP if along_x * along_x + along_y * along_y > most else verdicts[i]
