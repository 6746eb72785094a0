"""What needs more of ROS 2 than rclpy: tf2_ros, message_filters, cv_bridge, sensor_msgs_py and launch."""

import numpy as np
import pytest

pytest.importorskip("fbocc_ros.msg", reason="needs ROS 2 and the built package: run `make test`")
pytest.importorskip("launch_ros", reason="needs a full ROS 2: source one, then run `make test`")

from cv_bridge import CvBridge
from ros_bench import PATIENCE, cells
from ros_robot import WALL_Y
from sensor_msgs.msg import Image, PointField
from sensor_msgs_py import point_cloud2
from std_msgs.msg import Header

from fbocc_core.sensors.clouds import decode_cloud
from fbocc_core.sensors.headers import stamp_of
from fbocc_core.sensors.images import read_image
from fbocc_core.sensors.topics import CLOUD, IMAGE
from fbocc_core.sim.drive import DemoSource
from fbocc_core.sources.conversion import write_bags

THROUGH_TF = {"odometry": "", "mountings": []}


def test_poses_come_through_tf2(bench):
    bench.listen("voxels")
    robot = bench.drive(tf=True)
    bench.start(sensors=THROUGH_TF)
    grid = bench.passable()
    rows = np.nonzero(cells(grid) == 100)[0]
    assert np.abs(grid.info.origin.position.y + (rows + 0.5) * grid.info.resolution - WALL_Y).max() < 0.3
    voxels = bench.next("voxels", lambda message: not message.warnings)
    robot.stop()
    assert voxels.pose.position.x == pytest.approx(robot.x - (robot.stamp_ns - stamp_of(voxels)) / 1e9)


def test_late_dead_and_looping_tf(bench):
    robot = bench.drive("late pose", tf=True)
    bench.start(sensors=THROUGH_TF)
    first_lap_ns = stamp_of(bench.passable())

    robot.faults = {"no pose"}
    bench.status("output", "no ego pose at its stamp")
    bench.impassable()
    robot.faults = set()
    bench.passable()

    robot.jump(seconds=-1000)  # far beyond tf2's cache
    bench.wait(lambda: stamp_of(bench.passable()) < first_lap_ns)


def test_odometry_takes_mountings_from_tf_static(bench):
    bench.drive("no lidar", "no camera", "no pose", tf=True)
    bench.drive()
    bench.start(sensors={"mountings": []})
    assert (cells(bench.passable()) == 100).any()


def test_strict_sync_needs_every_sensor_and_survives_a_loop(bench):
    robot = bench.drive()
    bench.start(sensors={"sync": "strict"})
    first_lap_ns = stamp_of(bench.passable())

    robot.faults = {"no camera"}
    bench.status("lidar/points", "strict sync")
    bench.impassable()
    robot.faults = set()
    robot.jump(seconds=-1000)
    bench.wait(lambda: stamp_of(bench.passable()) < first_lap_ns)


def test_debug_topics(bench):
    bench.listen("debug/scan", CLOUD)
    bench.listen("debug/overlay", IMAGE)
    robot = bench.drive()
    bench.start()
    points = decode_cloud(bench.next("debug/scan", lambda cloud: cloud.width)).points
    assert (points[:, 1].max(), points[:, 2].min()) == pytest.approx((WALL_Y, 0), abs=1e-3)
    overlay = bench.next("debug/overlay")
    assert (overlay.encoding, overlay.width, overlay.height, len(overlay.data)) == ("rgb8", 640, 480, 921_600)
    robot.faults = {"no lidar"}
    bench.impassable()
    assert bench.figures("output")["frames failed"] == 0


def test_launch_plays_a_source_and_ends_cleanly(bench, tmp_path):
    write_bags(DemoSource(3), tmp_path / "my bag", folder_each=False)
    # The config names the bag's own topic, which is not where the player puts it.
    (tmp_path / "rig.yaml").write_text("sensors:\n  lidars: [/lidar/points]\nmapping:\n  timeout: 10\n")
    bench.listen("voxels")
    arguments = {"source": tmp_path / "my bag", "config": tmp_path / "rig.yaml", "weights": "none"}
    words = [f"{name}:={value}" for name, value in (arguments | {"namespace": bench.namespace}).items()]
    launch = bench.run("ros2", "launch", "fbocc_ros", "occ.launch.py", "sigterm_timeout:=300", *words)
    assert (cells(bench.passable()) == 100).any()
    assert bench.next("voxels").size_x == 200
    assert bench.interrupt(launch) == 0
    assert bench.log.count("process has finished cleanly") == 2


def test_launch_ends_on_a_bad_config(bench, tmp_path):
    (tmp_path / "bad.yaml").write_text("grid:\n  rang: 10\n")
    bench.run("ros2", "launch", "fbocc_ros", "occ.launch.py", f"config:={tmp_path}/bad.yaml").wait(PATIENCE)
    assert "did you mean 'grid.range'" in bench.log


@pytest.mark.parametrize(
    ("encoding", "bytes_per_pixel"),
    [
        *{
            "mono8": 1,
            "rgb8": 3,
            "bgr8": 3,
            "rgba8": 4,
            "bgra8": 4,
            "mono16": 2,
            "rgb16": 6,
            "bgr16": 6,
        }.items(),
        *{"yuv422": 2, "yuv422_yuy2": 2}.items(),
        *[(f"bayer_{pattern}8", 1) for pattern in ("rggb", "bggr", "gbrg", "grbg")],
    ],
)
def test_images_decode_as_in_cv_bridge(encoding, bytes_per_pixel):
    data = np.random.default_rng(0).bytes(12 * 16 * bytes_per_pixel)
    message = Image(height=12, width=16, encoding=encoding, step=16 * bytes_per_pixel, data=data)
    expected = CvBridge().imgmsg_to_cv2(message, "rgb8")
    np.testing.assert_allclose(read_image(message).rgb(16, 12), expected.astype(int), atol=1)


@pytest.mark.parametrize(
    "extra",
    [
        [],
        [("intensity", 12, "<f4"), ("ring", 16, "<u2"), ("time", 18, "<f4")],  # Velodyne
        [("intensity", 16, "<f4"), ("t", 20, "<u4"), ("range", 32, "<u4")],  # Ouster
        [("intensity", 12, "u1"), ("ring", 13, "<u2"), ("timestamp", 15, "<f8")],  # Hesai, unaligned
    ],
)
def test_clouds_decode_as_in_sensor_msgs_py(extra):
    kinds = {"u1": PointField.UINT8, "<u2": PointField.UINT16, "<u4": PointField.UINT32}
    kinds |= {"<f4": PointField.FLOAT32, "<f8": PointField.FLOAT64}
    layout = [("x", 0, "<f4"), ("y", 4, "<f4"), ("z", 8, "<f4"), *extra]
    fields = [PointField(name=name, offset=at, datatype=kinds[kind], count=1) for name, at, kind in layout]
    rows = np.zeros(200, point_cloud2.dtype_from_fields(fields))
    random = np.random.default_rng(0)
    for name in {"x", "y", "z", "intensity"} & set(rows.dtype.names):
        rows[name] = random.uniform(1, 50, len(rows))
    rows["y"][::7] = np.nan
    message = point_cloud2.create_cloud(Header(), fields, rows)

    expected, cloud = point_cloud2.read_points(message), decode_cloud(message)
    expected = expected[np.isfinite(expected["y"])]
    np.testing.assert_array_equal(cloud.points, np.stack([expected[axis] for axis in "xyz"], axis=1))
    if extra:
        np.testing.assert_array_equal(cloud.intensity, expected["intensity"])
