"""The node's health, on /diagnostics and in the log."""

import logging
import re
import time
from collections.abc import Iterable, Mapping
from itertools import starmap
from typing import NamedTuple

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from fbocc_core.sensors.streams import SensorStatus

REMINDER = 10.0  # seconds between log lines about the same trouble
log = logging.getLogger(__name__)


class Health(NamedTuple):
    failing: bool  # there is no output to drive on
    trouble: str  # empty while all is well
    counts: dict[str, int]
    seconds: list[dict[str, float]]  # by stage, for recent frames


class Status(NamedTuple):
    name: str
    level: bytes  # applies if there are words
    words: str
    values: Mapping[str, float | None]


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 5)
        self._logged, self._logged_at = "", 0.0

    def publish(self, health: Health, sensors: Iterable[SensorStatus], others: Iterable[Status] = ()) -> None:
        values: dict[str, float | None] = dict(health.counts)
        for stage in health.seconds[-1] if health.seconds else ():
            milliseconds = [1000 * frame[stage] for frame in health.seconds if stage in frame]
            values[f"{stage} median (ms)"] = float(np.median(milliseconds))
            values[f"{stage} max (ms)"] = max(milliseconds)
        level = DiagnosticStatus.ERROR if health.failing else DiagnosticStatus.WARN
        output = self._status("output", level, health.trouble, values)
        message = DiagnosticArray(
            status=[output, *map(self._sensor, sensors), *starmap(self._status, others)]
        )
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
        self._log(health.trouble)

    def close(self) -> None:
        self._node.destroy_publisher(self._publisher)

    def _sensor(self, sensor: SensorStatus) -> DiagnosticStatus:
        values = {
            "rate (Hz)": sensor.rate,
            "age (s)": sensor.age,
            "skew (s)": sensor.skew,
            "received": sensor.received,
            "dropped": sensor.dropped,
            "frames without it": sensor.missed,
        }
        return self._status(sensor.topic, DiagnosticStatus.WARN, sensor.problem, values)

    def _status(
        self, name: str, level: bytes, trouble: str, values: Mapping[str, float | None]
    ) -> DiagnosticStatus:
        node = self._node.get_fully_qualified_name()
        return DiagnosticStatus(
            level=level if trouble else DiagnosticStatus.OK,
            name=f"{node.lstrip('/')}: {name}",
            message=trouble or "OK",
            hardware_id=node,
            values=[KeyValue(key=key, value=str(round(v, 3))) for key, v in values.items() if v is not None],
        )

    def _log(self, trouble: str) -> None:
        gist = re.sub(r"[-+]?\d[\d.]*", "", trouble)  # growing ages are no news
        if gist != self._logged or (trouble and time.monotonic() - self._logged_at > REMINDER):
            log.log(logging.WARNING if trouble else logging.INFO, trouble or "All is well.")
            self._logged, self._logged_at = gist, time.monotonic()
