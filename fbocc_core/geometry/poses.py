"""Rigid transforms as 4 x 4 float64 matrices, named `target_from_source`."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

Vector = Sequence[float] | np.ndarray

# A camera's optical axes (x right, y down, z forward) in a body frame (x forward, y left, z up).
BODY_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], np.float64)


def rigid(translation: Vector, rotation: Rotation) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation.as_matrix(), translation
    return pose


def from_quaternion(translation: Vector, xyzw: Vector) -> np.ndarray:
    return rigid(translation, Rotation.from_quat(xyzw))


def from_euler(translation: Vector, roll: float = 0.0, pitch: float = 0.0, yaw: float = 0.0) -> np.ndarray:
    """Radians about the fixed x, y and z axes, as in URDF."""
    return rigid(translation, Rotation.from_euler("xyz", (roll, pitch, yaw)))


def quaternion_of(pose: np.ndarray) -> np.ndarray:
    """The rotation as (x, y, z, w)."""
    return Rotation.from_matrix(pose[:3, :3]).as_quat()


def transform(target_from_source: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move points (..., 3), keeping their dtype. World coordinates need float64."""
    matrix = target_from_source.astype(points.dtype)
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def relative(world_from_target: np.ndarray, world_from_source: np.ndarray) -> np.ndarray:
    """Return target_from_source."""
    return np.linalg.solve(world_from_target, world_from_source)


def interpolate(start: np.ndarray, end: np.ndarray, fraction: float) -> np.ndarray:
    """The pose that lies `fraction` of the way from start to end. Outside 0 to 1 it extrapolates."""
    turn = Rotation.from_matrix(start[:3, :3].T @ end[:3, :3]).as_rotvec()
    rotation = Rotation.from_matrix(start[:3, :3]) * Rotation.from_rotvec(fraction * turn)
    return rigid(start[:3, 3] + fraction * (end[:3, 3] - start[:3, 3]), rotation)


def twist_between(start: np.ndarray, end: np.ndarray, seconds: float) -> np.ndarray:
    """Mean linear (m/s) and angular (rad/s) velocity (6,), in the moving body's own frame."""
    motion = relative(start, end)
    turn = Rotation.from_matrix(motion[:3, :3]).as_rotvec()
    # The chord of an arc points along the heading at half time.
    return np.r_[Rotation.from_rotvec(-turn / 2).apply(motion[:3, 3]), turn] / seconds
