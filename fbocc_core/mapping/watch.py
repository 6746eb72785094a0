"""Whether a frame follows on from the last, and which sensors can still be trusted."""

from dataclasses import dataclass

import numpy as np

from fbocc_core.config import Config
from fbocc_core.errors import InputError
from fbocc_core.frame import LOST_POSE_SIGMA, Frame
from fbocc_core.result import Scan

_MAX_SPEED = 70.0  # m/s
_MAX_ACCELERATION = 12.0  # m/s^2
_MAX_TURN, _MAX_TURN_RATE = 0.3, 3.0  # radians at once, and per second


@dataclass(frozen=True, eq=False)
class Status:
    world_from_ego: np.ndarray
    stamp_ns: int
    speed: float
    delivered: bool  # a lidar gave returns in this frame
    lidar_live: bool  # one did within the timeout
    cameras_clear: bool  # none did, and this frame's cameras are trusted in its place
    may_clear: bool  # some trusted sensor delivered within the timeout
    memory: float  # seconds for which ground out of sight stays passable
    warnings: tuple[str, ...]


def check_frame(frame: Frame) -> None:
    poses = {"The vehicle's pose": frame.world_from_ego}
    for lidar in frame.lidars:
        poses[f"The vehicle's pose at the scan of '{lidar.name}'"] = lidar.world_from_ego
        poses[f"The mounting of '{lidar.name}'"] = lidar.ego_from_lidar
        if lidar.points.shape[1:] != (3,):
            raise InputError(
                f"The points of '{lidar.name}' must have the shape (n, 3), not {lidar.points.shape}."
            )
    for name, pose in poses.items():
        if not (np.abs(pose).max() < 1e9 and np.abs(pose[:3, :3] @ pose[:3, :3].T - np.eye(3)).max() < 1e-2):
            raise InputError(f"{name} in frame {frame.name} is no finite rigid transform. Check its source.")
    if frame.twist is not None and not np.isfinite(frame.twist).all():
        raise InputError(f"The velocity in frame {frame.name} is not finite. Check the odometry.")


def _is_lost(frame: Frame) -> bool:
    return frame.pose_sigma >= LOST_POSE_SIGMA


class Watch:
    def __init__(self, config: Config) -> None:
        self._config = config.mapping
        self._sequence: str | None = None
        self._stamp_ns, self._pose = 0, np.eye(4)
        self._velocity: np.ndarray | None = None  # in the world frame
        self._lidar_stamps: dict[str, int] = {}
        self._camera_stamp: int | None = None

    def follows(self, frame: Frame) -> bool:
        return frame.sequence == self._sequence

    def break_before(self, frame: Frame) -> str | None:
        """Why a frame of the same sequence cannot join the map so far, if it cannot."""
        seconds = (frame.stamp_ns - self._stamp_ns) / 1e9
        if seconds < 0:
            return f"time went back by {-seconds:.3g} s"
        if _is_lost(frame):
            return "the pose source is dead"
        moved, slack = frame.world_from_ego[:3, 3] - self._pose[:3, 3], _MAX_SPEED * seconds
        if self._velocity is not None:
            course = self._velocity * seconds  # any part of it will do: a sudden stop is no jump
            moved = moved - course * np.clip(moved @ course / max(course @ course, 1e-9), 0, 1)
            slack = _MAX_ACCELERATION * seconds**2 / 2
        if (distance := np.linalg.norm(moved)) > self._config.pose_jump + slack:
            return f"the pose jumped by {distance:.1f} m"
        cosine = (np.sum(self._pose[:3, :3] * frame.world_from_ego[:3, :3]) - 1) / 2
        if (angle := np.arccos(np.clip(cosine, -1, 1))) > _MAX_TURN + _MAX_TURN_RATE * seconds:
            return f"the pose jumped by {np.degrees(angle):.0f} degrees"
        return None

    def starts_again(self, frame: Frame) -> bool:
        """Whether time went back and the vehicle is elsewhere, as when a bag loops."""
        moved = np.linalg.norm(frame.world_from_ego[:3, 3] - self._pose[:3, 3])
        return frame.stamp_ns < self._stamp_ns and bool(moved > self._config.pose_jump)

    def advance(self, frame: Frame, scans: tuple[Scan, ...], cameras_may_clear: bool) -> Status:
        now, timeout = frame.stamp_ns, self._config.timeout
        seconds = (now - self._stamp_ns) / 1e9 if self.follows(frame) else 0.0
        if seconds > 0:
            self._velocity = (frame.world_from_ego[:3, 3] - self._pose[:3, 3]) / seconds
        self._sequence, self._stamp_ns, self._pose = frame.sequence, now, frame.world_from_ego.copy()
        velocity = self._velocity if frame.twist is None else frame.twist[:3]

        # Without a pose, what the sensors see cannot be put in its place on the map.
        lost = _is_lost(frame)
        scans = () if lost else scans
        self._lidar_stamps |= {scan.name: now for scan in scans}
        if cameras_may_clear and frame.cameras and not lost:
            self._camera_stamp = now
        ages = {name: (now - stamp) / 1e9 for name, stamp in self._lidar_stamps.items()}
        silent = {name: age for name, age in ages.items() if age >= timeout}
        lidar_live = len(silent) < len(ages)
        cameras_live = self._camera_stamp is not None and (now - self._camera_stamp) / 1e9 < timeout

        warnings = [f"no lidar returns from '{name}' for {age:.1f} s" for name, age in silent.items()]
        if lost:
            warnings.append("nothing is passable: the pose source is dead")
        elif not (lidar_live or cameras_live):
            cause = "no lidar is delivering" if ages else "no lidar has delivered yet"
            if frame.cameras:
                cause += ", and no weights validated for cameras alone are loaded"
            warnings.append(f"nothing is passable: {cause}")
        return Status(
            frame.world_from_ego,
            now,
            speed=0.0 if velocity is None else float(np.linalg.norm(velocity)),
            delivered=bool(scans),
            lidar_live=lidar_live,
            cameras_clear=not lidar_live and self._camera_stamp == now,
            may_clear=lidar_live or cameras_live,
            memory=min(timeout, self._config.free_memory) if silent else self._config.free_memory,
            warnings=tuple(warnings),
        )
