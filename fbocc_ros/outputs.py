"""The node's publishers."""

import importlib
from importlib.util import find_spec

from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from fbocc_core.frame import Frame
from fbocc_core.result import Result
from fbocc_core.sensors.topics import CLOUD, IMAGE
from fbocc_core.sources.result_messages import GRID_TYPE, OUTPUTS, ResultMessages
from fbocc_ros.messages import make, message_class

# Each debug topic's type, and the library that its module needs.
DEBUG = {"scan": (CLOUD, "sensor_msgs_py"), "overlay": (IMAGE, "cv_bridge")}
# Nav2's static layer subscribes reliable and transient-local.
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
FAREWELL = Duration(seconds=2)  # for a grid's last message to be acknowledged


class Outputs:
    """Grids are always sent. The other messages are built only while someone listens."""

    def __init__(self, node: Node, base_frame: str, world_frame: str) -> None:
        self._node, self._frames = node, (base_frame, world_frame)
        self._publishers = {
            name: node.create_publisher(message_class(kind), f"~/{name}", LATCHED if kind == GRID_TYPE else 2)
            for name, kind in OUTPUTS.items()
        }
        self._debug = {
            name: node.create_publisher(message_class(kind), f"~/debug/{name}", 1)
            for name, (kind, library) in DEBUG.items()
            if find_spec(library)
        }

    def publish(self, result: Result, base_height: float, without: str = "") -> None:
        messages = ResultMessages(make, *self._frames, base_height)
        for name, publisher in self._publishers.items():
            wanted = name != without and (OUTPUTS[name] == GRID_TYPE or publisher.get_subscription_count())
            if wanted and (message := messages.build(name, result)) is not None:
                publisher.publish(message)

    def publish_debug(self, frame: Frame, result: Result, base_height: float) -> None:
        messages = ResultMessages(make, *self._frames, base_height)
        for name, publisher in self._debug.items():
            if publisher.get_subscription_count():
                module = importlib.import_module(f"fbocc_ros.debug_{name}")
                if (message := module.build(messages, frame, result)) is not None:
                    publisher.publish(message)

    def close(self) -> None:
        # The last messages say that nothing is passable. DDS drops what a destroyed publisher has in flight.
        for name in ("traversability", "costmap"):
            self._publishers[name].wait_for_all_acked(FAREWELL)
        for publisher in (*self._publishers.values(), *self._debug.values()):
            self._node.destroy_publisher(publisher)
