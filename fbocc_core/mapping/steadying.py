"""Against flicker: where the network is unsure, a voxel stays as it was in the last frame."""

import numpy as np

from fbocc_core.classes import FREE
from fbocc_core.geometry.poses import relative
from fbocc_core.geometry.resample import resample
from fbocc_core.kernel import kernel
from fbocc_core.result import Prediction, Voxels

_OUTSIDE = 254
UNSURE = (0.32, 0.64)  # lopsided, so that a thing appears more readily than it goes


def steadied(prediction: Prediction, pose: np.ndarray, last: Voxels, last_pose: np.ndarray) -> Prediction:
    """An unsure probability that would cross one half stops there."""
    before = resample(last.semantics, last.grid, last.grid, relative(last_pose, pose), _OUTSIDE)
    steady = _steady(prediction.probability.ravel(), prediction.classes.ravel(), before.ravel())
    return Prediction(*(grid.reshape(before.shape) for grid in steady))


@kernel
def _steady(chances: np.ndarray, labels: np.ndarray, before: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    probability, classes = np.empty_like(chances), np.empty_like(labels)
    low, high, half = np.float32(UNSURE[0]), np.float32(UNSURE[1]), np.float32(0.5)
    for i in range(len(chances)):
        chance, label, was = chances[i], labels[i], before[i]
        stays = (was < FREE) & (chance > low) & (chance < half)
        stays_free = (was == FREE) & (chance >= half) & (chance < high)
        probability[i] = half if stays else np.float32(0.499) if stays_free else chance
        # The network names no class for what it takes for free.
        classes[i] = was if stays & (label == 0) else label
    return probability, classes
