"""The vehicle's velocity, and the doubt in its motion, from the poses of successive frames."""

from contextlib import suppress

import numpy as np

from fbocc_core.frame import LOST_POSE_SIGMA
from fbocc_core.geometry.poses import twist_between
from fbocc_core.sensors.headers import SECOND
from fbocc_core.sensors.rig import Rig
from fbocc_core.sensors.transforms import PoseUnavailable

_MAX_CHANGE = np.array([5.0, 3.0])  # m/s and rad/s from one frame to the next, and twice that a second
_LEVER = 10.0  # metres at which a jump in heading is counted


class Motion:
    """It uses past poses only, so that a bag gives what the node would."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._last: tuple[int, np.ndarray] | None = None
        self._twists: list[np.ndarray] = []  # the last one reported, and the last one measured
        self._was_lost = False

    def update(self, stamp_ns: int, pose: np.ndarray, trusted: bool) -> tuple[np.ndarray | None, float]:
        """The twist and the pose sigma of the next frame."""
        last, before, was_lost = self._last, self._twists, self._was_lost
        self._last, self._twists, self._was_lost = (stamp_ns, pose) if trusted else None, [], not trusted
        if not trusted or was_lost:
            return None, LOST_POSE_SIGMA
        if last is None or not 0 < stamp_ns - last[0] <= SECOND:
            with suppress(PoseUnavailable):
                return twist_between(self._rig.world_from_ego(stamp_ns - SECOND // 10)[0], pose, 0.1), 0.0
            return None, 0.0
        seconds = (stamp_ns - last[0]) / SECOND
        twist = twist_between(last[1], pose, seconds)
        changes = [np.linalg.norm((twist - earlier).reshape(2, 3), axis=1) for earlier in before]
        if changes and all((change > _MAX_CHANGE * (1 + 2 * seconds)).any() for change in changes):
            # The pose jumped. Taken for speed, that would smear the scan when it is deskewed.
            self._twists = [before[0], twist]
            return before[0], float(changes[0] @ (1.0, _LEVER)) * seconds
        self._twists = [twist]
        return twist, 0.0
