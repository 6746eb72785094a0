"""Frames in, voxels and a costmap out. The node, the command line and evaluation all run this."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fbocc_core.config import Config
from fbocc_core.config.loading import validate
from fbocc_core.errors import DamagedImage
from fbocc_core.frame import Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.mapping.costmap import CostLayer, Sighting
from fbocc_core.mapping.evidence import Evidence
from fbocc_core.mapping.levelling import BareGround, Levelling
from fbocc_core.mapping.merge import merge, refine
from fbocc_core.mapping.prepare import prepare
from fbocc_core.mapping.rehearsal import rehearsal_frames
from fbocc_core.mapping.sight import Sight
from fbocc_core.mapping.steadying import steadied
from fbocc_core.mapping.watch import Status, Watch, check_frame
from fbocc_core.models.interface import Answer, Anticipating, Appraisal, Predictor, RigBound
from fbocc_core.result import Measurement, Result, Voxels


@dataclass
class _Past:
    history: Any = None  # the predictor's
    last: tuple[Voxels, np.ndarray] | None = None  # the last prediction as merged, and its levelled pose


class Measured(NamedTuple):
    """A frame between the parts of a step. It keeps its own drive's state, should a later one reset it."""

    frame: Frame
    at_grid: Frame  # with the grid's stamp and pose
    levelled: np.ndarray  # that pose, for all that is remembered
    status: Status
    coarse: Measurement
    fine: Measurement | None
    sighting: Future[Sighting]
    costs: CostLayer
    past: _Past
    seconds: dict[str, float]
    warnings: list[str]


class Pipeline:
    """Owns all that is remembered between frames. Only `predict` may run on a second thread."""

    def __init__(self, config: Config | None = None, predictor: Predictor | None = None) -> None:
        self.config, self.predictor = config or Config(), predictor
        self.grid = self.config.grid.build()
        self._helper = ThreadPoolExecutor(1, "lidar")  # one, so that it takes the frames in order
        self.reset()

    @classmethod
    def from_config(cls, config: Config) -> "Pipeline":
        pipeline = cls(config)
        if config.model.weights != "none":
            from fbocc_core.models.loading import load_predictor  # torch takes seconds to import

            pipeline.predictor = load_predictor(config)
        return pipeline

    def step(self, frame: Frame) -> Result:
        """An exception costs this frame only: the next one can follow as usual."""
        measured = self.measure(frame)
        return self.conclude(measured, self.predict(measured))

    def measure(self, frame: Frame, overlapping: bool = False) -> Measured:
        """The first of a step's three parts. Each takes the frames in order, and they may overlap."""
        seconds = dict.fromkeys(("prepare", "measure", "ground"), 0.0)
        with _timed(seconds, "prepare"):
            check_frame(frame)
            if isinstance(self.predictor, Anticipating):
                self.predictor.anticipate(frame, self.grid, overlapping)
            rig = self.predictor.appraise(frame) if isinstance(self.predictor, RigBound) else Appraisal()
            instant = rig.camera or frame
            pose, stamp_ns = instant.world_from_ego, frame.stamp_ns
            at_grid = replace(frame, stamp_ns=instant.stamp_ns, world_from_ego=pose)
            scans = prepare(at_grid, self.config)
            restarts = self._restart_if_broken(frame)
            trust_cameras = bool(self.predictor and self.predictor.cameras_may_clear and rig.trusted)
            status = self._watch.advance(frame, scans, trust_cameras)
            status = replace(status, world_from_ego=pose)
            warnings = [*restarts, *rig.warnings, *status.warnings]
        with _timed(seconds, "measure"):
            casting = self._helper.submit(self._evidence.cast, scans)
            views = self._sight.views(scans)
            levelled = self._levelling.levelled(pose, BareGround(scan.points for scan in scans))
            look = _timed(seconds, "ground")(self._costs.look)
            sighting = self._helper.submit(look, scans, views, status, levelled)
            coarse = self._evidence.update(scans, levelled, stamp_ns, views, casting)
            fine = self._fine.update(scans, levelled, stamp_ns, views) if self._fine else None
        return Measured(
            frame,
            at_grid,
            levelled,
            status,
            coarse,
            fine,
            sighting,
            self._costs,
            self._past,
            seconds,
            warnings,
        )

    def predict(self, measured: Measured) -> Answer:
        frame, past, prediction = measured.frame, measured.past, None
        with _timed(measured.seconds, "predict"):
            if self.predictor and (frame.cameras or measured.coarse.scans):
                history, past.history = past.history, None  # if it is to blame for a failure, it goes too
                try:
                    prediction, past.history = self.predictor.predict(frame, measured.coarse, history)
                except DamagedImage as error:
                    if not measured.coarse.scans:  # cameras would then clear space that one never saw
                        raise
                    measured.warnings.append(f"the cameras were left out: {error}")
                    blind = frame.showing("lidar")
                    prediction, past.history = self.predictor.predict(blind, measured.coarse, history)
        return prediction

    def conclude(self, measured: Measured, answer: Answer) -> Result:
        prediction = answer.result() if isinstance(answer, Future) else answer
        _, frame, levelled, status, coarse, detail, looking, costs, past, seconds, warnings = measured
        pose = frame.world_from_ego
        with _timed(seconds, "merge"):
            # Not when cameras are all there is: an obstacle must not wait for the network to be sure.
            if prediction and prediction.labels is None and status.lidar_live and past.last:
                prediction = steadied(prediction, levelled, *past.last)
            voxels = merge(frame, coarse, prediction, status)
            past.last = (voxels, levelled) if prediction else None
            fine = refine(detail, voxels, frame, status) if detail else None
        sighting = looking.result()
        with _timed(seconds, "costmap"):
            costmap = costs.update(sighting, voxels if prediction else None, status)
        if prediction and prediction.labels is not None:
            voxels = replace(voxels, semantics=prediction.labels)
        return Result(frame.stamp_ns, pose, voxels, costmap, coarse.scans, fine, tuple(warnings), seconds)

    def reset(self) -> None:
        """Forget everything seen so far."""
        fine_grid = _fine_grid(self.config)
        self._costs = CostLayer(self.config)
        self._watch, self._sight, self._levelling = Watch(self.config), Sight(), Levelling()
        self._evidence = Evidence(self.grid, self.config)
        self._fine = Evidence(fine_grid, self.config) if fine_grid else None
        self._past = _Past()

    def warm_up(self) -> None:
        """Compile and load all that the first frames would stall on. What is remembered stays as it is."""
        understudy = Pipeline(self.config, self.predictor)
        for frame in rehearsal_frames():
            understudy.step(frame)

    def configure_costmap(self, config: Config) -> None:
        """Take over the `costmap` and `vehicle` settings. A new resolution starts an empty costmap."""
        updated = self.config.model_copy(update={"costmap": config.costmap, "vehicle": config.vehicle})
        if updated.costmap.resolution != self.config.costmap.resolution:
            self._costs = CostLayer(updated)
        self.config = self._costs.config = updated
        for evidence in filter(None, (self._evidence, self._fine)):
            evidence.vehicle = updated.vehicle

    def _restart_if_broken(self, frame: Frame) -> tuple[str, ...]:
        same_drive = self._watch.follows(frame)
        reason = self._watch.break_before(frame) if same_drive else None
        if reason or not same_drive:
            earlier, stays = self._costs, same_drive and not self._watch.starts_again(frame)
            self.reset()
            if stays:
                self._helper.submit(self._costs.inherit, earlier)  # after the frames that it still works on
        return (f"the map was cleared: {reason}",) if reason else ()


def _fine_grid(config: Config) -> Grid | None:
    if not config.mapping.fine_range:
        return None
    sizes = {"range": config.mapping.fine_range, "voxel_size": config.mapping.fine_voxel_size}
    where = "mapping.fine_range and mapping.fine_voxel_size"
    return validate({"grid": config.grid.model_dump() | sizes}, where).grid.build()


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] = time.perf_counter() - start
