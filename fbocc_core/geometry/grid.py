"""A box of voxels, indexed [x, y, z]."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Grid:
    origin: tuple[float, float, float] = (-40.0, -40.0, -1.0)  # the lower corner, metres
    voxel_size: float = 0.4
    shape: tuple[int, int, int] = (200, 200, 16)

    @property
    def voxel_count(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    @property
    def extent(self) -> np.ndarray:
        """The box's size in metres."""
        return np.multiply(self.shape, self.voxel_size)

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Flat indices of the points (n, 3) that lie inside, and the mask (n,) of those points."""
        position = (points - np.array(self.origin)) / self.voxel_size
        inside = ((position >= 0) & (position < self.shape)).all(axis=1)
        return np.ravel_multi_index(tuple(position[inside].astype(np.int64).T), self.shape), inside

    def centres(self, flat: np.ndarray | None = None) -> np.ndarray:
        """Centres (n, 3) of the voxels with these flat indices, or of all."""
        index = np.unravel_index(np.arange(self.voxel_count) if flat is None else flat, self.shape)
        return ((np.stack(index, axis=1) + 0.5) * self.voxel_size + self.origin).astype(np.float32)
