"""Clips from any source, with label files in Occ3D's layout."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from fbocc_core.classes import CLASS_COUNT, FREE, UNLABELLED
from fbocc_core.config import Config
from fbocc_core.errors import InputError
from fbocc_core.frame import Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.resample import resample
from fbocc_core.labels.files import Labels, label_path, read_labels
from fbocc_core.mapping.prepare import prepare
from fbocc_core.mapping.voxelise import vote
from fbocc_core.models.architecture import Architecture
from fbocc_core.result import Scan
from fbocc_core.sources.base import Source
from fbocc_core.training.clips import CLIP_FRAMES, Example


@dataclass(frozen=True, eq=False)
class StoredTruth:
    grid: Grid
    semantics: np.ndarray
    observed: np.ndarray
    scans: tuple[Scan, ...]  # labelled from the grid

    @classmethod
    def of(cls, labels: Labels, scans: tuple[Scan, ...], cameras_only: bool) -> "StoredTruth":
        masks = (labels.mask_lidar, labels.mask_camera)[:: -1 if cameras_only else 1]
        observed = next((mask for mask in masks if mask is not None), np.ones(labels.grid.shape, bool))
        solid, labelled = (
            np.where(observed & (labels.semantics != FREE), labels.semantics, UNLABELLED).ravel(),
            [],
        )
        for scan in scans:
            voxels, inside = labels.grid.locate(scan.points)
            point_labels = np.full(len(inside), UNLABELLED, np.uint8)
            point_labels[inside] = solid[voxels]
            labelled.append(replace(scan, labels=point_labels))
        return cls(labels.grid, labels.semantics, observed, tuple(labelled))

    def voxelise(self, grid: Grid, ego_from_grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        semantics = resample(self.semantics, self.grid, grid, ego_from_grid, FREE)
        # Resampling moves labels by up to half a voxel. The returns put their own back.
        voted = vote(semantics, grid, np.linalg.inv(ego_from_grid), self.scans)
        return semantics, voted | resample(self.observed, self.grid, grid, ego_from_grid, False)


class RecordedClips:
    licence = "the terms of its training data"
    unobserved_weight = 0.0

    def __init__(
        self, source: Source, name: str, folder: Path, config: Config, architecture: Architecture
    ) -> None:
        """Reads every label file once, so that a bad one is found now and not hours into the run."""
        self.origin = f"trained on {name}"
        self._source, self._config, self._architecture = source, config, architecture
        self._folder = folder / "gts" if (folder / "gts").is_dir() else folder
        self._frames = [
            (sequence, index, name)
            for sequence in source.sequences
            for index, name in enumerate(source.frame_names(sequence))
        ]
        if not self._frames:
            raise InputError(f"{name} has no frames to train on.")
        paths = [label_path(self._folder, sequence, name) for sequence, _, name in self._frames]
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(
                f"{len(missing)} of {len(paths)} frames have no labels, the first being {missing[0]}. "
                "Give --labels the folder that holds <sequence>/<frame>/labels.npz, and --split if it covers one."
            )
        with ThreadPoolExecutor() as pool:
            counts = np.array(list(pool.map(self._count_classes, paths)))
        for sequence in source.sequences:
            for frame in islice(source.frames(sequence), 1):
                self._labels(frame)
        self.class_counts = counts.sum(axis=0)
        self._chances = repeat_factors(counts > 0) / repeat_factors(counts > 0).sum()

    def draw(self, rng: np.random.Generator) -> Iterator[list[Example]]:
        while True:
            sequence, index, _ = self._frames[rng.choice(len(self._frames), p=self._chances)]
            start = index - int(rng.integers(CLIP_FRAMES))
            frames = islice(self._source.frames(sequence, max(start, 0)), CLIP_FRAMES + min(start, 0))
            yield [self._example(frame) for frame in frames]

    def _example(self, frame: Frame) -> Example:
        truth = StoredTruth.of(
            self._labels(frame), prepare(frame, self._config), not self._architecture.lidar
        )
        return Example.of(frame, truth.scans, truth, self._architecture.image_size)

    def _labels(self, frame: Frame) -> Labels:
        path = label_path(self._folder, frame.sequence, frame.name)
        labels = read_labels(path)
        if labels.stamp_ns not in (None, frame.stamp_ns):
            raise InputError(
                f"{path} is stamped {labels.stamp_ns} and its frame {frame.stamp_ns}: these are another recording's labels."
            )
        return labels

    def _count_classes(self, path: Path) -> np.ndarray:
        labels, grid = read_labels(path), self._config.grid.build()
        size, floor = labels.grid.voxel_size, labels.grid.origin[2]
        if not np.allclose((size, floor), (grid.voxel_size, grid.origin[2])):
            raise InputError(
                f"{path} has {size:g} m voxels from a height of {floor:g} m, and the config {grid.voxel_size:g} m "
                f"from {grid.origin[2]:g} m. Set grid.voxel_size and grid.floor to match."
            )
        return np.bincount(labels.semantics[labels.semantics < FREE], minlength=CLASS_COUNT)


def repeat_factors(present: np.ndarray) -> np.ndarray:
    """How much more often to draw each frame, by the rarest class in it. `present` is (frames, classes)."""
    rarity = np.sqrt(0.5 / np.maximum(present.mean(axis=0), 1e-3))
    return np.maximum((present * rarity).max(axis=1), 1.0)
