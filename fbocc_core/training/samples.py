"""From clips to batches, through the same measuring and encoding as at run time."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from fbocc_core.allocator import keep_freed_memory
from fbocc_core.classes import STATE_UNKNOWN
from fbocc_core.config import Config
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative
from fbocc_core.mapping.evidence import Evidence
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.history import Warp, warp_table
from fbocc_core.models.inputs import Inputs, encode, stack
from fbocc_core.result import Measurement
from fbocc_core.training import augment
from fbocc_core.training.clips import Clips, Example
from fbocc_core.training.paste import ObjectBank
from fbocc_core.training.targets import Targets, make_targets

SHUFFLED_BYTES = 400_000_000  # of samples kept waiting, so that a batch mixes many clips


class Batch(NamedTuple):
    names: tuple[str, ...]
    inputs: Inputs
    targets: Targets
    pasts: tuple[tuple[Inputs, Warp], ...]  # newest first


@dataclass
class Batches(IterableDataset[Batch]):
    clips: Clips
    config: Config
    architecture: Architecture
    first_step: int = 0
    rank: int = 0

    def __iter__(self) -> Iterator[Batch]:
        recipe, worker = self.config.training, get_worker_info()
        number, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        if worker:
            cv2.setNumThreads(0)
            keep_freed_memory()  # from Python 3.14, a worker is no copy of the trainer
            os.nice(5)  # the trainer must never wait for a core
        rng = np.random.default_rng((recipe.seed, self.first_step, self.rank, number))
        bank, drawn = ObjectBank(self.config.grid.build()), 0
        waiting: list[Batch] = []
        for clip in self.clips.draw(rng):
            progress = (self.first_step + drawn * workers * recipe.repeats / recipe.accumulate) / recipe.steps
            waiting += self.samples(rng, self.augmented(rng, clip, bank, progress), progress)
            waiting = [each for each in waiting if each.inputs.state.shape == waiting[-1].inputs.state.shape]
            # The queue starts short and grows, so that the first step comes soon.
            room = min(
                SHUFFLED_BYTES
                // (8 * waiting[-1].inputs.state.numel() + 2 * waiting[-1].inputs.images.numel()),
                drawn * max(2, recipe.batch_size // 2),
                200,
            )
            while len(waiting) >= recipe.batch_size + room:
                drawn += 1
                yield self.collate(
                    [waiting.pop(rng.integers(len(waiting))) for _ in range(recipe.batch_size)]
                )

    def augmented(
        self, rng: np.random.Generator, clip: list[Example], bank: ObjectBank, progress: float
    ) -> list[Example]:
        recipe = self.config.training
        if not recipe.augment:
            return clip
        clip = augment.drop_cameras(rng, augment.drop_frames(rng, clip), min(recipe.camera_dropout, 0.1))
        if progress < recipe.plain_from:
            if rng.random() < recipe.paste_share:
                bank.collect(clip[0])
                clip = bank.paste(rng, clip)
            clip = augment.move_scene(rng, clip, recipe.turn_share)
        clip = augment.restyle_photos(rng, augment.thin_points(rng, augment.disturb_odometry(rng, clip)))
        return augment.disturb_calibration(rng, clip) if recipe.calibration_noise else clip

    def samples(self, rng: np.random.Generator, clip: list[Example], progress: float) -> Iterator[Batch]:
        """One for each frame."""
        recipe, grid = self.config.training, self.config.grid.build()
        evidence = Evidence(grid, self.config)
        measured = [evidence.update(each.scans, each.world_from_ego, each.stamp_ns) for each in clip]
        for now, example in enumerate(clip):
            window, chance = self._window(rng, grid, progress), rng.random() if recipe.augment else 0.5
            lidar = not (example.photos and chance < recipe.lidar_dropout)
            cameras = not (
                lidar and self.architecture.lidar and example.scans and chance > 1 - recipe.camera_dropout
            )
            count = min(now, self.architecture.past_frames * (progress >= recipe.history_from))
            shown = [each.photos if cameras else () for each in clip[now - count : now + 1]]
            if lidar and example.scans and rng.random() < recipe.misleading_share:
                shown = augment.shifted_photos(rng, shown)
            inputs = [
                encode(_cropped(measured[i], window, lidar), shown[i - now - 1], self.architecture)
                for i in range(now, now - count - 1, -1)
            ]
            warps = [self._warp(rng, window, clip[now - age - 1], example) for age in range(count)]
            targets = make_targets(
                clip[: now + 1],
                example.photos if cameras else (),
                window,
                self.config.grid.range,
                self.architecture,
            )
            yield Batch((example.name,), inputs[0], targets, tuple(zip(inputs[1:], warps, strict=True)))

    def collate(self, samples: Sequence[Batch]) -> Batch:
        pasts = []
        for age in range(max(len(sample.pasts) for sample in samples)):
            real = next(sample.pasts[age][1] for sample in samples if age < len(sample.pasts))
            distrusted = Warp(real.cells, torch.zeros_like(real.trust))  # for samples with a shorter past
            inputs, warps = zip(
                *(s.pasts[age] if age < len(s.pasts) else (s.inputs, distrusted) for s in samples),
                strict=True,
            )
            pasts.append((stack(inputs, self.architecture), Warp(*map(torch.cat, zip(*warps, strict=True)))))
        return Batch(
            tuple(sample.names[0] for sample in samples),
            stack([sample.inputs for sample in samples], self.architecture),
            Targets(*map(torch.cat, zip(*(sample.targets for sample in samples), strict=True))),
            tuple(pasts),
        )

    def _window(self, rng: np.random.Generator, grid: Grid, progress: float) -> Grid:
        """A random square of the grid, more often near the vehicle, where the data is."""
        recipe = self.config.training
        if not recipe.crop or progress >= recipe.plain_from:  # in use, the network sees no window's edge
            return grid
        side = min(recipe.crop, grid.shape[0])
        spare = grid.shape[0] - side
        x, y = grid.origin[:2] + grid.voxel_size * rng.normal(spare / 2, spare / 3, 2).clip(0, spare).round()
        return Grid((x, y, grid.origin[2]), grid.voxel_size, (side, side, grid.shape[2]))

    def _warp(self, rng: np.random.Generator, grid: Grid, past: Example, present: Example) -> Warp:
        motion, sigma = relative(past.world_from_ego, present.world_from_ego), 0.0
        if self.config.training.augment and rng.random() < 0.3:
            motion, sigma = augment.disturb_pose(rng, motion)
        return warp_table(grid, self.architecture, motion, (present.stamp_ns - past.stamp_ns) / 1e9, sigma)


def _cropped(measurement: Measurement, window: Grid, lidar: bool) -> Measurement:
    if not lidar:
        return Measurement(window, (), np.full(window.shape, STATE_UNKNOWN, np.uint8))
    x, y = (
        round((window.origin[axis] - measurement.grid.origin[axis]) / window.voxel_size) for axis in (0, 1)
    )
    return replace(
        measurement,
        grid=window,
        state=measurement.state[x : x + window.shape[0], y : y + window.shape[1]].copy(),
    )
