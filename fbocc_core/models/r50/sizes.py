"""The sizes that the published weights were trained with."""

from fbocc_core.geometry.grid import Grid

GRID = Grid((-40.0, -40.0, -1.0), 0.4, (200, 200, 16))
CELLS = Grid(GRID.origin, 0.8, (100, 100, 8))  # the grid that the network works on
SIDE, _, LAYERS = CELLS.shape
VOXELS = (200, 16, 200)  # the output, in the order of the volumes' axes
WIDTH = 80  # channels of the context, the queries and the history

PHOTO_SIZE = (1600, 900)  # intrinsics are given for this size
SCALE, CROP_TOP = 0.44, 140  # from such a photo to the network's image
IMAGE_SIZE, FEATURE_SIZE = (704, 256), (44, 16)
# The channels are B, G, R, although these are ImageNet's figures for R, G, B.
IMAGE_MEAN, IMAGE_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)

DEPTH_BINS, NEAREST, BIN_SIZE = 80, 2.0, 0.5  # metres along the optical axis
ANCHOR_HEIGHTS = (-0.2, 1.4, 3.0, 4.6)
SLOTS, STEP = 16, 0.5  # past volumes, and the seconds between them
