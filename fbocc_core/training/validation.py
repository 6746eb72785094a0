"""How weights do on frames that they were not trained on, and which sensor sets that earns them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np

from fbocc_core.classes import FREE
from fbocc_core.config import Config
from fbocc_core.evaluation.voxel import Confusion
from fbocc_core.frame import Frame, SensorSet
from fbocc_core.geometry.resample import resample
from fbocc_core.labels.files import Labels
from fbocc_core.mapping.inflation import LETHAL, PASSABLE
from fbocc_core.models.interface import Predictor
from fbocc_core.pipeline import Pipeline
from fbocc_core.result import Result

SENSOR_SETS: tuple[SensorSet, ...] = ("all", "lidar", "cameras")

LEAST_IOU, MOST_IOU_LOST = 50.0, 1.0
# What cameras must meet to declare space passable. Shares are in percent.
MOST_MISSED, LEAST_GROUND_FOUND = 1.0, 50.0
LEAST_SECONDS, LEAST_METRES, LEAST_OBSTACLES = 20.0, 80.0, 300


@dataclass
class Share:
    part: int = 0
    whole: int = 0

    def add(self, flags: np.ndarray) -> None:
        self.part, self.whole = self.part + int(flags.sum()), self.whole + len(flags)

    @property
    def percent(self) -> float:
        return 100 * self.part / self.whole if self.whole else float("nan")


@dataclass
class Score:
    """Of one network with one sensor set. The shares compare its costmap with that of ray casting alone."""

    voxels: Confusion = field(default_factory=Confusion)
    cells_missed: Share = field(default_factory=Share)  # blocked, and declared passable
    obstacles_missed: Share = field(default_factory=Share)  # groups of blocked cells, most of them missed
    ground_found: Share = field(default_factory=Share)  # passable, and declared so

    def add(self, result: Result, measured: Result, labels: Labels, sensors: SensorSet) -> None:
        masks = (labels.mask_camera if sensors == "cameras" else None, labels.mask_lidar)
        mask = next((mask for mask in masks if mask is not None), np.ones(labels.grid.shape, bool))
        grids = labels.grid, result.voxels.grid, np.eye(4)
        self.voxels.add(
            resample(labels.semantics, *grids, FREE), result.voxels.semantics, resample(mask, *grids, False)
        )
        if measured.scans:
            self._add_costmap(result, measured)

    def _add_costmap(self, result: Result, measured: Result) -> None:
        truth, passable = measured.costmap.traversability, result.costmap.traversability == PASSABLE
        near = np.zeros(truth.shape, np.uint8)
        cv2.circle(near, (len(near) // 2, len(near) // 2), len(near) // 4, 1, cv2.FILLED)
        # A network answers in voxels, so an edge may be one of them off.
        slack = 2 * round(result.voxels.grid.voxel_size / result.costmap.resolution) + 1
        missed = cv2.erode(passable.view(np.uint8), np.ones((slack, slack), np.uint8))
        blocked = (truth == LETHAL) & (near > 0)
        obstacles = cv2.connectedComponents(blocked.view(np.uint8))[1][blocked] - 1
        self.cells_missed.add(missed[blocked])
        self.obstacles_missed.add(np.bincount(obstacles, missed[blocked]) > np.bincount(obstacles) / 2)
        self.ground_found.add(passable[(truth == PASSABLE) & (near > 0)])


@dataclass
class Trial:
    apart: bool  # whether a whole gap lay between the training frames and these
    scores: dict[SensorSet, tuple[Score, Score]] = field(default_factory=dict)  # before and after
    frames: int = 0
    seconds: float = 0.0
    metres: float = 0.0

    def faults(self, sensors: SensorSet) -> list[str]:
        """Why a sensor set does not pass. A score that is undefined meets no bar."""
        before, after = self.scores[sensors]
        iou = after.voxels.occupied_iou
        checks = [(iou >= LEAST_IOU, f"occupied IoU is under {LEAST_IOU:g}")]
        if sensors == "cameras":
            checks += self._safety_checks(after)
        else:
            kept_up = not iou < before.voxels.occupied_iou - MOST_IOU_LOST
            checks.append((kept_up, f"occupied IoU fell by over {MOST_IOU_LOST:g}"))
        return [fault for met, fault in checks if not met]

    def _safety_checks(self, score: Score) -> list[tuple[bool, str]]:
        cells, obstacles, ground = score.cells_missed, score.obstacles_missed, score.ground_found
        enough = self.seconds >= LEAST_SECONDS and self.metres >= LEAST_METRES
        return [
            (cells.percent <= MOST_MISSED, f"over {MOST_MISSED:g}% of blocked cells are missed"),
            (obstacles.percent <= MOST_MISSED, f"over {MOST_MISSED:g}% of obstacles are missed"),
            (ground.percent >= LEAST_GROUND_FOUND, f"under {LEAST_GROUND_FOUND:g}% of the ground is found"),
            (
                enough and obstacles.whole >= LEAST_OBSTACLES,
                f"too little is held out to tell (it takes {LEAST_SECONDS:g} s, {LEAST_METRES:g} m and "
                f"{LEAST_OBSTACLES} sightings of obstacles by a lidar)",
            ),
            (self.apart, "training came within 5 s of the held-out frames"),
        ]

    @property
    def passed(self) -> tuple[SensorSet, ...]:
        return tuple(sensors for sensors in self.scores if not self.faults(sensors))


def try_out(
    before: Predictor, after: Predictor, frames: Iterable[tuple[Frame, Labels]], apart: bool, config: Config
) -> Trial:
    """Run both through the pipeline with each sensor set, as if their cameras were trusted."""
    before.cameras_may_clear = after.cameras_may_clear = True
    trial, lidar_alone, last = Trial(apart), Pipeline(config), None
    pipelines = {sensors: (Pipeline(config, before), Pipeline(config, after)) for sensors in SENSOR_SETS}
    for frame, labels in frames:
        measured = lidar_alone.step(frame)
        present = (bool(frame.lidars and frame.cameras), bool(frame.lidars), bool(frame.cameras))
        for sensors in (sensors for sensors, has in zip(SENSOR_SETS, present, strict=True) if has):
            scores = trial.scores.setdefault(sensors, (Score(), Score()))
            for pipeline, score in zip(pipelines[sensors], scores, strict=True):
                score.add(pipeline.step(frame.showing(sensors)), measured, labels, sensors)
        # A break in the recording, or a jump of the pose, is no evidence.
        if last and last.sequence == frame.sequence and not measured.warnings:
            seconds = (frame.stamp_ns - last.stamp_ns) / 1e9
            if seconds <= config.mapping.timeout:
                trial.seconds += seconds
                trial.metres += float(np.linalg.norm((frame.world_from_ego - last.world_from_ego)[:3, 3]))
        trial.frames, last = trial.frames + 1, frame
    return trial
