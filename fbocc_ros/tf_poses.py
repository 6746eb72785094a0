"""Poses from tf2."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tf2_ros
from rclpy.node import Node
from rclpy.time import Time

from fbocc_core.geometry.poses import from_quaternion
from fbocc_core.sensors.headers import stamp_of
from fbocc_core.sensors.transforms import JUMP_NS, PoseUnavailable


class TfPoses(tf2_ros.TransformListener):
    """A lookup never waits, so the listener can share the node's executor. `on_pose` is the cue to retry."""

    def __init__(self, node: Node, on_pose: Callable[[], None]) -> None:
        self._on_pose = on_pose
        self._newest_ns: dict[str, int] = {}  # by child frame
        super().__init__(tf2_ros.Buffer(), node)

    def callback(self, data: Any) -> None:
        stamps = {transform.child_frame_id: stamp_of(transform) for transform in data.transforms}
        if any(stamp < self._newest_ns.get(child, stamp) - JUMP_NS for child, stamp in stamps.items()):
            # After a jump back, tf2 rejects new data until it is cleared. Static transforms stay.
            self.buffer.clear()
            self._newest_ns.clear()
        self._newest_ns |= stamps
        super().callback(data)
        self._on_pose()

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray:
        try:
            found = self.buffer.lookup_transform_core(target, source, Time(nanoseconds=max(stamp_ns, 0)))
        except tf2_ros.TransformException as error:
            raise PoseUnavailable(str(error).strip()) from None
        if stamp_ns <= 0 and stamp_of(found) != 0:
            raise PoseUnavailable("its stamp is zero, which tf2 would take for the latest time")
        t, q = found.transform.translation, found.transform.rotation
        return from_quaternion((t.x, t.y, t.z), (q.x, q.y, q.z, q.w))

    def restart(self) -> None:
        """`callback` notices the jump by itself. Clearing here would lose the new lap's first poses."""
