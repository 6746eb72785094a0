"""A Result as ROS messages, for the node and for bags alike, and voxels back from their message."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np

from fbocc_core.classes import COLOURS, FREE
from fbocc_core.errors import InputError
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import from_quaternion, quaternion_of, transform
from fbocc_core.result import Result, Voxels

VOXELS_TYPE = "fbocc_ros/msg/Voxels"
CLOUD_TYPE = "sensor_msgs/msg/PointCloud2"
GRID_TYPE = "nav_msgs/msg/OccupancyGrid"

# The type of each output, by the name of its topic and of the method that fills it.
OUTPUTS = {
    "costmap": GRID_TYPE,
    "traversability": GRID_TYPE,
    "obstacles": CLOUD_TYPE,
    "voxels": VOXELS_TYPE,
    "fine_voxels": VOXELS_TYPE,
    "voxel_cloud": CLOUD_TYPE,
}

_POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4")])
_VOXEL = np.dtype([*_POINT.descr, ("rgb", "<f4"), ("label", "<u4")])
_DATATYPES = {"f": 7, "u": 6}  # PointField's FLOAT32 and UINT32
_PACKED_COLOURS = (COLOURS @ np.array([1 << 16, 1 << 8, 1])).astype("<u4").view("<f4")
_SURROUNDINGS = np.mgrid[-25:26, -25:26].reshape(2, -1).T * 0.2  # metres
_OBSTACLE_HEIGHT = 0.3  # metres over the vehicle's ground: within the height bands that Nav2 filters by


def voxels_definition() -> str:
    """The text of Voxels.msg, as `rosbags.typesys.get_types_from_msg` takes it."""
    return files(__package__).joinpath("Voxels.msg").read_text(encoding="utf-8")


@dataclass(frozen=True)
class ResultMessages:
    """`make(type_name, **fields)` builds a message from NumPy arrays and other messages.

    With rosbags it is `lambda kind, **fields: typestore.types[kind](**fields)`.
    """

    make: Callable[..., Any]
    base_frame: str = "base_link"
    world_frame: str = "odom"
    base_height: float = 0.0

    def build(self, output: str, result: Result) -> Any | None:
        """The message for one of OUTPUTS, or None if the result has no such part."""
        return getattr(self, output)(result)

    def voxels(self, result: Result) -> Any:
        return self._voxels(result, result.voxels)

    def fine_voxels(self, result: Result) -> Any | None:
        return None if result.fine is None else self._voxels(result, result.fine)

    def voxel_cloud(self, result: Result) -> Any:
        semantics = result.voxels.semantics.ravel()
        occupied = np.flatnonzero(semantics != FREE)
        cloud = np.empty(len(occupied), _VOXEL)
        cloud["x"], cloud["y"], cloud["z"] = self.in_base_frame(result.voxels.grid.centres(occupied)).T
        cloud["label"] = semantics[occupied]
        cloud["rgb"] = _PACKED_COLOURS[cloud["label"]]
        return self._cloud(self.header(result, self.base_frame), cloud)

    def costmap(self, result: Result) -> Any:
        return self._grid(result, result.costmap.cost)

    def traversability(self, result: Result) -> Any:
        return self._grid(result, result.costmap.traversability)

    def obstacles(self, result: Result) -> Any:
        """Blocked cells. With nothing passable, all around the vehicle too: no points would say "clear"."""
        costmap = result.costmap
        rows, columns = np.nonzero(costmap.traversability == 100)
        places = (np.column_stack([columns, rows]) + 0.5) * costmap.resolution + costmap.origin
        if not (costmap.traversability == 0).any():
            places = np.vstack([places, result.world_from_ego[:2, 3] + _SURROUNDINGS])
        cloud = np.empty(len(places), _POINT)
        cloud["x"], cloud["y"] = places.T
        cloud["z"] = result.world_from_ego[2, 3] + _OBSTACLE_HEIGHT
        return self._cloud(self.header(result, self.world_frame), cloud)

    def header(self, result: Result, frame_id: str) -> Any:
        sec, nanosec = divmod(int(result.stamp_ns), 10**9)
        stamp = self.make("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)
        return self.make("std_msgs/msg/Header", stamp=stamp, frame_id=frame_id)

    def in_base_frame(self, ego_points: np.ndarray) -> np.ndarray:
        return ego_points - np.array([0, 0, self.base_height], ego_points.dtype)

    def _voxels(self, result: Result, voxels: Voxels) -> Any:
        grid = voxels.grid
        position = transform(result.world_from_ego, np.array([0, 0, self.base_height], np.float64))
        return self.make(
            VOXELS_TYPE,
            header=self.header(result, self.base_frame),
            world_frame_id=self.world_frame,
            pose=self._pose(position, quaternion_of(result.world_from_ego)),
            base_height=float(self.base_height),
            origin=self._point(self.in_base_frame(np.array(grid.origin, np.float64))),
            voxel_size=float(grid.voxel_size),
            size_x=grid.shape[0],
            size_y=grid.shape[1],
            size_z=grid.shape[2],
            semantics=voxels.semantics.ravel(),
            state=voxels.state.ravel(),
            probability=(voxels.probability.ravel() * 255 + 0.5).astype(np.uint8),
            warnings=list(result.warnings),
        )

    def _grid(self, result: Result, values: np.ndarray) -> Any:
        header = self.header(result, self.world_frame)
        info = self.make(
            "nav_msgs/msg/MapMetaData",
            map_load_time=header.stamp,
            resolution=float(result.costmap.resolution),
            width=values.shape[1],
            height=values.shape[0],
            origin=self._pose((*result.costmap.origin, result.world_from_ego[2, 3]), (0, 0, 0, 1)),
        )
        return self.make(GRID_TYPE, header=header, info=info, data=values.ravel())

    def _cloud(self, header: Any, cloud: np.ndarray) -> Any:
        fields = [
            self.make(
                "sensor_msgs/msg/PointField",
                name=name,
                offset=offset,
                datatype=_DATATYPES[kind.kind],
                count=1,
            )
            for name, (kind, offset, *_) in (cloud.dtype.fields or {}).items()
        ]
        return self.make(
            CLOUD_TYPE,
            header=header,
            height=1,
            width=len(cloud),
            fields=fields,
            is_bigendian=False,
            point_step=cloud.itemsize,
            row_step=cloud.nbytes,
            data=cloud.view(np.uint8),
            is_dense=True,
        )

    def _point(self, position: Any) -> Any:
        return self.make("geometry_msgs/msg/Point", **dict(zip("xyz", map(float, position), strict=True)))

    def _pose(self, position: Any, xyzw: Any) -> Any:
        parts = dict(zip("xyzw", map(float, xyzw), strict=True))
        orientation = self.make("geometry_msgs/msg/Quaternion", **parts)
        return self.make("geometry_msgs/msg/Pose", position=self._point(position), orientation=orientation)


def read_voxels(message: Any) -> tuple[Voxels, int, np.ndarray]:
    """A Voxels message as voxels in the ego frame, their stamp in ns, and world_from_ego."""
    corner, at, turn = message.origin, message.pose.position, message.pose.orientation
    origin = (corner.x, corner.y, round(corner.z + message.base_height, 9))
    grid = Grid(origin, message.voxel_size, (message.size_x, message.size_y, message.size_z))
    arrays = [np.asarray(data, np.uint8) for data in (message.semantics, message.state, message.probability)]
    if any(array.size != grid.voxel_count for array in arrays):
        raise InputError(f"A Voxels message does not hold the {grid.voxel_count:,} voxels that it announces.")
    semantics, state, probability = (array.reshape(grid.shape) for array in arrays)
    world_from_ego = from_quaternion((at.x, at.y, at.z), (turn.x, turn.y, turn.z, turn.w))
    world_from_ego[:3, 3] -= message.base_height * world_from_ego[:3, 2]
    stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
    return Voxels(grid, semantics, state, probability / np.float32(255)), stamp_ns, world_from_ego
