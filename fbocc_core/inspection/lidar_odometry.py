"""A lidar's poses from its own scans, by KISS-ICP."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from kiss_icp.config import KISSConfig
from kiss_icp.kiss_icp import KissICP

from fbocc_core.config import Config
from fbocc_core.config.mapping import VehicleConfig
from fbocc_core.frame import Frame
from fbocc_core.geometry.poses import interpolate, relative, twist_between
from fbocc_core.mapping.prepare import prepare
from fbocc_core.sensors.headers import SECOND

_UNMASKED = Config(vehicle=VehicleConfig(front=0, rear=0, width=0))  # the body's place is not known yet
_LEAST_POINTS = 100


def estimate_poses(frames: Iterable[Frame]) -> dict[int, np.ndarray]:
    """world_from_ego by stamp, for frames whose own poses stand still. The world is the first ego frame."""
    poses: dict[int, np.ndarray] = {}
    odometry, recent = None, list[int]()
    for frame in frames:
        if recent and frame.stamp_ns <= recent[-1]:
            continue
        twist = None
        if odometry is not None and len(recent) == 2:
            # KISS-ICP would take scans to come evenly, and a sweep to last from one to the next.
            before, last, seconds = poses[recent[0]], poses[recent[1]], (recent[1] - recent[0]) / SECOND
            twist = twist_between(before, last, seconds)
            steps = (frame.stamp_ns - recent[1]) / SECOND / seconds
            odometry.last_delta = interpolate(np.eye(4), relative(before, last), steps)
        scans = prepare(replace(frame, twist=twist), _UNMASKED)
        if not scans or len(scans[0].points) < _LEAST_POINTS:
            continue
        points = scans[0].points.astype(np.float64)
        odometry = odometry or _start(points)
        odometry.register_frame(points, np.empty(0))
        poses[frame.stamp_ns], recent = odometry.last_pose.copy(), [*recent[-1:], frame.stamp_ns]
    return poses


def _start(points: np.ndarray) -> KissICP:
    """Scaled to the scene, so that it serves indoors too."""
    config = KISSConfig()
    reach = float(np.clip(1.5 * np.quantile(np.linalg.norm(points, axis=1), 0.99), 10, 100))
    config.data.max_range, config.data.min_range, config.data.deskew = reach, reach / 30, False
    config.mapping.voxel_size = reach / 100
    return KissICP(config)
