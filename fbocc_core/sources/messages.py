"""Frames as ROS 2 messages, for bags and for the player. rclpy publishes `serialize`'s bytes as they are."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from fbocc_core.frame import LOST_POSE_SIGMA, Camera, Frame, Lidar
from fbocc_core.geometry.poses import quaternion_of
from fbocc_core.sensors.clouds import DATATYPES, LABEL_FIELD
from fbocc_core.sensors.headers import SECOND, Message
from fbocc_core.sensors.images import EncodedImage
from fbocc_core.sensors.topics import CAMERA_INFO, CLOUD, COMPRESSED_IMAGE, IMAGE, ODOMETRY, TF

ODOM_FRAME, BASE_FRAME = "odom", "base_link"
TF_TOPIC, STATIC_TF_TOPIC, ODOMETRY_TOPIC = "/tf", "/tf_static", "/odom"


class Outgoing(NamedTuple):
    topic: str
    stamp_ns: int
    message: Message  # its type is message.__msgtype__


@cache
def typestore() -> Typestore:
    """Jazzy's types. Those used here are the same from Humble on. Register others in it to write them."""
    return get_typestore(Stores.ROS2_JAZZY)


def make(msgtype: str, *fields: Any, **named: Any) -> Message:
    return typestore().types[msgtype](*fields, **named)


def serialize(message: Message) -> bytes:
    return bytes(typestore().serialize_cdr(message, message.__msgtype__))


def header(stamp_ns: int, frame: str) -> Message:
    return make("std_msgs/msg/Header", make("builtin_interfaces/msg/Time", *divmod(stamp_ns, SECOND)), frame)


def pose_message(pose: np.ndarray) -> Message:
    position = make("geometry_msgs/msg/Point", *pose[:3, 3])
    return make(
        "geometry_msgs/msg/Pose", position, make("geometry_msgs/msg/Quaternion", *quaternion_of(pose))
    )


def tf_message(stamp_ns: int, parent: str, parent_from: Mapping[str, np.ndarray]) -> Message:
    """The poses of child frames, by name."""
    transforms = []
    for child, pose in parent_from.items():
        rotation = make("geometry_msgs/msg/Quaternion", *quaternion_of(pose))
        transform = make("geometry_msgs/msg/Transform", _vector(pose[:3, 3]), rotation)
        transforms.append(
            make("geometry_msgs/msg/TransformStamped", header(stamp_ns, parent), child, transform)
        )
    return make(TF, transforms)


def odometry_message(stamp_ns: int, world_from_ego: np.ndarray, twist: np.ndarray | None = None) -> Message:
    speeds = np.zeros(6) if twist is None else twist
    velocity = make("geometry_msgs/msg/Twist", _vector(speeds[:3]), _vector(speeds[3:]))
    return make(
        ODOMETRY,
        header(stamp_ns, ODOM_FRAME),
        BASE_FRAME,
        make("geometry_msgs/msg/PoseWithCovariance", pose_message(world_from_ego), np.zeros(36)),
        make("geometry_msgs/msg/TwistWithCovariance", velocity, np.zeros(36)),
    )


def cloud_message(stamp_ns: int, frame: str, columns: Mapping[str, np.ndarray]) -> Message:
    """A PointCloud2 with one field for each column (n,)."""
    layout = np.dtype(
        [(name, column.dtype.newbyteorder("<")) for name, column in columns.items()], align=True
    )
    rows = np.zeros(len(columns["x"]), layout)
    codes = {text: code for code, text in DATATYPES.items()}
    fields = []
    for name, column in columns.items():
        rows[name] = column
        dtype, offset = dict(layout.fields or ())[name][:2]
        fields.append(make("sensor_msgs/msg/PointField", name, offset, codes[dtype.str[1:]], 1))
    data = rows.view(np.uint8)
    return make(
        CLOUD, header(stamp_ns, frame), 1, len(rows), fields, False, layout.itemsize, len(data), data, True
    )


def lidar_message(lidar: Lidar) -> Message:
    optional = {"intensity": lidar.intensity, "time": lidar.times, LABEL_FIELD: lidar.labels}
    columns = dict(zip("xyz", lidar.points.T, strict=True))
    columns |= {name: column for name, column in optional.items() if column is not None}
    return cloud_message(lidar.stamp_ns, lidar.name, columns)


def image_message(camera: Camera) -> Message:
    """A JPEG or PNG stays as it is. Anything else becomes rgb8, so nothing is compressed twice."""
    image, head = camera.image, header(camera.stamp_ns, camera.name)
    if isinstance(image, EncodedImage):
        codec = "jpeg" if image.data.startswith(b"\xff") else "png"
        text = f"{image.encoding}; {codec} compressed {image.encoding}"
        return make(COMPRESSED_IMAGE, head, text, np.frombuffer(image.data, np.uint8))
    width, height = camera.lens.width, camera.lens.height
    return make(IMAGE, head, height, width, "rgb8", 0, 3 * width, image.rgb(width, height).ravel())


def camera_info_message(camera: Camera) -> Message:
    lens = camera.lens
    k = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]], np.float64)
    return make(
        CAMERA_INFO,
        header(camera.stamp_ns, camera.name),
        lens.height,
        lens.width,
        lens.model,
        np.array(lens.distortion, np.float64),
        k.ravel(),
        np.eye(3).ravel(),
        np.c_[k, np.zeros(3)].ravel(),
        0,
        0,
        make("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False),
    )


def mountings(frame: Frame) -> dict[str, np.ndarray]:
    """Each sensor's pose in the base frame, by frame id."""
    return {c.name: c.ego_from_camera for c in frame.cameras} | {
        s.name: s.ego_from_lidar for s in frame.lidars
    }


def sensor_namespace(name: str) -> str:
    """A frame id as a legal topic name."""
    return "/" + re.sub(r"^(?=\d|$)", "sensor_", re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_"))


class FrameMessages:
    """Turns a stream of frames into messages. It remembers the mountings, which are sent when they change."""

    def __init__(self) -> None:
        self._mountings: dict[str, np.ndarray] = {}

    def __call__(self, frame: Frame) -> Iterator[Outgoing]:
        """Mountings, poses, cameras and lidars, in that order. Each sensor's own pose is on /tf and /odom."""
        sensors: list[Camera | Lidar] = [*frame.cameras, *frame.lidars]
        poses = {sensor.stamp_ns: sensor.world_from_ego for sensor in sensors}
        poses = dict(sorted((poses | {frame.stamp_ns: frame.world_from_ego}).items()))
        known, now = self._mountings, mountings(frame)
        # A sensor in the base frame itself is raised too, where that frame was above the ground.
        now = {_sensor_frame(name): pose for name, pose in now.items()}
        if any(
            name not in known or not np.allclose(pose, known[name], 0, 1e-9) for name, pose in now.items()
        ):
            known |= now
            yield Outgoing(STATIC_TF_TOPIC, min(poses), tf_message(min(poses), BASE_FRAME, known))
        for stamp_ns, pose in poses.items() if frame.pose_sigma < LOST_POSE_SIGMA else ():
            yield Outgoing(TF_TOPIC, stamp_ns, tf_message(stamp_ns, ODOM_FRAME, {BASE_FRAME: pose}))
            yield Outgoing(ODOMETRY_TOPIC, stamp_ns, odometry_message(stamp_ns, pose, frame.twist))
        for sensor in sensors:
            if isinstance(sensor, Lidar):
                messages = {"points": lidar_message(sensor)}
            else:
                leaf = "image_raw/compressed" if isinstance(sensor.image, EncodedImage) else "image_raw"
                messages = {"camera_info": camera_info_message(sensor), leaf: image_message(sensor)}
            for leaf, message in messages.items():
                message.header.frame_id = _sensor_frame(sensor.name)
                yield Outgoing(f"{sensor_namespace(sensor.name)}/{leaf}", sensor.stamp_ns, message)


def _sensor_frame(name: str) -> str:
    return f"{name}_sensor" if name in (BASE_FRAME, ODOM_FRAME) else name


def _vector(values: np.ndarray) -> Message:
    return make("geometry_msgs/msg/Vector3", *values)
