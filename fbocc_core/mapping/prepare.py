"""From each lidar's raw cloud to a scan in the ego frame at the frame's stamp."""

import numpy as np

from fbocc_core.config import Config
from fbocc_core.config.mapping import VehicleConfig
from fbocc_core.frame import Frame, Lidar
from fbocc_core.geometry.poses import relative
from fbocc_core.kernel import apply, kernel
from fbocc_core.result import Scan

MAX_RANGE = 1000.0  # metres; anything farther is a driver's way to say "no return"
_FRINGE = 0.7  # metres beside and behind the body in which specks are taken for its fittings
_SMALLEST_THING = 0.005  # square metres; a broomstick has five times as much
_FIELD_OF_VIEW = 3.0  # steradians, of a usual spinning lidar


def prepare(frame: Frame, config: Config) -> tuple[Scan, ...]:
    """One scan for each lidar that saw something other than the vehicle itself."""
    scans = (_prepare_one(lidar, frame, config) for lidar in frame.lidars)
    return tuple(scan for scan in scans if len(scan.points))


def _prepare_one(lidar: Lidar, frame: Frame, config: Config) -> Scan:
    raw, mount = np.ascontiguousarray(lidar.points, np.float32), np.array(lidar.ego_from_lidar, np.float64)
    kept = _outside_body(raw, mount, config.vehicle)
    now_from_then = relative(frame.world_from_ego, lidar.world_from_ego)
    skewed = lidar.times is not None and frame.twist is not None
    times = np.ascontiguousarray(lidar.times if skewed else (), np.float32)
    if skewed:
        kept &= np.isfinite(times)
    twist = np.array(frame.twist if skewed else np.zeros(6), np.float64)
    ego_from_lidar = now_from_then @ mount
    return Scan(
        origin=ego_from_lidar[:3, 3].copy(),
        points=_move(raw, kept, times, twist, mount, now_from_then),
        intensity=None if lidar.intensity is None else lidar.intensity[kept],
        labels=None if lidar.labels is None else lidar.labels[kept],
        name=lidar.name,
        rotation=ego_from_lidar[:3, :3].copy(),
    )


def _outside_body(points: np.ndarray, mount: np.ndarray, vehicle: VehicleConfig) -> np.ndarray:
    """The body moves with the lidar, so it is masked before deskewing."""
    top = max(vehicle.height, mount[2, 3] + 0.1)
    nose = vehicle.front - vehicle.bonnet_length, min(vehicle.bonnet_height, top)
    body = np.array([vehicle.front, vehicle.rear, vehicle.width / 2, top, *nose], np.float32)
    return _mask(points, mount.astype(np.float32), body)


@kernel
def _mask(points: np.ndarray, mount: np.ndarray, body: np.ndarray) -> np.ndarray:
    front, rear, side, top, windscreen, bonnet = body
    kept, near, flat = np.empty(len(points), np.bool_), np.empty(len(points), np.bool_), points.reshape(-1)
    for i in range(len(points)):
        a, b, c = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        x, y, z = apply(mount, a, b, c)
        out = max(max(x - front, -rear - x), abs(y) - side)  # of the footprint
        square = a * a + b * b + c * c
        own = (out < 0) & (z < (top if x < windscreen else bonnet))
        kept[i] = (square > 0) & (square < MAX_RANGE**2) & ~own
        near[i] = kept[i] & (out < _FRINGE) & (x < front) & (z < top)
    # Mirrors and aerials stick out of the body, and scatter a few returns. A real thing this near gives
    # hundreds, so they are told apart by area: a return's share of the scan, at its range.
    areas = np.zeros((int((front + rear) / _FRINGE) + 6, int(2 * side / _FRINGE) + 6))
    fringe = np.flatnonzero(near)
    for counted in (False, True):
        for n in fringe:
            a, b, c = points[n]
            x, y, _ = apply(mount, a, b, c)
            u, v = int((x + rear) / _FRINGE + 2.5), int((y + side) / _FRINGE + 2.5)
            if counted:
                kept[n] = areas[u - 1 : u + 2, v - 1 : v + 2].sum() > _SMALLEST_THING
            else:
                areas[u, v] += (a * a + b * b + c * c) * _FIELD_OF_VIEW / len(points)
    return kept


@kernel
def _move(
    points: np.ndarray,
    kept: np.ndarray,
    times: np.ndarray,
    twist: np.ndarray,
    mount: np.ndarray,
    motion: np.ndarray,
) -> np.ndarray:
    moved, count = np.empty_like(points), 0
    vx, vy, vz, wx, wy, wz = twist
    for i in range(len(points)):
        if not kept[i]:
            continue
        x, y, z = apply(mount, points[i, 0], points[i, 1], points[i, 2])
        if len(times):
            # The point's velocity, and the first two terms of its turning: a screw motion to third order.
            t = times[i]
            ux, uy, uz = vx + wy * z - wz * y, vy + wz * x - wx * z, vz + wx * y - wy * x
            ax, ay, az = wy * uz - wz * uy, wz * ux - wx * uz, wx * uy - wy * ux
            x += t * (ux + t / 2 * (ax + t / 3 * (wy * az - wz * ay)))
            y += t * (uy + t / 2 * (ay + t / 3 * (wz * ax - wx * az)))
            z += t * (uz + t / 2 * (az + t / 3 * (wx * ay - wy * ax)))
        moved[count, 0], moved[count, 1], moved[count, 2] = apply(motion, x, y, z)
        count += 1
    return moved[:count]
