"""A small made-up drive, as messages and as bags."""

from pathlib import Path

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from fbocc_core.frame import Camera, Frame, Lidar
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler
from fbocc_core.sensors.images import EncodedImage
from fbocc_core.sources import messages
from fbocc_core.sources.messages import FrameMessages, Outgoing

MS = 1_000_000
START = 1_700_000_000_000 * MS
LENS = Lens(64, 32, 40.0, 41.0, 31.0, 15.0, "plumb_bob", (-0.1, 0.01, 0.001, 0.0, 0.0))
JPEG = EncodedImage.from_bytes(
    cv2.imencode(".jpg", np.full((32, 64, 3), (200, 100, 20), np.uint8))[1].tobytes()
)
LIDAR_MOUNT = from_euler((1.0, 0.0, 1.8), yaw=0.5)
CAMERA_MOUNT = from_euler((1.5, 0.1, 1.4)) @ BODY_FROM_OPTICAL


def pose_at(stamp_ns):
    """Straight along the heading at 10 m/s, so that interpolation is exact."""
    return from_euler((100.0, 50.0, 0.0), yaw=0.3) @ from_euler((10 * (stamp_ns - START) / 1e9, 0.0, 0.0))


def lidar_at(stamp_ns, name="lidar", count=50):
    points = np.random.default_rng(stamp_ns % 2**32).uniform(1, 20, (count, 3)).astype(np.float32)
    return Lidar(name, stamp_ns, pose_at(stamp_ns), LIDAR_MOUNT, points)


def camera_at(stamp_ns, name="front"):
    return Camera(name, stamp_ns, pose_at(stamp_ns), CAMERA_MOUNT, LENS, JPEG)


def drive(count=10, points=50):
    """10 Hz. The camera fires 20 ms before the lidar."""
    stamps = [START + number * 100 * MS for number in range(count)]
    return [
        Frame("drive", str(t), t, pose_at(t), (camera_at(t - 20 * MS),), (lidar_at(t, count=points),))
        for t in stamps
    ]


def messages_of(frames):
    convert = FrameMessages()
    return sorted((outgoing for frame in frames for outgoing in convert(frame)), key=lambda o: o.stamp_ns)


def write_bag(path: Path, outgoing: list[Outgoing], storage="MCAP", compression="NONE") -> Path:
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for topic, stamp_ns, message in outgoing:
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, message.__msgtype__, typestore=messages.typestore()
                )
            writer.write(connections[topic], stamp_ns, messages.serialize(message))
    return path


def write_ros1_bag(path: Path, outgoing: list[Outgoing], compression=None) -> Path:
    """Frame ids get ROS 1's leading slash."""
    types = get_typestore(Stores.ROS1_NOETIC)
    types.register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
    )

    def old(value, name=""):
        if isinstance(value, list):
            return [old(item) for item in value]
        if not hasattr(value, "__msgtype__"):
            return "/" + value if name.endswith("frame_id") else value
        names = [field for field, _ in types.fielddefs[value.__msgtype__][1]]
        return types.types[value.__msgtype__](*(old(getattr(value, n.lower(), 0), n) for n in names))

    writer, connections = rosbag1.Writer(path), {}
    writer.chunk_threshold = 8000
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with writer:
        for topic, stamp_ns, message in outgoing:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=types)
            writer.write(
                connections[topic], stamp_ns, types.serialize_ros1(old(message), message.__msgtype__)
            )
    return path


def assert_same_frames(got, wanted):
    assert len(got) == len(wanted) > 0
    for frame, expected in zip(got, wanted, strict=True):
        assert frame.stamp_ns == expected.stamp_ns
        np.testing.assert_allclose(frame.world_from_ego, expected.world_from_ego, rtol=0, atol=1e-9)
        sensors = zip((*frame.cameras, *frame.lidars), (*expected.cameras, *expected.lidars), strict=True)
        for sensor, original in sensors:
            for name, value in vars(original).items():
                mine = getattr(sensor, name)
                if name == "image":
                    np.testing.assert_array_equal(mine.rgb(48, 24), value.rgb(48, 24))
                elif isinstance(value, np.ndarray):
                    np.testing.assert_allclose(mine, value, rtol=0, atol=1e-9)
                else:
                    assert mine == value
