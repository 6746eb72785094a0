"""What the sensors gave at one moment. Every source and the node produce this.

The ego frame is x forward, y left, z up, with its origin on the ground.
"""

from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

from fbocc_core.geometry.lens import Lens

SensorSet = Literal["all", "lidar", "cameras"]
LOST_POSE_SIGMA = 1000.0  # metres: the pose is only the last one known


class Image(Protocol):
    """A picture that stays encoded until someone wants it."""

    def rgb(self, width: int, height: int) -> np.ndarray:
        """The whole picture at this size, uint8 (height, width, 3)."""


@dataclass(frozen=True, eq=False)
class Camera:
    name: str  # its frame id
    stamp_ns: int
    world_from_ego: np.ndarray  # at this camera's own stamp
    ego_from_camera: np.ndarray  # the optical frame: x right, y down, z forward
    lens: Lens  # at the image's native size
    image: Image


@dataclass(frozen=True, eq=False)
class Lidar:
    name: str  # its frame id
    stamp_ns: int
    world_from_ego: np.ndarray  # at this lidar's own stamp
    ego_from_lidar: np.ndarray
    points: np.ndarray  # float32 (n, 3) in the lidar's frame: finite, none at the origin
    times: np.ndarray | None = None  # float32 (n,), seconds after stamp_ns
    intensity: np.ndarray | None = None  # float32 (n,), on the driver's own scale
    labels: np.ndarray | None = None  # uint8 (n,), Occ3D ids or UNLABELLED


@dataclass(frozen=True, eq=False)
class Box:
    """An annotated object."""

    track: str  # the same in every frame
    label: int
    ego_from_box: np.ndarray  # the box's centre, x along its length
    size: tuple[float, float, float]  # length, width, height


@dataclass(frozen=True, eq=False)
class Frame:
    sequence: str
    name: str  # unique in its sequence; both are safe as folder names
    stamp_ns: int
    world_from_ego: np.ndarray
    cameras: tuple[Camera, ...] = ()
    lidars: tuple[Lidar, ...] = ()
    twist: np.ndarray | None = None  # (6,) linear and angular velocity in the ego frame, where known
    pose_sigma: float = 0.0  # metres of doubt in the motion since the last frame
    boxes: tuple[Box, ...] | None = None  # None where the source has no annotations

    def showing(self, sensors: SensorSet) -> "Frame":
        """The same frame with the other sensors' data hidden."""
        return replace(
            self,
            cameras=() if sensors == "lidar" else self.cameras,
            lidars=() if sensors == "cameras" else self.lidars,
        )
