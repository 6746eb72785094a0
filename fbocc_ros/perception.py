"""The node while it is active: inputs to the pipeline's thread to outputs, under a watchdog."""

import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from rclpy.node import Node

from fbocc_core.config import Config
from fbocc_core.frame import Frame
from fbocc_core.pipeline import Pipeline
from fbocc_core.result import Result
from fbocc_core.sensors.headers import SECOND
from fbocc_core.sensors.transforms import PoseUnavailable
from fbocc_ros.calibration import CalibrationWatch
from fbocc_ros.diagnostics import Diagnostics, Health
from fbocc_ros.inputs import Inputs
from fbocc_ros.outputs import Outputs
from fbocc_ros.watchdog import ClockGap, Moment, Stopwatch, nothing_known, nothing_passable
from fbocc_ros.worker import Worker

REPEAT_NS = SECOND // 5  # between the watchdog's outputs
CHORES_NS = SECOND // 2  # between looks at the graph, and between diagnostics


class Job(NamedTuple):
    frame: Frame
    base_height: float
    arrival: Moment


class Perception:
    def __init__(self, node: Node, config: Config, pipeline: Pipeline, outputs: Outputs) -> None:
        self._pipeline, self._outputs, self._timeout = pipeline, outputs, config.mapping.timeout
        self._stopwatch, self._clock_gap = Stopwatch(node, self._timeout), ClockGap(self._timeout)
        self._inputs = Inputs(node, config.sensors, self._offer)
        self._diagnostics = Diagnostics(node)
        self._calibration = CalibrationWatch(node, config.node.calibration_period, config.sensors.base_frame)
        self._seconds: deque[dict[str, float]] = deque(maxlen=100)
        self._chores_ns = 0
        self._publishing = threading.Lock()  # orders the two threads' outputs, and guards what follows
        self._last: tuple[Job, Result] | None = None
        self._cleared_at: Moment | None = None  # when a sensor that may clear space last delivered
        self._revoked = False  # whether the last output had its passable cells taken away
        self._published_ns = 0
        self._closed = False
        self._worker: Worker[Job] = Worker(self._process)

    def tick(self) -> None:
        self._watch()
        self._inputs.poll()
        if time.monotonic_ns() - self._chores_ns > CHORES_NS:
            self._chores_ns = time.monotonic_ns()
            self._inputs.discover()
            self._diagnostics.publish(self._health(), self._inputs.statistics(), self._calibration.statuses())

    def reset(self) -> None:
        self._worker.before_next(self._pipeline.reset)

    def configure_costmap(self, config: Config) -> None:
        self._worker.before_next(lambda: self._pipeline.configure_costmap(config))

    def close(self) -> None:
        with self._publishing:
            self._closed = True
            self._revoke("the node is not active")  # or the latched grids would stay "all clear"
        self._inputs.close()
        self._worker.close()
        self._calibration.close()
        self._diagnostics.close()

    def _offer(self, frame: Frame) -> None:
        arrival = self._stopwatch.now()
        self._worker.offer(Job(frame, self._inputs.assembler.rig.base_height, arrival))
        self._clock_gap.add(frame.stamp_ns, arrival)

    def _process(self, job: Job) -> None:
        started_ns = time.monotonic_ns()
        with self._calibration.paused():
            result = self._pipeline.step(job.frame)
        stepped_ns = time.monotonic_ns()
        with self._publishing:
            if self._closed:
                return
            if self._may_clear(job.frame):
                self._cleared_at = job.arrival
            self._revoked = self._is_stale()
            if self._revoked:
                result = nothing_passable(result, f"no fresh measurement within {self._timeout:g} s")
            self._outputs.publish(result, job.base_height)
            self._last, self._published_ns = (job, result), time.monotonic_ns()
            spans_ns = {
                "queue": started_ns - job.arrival.steady_ns,
                "publish": self._published_ns - stepped_ns,
                "total": self._published_ns - job.arrival.steady_ns,
            }
            self._seconds.append(result.seconds | {name: ns / SECOND for name, ns in spans_ns.items()})
        self._calibration.offer(job.frame, result)
        self._outputs.publish_debug(job.frame, result, job.base_height)

    def _may_clear(self, frame: Frame) -> bool:
        predictor = self._pipeline.predictor
        by_camera = bool(frame.cameras) and predictor is not None and predictor.cameras_may_clear
        return by_camera or any(len(lidar.points) for lidar in frame.lidars)

    def _is_stale(self) -> bool:
        return self._cleared_at is None or self._stopwatch.since(self._cleared_at) > self._timeout

    def _is_starved(self) -> bool:
        return self._last is None or self._stopwatch.since(self._last[0].arrival) > self._timeout

    def _watch(self) -> None:
        with self._publishing:
            if self._last is None or not self._is_stale():
                return
            repeat = self._is_starved() and time.monotonic_ns() - self._published_ns > REPEAT_NS
            if repeat or not self._revoked:
                self._revoke(self._cause())

    def _revoke(self, reason: str) -> None:
        if self._last is None:
            return
        job, result = self._last
        # On the sensors' clock, which need not be the node's.
        elapsed = 0 if self._stopwatch.is_paused() else self._stopwatch.since(job.arrival)
        stamp_ns = result.stamp_ns + max(1, round(elapsed * SECOND))
        pose = result.world_from_ego
        with suppress(PoseUnavailable):  # slightly in the past, for which tf has come
            pose = self._inputs.assembler.rig.world_from_ego(stamp_ns - REPEAT_NS)[0]
        result = replace(
            nothing_passable(result, reason),
            stamp_ns=stamp_ns,
            world_from_ego=pose,
            voxels=nothing_known(result.voxels),
            fine=result.fine and nothing_known(result.fine),
        )
        # RViz keeps its last voxels, so that a paused bag can be looked at.
        self._outputs.publish(result, job.base_height, without="voxel_cloud")
        self._revoked, self._published_ns = True, time.monotonic_ns()

    def _cause(self) -> str:
        causes = [
            "/clock stands still" * self._stopwatch.is_paused(),
            self._worker.error and f"frames fail with {self._worker.error}",
            self._inputs.waiting_for(),
        ]
        if self._last is not None and not self._may_clear(self._last[0].frame):
            causes.insert(0, "there are no lidar returns, and these weights may not clear space by camera")
        slow = f"no frame has got through the pipeline within mapping.timeout, {self._timeout:g} s"
        return "; ".join(filter(None, causes)) or (slow if self._last else "it is on its way")

    def _health(self) -> Health:
        with self._publishing:
            last, revoked, seconds = self._last, self._revoked, list(self._seconds)
        counts = {
            "frames": self._worker.done,
            "frames dropped by overload": self._worker.skipped,
            "frames dropped by sync": self._inputs.dropped_frames,
            "frames failed": self._worker.failed,
        }
        if last is None:
            return Health(True, f"Waiting for the first frame: {self._cause()}", counts, seconds)
        if revoked:
            return Health(True, f"Nothing is passable: {self._cause()}", counts, seconds)
        warnings = [*last[1].warnings, self._worker.error, self._inputs.troubles(), self._clock_gap.warning]
        return Health(False, "; ".join(filter(None, warnings)), counts, seconds)
