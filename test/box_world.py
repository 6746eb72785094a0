"""An analytic lidar in a world of boxes, for scenario tests."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fbocc_core.frame import Frame, Lidar
from fbocc_core.geometry.poses import from_euler, transform
from fbocc_core.result import Result

Span = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Block:
    x: Span
    y: Span
    z: Span
    world_from_block: np.ndarray = field(default_factory=lambda: np.eye(4))

    def ranges(self, eye: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """How far each ray (3, n) goes before it meets the block."""
        block_from_world = np.linalg.inv(self.world_from_block)
        corners = np.array([self.x, self.y, self.z]).T - transform(block_from_world, eye)
        one, other = corners[:, :, None] / (block_from_world[:3, :3] @ rays + 1e-12)
        enter, leave = np.minimum(one, other).max(axis=0), np.maximum(one, other).min(axis=0)
        return np.where((enter > 0) & (enter <= leave), enter, np.inf)


def floor(x: Span = (-500, 500), height: float = 0.0) -> Block:
    return Block(x, (-500, 500), (height - 50, height))


def ramp(start: float, grade: float, length: float = 200.0, yaw: float = 0.0) -> Block:
    """A slope that begins `start` metres from the origin, in the direction `yaw`."""
    pose = from_euler((0, 0, 0), yaw=yaw) @ from_euler((start, 0, 0), pitch=-np.arctan(grade))
    return Block((0, length * np.hypot(1, grade)), (-500, 500), (-5, 0), pose)


def upright(x: float, y: float, width: float, height: float) -> Block:
    return Block((x - width / 2, x + width / 2), (y - width / 2, y + width / 2), (0, height))


def car(x: float, y: float) -> Block:
    return Block((x, x + 4.4), (y - 0.9, y + 0.9), (0.2, 1.9))


@dataclass(frozen=True)
class Scanner:
    beams: int = 32
    elevations: Span = (-30.0, 10.0)  # degrees
    columns: int = 900
    height: float = 1.8
    reach: float = 80.0
    azimuths: Span = (-180.0, 180.0)
    name: str = "lidar"

    def scan(self, world: Sequence[Block], pose: np.ndarray, stamp_ns: int) -> Lidar:
        up = np.radians(np.linspace(*self.elevations, self.beams))
        around = np.radians(np.linspace(*self.azimuths, self.columns, endpoint=False))
        up, around = (angles.ravel() for angles in np.meshgrid(up, around))
        rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
        mount = from_euler((0, 0, self.height))
        ranges = np.min([block.ranges((pose @ mount)[:3, 3], pose[:3, :3] @ rays) for block in world], axis=0)
        ranges += np.random.default_rng(stamp_ns).normal(0, 0.01, len(ranges))
        points = (rays * np.minimum(ranges, self.reach)).T[ranges < self.reach].astype(np.float32)
        return Lidar(self.name, stamp_ns, pose, mount, points)


SPARSE, MEDIUM, DENSE = Scanner(16, (-15, 15)), Scanner(), Scanner(64, (-24.8, 2.0), height=1.73)


def at(x: float = 0.0, y: float = 0.0, yaw: float = 0.0, pitch: float = 0.0, z: float = 0.0) -> np.ndarray:
    return from_euler((x, y, z), pitch=pitch, yaw=yaw)


def frame_of(
    world: Sequence[Block], number: int = 0, pose: np.ndarray | None = None, scanner: Scanner = MEDIUM
) -> Frame:
    """A frame of a drive at 10 Hz."""
    pose, stamp_ns = at() if pose is None else pose, (10 + number) * 100_000_000
    return Frame("drive", f"{number:06}", stamp_ns, pose, lidars=(scanner.scan(world, pose, stamp_ns),))


def planar(frame: Frame, pose: np.ndarray | None = None) -> Frame:
    """As wheel odometry would place it, or at another pose."""
    true = frame.world_from_ego
    pose = at(*true[:2, 3], yaw=np.arctan2(true[1, 0], true[0, 0])) if pose is None else pose
    lidars = tuple(replace(lidar, world_from_ego=pose) for lidar in frame.lidars)
    return replace(frame, world_from_ego=pose, lidars=lidars)


def upside_down(frame: Frame) -> Frame:
    """The same returns, from a lidar whose own frame is turned over."""
    turn = from_euler((0, 0, 0), roll=np.pi)
    points = (frame.lidars[0].points @ turn[:3, :3]).astype(np.float32)
    lidar = replace(frame.lidars[0], ego_from_lidar=frame.lidars[0].ego_from_lidar @ turn, points=points)
    return replace(frame, lidars=(lidar,))


def cells(result: Result, x: Span, y: Span, layer: str = "traversability") -> np.ndarray:
    """The costmap's cells that touch a rectangle of the world."""
    costmap = result.costmap
    first, last = np.floor((np.array([x, y]).T - costmap.origin) / costmap.resolution).astype(int)
    found = getattr(costmap, layer)[first[1] : last[1] + 1, first[0] : last[0] + 1]
    assert first.min() >= 0 and found.size
    return found


def occupied_points(result: Result) -> np.ndarray:
    """World positions of the occupied voxels' centres."""
    centres = result.voxels.grid.centres(np.flatnonzero(result.voxels.state == 1))
    return transform(result.world_from_ego, centres.astype(float))
