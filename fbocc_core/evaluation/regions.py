"""Voxel IoU by range, and near the boundaries of things."""

from functools import lru_cache

import numpy as np

from fbocc_core.evaluation.voxel import SIDE, count_by_group
from fbocc_core.geometry.grid import Grid

BAND = 10  # metres
_MAX_BANDS = 100  # groups must fit a byte


def count_by_region(grid: Grid, truth: np.ndarray, prediction: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Confusion counts as [range band, near a boundary, truth, prediction], in one pass."""
    first_groups, bands = _band_groups(grid)
    groups = (first_groups + near_boundary(truth).view(np.uint8)) * mask.view(np.uint8)
    return count_by_group(truth, prediction, groups, 2 * bands).reshape(bands, 2, SIDE, SIDE)


def near_boundary(labels: np.ndarray) -> np.ndarray:
    """The voxels with another label among their 26 neighbours."""
    padded = np.pad(labels, 1, "edge")
    # On the flat array every shift is one long loop, which is many times faster than short ones along z.
    low = high = padded.ravel()
    for stride in (1, padded.shape[2], padded.shape[1] * padded.shape[2]):
        low = np.minimum(np.minimum(low[: -2 * stride], low[stride:-stride]), low[2 * stride :])
        high = np.maximum(np.maximum(high[: -2 * stride], high[stride:-stride]), high[2 * stride :])
    differs = np.zeros(padded.size, bool)
    differs[: low.size] = low != high
    return np.ascontiguousarray(differs.reshape(padded.shape)[:-2, :-2, :-2])


@lru_cache(maxsize=1)
def _band_groups(grid: Grid) -> tuple[np.ndarray, int]:
    x, y = (grid.origin[axis] + (np.arange(grid.shape[axis]) + 0.5) * grid.voxel_size for axis in (0, 1))
    band = np.minimum(np.hypot(x[:, None], y) // BAND, _MAX_BANDS - 1).astype(np.uint8)
    return np.repeat(1 + 2 * band[..., None], grid.shape[2], axis=2), int(band.max()) + 1
