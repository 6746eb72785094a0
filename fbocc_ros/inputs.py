"""ROS topics in, frames out. It all runs on the executor's thread, and never waits."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rclpy.exceptions import InvalidTopicNameException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.node import Node
from rclpy.validate_full_topic_name import validate_full_topic_name

from fbocc_core.config.sensors import SensorsConfig
from fbocc_core.errors import InputError
from fbocc_core.frame import Frame
from fbocc_core.sensors.assembler import FrameAssembler
from fbocc_core.sensors.headers import SECOND, Message, frame_of
from fbocc_core.sensors.streams import SensorStatus
from fbocc_core.sensors.topics import (
    CAMERA_INFO,
    CLOUD,
    COMPRESSED_IMAGE,
    IMAGE,
    ODOMETRY,
    TF,
    Topics,
    choose_topics,
)
from fbocc_core.sensors.transforms import TransformTree
from fbocc_core.sources.bags.poses import WORLD_NAMES
from fbocc_ros.losses import Losses
from fbocc_ros.subscriptions import Subscriptions

if TYPE_CHECKING:
    from fbocc_ros.strict_sync import StrictSync
    from fbocc_ros.tf_poses import TfPoses

STATIC_TF = "/tf_static"
log = logging.getLogger(__name__)


def check_setup(config: SensorsConfig) -> None:
    for topic in filter(None, (*config.lidars, *config.cameras, *config.camera_infos, config.odometry)):
        try:
            validate_full_topic_name(expand_topic_name(topic, "node", "/"))
        except (InvalidTopicNameException, ValueError):
            raise InputError(f"'{topic}' in the sensors' settings is no legal topic name.") from None
    if not config.odometry and not find_spec("tf2_ros"):
        raise InputError(
            "This ROS has no tf2_ros. Install it, or set sensors.odometry and sensors.mountings."
        )
    if config.sync == "strict" and not find_spec("message_filters"):
        raise InputError("This ROS has no message_filters. Install it, or set sensors.sync to deadline.")


class Inputs:
    def __init__(self, node: Node, config: SensorsConfig, on_frame: Callable[[Frame], None]) -> None:
        self._node, self._config, self._on_frame = node, config, on_frame
        self._subscriptions = Subscriptions(node, self._receive)
        self._tree = TransformTree(config.timeout)
        self._tf: TfPoses | None = None
        if not config.odometry:
            from fbocc_ros import tf_poses

            self._tf = tf_poses.TfPoses(node, self.poll)
        self._types: dict[str, str] = {}  # of every topic ever seen, so that a dead sensor is missed
        self._listed = bool(config.lidars or config.cameras)
        self._maps: set[str] = set()  # clouds that turned out to be no sensor's, such as a SLAM map
        self._infos: dict[str, Message] = {}
        self._arrivals: dict[str, int] = {}
        self._losses = Losses()
        self._dropped_before = 0
        self._use(Topics())

    @property
    def dropped_frames(self) -> int:
        return self._dropped_before + self.assembler.dropped_frames

    def discover(self) -> None:
        """Follow the graph: sensors may start, stop and change their QoS at any time."""
        home = "/" if self._listed else self._node.get_namespace().rstrip("/") + "/"
        published = self._subscriptions.published()
        self._types |= {t: kind for t, kind in published.items() if t.startswith(home) and "/debug/" not in t}
        candidates = {topic: kind for topic, kind in self._types.items() if topic not in self._maps}
        if (topics := choose_topics(self._config, candidates)) != self._topics:
            log.info(
                "Lidars: %s. Cameras: %s.", *(", ".join(t) or "none" for t in (topics.lidars, topics.cameras))
            )
            self._dropped_before = self.dropped_frames
            self._use(topics)
        wanted: dict[str, tuple[str, ...]] = dict.fromkeys(topics.lidars, (CLOUD,))
        for image, info in topics.cameras.items():
            wanted |= {image: (IMAGE, COMPRESSED_IMAGE), info: (CAMERA_INFO,)}
        if self._config.odometry:
            wanted[self._config.odometry] = (ODOMETRY,)
            if find_spec("tf2_msgs"):
                wanted[STATIC_TF] = (TF,)
        self._subscriptions.follow(wanted)

    def poll(self) -> None:
        for frame in self.assembler.poll(time.monotonic_ns()):
            self._on_frame(frame)

    def statistics(self) -> list[SensorStatus]:
        now_ns = time.monotonic_ns()
        return [self._explained(status, now_ns) for status in self.assembler.statistics(now_ns)]

    def troubles(self) -> str:
        """What is wrong with the sensors or the poses, in words. Empty while all is well."""
        troubled: dict[str, list[str]] = {}
        odometry = self._config.odometry
        if odometry and self._age(odometry, time.monotonic_ns()) > self._config.timeout:
            troubled[self._subscriptions.absence(odometry) or "no pose is coming"] = [odometry]
        for status in self.statistics():
            troubled.setdefault(status.problem, []).append(status.topic)
        return "; ".join(f"{', '.join(topics)}: {problem}" for problem, topics in troubled.items() if problem)

    def waiting_for(self) -> str:
        """The troubles, or else what the next frame lacks, such as a pose that may be about to come."""
        lacking = self.assembler.waiting_for(time.monotonic_ns())
        if self._topics.lidars or self._topics.cameras:
            return self.troubles() or lacking
        return "; ".join(filter(None, (self.troubles(), f"{lacking} under {self._node.get_namespace()}")))

    def close(self) -> None:
        self._subscriptions.follow({})
        if self._tf:
            self._tf.unregister()

    def _use(self, topics: Topics) -> None:
        self._topics = topics
        self.assembler = FrameAssembler(self._config, topics, self._tf or self._tree)
        for topic, info in self._infos.items():
            self.assembler.add(topic, info, time.monotonic_ns())
        self._strict: StrictSync | None = None
        if self._config.sync == "strict" and len(sensors := (*topics.lidars, *topics.cameras)) > 1:
            from fbocc_ros import strict_sync

            self._strict = strict_sync.StrictSync(self._config, sensors)

    def _receive(self, topic: str, message: Message) -> None:
        self._arrivals[topic] = now_ns = time.monotonic_ns()
        if topic == STATIC_TF:
            self._tree.add_transforms(message, static=True)
        elif topic == self._config.odometry:
            self._tree.add_odometry(message, self._config.odom_frame, self._config.base_frame)
        elif not self._listed and topic in self._topics.lidars and self._is_in_world(message):
            self._maps.add(topic)
        else:
            self._losses.add(topic, message)
            if topic in self._topics.cameras.values():
                self._infos[topic] = message
                self.assembler.add(topic, message, now_ns)
            elif self._strict:
                self.assembler.add_matched(self._strict.add(topic, message), now_ns)
            else:
                self.assembler.add(topic, message, now_ns)
        self.poll()

    def _is_in_world(self, message: Message) -> bool:
        return frame_of(message) in {self._config.odom_frame, *WORLD_NAMES} - {self._config.base_frame}

    def _age(self, topic: str, now_ns: int) -> float:
        return (now_ns - self._arrivals[topic]) / SECOND if topic in self._arrivals else float("inf")

    def _explained(self, status: SensorStatus, now_ns: int) -> SensorStatus:
        """With what only the node can know: the graph, the transport and the synchroniser."""
        topic, problem = status.topic, status.problem
        if self._age(topic, now_ns) > self._config.timeout:
            if absence := self._subscriptions.absence(topic):
                return replace(status, problem=f"{problem}, and {absence}")
        elif self._strict and (status.age is None or status.age > self._config.timeout):
            problem = "it comes, but strict sync finds no message of every other sensor to match"
        loss = self._losses.warning(topic, self._topics.cameras.get(topic))
        return replace(status, problem="; ".join(filter(None, (problem, loss))))
