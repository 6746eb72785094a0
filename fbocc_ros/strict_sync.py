"""`sync: strict`, on message_filters' synchroniser."""

from collections.abc import Sequence
from types import SimpleNamespace

from builtin_interfaces.msg import Time
from message_filters import ApproximateTimeSynchronizer, SimpleFilter

from fbocc_core.config.sensors import SensorsConfig, numbers_by_name
from fbocc_core.sensors.headers import SECOND, Message, stamp_of
from fbocc_core.sensors.transforms import JUMP_NS

QUEUE = 4  # short, since the synchroniser searches the product of its queues


class StrictSync:
    def __init__(self, config: SensorsConfig, topics: Sequence[str]) -> None:
        self._topics, self._slop = topics, config.slop
        self._offsets = numbers_by_name(config.clock_offsets)
        self._newest_ns: dict[str, int] = {}
        self._matched: dict[str, Message] = {}
        self._inputs: dict[str, SimpleFilter] = {}
        self._start()

    def add(self, topic: str, message: Message) -> dict[str, Message]:
        """One message of every sensor, by topic, if this one completes a set. Otherwise none."""
        stamp_ns = max(0, stamp_of(message) + round(self._offsets.get(topic.lstrip("/"), [0])[0] * SECOND))
        if stamp_ns < self._newest_ns.get(topic, stamp_ns) - JUMP_NS:
            self._start()  # full queues of later stamps would evict every new message
        self._newest_ns[topic] = stamp_ns
        header = SimpleNamespace(stamp=Time(sec=stamp_ns // SECOND, nanosec=stamp_ns % SECOND))
        self._inputs[topic].signalMessage(SimpleNamespace(header=header, topic=topic, message=message))
        matched, self._matched = self._matched, {}
        return matched

    def _start(self) -> None:
        self._newest_ns.clear()
        self._inputs = {topic: SimpleFilter() for topic in self._topics}
        synchroniser = ApproximateTimeSynchronizer(list(self._inputs.values()), QUEUE, self._slop)
        # The callback only stores: an exception in it would leave the synchroniser locked.
        synchroniser.registerCallback(
            lambda *items: self._matched.update({i.topic: i.message for i in items})
        )
