"""Sensor messages in, frames out. Bags and the node share this, so that their grids match.

One sensor leads: the first lidar that is alive, or else the first camera. Each of its messages becomes a
frame, joined by every other sensor's message that is nearest by header stamp.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from fbocc_core.config.sensors import SensorsConfig, numbers_by_name
from fbocc_core.errors import InputError
from fbocc_core.frame import Camera, Frame, Lidar
from fbocc_core.sensors.calibration import Calibration
from fbocc_core.sensors.clouds import decode_cloud
from fbocc_core.sensors.headers import SECOND, Message, frame_of, stamp_of
from fbocc_core.sensors.images import read_image
from fbocc_core.sensors.motion import Motion
from fbocc_core.sensors.placing import Placer
from fbocc_core.sensors.rig import Rig
from fbocc_core.sensors.roster import Roster
from fbocc_core.sensors.streams import Reading, SensorStatus, Stream
from fbocc_core.sensors.topics import Topics, is_rectified
from fbocc_core.sensors.transforms import JUMP_NS, PoseLookup, PoseUnavailable

LIVE_QUEUE, OFFLINE_QUEUE = 24, 256  # messages for each sensor


class FrameAssembler:
    """Call `add` for each message, then `poll`; also `poll` when a pose comes, and on a timer.

    `now_ns` is when a message arrived: a steady clock in the node, and the log time in a bag. It only
    times the waiting. Bad messages never raise: they are dropped, and `statistics` says why. Offline
    the wait is longer, and a scan with no pose still yields a frame. Not thread-safe.
    """

    def __init__(
        self,
        config: SensorsConfig,
        topics: Topics,
        poses: PoseLookup,
        sequence: str = "live",
        offline: bool = False,
    ) -> None:
        self.rig = Rig(config, poses)
        self.restarts = 0  # how often the stamps jumped back
        self.dropped_frames = 0
        self.lost_poses = 0  # offline frames that went out with the last known pose
        self._config, self._topics, self._poses, self._sequence = config, topics, poses, sequence
        self._offline, self._placer = offline, Placer(self.rig, topics.cameras)
        self._roster = Roster(config, topics, OFFLINE_QUEUE if offline else LIVE_QUEUE)
        self._streams = self._roster.streams
        self._offsets = {
            t: round(row[0] * SECOND) for t, row in numbers_by_name(config.clock_offsets).items()
        }
        self._timeout_ns, self._slop_ns = round(config.timeout * SECOND), round(config.slop * SECOND)
        self._deadline_ns = self._timeout_ns if offline else round(config.deadline * SECOND)
        self._last_ns: int | None = None  # the last frame's stamp
        self._motion = Motion(self.rig)
        self._ready: list[Frame] = []
        self._waiting = ""

    @property
    def calibration_changes(self) -> int:
        return self._placer.changes

    def add(self, topic: str, message: Message, now_ns: int) -> None:
        """A PointCloud2, Image, CompressedImage or CameraInfo from one of the topics."""
        if topic in self._streams:
            self._add_reading(self._streams[topic], message, now_ns)
        for camera in (camera for camera, info in self._topics.cameras.items() if info == topic):
            try:
                calibration = Calibration.from_message(message, is_rectified(self._config, camera))
                self._placer.calibrate(camera, self._stamp(camera, message), calibration)
            except InputError as error:
                self._placer.refuse(camera, str(error))

    def add_matched(self, messages: Mapping[str, Message], now_ns: int) -> None:
        """One message for each sensor, by topic, that a synchroniser has already matched."""
        for topic, message in messages.items():
            if reading := self._add_reading(self._streams[topic], message, now_ns):
                reading.matched = True

    def poll(self, now_ns: int | None) -> list[Frame]:
        """The frames that are complete or past their deadline, oldest first."""
        while leaders := self._roster.leaders():
            if not self._settle(leaders, now_ns):
                break
        ready, self._ready = self._ready, []
        return ready

    def flush(self) -> list[Frame]:
        """All frames that still wait, at the end of a recording."""
        return self.poll(None)

    def finish_lap(self, restart_ns: int) -> None:
        """Offline, a clock is about to jump back to this stamp, so the lap that ends waits no longer."""
        if any(leader.stamp_ns > restart_ns + JUMP_NS for leader in self._roster.leaders()):
            self._ready = self.flush()

    def statistics(self, now_ns: int) -> list[SensorStatus]:
        return [stream.status(now_ns, self._config.timeout) for stream in self._streams.values()]

    def waiting_for(self, now_ns: int) -> str:
        """What holds frames up or is missing from them, in words. Empty while all is well."""
        if not self._streams:
            return "a lidar or a camera: no PointCloud2 topic, and no image topic with a CameraInfo"
        problems = [f"{s.topic}: {s.problem}" for s in self.statistics(now_ns) if s.problem]
        return "; ".join(dict.fromkeys(filter(None, [self._waiting, *problems])))

    def _stamp(self, topic: str, message: Message) -> int:
        return stamp_of(message) + self._offsets.get(topic.lstrip("/"), 0)

    def _add_reading(self, stream: Stream, message: Message, now_ns: int) -> Reading | None:
        stream.received += 1
        try:
            data = decode_cloud(message) if stream.is_lidar else read_image(message)
        except InputError as error:
            stream.drop(str(error))
            return None
        reading = Reading(stream.topic, frame_of(message), self._stamp(stream.topic, message), now_ns, data)
        if stream.jumps_back(reading.stamp_ns):
            if self._offline:
                self.finish_lap(reading.stamp_ns)
            if self._roster.leads(stream):
                self._restart(reading.stamp_ns)
            stream.restart()
        if not stream.add(reading):
            return None
        if self._offline:  # a camera whose clock runs ahead would fill its long queue with images
            expired_ns = now_ns - 4 * self._timeout_ns
            stream.queue = [r for r in stream.queue if r.leads or r.arrival_ns > expired_ns]
        self._roster.heard(stream)
        if self._roster.leads(stream):
            behind_ns = 0 if self._last_ns is None else self._last_ns - reading.stamp_ns
            if behind_ns > max(JUMP_NS, self._timeout_ns):
                self._restart(reading.stamp_ns)  # a new leader, on another clock
            # What came while the sensors before this one were falling silent leads too.
            for queued in stream.queue:
                queued.leads |= self._last_ns is None or queued.stamp_ns > self._last_ns + self._slop_ns
            reading.leads = True
        return reading

    def _restart(self, stamp_ns: int) -> None:
        self.restarts += 1
        self._last_ns = None
        self._poses.restart()
        for stream in self._streams.values():
            stream.queue = [r for r in stream.queue if not r.leads or r.stamp_ns == stamp_ns]
            stream.lapped = stream.newest_ns is not None and stream.newest_ns > stamp_ns + JUMP_NS

    def _settle(self, leaders: list[Reading], now_ns: int | None) -> bool:
        """Make a frame of the oldest leader, or drop it. False if it has to wait."""
        leader, *later = leaders
        stream = self._streams[leader.topic]
        waited = float("inf") if now_ns is None else now_ns - leader.arrival_ns
        if self._last_ns is not None and leader.stamp_ns <= self._last_ns:
            return self._drop(leader, "a message came after a newer frame had gone out")
        if self._roster.gives_way(leader, later):
            leader.leads = False
            return True
        in_time = waited < self._deadline_ns
        if in_time and not leader.matched and self._awaits_partners(leader, waited):
            return False
        patient = waited < self._timeout_ns * (2 if self._offline else 1)
        guessing = self._offline and not patient
        try:
            self.rig.find_ground(leader.stamp_ns)
            first, trusted = self._place(leader, guessing)
        except (PoseUnavailable, InputError) as error:
            self._waiting = f"{leader.topic}: {error}"
            if patient and (self._offline or not (later and self._can_place(later[-1]))):
                return False
            return self._drop(leader, str(error))
        partners = self._place_partners(leader, may_wait=patient if self._offline else in_time)
        if partners is None:
            return False
        if self._config.sync == "strict" and len(partners) < len(self._streams) - 1:
            return self._drop(leader, "sync is strict, and not every sensor has a message to match")
        stream.skew_ns = 0
        self._emit(leader.stamp_ns, {leader.topic: first, **partners}, first.world_from_ego, trusted)
        if not trusted:
            self.lost_poses += 1
        return True

    def _awaits_partners(self, leader: Reading, waited: float) -> bool:
        if self._offline and waited < self._slop_ns * 4:
            return True  # time enough for a scan that was recorded out of order
        behind = (stream for stream in self._roster.others(leader) if not stream.has_passed(leader.stamp_ns))
        return any(self._offline or not self._roster.is_silent(stream) for stream in behind)

    def _place(self, reading: Reading, guessing: bool) -> tuple[Camera | Lidar, bool]:
        try:
            world_from_ego, trusted = self.rig.world_from_ego(reading.stamp_ns, guessing)
        except PoseUnavailable as error:
            raise PoseUnavailable(f"no ego pose at its stamp ({error})") from None
        return self._placer.place(reading, world_from_ego, guessing), trusted

    def _can_place(self, reading: Reading) -> bool:
        with suppress(PoseUnavailable, InputError):
            return bool(self._place(reading, False))
        return False

    def _place_partners(self, leader: Reading, may_wait: bool) -> dict[str, Camera | Lidar] | None:
        """The other sensors' parts of the frame, by topic. None to wait for a pose or a CameraInfo."""
        placed: dict[str, Camera | Lidar] = {}
        problems: dict[str, str] = {}
        for stream in self._roster.others(leader):
            topic, reading = stream.topic, stream.nearest(leader.stamp_ns)
            stream.skew_ns = None if reading is None else reading.stamp_ns - leader.stamp_ns
            if reading is None or abs(reading.stamp_ns - leader.stamp_ns) > self._slop_ns:
                if problem := self._roster.why_absent(stream, leader):
                    problems[topic] = problem
                continue
            try:
                placed[topic] = self._place(reading, self._offline and not may_wait)[0]
            except (PoseUnavailable, InputError) as error:
                if may_wait and isinstance(error, PoseUnavailable):
                    return None
                problems[topic] = str(error)
        for topic, problem in problems.items():
            self._streams[topic].complain(problem)
        return placed

    def _drop(self, leader: Reading, reason: str) -> bool:
        self.dropped_frames += 1
        self._streams[leader.topic].queue.remove(leader)
        self._streams[leader.topic].drop(reason)
        return True

    def _emit(self, stamp_ns: int, parts: dict[str, Camera | Lidar], pose: np.ndarray, trusted: bool) -> None:
        self._roster.consume(stamp_ns, {topic: part.stamp_ns for topic, part in parts.items()})
        sensors = [parts[topic] for topic in self._streams if topic in parts]
        frame = Frame(
            self._sequence,
            f"{stamp_ns:019d}" + (f"_{self.restarts}" if self.restarts else ""),
            stamp_ns,
            pose,
            tuple(sensor for sensor in sensors if isinstance(sensor, Camera)),
            tuple(sensor for sensor in sensors if isinstance(sensor, Lidar)),
            *self._motion.update(stamp_ns, pose, trusted),
        )
        self._ready.append(frame)
        self._last_ns, self._waiting = stamp_ns, ""
