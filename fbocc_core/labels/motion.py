"""Finding moving things with no boxes: at other times, beams went through the place where they are.

Beams also pass through leaves and fences, and under ground that a faulty pose has lifted. So the ground is
never judged, a sweep that has a return close by is a witness for the point, and things are judged as wholes.
"""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from fbocc_core.classes import FREE, MOVABLE_CLASSES
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.labels.relief import LAYERS, SIDE
from fbocc_core.labels.sweeps import GUESSED, Sweep
from fbocc_core.labels.windows import Window
from fbocc_core.mapping.sight import MISSED, judge

_LINGER_NS = 1_200_000_000  # a moving thing may be its own witness for this long
_SUSPECT_SHARE = 0.3  # of a thing's returns, above which all of it moves
_LOW = 2.0  # metres; what moves below this height has wheels or feet that pass for ground
_FIXED = np.isin(np.arange(256), np.setdiff1d(np.arange(1, FREE), MOVABLE_CLASSES))  # by a given label
_GUESSED_MOVABLE = np.isin(np.arange(256), np.add(MOVABLE_CLASSES, GUESSED))


def find_moving(window: Window) -> Sweep:
    """The present sweep, with its moving returns marked."""
    sweep, relief = window.present, window.present.relief
    in_doubt = (sweep.owners < 0) & ~_FIXED[sweep.classes]
    rows, cells = np.flatnonzero(in_doubt & relief.raised), relief.cells(sweep.points)
    against, witnesses = _testimony(sweep.points[rows], window)
    things = _things(cells[:, rows])
    suspect_share = np.bincount(things, against > witnesses)[things] / np.bincount(things)[things]
    rows = rows[(suspect_share > _SUSPECT_SHARE) | (against > 2 * witnesses + 2)]

    standing = window.standing_tracks()
    travelling = np.array([*(box.track not in standing for box in sweep.boxes), False])[sweep.owners]
    travelling[rows] = True
    footprints, low = np.zeros((SIDE, SIDE), np.uint8), travelling & (relief.heights < _LOW)
    footprints[cells[0, low], cells[1, low]] = 1
    moving = in_doubt & ~relief.raised & (cv2.dilate(footprints, np.ones((3, 3)))[cells[0], cells[1]] > 0)
    moving[rows] = True
    # A moving thing is in a voxel for one vote only. That it moves is the second vote for a movable class.
    classes = sweep.classes.copy()
    classes[rows[_GUESSED_MOVABLE[classes[rows]]]] -= GUESSED
    return replace(sweep, moving=moving, classes=classes)


def _testimony(points: np.ndarray, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """For each point, how many other sweeps saw through its place, and how many saw something there."""
    against, witnesses = np.zeros((2, len(points)), np.int32)
    for other in window.others:
        there = transform(relative(other.world_from_ego, window.present.world_from_ego), points)
        held = other.relief.holds(there)
        against[~held] += judge(there[~held], other.views) >= MISSED
        if abs(other.stamp_ns - window.present.stamp_ns) > _LINGER_NS:
            witnesses += held
    return against, witnesses


def _things(cells: np.ndarray) -> np.ndarray:
    """A number for each return, shared by those that hang together."""
    filled, places = np.zeros((SIDE // 2, SIDE // 2, LAYERS // 2), bool), tuple(cells // 2)
    filled[places] = True
    return ndimage.label(filled, np.ones((3, 3, 3)))[0][places]
