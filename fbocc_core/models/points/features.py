"""All the features of one frame's points. Most are the same at any heading, so few samples teach them."""

from typing import NamedTuple

import numpy as np

from fbocc_core.geometry.grid import Grid
from fbocc_core.models.points import shapes
from fbocc_core.models.points.clumps import CLUMP_FEATURES, describe_clumps
from fbocc_core.models.points.columns import COLUMN_FEATURES, SURFACE, describe_columns, lowest_points
from fbocc_core.models.points.moments import X, Z, moments
from fbocc_core.result import Scan

_WIDTHS = (
    shapes.OWN_FEATURES,
    shapes.NEIGHBOUR_FEATURES,
    shapes.STATE_FEATURES,
    CLUMP_FEATURES,
    COLUMN_FEATURES - SURFACE,
)
VOXEL_FEATURES = sum(_WIDTHS)


class PointFeatures(NamedTuple):
    voxels: np.ndarray  # (n,) rising flat indices of the voxels with points
    features: np.ndarray  # (n, VOXEL_FEATURES). The first rises with the point count, and is over 0
    centroids: np.ndarray  # (n, 3) metres
    columns: np.ndarray  # (x, y, COLUMN_FEATURES)


def point_features(
    scans: tuple[Scan, ...], state: np.ndarray, grid: Grid, use_intensity: bool
) -> PointFeatures:
    found, corner = moments(scans, grid, use_intensity), np.array(grid.origin) / grid.voxel_size
    voxels, rows, slots = found
    lowest = lowest_points(voxels, rows, grid.shape)
    columns = describe_columns(voxels, rows, lowest, corner, grid.shape[2])
    features = np.empty((len(voxels), VOXEL_FEATURES), np.float32)
    own, neighbours, states, clumps, surface = np.split(features, np.cumsum(_WIDTHS[:-1]), axis=1)
    shapes.describe_own(rows, own)
    shapes.describe_neighbours(voxels, rows, slots, neighbours)
    shapes.describe_states(voxels, state, states)
    describe_clumps(found, lowest, corner, clumps)
    surface[:] = columns.reshape(-1, COLUMN_FEATURES).take(voxels // grid.shape[2], axis=0)[:, SURFACE:]
    centroids = grid.centres(voxels) + (rows[:, X : Z + 1] - np.float32(0.5)) * np.float32(grid.voxel_size)
    return PointFeatures(voxels, features, centroids, columns)
