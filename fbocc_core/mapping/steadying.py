"""Against flicker: where the network is unsure, a voxel stays as it was in the last frame."""

import numpy as np

from fbocc_core.classes import FREE
from fbocc_core.geometry.poses import relative
from fbocc_core.geometry.resample import index_from_metres
from fbocc_core.kernel import apply, kernel
from fbocc_core.result import Prediction, Voxels

UNSURE = (0.25, 0.6)  # lopsided, so that a thing appears more readily than it goes


def steadied(prediction: Prediction, pose: np.ndarray, last: Voxels, last_pose: np.ndarray) -> Prediction:
    """An unsure probability that would cross one half stops there."""
    to_index = index_from_metres(last.grid)
    motion = to_index @ relative(last_pose, pose) @ np.linalg.inv(to_index)
    return Prediction(*_steady(prediction.probability, prediction.classes, last.semantics, motion))


@kernel
def _steady(
    chances: np.ndarray, labels: np.ndarray, before: np.ndarray, motion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    (nx, ny, nz), probability, classes = before.shape, chances.flatten(), labels.flatten()
    for voxel in np.flatnonzero((probability > np.float32(UNSURE[0])) & (probability < np.float32(UNSURE[1]))):
        column, layer = divmod(np.int32(voxel), np.int32(nz))
        x, y, z = apply(motion, column // np.int32(ny) + 0.5, column % np.int32(ny) + 0.5, layer + 0.5)
        if 0 <= x < nx and 0 <= y < ny and 0 <= z < nz:
            was = before[int(x), int(y), int(z)]
            if was == FREE:
                probability[voxel] = min(probability[voxel], 0.499)
            elif probability[voxel] < 0.5:  # the network names no class for what it takes for free
                probability[voxel], classes[voxel] = 0.5, classes[voxel] or was
    return probability.reshape(before.shape), classes.reshape(before.shape)
