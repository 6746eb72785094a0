"""Voxel IoU, as the Occ3D challenge defines it. Scores are in percent, and NaN where undefined."""

from dataclasses import dataclass, field

import numpy as np

from fbocc_core.classes import CLASS_COUNT, FREE
from fbocc_core.kernel import kernel

NO_CLASS = FREE + 1  # the row and the column of UNLABELLED
SIDE = NO_CLASS + 1
_OCCUPIED = np.arange(SIDE) != FREE


@dataclass(eq=False)
class Confusion:
    """Counts as [truth, prediction]. Truth of no known class counts for occupancy, and for no class."""

    counts: np.ndarray = field(default_factory=lambda: np.zeros((SIDE, SIDE), np.int64))

    def add(self, truth: np.ndarray, prediction: np.ndarray, mask: np.ndarray | None = None) -> None:
        groups = np.ones(truth.shape, np.uint8) if mask is None else np.asarray(mask, bool).view(np.uint8)
        self.counts += count_by_group(truth, prediction, groups, 1)[0]

    @property
    def voxels(self) -> int:
        """How many voxels the class scores rest on."""
        return int(self.counts[:NO_CLASS].sum())

    @property
    def iou(self) -> np.ndarray:
        """By label, free last."""
        known = self.counts[:NO_CLASS]
        agreed = known.diagonal()
        return percent(agreed, known.sum(axis=1) + known.sum(axis=0)[:NO_CLASS] - agreed)

    @property
    def miou(self) -> float:
        return defined_mean(self.iou[:CLASS_COUNT])

    @property
    def occupied_iou(self) -> float:
        both = self.counts[_OCCUPIED][:, _OCCUPIED].sum()
        return float(percent(both, self.counts.sum() - self.counts[FREE, FREE]))


def percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return 100.0 * np.divide(part, whole)


def defined_mean(scores: np.ndarray) -> float:
    defined = scores[~np.isnan(scores)]
    return float(defined.mean()) if defined.size else float("nan")


def count_by_group(truth: np.ndarray, prediction: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Confusion counts (count, SIDE, SIDE) for groups 1 to count. Voxels of group 0 are left out."""
    if not truth.shape == prediction.shape == groups.shape:
        raise ValueError(f"The shapes differ: {truth.shape}, {prediction.shape} and {groups.shape}.")
    truth, prediction, groups = (
        np.ascontiguousarray(a, np.uint8).ravel() for a in (truth, prediction, groups)
    )
    return _count(truth, prediction, groups, count)


@kernel
def _count(truth: np.ndarray, prediction: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    counts = np.zeros((count, SIDE, SIDE), np.int64)
    for i in range(len(groups)):
        if 0 < groups[i] <= count:
            counts[groups[i] - 1, min(truth[i], NO_CLASS), min(prediction[i], NO_CLASS)] += 1
    return counts
