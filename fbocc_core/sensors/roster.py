"""All of the sensors' streams together: which of them is silent, and which leads."""

from fbocc_core.config.sensors import SensorsConfig
from fbocc_core.sensors.headers import SECOND
from fbocc_core.sensors.streams import Reading, Stream
from fbocc_core.sensors.topics import Topics


class Roster:
    """The first sensor that is alive leads, and lidars come before cameras."""

    def __init__(self, config: SensorsConfig, topics: Topics, capacity: int) -> None:
        self.streams = {t: Stream(t, t in topics.lidars, capacity) for t in (*topics.lidars, *topics.cameras)}
        self._timeout_ns, self._slop_ns = round(config.timeout * SECOND), round(config.slop * SECOND)

    def others(self, reading: Reading) -> list[Stream]:
        return [stream for topic, stream in self.streams.items() if topic != reading.topic]

    def leaders(self) -> list[Reading]:
        """The readings that are to become frames, oldest first."""
        leaders = [reading for stream in self.streams.values() for reading in stream.queue if reading.leads]
        return sorted(leaders, key=lambda reading: reading.stamp_ns)

    def heard(self, stream: Stream) -> None:
        stream.others_elapsed_ns = {topic: other.elapsed_ns for topic, other in self.streams.items()}

    def is_silent(self, stream: Stream) -> bool:
        period_ns, then = stream.period_ns, stream.others_elapsed_ns
        patience = max(2.5 * period_ns, 0.3 * self._timeout_ns) if period_ns else self._timeout_ns
        return any(other.elapsed_ns - then.get(topic, 0) > patience for topic, other in self.streams.items())

    def leads(self, stream: Stream) -> bool:
        return stream is next(s for s in self.streams.values() if s is stream or not self.is_silent(s))

    def gives_way(self, leader: Reading, later: list[Reading]) -> bool:
        """When a sensor comes back, its stand-in's last message joins its frame."""
        rank = list(self.streams).index
        return any(
            rank(other.topic) < rank(leader.topic) and other.stamp_ns - leader.stamp_ns <= self._slop_ns
            for other in later
        )

    def why_absent(self, stream: Stream, leader: Reading) -> str:
        """Empty if the sensor only lost a message, or is slower than the leader."""
        if self.is_silent(stream):
            return stream.problem or "it is silent, so frames go on without it"
        if stream.newest_ns is None or stream.arrival_ns is None or stream.lapped:
            return ""
        apart = (stream.newest_ns - stream.arrival_ns) - (leader.stamp_ns - leader.arrival_ns)
        if abs(apart) <= self._slop_ns:
            return ""
        return (
            f"its stamps are {apart / SECOND:+.2f} s from those of {leader.topic} on arrival, so it is "
            "left out. If the clocks differ, set sensors.clock_offsets; if it is late, raise sensors.deadline"
        )

    def consume(self, stamp_ns: int, used: dict[str, int]) -> None:
        """Count a frame that took these stamps, by topic, and forget what no later frame can use."""
        for topic, stream in self.streams.items():
            used_ns = used.get(topic)
            if used_ns is None:
                stream.missed += 1
            else:
                stream.used, stream.problem = stream.used + 1, ""
            # An image may serve two frames. A scan may not, as its hits would count twice.
            oldest_ns = stamp_ns - self._slop_ns if used_ns is None else used_ns + stream.is_lidar
            stream.queue = [reading for reading in stream.queue if reading.stamp_ns >= oldest_ns]
            for reading in stream.queue:
                reading.leads &= reading.stamp_ns != used_ns
