"""When the last output is too old to drive on, and what takes its place."""

import time
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from rclpy.node import Node

from fbocc_core.classes import FREE, STATE_UNKNOWN
from fbocc_core.result import Result, Voxels
from fbocc_core.sensors.headers import SECOND


class Moment(NamedTuple):
    steady_ns: int
    ros_ns: int


class Stopwatch:
    """Ages in simulated time while that runs, so a slow simulator works. Otherwise, and on a pause, real."""

    def __init__(self, node: Node, patience: float) -> None:
        self._clock, self._patience_ns = node.get_clock(), patience * SECOND
        self._last_tick = Moment(0, 0)

    def now(self) -> Moment:
        now = Moment(time.monotonic_ns(), self._clock.now().nanoseconds)
        if now.ros_ns != self._last_tick.ros_ns:
            self._last_tick = now
        return now

    def is_paused(self) -> bool:
        return self.now().steady_ns - self._last_tick.steady_ns > self._patience_ns

    def since(self, then: Moment) -> float:
        now = self.now()
        if self._clock.ros_time_is_active and not self.is_paused() and 0 < then.ros_ns <= now.ros_ns:
            return (now.ros_ns - then.ros_ns) / SECOND
        return (now.steady_ns - then.steady_ns) / SECOND


class ClockGap:
    """How far the node's clock is from the stamps. A frame that a bag's loop overtakes is no sign of that."""

    def __init__(self, patience: float) -> None:
        self._patience, self._gaps = patience, deque([0.0] * 3, maxlen=3)
        self.warning = ""

    def add(self, stamp_ns: int, arrival: Moment) -> None:
        self._gaps.append((arrival.ros_ns - stamp_ns) / SECOND)
        self.warning = (min(map(abs, self._gaps)) > self._patience) * (
            f"the node's clock is {self._gaps[-1]:+.1f} s from the sensors' stamps. "
            "Synchronise them, or for a bag set use_sim_time"
        )


def nothing_passable(result: Result, reason: str) -> Result:
    """Obstacles stay where they are in the world, and every other cell becomes unknown."""
    costmap, unknown = result.costmap, np.int8(-1)
    costmap = replace(
        costmap,
        traversability=np.where(costmap.traversability == 100, costmap.traversability, unknown),
        cost=np.where(costmap.cost >= 99, costmap.cost, unknown),
    )
    return replace(result, costmap=costmap, warnings=(reason,))


def nothing_known(voxels: Voxels) -> Voxels:
    """Voxels are tied to the vehicle, which may have moved, so none of them stays."""
    shape = voxels.grid.shape
    semantics, state = np.full(shape, FREE, np.uint8), np.full(shape, STATE_UNKNOWN, np.uint8)
    return Voxels(voxels.grid, semantics, state, np.full(shape, 0.5, np.float32))
