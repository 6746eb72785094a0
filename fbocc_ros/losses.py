"""Noticing messages that were sent and never came."""

from collections import defaultdict, deque
from itertools import pairwise

from fbocc_core.sensors.headers import SECOND, Message, stamp_of

WINDOW = 20  # messages
LARGE = 100_000  # bytes
CURE = (
    "Unless this computer is overloaded, DDS is dropping large messages. Start the driver with "
    "FASTRTPS_DEFAULT_PROFILES_FILE set to share/fbocc_ros/config/shared_memory.xml"
)


class Losses:
    def __init__(self) -> None:
        self._stamps: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=WINDOW))
        self._small: set[str] = set()

    def add(self, topic: str, message: Message) -> None:
        self._stamps[topic].append(stamp_of(message))
        if 0 < len(getattr(message, "data", ())) < LARGE:
            self._small.add(topic)
        else:
            self._small.discard(topic)

    def warning(self, topic: str, info_topic: str | None) -> str:
        """By the gaps in its stamps or, for a camera, by its CameraInfo, which is small and gets through."""
        stamps, infos = self._stamps[topic], self._stamps[info_topic] if info_topic else ()
        share = _share_in_gaps(stamps)
        if len(set(infos)) == WINDOW:
            share = max(share, 1 - sum(stamp >= infos[0] for stamp in stamps) / WINDOW)
        if share < 0.25 or topic in self._small:
            return ""
        return f"about {share:.0%} of its messages do not arrive. {CURE}"


def _share_in_gaps(stamps: deque[int]) -> float:
    steps = sorted(step for a, b in pairwise(stamps) if 0 < (step := b - a) < SECOND)
    if len(steps) < WINDOW // 2:
        return 0.0
    period = steps[len(steps) // 4]
    del steps[-1]  # a single outage is no sign of loss
    return 1 - len(steps) / sum(max(1, round(step / period)) for step in steps)
