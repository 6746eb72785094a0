"""`fbocc check` while driving: on its own thread, a frame now and then, and one camera's fit each time."""

import itertools
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from fbocc_core.calibration.checker import Checker
from fbocc_core.calibration.verdict import Finding
from fbocc_core.frame import Camera, Frame
from fbocc_core.result import Result
from fbocc_core.sensors.headers import SECOND
from fbocc_core.sensors.images import ArrayImage
from fbocc_core.sensors.topics import IMAGE
from fbocc_core.sources.result_messages import ResultMessages
from fbocc_core.viz.overlay import lidar_overlay, tile_size
from fbocc_core.viz.panels import write
from fbocc_ros.diagnostics import Status
from fbocc_ros.messages import make, message_class
from fbocc_ros.worker import Worker

WINDOW = 20  # samples; a camera that is knocked shows once it fills half of them
_LONGEST_PAUSE = 0.1  # seconds, so that the check still creeps on beside a pipeline that never rests
_COLOURS = {"good": (90, 230, 120), "bad": (255, 80, 70), "unsure": (250, 215, 40)}
log = logging.getLogger(__name__)


def _lower_priority() -> None:
    """Linux lowers this thread alone."""
    if sys.platform == "linux":
        os.nice(10)


class CalibrationWatch:
    def __init__(self, node: Node, period: float, base_frame: str) -> None:
        self._node, self._period_ns, self._base_frame = node, round(period * SECOND), base_frame
        self._overlay = node.create_publisher(message_class(IMAGE), "~/calibration_overlay", 1)
        self._may_work = threading.Event()
        self._may_work.set()
        self._checker = Checker(WINDOW, lambda: self._may_work.wait(_LONGEST_PAUSE))
        self._turns = itertools.count()
        self._findings: dict[str, Finding] = {}  # replaced whole, since the executor's thread reads it
        self._sampled_ns: int | None = None
        self._worker: Worker[tuple[Frame, Result]] = Worker(self._check)
        self._worker.before_next(_lower_priority)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """A low priority is not enough: the check would still hold the GIL, and crowd torch's threads."""
        self._may_work.clear()
        try:
            yield
        finally:
            self._may_work.set()

    def offer(self, frame: Frame, result: Result) -> None:
        """Returns at once."""
        due = self._sampled_ns is None or abs(frame.stamp_ns - self._sampled_ns) >= self._period_ns
        if self._period_ns and due and frame.cameras and result.scans:
            self._sampled_ns = frame.stamp_ns
            self._worker.offer((frame, result))

    def statuses(self) -> list[Status]:
        statuses = []
        for camera, finding in self._findings.items():
            values = {
                "rotation error (deg)": finding.rotation_error_deg,
                "rotation doubt (deg)": finding.rotation_doubt_deg,
                "time offset (s)": finding.time_offset_s,
                "edges": finding.edges,
            }
            level = DiagnosticStatus.WARN if finding.verdict == "bad" else DiagnosticStatus.OK
            statuses.append(
                Status(f"calibration of {camera}", level, f"{finding.verdict}: {finding}", values)
            )
        trouble = self._worker.error and f"the check fails with {self._worker.error}"
        return [
            *statuses,
            Status("calibration", DiagnosticStatus.WARN, trouble, {"samples": self._worker.done}),
        ]

    def close(self) -> None:
        self._worker.close()
        self._node.destroy_publisher(self._overlay)

    def _check(self, sample: tuple[Frame, Result]) -> None:
        frame, result = sample
        self._checker.add(frame, result.scans)
        cameras = self._checker.cameras
        self._checker.update(cameras[next(self._turns) % len(cameras)])
        before, self._findings = self._findings, self._checker.findings()
        for camera, finding in self._findings.items():
            if finding.verdict == "bad" and (camera not in before or before[camera].verdict != "bad"):
                log.warning("The calibration of %s is bad: %s", camera, finding)
        if self._overlay.get_subscription_count():
            self._publish(lidar_overlay(list(map(self._captioned, frame.cameras)), result), result)

    def _captioned(self, camera: Camera) -> Camera:
        picture, verdict = camera.image.rgb(*tile_size(camera)).copy(), self._findings[camera.name].verdict
        picture[:28] //= 4
        write(picture, f"{camera.name}: {verdict}", 8, 20, _COLOURS[verdict], 0.6)
        return replace(camera, image=ArrayImage(picture))

    def _publish(self, picture: np.ndarray, result: Result) -> None:
        height, width, _ = picture.shape
        header = ResultMessages(make).header(result, self._base_frame)
        layout = {"height": height, "width": width, "step": 3 * width, "encoding": "rgb8"}
        self._overlay.publish(make(IMAGE, header=header, data=picture.ravel(), **layout))
