"""The ego pose and the sensors' mountings, from a pose lookup and the config."""

from contextlib import suppress

import numpy as np

from fbocc_core.config.sensors import SensorsConfig, numbers_by_name
from fbocc_core.geometry.poses import from_euler
from fbocc_core.sensors.transforms import PoseLookup, PoseUnavailable, TransformTree

FOOTPRINT_FRAME = "base_footprint"


class Rig:
    """With `guessing`, which needs a TransformTree, poses also reach beyond the transforms that came."""

    def __init__(self, config: SensorsConfig, poses: PoseLookup) -> None:
        self.base_height = config.base_height  # the ego frame is the base frame, lowered by this
        self._config, self._poses = config, poses
        self._mountings = {
            frame: from_euler(row[:3], *row[3:]) for frame, row in numbers_by_name(config.mountings).items()
        }

    def find_ground(self, stamp_ns: int) -> None:
        """Take the base frame's height from the footprint frame, unless the config gives it."""
        if self._config.base_height == 0:
            with suppress(PoseUnavailable):
                footprint = self._lookup(self._config.base_frame, FOOTPRINT_FRAME, stamp_ns, False)[0]
                self.base_height = -float(footprint[2, 3])

    def world_from_ego(self, stamp_ns: int, guessing: bool = False) -> tuple[np.ndarray, bool]:
        """The pose, and whether it can be trusted."""
        world, base = self._config.odom_frame, self._config.base_frame
        try:
            world_from_base, trusted = self._lookup(world, base, stamp_ns, guessing)
        except PoseUnavailable:
            # Odometry may track a sensor, not the base frame.
            for frame, base_from_frame in self._mountings.items():
                with suppress(PoseUnavailable):
                    world_from_frame, trusted = self._lookup(world, frame, stamp_ns, guessing)
                    world_from_base = world_from_frame @ np.linalg.inv(base_from_frame)
                    break
            else:
                raise
        pose = world_from_base.copy()
        pose[:3, 3] -= self.base_height * pose[:3, 2]
        return pose, trusted

    def ego_from(self, frame: str, stamp_ns: int, guessing: bool = False) -> np.ndarray:
        base = self._config.base_frame
        if not frame:
            raise PoseUnavailable("its messages have no frame_id. Set one in the driver")
        if frame == self._config.odom_frame != base:
            raise PoseUnavailable(
                "it is in the world frame, so its rays have no origin. Use the sensor's own topic"
            )
        if frame in self._mountings:
            pose = self._mountings[frame].copy()
        else:
            try:
                pose = self._lookup(base, frame, stamp_ns, guessing)[0].copy()
            except PoseUnavailable as error:
                raise PoseUnavailable(
                    f"no mounting for '{frame}' ({error}). Publish it on /tf_static, "
                    f"or add '{frame} x y z roll pitch yaw' to sensors.mountings"
                ) from None
        pose[2, 3] += self.base_height
        return pose

    def _lookup(self, target: str, source: str, stamp_ns: int, guessing: bool) -> tuple[np.ndarray, bool]:
        if target == source:
            return np.eye(4), True
        if guessing and isinstance(self._poses, TransformTree):
            return self._poses.guess(target, source, stamp_ns)
        return self._poses.lookup(target, source, stamp_ns), True
