"""One sensor's queue of readings, and its health."""

import logging
from bisect import insort
from collections import deque
from dataclasses import dataclass
from statistics import median_low

from fbocc_core.sensors.clouds import Cloud
from fbocc_core.sensors.headers import SECOND
from fbocc_core.sensors.images import EncodedImage, RawImage
from fbocc_core.sensors.transforms import JUMP_NS

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Reading:
    topic: str
    frame: str
    stamp_ns: int
    arrival_ns: int
    data: Cloud | RawImage | EncodedImage
    leads: bool = False  # it is to become a frame
    matched: bool = False  # its partners came with it


@dataclass(frozen=True)
class SensorStatus:
    topic: str
    rate: float  # Hz, by its stamps; 0 until known
    age: float | None  # seconds since its last usable message arrived; None if none has
    skew: float | None  # seconds from the last frame's stamp to its nearest message's
    received: int
    used: int  # the frames that it was in
    missed: int  # the frames that went out without it
    dropped: int  # its messages that were malformed, repeated, late, without a pose or crowded out
    problem: str  # empty while all is well


class Stream:
    def __init__(self, topic: str, is_lidar: bool, capacity: int) -> None:
        self.topic, self.is_lidar = topic, is_lidar
        self.queue: list[Reading] = []  # by stamp
        self.newest_ns: int | None = None
        self.arrival_ns: int | None = None
        self.period_ns: int | None = None
        self.skew_ns: int | None = None
        self.received = self.used = self.missed = self.dropped = 0
        self.problem = ""
        self.lapped = False  # the leader's clock has jumped back, and nothing has come here since
        # Silence is measured on the other sensors' own clocks. So a paused or slowed bag silences nobody,
        # and clocks need not agree.
        self.elapsed_ns = 0
        self.others_elapsed_ns: dict[str, int] = {}  # when this sensor last delivered
        self._capacity = capacity
        self._steps: deque[int] = deque(maxlen=9)
        self._seen: deque[int] = deque(maxlen=64)
        self._repeats = 0
        self._logged_at: int | None = None

    def jumps_back(self, stamp_ns: int) -> bool:
        """Whether this stamp starts a new lap. A lap shorter than JUMP_NS shows as a run of old stamps."""
        if self.newest_ns is None or stamp_ns >= self.newest_ns:
            return False
        return stamp_ns < self.newest_ns - JUMP_NS or self._repeats >= 3

    def restart(self) -> None:
        self.queue.clear()
        self._seen.clear()
        self.newest_ns = None

    def add(self, reading: Reading) -> bool:
        """Queue the reading, unless it is a duplicate."""
        if reading.stamp_ns in self._seen:
            self._repeats += 1
            self.drop("a stamp came twice. If that goes on, check that the driver stamps its messages")
            return False
        if self.newest_ns is not None and reading.stamp_ns > self.newest_ns:
            self._steps.append(reading.stamp_ns - self.newest_ns)
            self.period_ns = median_low(self._steps)
            self.elapsed_ns += self.period_ns
        self.newest_ns = reading.stamp_ns if self.newest_ns is None else max(self.newest_ns, reading.stamp_ns)
        self.arrival_ns, self._repeats, self.lapped = reading.arrival_ns, 0, False
        self._seen.append(reading.stamp_ns)
        insort(self.queue, reading, key=lambda item: item.stamp_ns)
        if len(self.queue) > self._capacity:
            self.dropped += self.queue.pop(0).leads
        return True

    def nearest(self, stamp_ns: int) -> Reading | None:
        return min(self.queue, key=lambda reading: abs(reading.stamp_ns - stamp_ns), default=None)

    def has_passed(self, stamp_ns: int) -> bool:
        """Whether no reading that is still to come can be nearer to this stamp."""
        if self.newest_ns is None or self.lapped:
            return False
        return stamp_ns - self.newest_ns <= (0.4 * self.period_ns if self.period_ns else 0)

    def drop(self, problem: str) -> None:
        self.dropped += 1
        self.complain(problem)

    def complain(self, problem: str) -> None:
        """Record a problem. The log gets the start of each spell, and at most one in a hundred frames."""
        frames = self.used + self.missed
        if not self.problem and (self._logged_at is None or frames - self._logged_at >= 100):
            log.warning("%s: %s.", self.topic, problem.rstrip("."))
            self._logged_at = frames
        self.problem = problem.rstrip(".")

    def status(self, now_ns: int, timeout: float) -> SensorStatus:
        age = None if self.arrival_ns is None else (now_ns - self.arrival_ns) / SECOND
        problem = self.problem
        if self.received == 0:
            problem = "no message has come"
        elif age is not None and age > timeout:
            problem = f"nothing usable for {age:.1f} s" + (f" ({problem})" if problem else "")
        rate = SECOND / self.period_ns if self.period_ns else 0.0
        skew = None if self.skew_ns is None else self.skew_ns / SECOND
        counts = (self.received, self.used, self.missed, self.dropped)
        return SensorStatus(self.topic, rate, age, skew, *counts, problem)
