"""From each lidar's raw cloud to a scan in the ego frame at the frame's stamp."""

import numpy as np

from fbocc_core.config import Config
from fbocc_core.frame import Frame, Lidar
from fbocc_core.geometry.poses import relative
from fbocc_core.mapping.kernel import apply, kernel
from fbocc_core.result import Scan

MAX_RANGE = 1000.0  # metres; anything farther is a driver's way to say "no return"


def prepare(frame: Frame, config: Config) -> tuple[Scan, ...]:
    """One scan for each lidar that saw something other than the vehicle itself."""
    scans = (_prepare_one(lidar, frame, config) for lidar in frame.lidars)
    return tuple(scan for scan in scans if len(scan.points))


def _prepare_one(lidar: Lidar, frame: Frame, config: Config) -> Scan:
    vehicle = config.vehicle
    now_from_then = relative(frame.world_from_ego, lidar.world_from_ego)
    skewed = lidar.times is not None and frame.twist is not None
    points, kept = _move(
        np.ascontiguousarray(lidar.points, np.float32),
        np.ascontiguousarray(lidar.times if skewed else (), np.float32),
        np.array(frame.twist if skewed else np.zeros(6), np.float64),
        np.array(lidar.ego_from_lidar, np.float64),
        now_from_then,
        np.array([vehicle.front, vehicle.rear, vehicle.width / 2, vehicle.height], np.float64),
    )
    ego_from_lidar = now_from_then @ lidar.ego_from_lidar
    return Scan(
        origin=ego_from_lidar[:3, 3].copy(),
        points=points,
        intensity=None if lidar.intensity is None else lidar.intensity[kept],
        labels=None if lidar.labels is None else lidar.labels[kept],
        name=lidar.name,
        rotation=ego_from_lidar[:3, :3].copy(),
    )


@kernel
def _move(
    points: np.ndarray,
    times: np.ndarray,
    twist: np.ndarray,
    mount: np.ndarray,
    motion: np.ndarray,
    body: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    moved, kept = np.empty_like(points), np.zeros(len(points), np.bool_)
    front, rear, side, top = body
    vx, vy, vz, wx, wy, wz = twist
    count = 0
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        if not 0 < a * a + b * b + c * c < MAX_RANGE**2:
            continue
        x, y, z = apply(mount, a, b, c)
        # The body moves with the lidar, so it is masked before deskewing.
        if -rear < x < front and abs(y) < side and z < top:
            continue
        if len(times):
            t = times[i]
            if not np.isfinite(t):
                continue
            # The point's velocity, and the first two terms of its turning: a screw motion to third order.
            ux, uy, uz = vx + wy * z - wz * y, vy + wz * x - wx * z, vz + wx * y - wy * x
            ax, ay, az = wy * uz - wz * uy, wz * ux - wx * uz, wx * uy - wy * ux
            x += t * (ux + t / 2 * (ax + t / 3 * (wy * az - wz * ay)))
            y += t * (uy + t / 2 * (ay + t / 3 * (wz * ax - wx * az)))
            z += t * (uz + t / 2 * (az + t / 3 * (wx * ay - wy * ax)))
        moved[count, 0], moved[count, 1], moved[count, 2] = apply(motion, x, y, z)
        kept[i] = True
        count += 1
    return moved[:count], kept
