"""Frames in, voxels and a costmap out. The node, the command line and evaluation all run this."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fbocc_core.config import Config
from fbocc_core.config.loading import validate
from fbocc_core.frame import Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.mapping.costmap import CostLayer
from fbocc_core.mapping.evidence import Evidence
from fbocc_core.mapping.merge import merge, refine
from fbocc_core.mapping.prepare import prepare
from fbocc_core.mapping.rehearsal import rehearsal_frames
from fbocc_core.mapping.sight import Sight
from fbocc_core.mapping.watch import Watch, check_poses
from fbocc_core.models.interface import Appraisal, Predictor, RigBound
from fbocc_core.result import Measurement, Prediction, Result


class Pipeline:
    """Owns all that is remembered between frames. Call it from one thread at a time."""

    def __init__(self, config: Config | None = None, predictor: Predictor | None = None) -> None:
        self.config, self.predictor = config or Config(), predictor
        self.grid = self.config.grid.build()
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
        seconds: dict[str, float] = {}
        with _timed(seconds, "prepare"):
            check_poses(frame)
            rig = self.predictor.appraise(frame) if isinstance(self.predictor, RigBound) else Appraisal()
            instant = rig.camera or frame
            pose, stamp_ns = instant.world_from_ego, frame.stamp_ns
            at_grid = replace(frame, stamp_ns=instant.stamp_ns, world_from_ego=pose)
            scans = prepare(at_grid, self.config)
            restarts = self._restart_if_broken(frame)
            trust_cameras = bool(self.predictor and self.predictor.cameras_may_clear and rig.trusted)
            status = replace(self._watch.advance(frame, scans, trust_cameras), world_from_ego=pose)
        with _timed(seconds, "measure"):
            views = self._sight.views(scans)
            measurement = self._evidence.update(scans, pose, stamp_ns, views)
            detail = self._fine.update(scans, pose, stamp_ns, views) if self._fine else None
        with _timed(seconds, "predict"):
            prediction = self._predict(frame, measurement)
        with _timed(seconds, "merge"):
            voxels = merge(at_grid, measurement, prediction, status)
            fine = refine(detail, voxels, at_grid, status) if detail else None
        with _timed(seconds, "costmap"):
            costmap = self._costs.update(scans, views, voxels if prediction else None, status)
        if prediction and prediction.labels is not None:
            voxels = replace(voxels, semantics=prediction.labels)
        warnings = restarts + rig.warnings + status.warnings
        return Result(instant.stamp_ns, pose, voxels, costmap, scans, fine, warnings, seconds)

    def reset(self) -> None:
        """Forget everything seen so far."""
        fine_grid = _fine_grid(self.config)
        self._costs = CostLayer(self.config)
        self._watch, self._sight = Watch(self.config), Sight()
        self._evidence = Evidence(self.grid, self.config)
        self._fine = Evidence(fine_grid, self.config) if fine_grid else None
        self._history: Any = None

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
            self.reset()
        return (f"the map was cleared: {reason}",) if reason else ()

    def _predict(self, frame: Frame, measurement: Measurement) -> Prediction | None:
        if self.predictor is None or not (frame.cameras or measurement.scans):
            return None
        history, self._history = self._history, None  # if the history is to blame for a failure, it goes too
        prediction, self._history = self.predictor.predict(frame, measurement, history)
        return prediction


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
