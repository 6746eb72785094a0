"""Occ3D's classes, and the three states of a voxel."""

from enum import IntEnum

import numpy as np


class Label(IntEnum):
    OTHERS = 0
    BARRIER = 1
    BICYCLE = 2
    BUS = 3
    CAR = 4
    CONSTRUCTION_VEHICLE = 5
    MOTORCYCLE = 6
    PEDESTRIAN = 7
    TRAFFIC_CONE = 8
    TRAILER = 9
    TRUCK = 10
    DRIVEABLE_SURFACE = 11
    OTHER_FLAT = 12
    SIDEWALK = 13
    TERRAIN = 14
    MANMADE = 15
    VEGETATION = 16
    FREE = 17


# Plain integers from here on, since Numba kernels read them.
FREE = int(Label.FREE)
CLASS_COUNT = FREE  # free is a label, but no class
UNLABELLED = 255  # a point or an occupied voxel whose class nobody knows
NAMES = tuple(label.name.lower() for label in Label)
GROUND_CLASSES = (11, 12, 13, 14)
FIRST_GROUND, LAST_GROUND = min(GROUND_CLASSES), max(GROUND_CLASSES)  # for kernels
MOVABLE_CLASSES = (2, 3, 4, 5, 6, 7, 9, 10)

STATE_FREE, STATE_OCCUPIED, STATE_UNKNOWN = 0, 1, 2

COLOURS = np.array(  # RGB, by label
    [
        (150, 150, 160),
        (255, 120, 50),
        (255, 160, 200),
        (250, 215, 40),
        (30, 145, 245),
        (40, 220, 220),
        (200, 150, 20),
        (240, 40, 50),
        (255, 235, 150),
        (145, 85, 40),
        (150, 80, 235),
        (92, 96, 112),
        (150, 125, 120),
        (178, 160, 190),
        (150, 195, 100),
        (222, 218, 208),
        (45, 150, 75),
        (255, 255, 255),
    ],
    np.uint8,
)
