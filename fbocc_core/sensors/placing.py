"""Readings become cameras and lidars: each gets its lens, its mounting and the ego pose of its own stamp."""

from contextlib import suppress

import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.frame import Camera, Lidar
from fbocc_core.sensors.calibration import Calibration, fit_lens
from fbocc_core.sensors.clouds import Cloud
from fbocc_core.sensors.rig import Rig
from fbocc_core.sensors.streams import Reading
from fbocc_core.sensors.transforms import PoseUnavailable


class Placer:
    def __init__(self, rig: Rig, info_topics: dict[str, str]) -> None:
        self._rig, self._info_topics = rig, info_topics
        # The last few changes, by image topic.
        self._calibrations: dict[str, list[tuple[int, Calibration]]] = {}
        self._refusals: dict[str, str] = {}
        self.changes = 0

    def calibrate(self, topic: str, stamp_ns: int, calibration: Calibration) -> None:
        changes = self._calibrations.get(topic, [])
        if not changes or changes[-1][1] != calibration:
            self.changes += 1
            earlier = [change for change in changes[-7:] if change[0] < stamp_ns]
            self._calibrations[topic] = [*earlier, (stamp_ns, calibration)]

    def refuse(self, topic: str, reason: str) -> None:
        self._calibrations.pop(topic, None)
        self._refusals[topic] = f"{self._info_topics[topic]}: {reason}"

    def place(self, reading: Reading, world_from_ego: np.ndarray, guessing: bool) -> Camera | Lidar:
        """Raises PoseUnavailable for what may yet arrive, and InputError for what is wrong."""
        stamp_ns, data = reading.stamp_ns, reading.data
        if isinstance(data, Cloud):
            mounting = self._rig.ego_from(reading.frame, stamp_ns, guessing)
            return Lidar(reading.frame, stamp_ns, world_from_ego, mounting, *data)
        if not (changes := self._calibrations.get(reading.topic)):
            missing = f"no CameraInfo has come on {self._info_topics[reading.topic]}"
            raise PoseUnavailable(self._refusals.get(reading.topic, missing))
        calibration = next((c for since, c in reversed(changes) if since <= stamp_ns), changes[0][1])
        try:
            lens = fit_lens(calibration.lens, data.width, data.height)
        except InputError:
            calibration = changes[-1][1]  # stamped a little after the first image of the new size
            lens = fit_lens(calibration.lens, data.width, data.height)
        name = reading.frame or calibration.frame
        mounting = self._rig.ego_from(name, stamp_ns, guessing)
        first = self._first_of_pair(name, calibration, mounting, stamp_ns)
        if first is not None and first is not calibration:
            name += "_second"  # names are unique in a frame
        return Camera(
            name, stamp_ns, world_from_ego, mounting @ calibration.frame_from_camera(first), lens, data
        )

    def _first_of_pair(
        self, frame: str, calibration: Calibration, ego_from_frame: np.ndarray, stamp_ns: int
    ) -> Calibration | None:
        """Whose frame the second camera of a stereo pair is stamped with. None if it is its own.

        ROS's convention gives both the first one's frame and puts the baseline in P. Many drivers put it
        in tf as well, and then it must not count twice.
        """
        if not any(calibration.baseline):
            return None
        others = [changes[-1][1] for changes in self._calibrations.values() if changes[-1][1] != calibration]
        for other in others:
            if other.frame == frame and not any(other.baseline):
                return other
        for other in others:
            apart = ego_from_frame[:3, :3] @ np.subtract(calibration.baseline, other.baseline)
            with suppress(PoseUnavailable):
                in_tf = ego_from_frame[:3, 3] - self._rig.ego_from(other.frame, stamp_ns)[:3, 3]
                if np.linalg.norm(in_tf - apart) < 0.5 * np.linalg.norm(apart):
                    return None
        return None if "right" in frame.lower() else calibration
