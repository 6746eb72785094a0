"""Plays any source in a loop as ROS topics, with /clock. Parameters: source, config and rate."""

import itertools
import time
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from fbocc_core import extras
from fbocc_core.errors import InputError
from fbocc_core.frame import Frame
from fbocc_core.sensors.headers import SECOND
from fbocc_core.sensors.topics import TF
from fbocc_core.sources.messages import STATIC_TF_TOPIC, FrameMessages, serialize
from fbocc_core.sources.opening import open_source
from fbocc_ros.messages import message_class
from fbocc_ros.parameters import given_parameters, read_config
from fbocc_ros.process import ros_process, stop_on_signal

DEMO_FRAMES = 60
CLOCK_STEP_NS = SECOND // 20
LONGEST_WAIT_NS = 2 * SECOND  # a longer gap, or a jump back, starts another drive


class Player:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._clock = node.create_publisher(Clock, "/clock", 1)
        self._publishers: dict[str, Publisher] = {}
        self._messages = FrameMessages()
        self._has_tf = find_spec("tf2_msgs") is not None  # the poses are on `odom` as well
        self._now_ns: int | None = None
        self._due = 0.0

    def play(self, frames: Iterable[Frame], rate: float, stopped: Callable[[], bool]) -> None:
        for frame in frames:
            messages = self._serialised(frame)
            self._run_clock_to(frame.stamp_ns, rate, stopped)
            if stopped():
                return
            for publisher, data in messages:
                publisher.publish(data)

    def _serialised(self, frame: Frame) -> list[tuple[Publisher, bytes]]:
        return [
            (self._publisher(topic, message.__msgtype__), serialize(message))
            for topic, _, message in self._messages(frame)
            if self._has_tf or message.__msgtype__ != TF
        ]

    def _publisher(self, topic: str, kind: str) -> Publisher:
        if topic not in self._publishers:
            static = topic == STATIC_TF_TOPIC
            qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL) if static else 20
            name = topic if kind == TF else topic.lstrip("/")  # sensors follow the namespace
            self._publishers[topic] = self._node.create_publisher(message_class(kind), name, qos)
        return self._publishers[topic]

    def _run_clock_to(self, stamp_ns: int, rate: float, stopped: Callable[[], bool]) -> None:
        if self._now_ns is None or not 0 < stamp_ns - self._now_ns <= LONGEST_WAIT_NS:
            self._now_ns = stamp_ns - 2 * CLOCK_STEP_NS
        while self._now_ns < stamp_ns and not stopped():
            step_ns = min(CLOCK_STEP_NS, stamp_ns - self._now_ns)
            self._now_ns += step_ns
            # A source that is slow to read plays slowly, and never in a burst.
            self._due = max(self._due + step_ns / SECOND / rate, time.monotonic())
            time.sleep(max(0, self._due - time.monotonic()))
            self._clock.publish(Clock(clock=Time(nanoseconds=max(0, self._now_ns)).to_msg()))


def main() -> None:
    with ros_process("player"):
        node = Node("player", automatically_declare_parameters_from_overrides=True)
        given = given_parameters(node)
        rate = given.get("rate", 1.0)
        if not isinstance(rate, int | float) or not rate > 0:
            raise InputError(f"The rate must be a number above 0, not {rate!r}.")
        source, player, stopped = _open(str(given.get("source", "")), node), Player(node), stop_on_signal()
        while not stopped():
            player.play(source, rate, stopped)


def _open(name: str, node: Node) -> Iterable[Frame]:
    if not name:
        raise InputError("Name a recording, or demo: --ros-args -p source:=PATH")
    if name != "demo":
        source = open_source(Path(name), read_config(node))
        if not source.frame_count():
            raise InputError(f"{name} holds no frames.")
        return source
    if not find_spec("embreex"):
        raise InputError(extras.advice("embreex"))
    from fbocc_core.sim.drive import DemoSource

    return itertools.cycle(DemoSource(DEMO_FRAMES))  # the first lap is rendered, and later ones replay it
