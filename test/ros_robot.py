"""A robot for the node's bench: sensors at a steady rate, with faults on request."""

import itertools
import threading
import time
from collections import deque
from dataclasses import replace

import numpy as np
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from fbocc_core.frame import Camera, Lidar
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler
from fbocc_core.sensors.headers import SECOND, stamp_of
from fbocc_core.sensors.images import ArrayImage
from fbocc_core.sensors.topics import IMAGE
from fbocc_core.sources import messages
from fbocc_ros.messages import message_class
from fbocc_ros.outputs import LATCHED

WALL_Y = 6.1
MOUNTINGS = {"lidar": from_euler((0, 0, 1.8)), "camera": from_euler((1.5, 0, 1.5)) @ BODY_FROM_OPTICAL}


def street_scan() -> np.ndarray:
    """Flat ground and a wall on the left. It looks the same wherever the vehicle is along x."""
    azimuth, elevation = np.meshgrid(np.radians(np.arange(0, 360, 0.75)), np.radians(np.linspace(-30, 5, 32)))
    rays = np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)], axis=-1).reshape(-1, 3)
    with np.errstate(divide="ignore"):
        reach = np.stack([-1.8 / rays[:, 2], WALL_Y / rays[:, 1]])
    reach = np.where(reach > 0, reach, np.inf).min(axis=0)
    return (rays[reach < 60] * reach[reach < 60, None]).astype(np.float32)


class Robot:
    """Drives along the wall at 1 m/s, and publishes a lidar, a camera and its pose. Change `faults` at will.

    Faults: no lidar, no camera, no pose, no images (but CameraInfo), late pose, duplicates, reordered,
    garbage, empty scans, camera clock, paused, slam (a cloud in the map frame).
    """

    def __init__(self, node, faults, reliable=True, tf=False, clock=False, rate=10.0) -> None:
        self.faults, self.rate = faults, rate
        self.stamp_ns, self.x = time.time_ns(), 0.0
        self.sent_at: dict[int, float] = {}  # when recent scans were published, by stamp
        self._node, self._tf = node, tf
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        self._qos = QoSProfile(depth=10, reliability=reliability)
        self._publishers = {"/clock": node.create_publisher(Clock, "/clock", 1)} if clock else {}
        self._late: list[tuple[int, str, object]] = []
        self._lidar = Lidar("lidar", 0, np.eye(4), MOUNTINGS["lidar"], street_scan())
        picture = ArrayImage(np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8))
        self._camera = Camera(
            "camera", 0, np.eye(4), MOUNTINGS["camera"], Lens(64, 48, 40, 40, 32, 24), picture
        )
        self._jumps: deque[tuple[float, float]] = deque()
        if tf:
            self._send("/tf_static", messages.tf_message(0, "base_link", MOUNTINGS))
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def jump(self, seconds: float = 0.0, metres: float = 0.0) -> None:
        self._jumps.append((seconds, metres))

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def unplug(self) -> None:
        self.stop()
        while self._publishers:
            self._node.destroy_publisher(self._publishers.popitem()[1])

    def _run(self) -> None:
        due = time.monotonic()
        for tick in itertools.count():
            due += 1 / self.rate
            if self._stopped.wait(due - time.monotonic()):
                return
            if "paused" not in self.faults:
                seconds, metres = self._jumps.popleft() if self._jumps else (0, 0)
                self.stamp_ns += round((1 / self.rate + seconds) * SECOND)
                self.x += 1 / self.rate + metres
                self._late += [
                    (tick + delay, *item) for delay, *item in self._messages(tick, set(self.faults))
                ]
            if "/clock" in self._publishers:
                self._publishers["/clock"].publish(Clock(clock=Time(nanoseconds=self.stamp_ns).to_msg()))
            for _, topic, message in sorted((m for m in self._late if m[0] <= tick), key=lambda m: m[0]):
                self._send(topic, message)
            self._late = [item for item in self._late if item[0] > tick]

    def _messages(self, tick: int, faults: set[str]):
        """Each with the ticks that it is late by."""
        stamp_ns, pose = self.stamp_ns, from_euler((self.x, 0, 0))
        if "no pose" not in faults:
            delay = 3 * ("late pose" in faults)
            if self._tf:
                yield delay, "/tf", messages.tf_message(stamp_ns, "odom", {"base_link": pose})
            else:
                yield delay, "odom", messages.odometry_message(stamp_ns, pose)
        if "no camera" not in faults:
            camera = replace(self._camera, stamp_ns=stamp_ns + 100 * SECOND * ("camera clock" in faults))
            image = messages.image_message(camera)
            if "garbage" in faults and tick % 2:
                image.encoding = "nonsense"
            yield 0, "camera/camera_info", messages.camera_info_message(camera)
            if "no images" in faults:
                self._publisher("camera/image_raw", IMAGE)
            else:
                yield 0, "camera/image_raw", image
        if "no lidar" not in faults:
            points = self._lidar.points[: 0 if "empty scans" in faults else None]
            cloud = messages.lidar_message(replace(self._lidar, stamp_ns=stamp_ns, points=points))
            if "garbage" in faults and tick % 3 == 0:
                cloud.data = cloud.data[:1000]
            if "slam" in faults:
                yield (
                    0,
                    "a_cloud",
                    messages.lidar_message(replace(self._lidar, name="map", stamp_ns=stamp_ns)),
                )
            delay = 2 * ("reordered" in faults and tick % 4 == 0)
            yield from [(delay, "lidar/points", cloud)] * (1 + ("duplicates" in faults))

    def _publisher(self, topic: str, kind: str):
        if topic not in self._publishers:
            qos = {"/tf": 100, "/tf_static": LATCHED}.get(topic, self._qos)
            self._publishers[topic] = self._node.create_publisher(message_class(kind), topic, qos)
        return self._publishers[topic]

    def _send(self, topic: str, message) -> None:
        if topic == "lidar/points":
            self.sent_at[stamp_of(message)] = time.monotonic()
            if len(self.sent_at) > 100:
                del self.sent_at[next(iter(self.sent_at))]
        self._publisher(topic, message.__msgtype__).publish(messages.serialize(message))
