"""What each step of the pipeline hands on. Voxel arrays are [x, y, z] in the ego frame."""

from dataclasses import dataclass, field, replace

import numpy as np

from fbocc_core.geometry.grid import Grid


@dataclass(frozen=True, eq=False)
class Scan:
    """One lidar's returns, deskewed, without the vehicle's own, in the ego frame at the frame's stamp."""

    origin: np.ndarray  # (3,) where the lidar was
    points: np.ndarray  # float32 (n, 3), including those outside the grid
    intensity: np.ndarray | None = None
    labels: np.ndarray | None = None
    name: str = ""  # the lidar's frame id
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))  # ego_from_lidar's

    def subset(self, indices: np.ndarray) -> "Scan":
        return replace(
            self,
            points=self.points.take(indices, axis=0),
            intensity=None if self.intensity is None else self.intensity[indices],
            labels=None if self.labels is None else self.labels[indices],
        )


@dataclass(frozen=True, eq=False)
class Measurement:
    """What ray casting knows, from this frame's scans and earlier ones."""

    grid: Grid
    scans: tuple[Scan, ...]  # this frame's
    state: np.ndarray  # uint8 STATE_*; every voxel that holds one of this frame's points is occupied


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a network thinks."""

    probability: np.ndarray  # float32, of being occupied
    classes: np.ndarray  # uint8; set where probability >= 0.5 or the measured state is occupied, else 0
    labels: np.ndarray | None = None  # uint8; a network's own semantics, to be published untouched


@dataclass(frozen=True, eq=False)
class Voxels:
    grid: Grid
    semantics: np.ndarray  # uint8 Occ3D ids: the best guess for every voxel
    state: np.ndarray  # uint8 STATE_*: what the product vouches for
    probability: np.ndarray  # float32, of being occupied


@dataclass(frozen=True, eq=False)
class Costmap:
    """Arrays are int8 [y, x] with OccupancyGrid's values, axis-aligned in the world frame."""

    origin: tuple[float, float]  # the lower corner, a whole number of cells from the world's origin
    resolution: float
    traversability: np.ndarray  # 0 passable, 100 blocked, -1 unknown
    cost: np.ndarray  # inflated: 0 to 98, 99 inscribed, 100 lethal, -1 unknown


@dataclass(frozen=True, eq=False)
class Result:
    stamp_ns: int
    world_from_ego: np.ndarray  # the grid's pose
    voxels: Voxels
    costmap: Costmap
    scans: tuple[Scan, ...]
    fine: Voxels | None = None  # the second, finer level, where configured
    warnings: tuple[str, ...] = ()  # why the output is degraded, such as "no lidar for 1.2 s"
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
