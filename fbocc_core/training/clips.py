"""Clips: a few labelled frames in a row, from one sequence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fbocc_core.frame import Box, Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.resample import resample
from fbocc_core.models.observation import Photo, decode_photos
from fbocc_core.result import Scan

CLIP_FRAMES = 8


class Truth(Protocol):
    def voxelise(self, grid: Grid, ego_from_grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Semantics on a grid at any place in the recorded ego frame, and the mask of observed voxels."""


@dataclass(frozen=True, eq=False)
class Example:
    name: str
    stamp_ns: int
    world_from_ego: np.ndarray
    scans: tuple[Scan, ...]
    photos: tuple[Photo, ...]
    boxes: tuple[Box, ...] | None
    truth: Truth
    recorded_from_ego: np.ndarray  # undoes the augmentation, for `truth` and `view`
    view: tuple[Grid, np.ndarray] | None = None  # the mask of what the cameras see, where it is known

    @classmethod
    def of(
        cls, frame: Frame, scans: tuple[Scan, ...], truth: Truth, image_size: tuple[int, int]
    ) -> "Example":
        name, photos = f"{frame.sequence}/{frame.name}", decode_photos(frame, image_size)
        return cls(name, frame.stamp_ns, frame.world_from_ego, scans, photos, frame.boxes, truth, np.eye(4))

    def labels(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        return self.truth.voxelise(grid, self.recorded_from_ego)

    def in_view(self, grid: Grid) -> np.ndarray:
        if self.view is None:
            return np.zeros(grid.shape, bool)
        return resample(self.view[1], self.view[0], grid, self.recorded_from_ego, False)


class Clips(Protocol):
    origin: str  # where the data came from, for the weights file
    licence: str
    class_counts: np.ndarray  # voxels of each class, in any unit
    unobserved_weight: float  # 0 unless the labels are right even where nothing was observed

    def draw(self, rng: np.random.Generator) -> Iterator[list[Example]]:
        """Random clips, without end."""
