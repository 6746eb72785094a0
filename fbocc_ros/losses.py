"""Noticing messages that were sent and never came."""

from collections import defaultdict, deque
from itertools import pairwise

from fbocc_core.sensors.headers import SECOND, Message, stamp_of
from fbocc_core.sensors.transforms import JUMP_NS

WINDOW = 20  # messages
LARGE = 100_000  # bytes
WARNING = (
    "many messages do not arrive. Unless this computer is overloaded, DDS is dropping them: start the driver "
    "with FASTRTPS_DEFAULT_PROFILES_FILE set to share/fbocc_ros/config/shared_memory.xml"
)


class Losses:
    def __init__(self) -> None:
        self._stamps: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=WINDOW))
        self._small: set[str] = set()

    def add(self, topic: str, message: Message) -> None:
        stamps = self._stamps[topic]
        if stamps and stamp_of(message) < stamps[-1] - JUMP_NS:
            stamps.clear()
        stamps.append(stamp_of(message))
        if 0 < len(getattr(message, "data", ())) < LARGE:
            self._small.add(topic)
        else:
            self._small.discard(topic)

    def warning(self, topic: str, info_topic: str | None) -> str:
        """By the gaps in its stamps or, if hardly any come, by its CameraInfo, which is small and arrives."""
        stamps, infos = self._stamps[topic], self._stamps[info_topic] if info_topic else deque()
        hardly_any = len(set(infos)) == WINDOW and sum(stamp >= infos[0] for stamp in stamps) < WINDOW / 5
        return WARNING if topic not in self._small and (hardly_any or _share_in_gaps(stamps) >= 0.25) else ""


def _share_in_gaps(stamps: deque[int]) -> float:
    steps = sorted(step for a, b in pairwise(stamps) if 0 < (step := b - a) < SECOND)
    if len(steps) < WINDOW // 2:
        return 0.0
    period = steps[len(steps) // 4]
    del steps[-1]  # a single outage is no sign of loss
    return 1 - len(steps) / sum(max(1, round(step / period)) for step in steps)
