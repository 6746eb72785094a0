"""Clips from any source, with label files in Occ3D's layout."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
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
from fbocc_core.mapping.levelling import BareGround, Levelling
from fbocc_core.mapping.prepare import prepare
from fbocc_core.mapping.voxelise import paint, vote
from fbocc_core.models.architecture import Architecture
from fbocc_core.result import Scan
from fbocc_core.sources.base import Source
from fbocc_core.training.clips import CLIP_FRAMES, Example
from fbocc_core.training.stretches import hold_out, labelled_places, usual_period_ns

_REMEMBERED_FRAMES = 100


@dataclass(frozen=True, eq=False)
class StoredTruth:
    grid: Grid
    semantics: np.ndarray
    observed: np.ndarray
    scans: tuple[Scan, ...]  # labelled from the grid
    # The returns in occupied voxels of no known class.
    unclassed: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.float32))

    @classmethod
    def of(cls, labels: Labels, scans: tuple[Scan, ...]) -> "StoredTruth":
        masks = labels.mask_lidar, labels.mask_camera
        observed = next((mask for mask in masks if mask is not None), np.ones(labels.grid.shape, bool))
        known = np.where(observed, labels.semantics, FREE).ravel()
        labelled, unclassed = [], [np.zeros((0, 3), np.float32)]
        for scan in scans:
            voxels, inside = labels.grid.locate(scan.points)
            found = np.full(len(inside), FREE, np.uint8)
            found[inside] = known[voxels]
            labelled.append(replace(scan, labels=np.where(found == FREE, np.uint8(UNLABELLED), found)))
            unclassed.append(scan.points[found == UNLABELLED])
        return cls(labels.grid, labels.semantics, observed, tuple(labelled), np.concatenate(unclassed))

    def voxelise(self, grid: Grid, ego_from_grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        semantics = resample(self.semantics, self.grid, grid, ego_from_grid, FREE)
        # Resampling moves labels by up to half a voxel. The returns put their own back.
        grid_from_ego, observed = (
            np.linalg.inv(ego_from_grid),
            resample(self.observed, self.grid, grid, ego_from_grid, False),
        )
        paint(
            semantics, grid, grid_from_ego, self.unclassed, np.full(len(self.unclassed), UNLABELLED, np.uint8)
        )
        paint(observed, grid, grid_from_ego, self.unclassed, np.ones(len(self.unclassed), bool))
        return semantics, observed | vote(semantics, grid, grid_from_ego, self.scans)


class RecordedClips:
    licence = "the terms of its training data"
    unobserved_weight = 0.0

    def __init__(
        self,
        source: Source,
        name: str,
        folder: Path,
        config: Config,
        architecture: Architecture,
        skip_unlabelled: bool = False,
        held_out_share: float = 0.0,
    ) -> None:
        """Reads every label file once, so that a bad one is found now and not hours into the run."""
        self.origin = f"trained on {name}"
        self._source, self._config, self._architecture = source, config, architecture
        self._folder = folder / "gts" if (folder / "gts").is_dir() else folder
        labelled = labelled_places(source, self._folder, skip_unlabelled)
        if not labelled:
            raise InputError(f"{name} has no frames to train on.")
        self.places, self.held_out = hold_out(labelled, source, held_out_share)
        paths = [label_path(self._folder, at.sequence, at.name) for at in self.places + self.held_out.places]
        with ThreadPoolExecutor() as pool:
            counts = np.array(list(pool.map(self._count_classes, paths)))[: len(self.places)]
        for place in labelled:
            if place.number == place.stretch.start:
                self._labels(next(source.frames(place.sequence, place.number)))
        self.class_counts = counts.sum(axis=0)
        factors = repeat_factors(counts > 0)
        self._chances = factors / factors.sum()

    def seconds(self) -> float:
        """How much of the recording is trained on."""
        return len(self.places) * usual_period_ns(self._source, self.places[-1]) / 1e9

    def draw(self, rng: np.random.Generator) -> Iterator[list[Example]]:
        # A short recording is drawn from over and over, and decoding it again would be much of the work.
        remembered: dict[tuple[str, int], Example] = {}
        while True:
            place = self.places[rng.choice(len(self.places), p=self._chances)]
            start = place.number - int(rng.integers(CLIP_FRAMES))
            numbers = range(max(start, place.stretch.start), min(start + CLIP_FRAMES, place.stretch.stop))
            keys = [(place.sequence, number) for number in numbers]
            if all(key in remembered for key in keys):
                clip = [remembered[key] for key in keys]
            else:
                clip = [self._example(frame) for frame in self._frames(place.sequence, numbers)]
                if len(self.places) <= _REMEMBERED_FRAMES:
                    remembered.update(zip(keys, clip, strict=True))
            yield _levelled(clip)

    def held_out_frames(self) -> Iterator[tuple[Frame, Labels]]:
        for sequence, numbers in dict.fromkeys((at.sequence, at.stretch) for at in self.held_out.places):
            yield from ((frame, self._labels(frame)) for frame in self._frames(sequence, numbers))

    def _frames(self, sequence: str, numbers: range) -> Iterator[Frame]:
        return islice(self._source.frames(sequence, numbers.start), len(numbers))

    def _example(self, frame: Frame) -> Example:
        labels = self._labels(frame)
        # Occ3D's way for a network of cameras alone. A small one needs all the voxels that it can get.
        if not self._architecture.lidar and labels.mask_camera is not None:
            labels = replace(labels, mask_lidar=None)
        truth = StoredTruth.of(labels, prepare(frame, self._config))
        example = Example.of(frame, truth.scans, truth, self._architecture.image_size)
        return (
            example
            if labels.mask_camera is None
            else replace(example, view=(labels.grid, labels.mask_camera))
        )

    def _labels(self, frame: Frame) -> Labels:
        path = label_path(self._folder, frame.sequence, frame.name)
        labels = read_labels(path)
        if labels.stamp_ns not in (None, frame.stamp_ns):
            raise InputError(
                f"{path} is stamped {labels.stamp_ns} and its frame {frame.stamp_ns}: "
                "these are another recording's labels."
            )
        return labels

    def _count_classes(self, path: Path) -> np.ndarray:
        labels, grid = read_labels(path), self._config.grid.build()
        size, floor = labels.grid.voxel_size, labels.grid.origin[2]
        if not np.allclose((size, floor), (grid.voxel_size, grid.origin[2])):
            raise InputError(
                f"{path} has {size:g} m voxels from a height of {floor:g} m, and the config "
                f"{grid.voxel_size:g} m from {grid.origin[2]:g} m. "
                "Set grid.voxel_size and grid.floor to match."
            )
        return np.bincount(labels.semantics[labels.semantics < FREE], minlength=CLASS_COUNT)


def _levelled(clip: list[Example]) -> list[Example]:
    """As at run time. After augmentation, the poses would no longer look planar."""
    level = Levelling().levelled
    return [
        replace(
            each, world_from_ego=level(each.world_from_ego, BareGround(scan.points for scan in each.scans))
        )
        for each in clip
    ]


def repeat_factors(present: np.ndarray) -> np.ndarray:
    """How much more often to draw each frame, by the rarest class in it. `present` is (frames, classes)."""
    rarity = np.sqrt(0.5 / np.maximum(present.mean(axis=0), 1e-3))
    return np.maximum((present * rarity).max(axis=1), 1.0)
