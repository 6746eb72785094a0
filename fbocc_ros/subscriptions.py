"""Finding topics in the ROS graph, and subscribing with the QoS that their publishers offer."""

from collections.abc import Callable, Mapping
from functools import partial

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription, SubscriptionEventCallbacks

from fbocc_core.sensors.headers import Message
from fbocc_core.sensors.topics import CAMERA_INFO, ODOMETRY, TF
from fbocc_ros.messages import message_class

SENSOR_DEPTH = 3  # so an overloaded node loses old messages, and does not fall behind
POSE_DEPTH = 100


class Subscriptions:
    def __init__(self, node: Node, on_message: Callable[[str, Message], None]) -> None:
        self._node, self._on_message = node, on_message
        self._open: dict[str, tuple[tuple, Subscription]] = {}

    def published(self) -> dict[str, str]:
        """The type of each topic that has a publisher."""
        topics = self._node.get_topic_names_and_types()
        return {topic: kinds[0] for topic, kinds in topics if self._node.count_publishers(topic)}

    def follow(self, wanted: Mapping[str, tuple[str, ...]]) -> None:
        """Be subscribed to just these topics, each if it is published with one of its types."""
        for topic in self._open.keys() - wanted.keys():
            self._close(topic)
        for topic, kinds in wanted.items():
            offer = self._offer(topic, kinds)
            if offer is None or (topic in self._open and self._open[topic][0] == offer):
                continue
            self._close(topic)
            kind, reliability, durability = offer
            depth = POSE_DEPTH if kind in (ODOMETRY, TF) else SENSOR_DEPTH
            qos = QoSProfile(depth=depth, reliability=reliability, durability=durability)
            callback = partial(self._on_message, topic)
            # The QoS matches anyway, and the executor would poll two more handlers for every message.
            events = SubscriptionEventCallbacks(use_default_callbacks=False)
            self._open[topic] = (
                offer,
                self._node.create_subscription(
                    message_class(kind), topic, callback, qos, event_callbacks=events
                ),
            )

    def absence(self, topic: str) -> str:
        """Why a topic cannot deliver, if the graph shows why."""
        publishers = self._publishers(topic)
        if not publishers:
            return "nobody publishes it"
        return "" if topic in self._open else f"it is of the wrong type, {publishers[0].topic_type}"

    def _offer(self, topic: str, kinds: tuple[str, ...]) -> tuple | None:
        """Best effort would match any publisher, but loses most large messages. So reliable, if all are."""
        publishers = [publisher for publisher in self._publishers(topic) if publisher.topic_type in kinds]
        if not publishers:
            return None
        kind, profiles = publishers[0].topic_type, [publisher.qos_profile for publisher in publishers]
        reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in profiles)
        # Calibration may be sent only once. A sensor's kept message would be stale.
        latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in profiles)
        return (
            kind,
            ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            DurabilityPolicy.TRANSIENT_LOCAL
            if latched and kind in (CAMERA_INFO, TF)
            else DurabilityPolicy.VOLATILE,
        )

    def _publishers(self, topic: str) -> list:
        return self._node.get_publishers_info_by_topic(topic)

    def _close(self, topic: str) -> None:
        if topic in self._open:
            self._node.destroy_subscription(self._open.pop(topic)[1])
