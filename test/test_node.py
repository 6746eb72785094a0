"""The node over real DDS, on rclpy alone. Each check waits for its outcome, so load only slows it."""

import threading

import numpy as np
import pytest

pytest.importorskip("fbocc_ros.msg", reason="needs ROS 2 and the built package: run `make test`")

from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.srv import DescribeParameters, GetParameters
from ros_bench import PATIENCE, SETTINGS, cells
from ros_robot import WALL_Y
from std_srvs.srv import Trigger

from fbocc_core.classes import STATE_FREE, STATE_OCCUPIED
from fbocc_core.config import Config
from fbocc_core.pipeline import Pipeline
from fbocc_core.sensors.clouds import decode_cloud
from fbocc_core.sensors.headers import SECOND, stamp_of
from fbocc_core.sources.result_messages import OUTPUTS, read_voxels
from fbocc_ros.watchdog import ClockGap, Moment


def centre_x(grid) -> float:
    return grid.info.origin.position.x + grid.info.width * grid.info.resolution / 2


def test_it_finds_its_sensors_and_publishes_every_topic(bench):
    for output in OUTPUTS.keys() - {"traversability"}:
        bench.listen(output)
    bench.drive("slam")
    bench.start(sensors={"base_height": 0.3, "mountings": ["lidar 0 0 1.5 0 0 0", "camera 1 0 1 0 0 0"]})

    grid = bench.passable()
    rows = np.nonzero(cells(grid) == 100)[0]
    assert grid.header.frame_id == "odom"
    assert np.abs(grid.info.origin.position.y + (rows + 0.5) * grid.info.resolution - WALL_Y).max() < 0.3
    assert set(cells(bench.next("costmap", lambda m: 0 in m.data)).ravel()) >= {0, 99, 100}
    obstacles = bench.next("obstacles", lambda cloud: 0 < cloud.width < 1000)
    assert decode_cloud(obstacles).points[:, 1] == pytest.approx(WALL_Y, abs=0.3)

    def shows_the_wall(message) -> bool:
        return list(read_voxels(message)[0].state[32, (43, 47), 4]) == [STATE_FREE, STATE_OCCUPIED]

    message = bench.next("voxels", shows_the_wall)
    assert (message.header.frame_id, message.origin.z) == ("base_link", pytest.approx(-1.3))
    centres = decode_cloud(bench.next("voxel_cloud", lambda cloud: cloud.width)).points
    assert centres[:, 2].min() == pytest.approx(-0.3)

    bench.wait(lambda: f"Lidars: {bench.namespace}/lidar/points." in bench.log)  # and not the map
    for sensor in ("lidar/points", "camera/image_raw"):
        bench.status(sensor, "OK")
        bench.figures(sensor, "rate (Hz)", "age (s)", "skew (s)", "dropped")
    bench.figures("output", "frames dropped by overload", "total max (ms)", "costmap median (ms)")


def test_it_says_what_it_waits_for_and_takes_either_qos(bench):
    bench.start()
    assert bench.status("output", "no PointCloud2 topic").level == DiagnosticStatus.ERROR
    bench.wait(lambda: "Waiting for the first frame: odom: nobody publishes it" in bench.log)
    robot = bench.drive(reliable=True)
    bench.passable()
    robot.unplug()
    bench.status("lidar/points", "nobody publishes it")
    bench.impassable()
    bench.drive(reliable=False)
    bench.passable()


def test_a_dead_sensor_or_pose_never_leaves_a_stale_all_clear(bench):
    bench.listen("obstacles")
    bench.listen("voxels")
    robot = bench.drive()
    bench.start()
    bench.passable()
    bench.status("camera/image_raw", "OK")

    robot.faults = {"no camera"}
    bench.status("camera/image_raw", "nothing usable")
    bench.passable()

    for faults, cause in (
        ({"no lidar"}, "lidar/points: nothing usable"),
        ({"empty scans"}, "no lidar returns"),
        ({"no pose"}, "odom: no pose is coming"),
        ({"no lidar", "no camera"}, "image_raw: nothing usable"),
    ):
        robot.faults = faults

        def overdue(message, since_ns=robot.stamp_ns) -> bool:
            return stamp_of(message) > since_ns + SECOND

        bench.wait(lambda: bench.status("output", cause).level == DiagnosticStatus.ERROR)  # noqa: B023
        assert not (cells(bench.next("traversability", overdue)) == 0).any()
        assert not (cells(bench.next("traversability", overdue)) == 0).any()  # and it keeps saying so
        assert bench.next("voxels", overdue).warnings
        points = decode_cloud(bench.next("obstacles", overdue)).points
        assert (np.abs(points[:, 1]) < 0.5).any(), "a collision monitor would see a clear road"
        robot.faults = set()
        bench.passable()


def test_unruly_messages_cost_no_more_than_themselves(bench):
    robot = bench.drive()
    bench.start()
    bench.passable()

    robot.faults, since_ns = {"late pose"}, robot.stamp_ns
    bench.wait(lambda: stamp_of(bench.passable()) > since_ns + 10**9)
    for fault in ("duplicates", "reordered", "garbage"):
        before = bench.figures("lidar/points")["dropped"]
        robot.faults = {fault}
        bench.wait(lambda: bench.figures("lidar/points")["dropped"] > before + 1)  # noqa: B023
        bench.passable()
    robot.faults = {"camera clock"}
    bench.status("camera/image_raw", "sensors.clock_offsets")
    bench.passable()
    assert bench.figures("output")["frames failed"] == 0


def test_it_follows_a_looping_bag_a_pause_and_a_pose_jump(bench):
    robot = bench.drive(clock=True)
    bench.start("use_sim_time:=true")
    first_lap_ns = stamp_of(bench.passable())

    robot.jump(seconds=-1000)
    bench.wait(lambda: stamp_of(bench.passable()) < first_lap_ns)

    robot.faults = {"paused"}
    bench.status("output", "/clock stands still")
    bench.impassable()
    robot.faults = set()
    bench.passable()

    robot.jump(metres=500)
    bench.wait(lambda: centre_x(bench.passable()) > 500)


def test_lost_images_point_to_the_shared_memory_profile(bench):
    bench.drive("no images", rate=20)
    bench.start()
    bench.wait(lambda: "config/shared_memory.xml" in bench.log)
    bench.passable()


def test_overload_drops_frames_and_the_newest_comes_out(bench):
    class Stuck(Pipeline):
        def step(self, frame):
            stamps.append(frame.stamp_ns)
            freed.wait()
            return super().step(frame)

    stamps, freed = [], threading.Event()
    bench.host(Stuck(Config.model_validate(SETTINGS | {"sensors": SETTINGS["sensors"] | {"timeout": 60}})))
    robot = bench.drive("no camera", rate=20)
    try:
        bench.wait(lambda: bench.figures("output")["frames dropped by overload"] > 10)
    finally:
        robot.stop()
        freed.set()
    bench.wait(lambda: robot.stamp_ns in stamps)


def test_an_exception_costs_one_frame(bench):
    class Flaky(Pipeline):
        calls = 0

        def step(self, frame):
            self.calls += 1
            if self.calls == 3:
                raise RuntimeError("out of memory")
            return super().step(frame)

    bench.host(Flaky(Config.model_validate(SETTINGS)))
    bench.drive()
    bench.wait(lambda: bench.figures("output")["frames"] > 5)
    bench.passable()
    assert bench.figures("output")["frames failed"] == 1


def test_a_frame_that_a_loop_overtakes_raises_no_clock_warning():
    gap = ClockGap(patience=1.0)
    for stamp, clock in ((9, 9), (10, 0), (0, 0), (1, 51), (2, 52)):
        gap.add(stamp * SECOND, Moment(0, clock * SECOND))
        assert not gap.warning
    gap.add(3 * SECOND, Moment(0, 53 * SECOND))
    assert "+50.0 s" in gap.warning


def test_lifecycle_parameters_reset_and_ctrl_c(bench):
    bench.listen("costmap")
    robot = bench.drive()
    node = bench.start("node.autostart:=false", "sensors.timeout:=2")  # an integer for a float
    names = ["costmap.resolution", "sensors.timeout"]
    described = bench.call("describe_parameters", DescribeParameters, names=names).descriptors[0]
    assert described.description.endswith("[m]") and described.floating_point_range[0].to_value == 2.0
    assert bench.call("get_parameters", GetParameters, names=names).values[1].double_value == 2.0

    assert bench.set("model.weights", "missing.safetensors").successful
    assert not bench.transition("configure")
    bench.wait(lambda: "missing.safetensors" in bench.log)
    assert bench.set("model.weights", "none").successful and bench.set("grid.range", 16).successful
    assert bench.transition("configure") and bench.transition("activate")
    assert bench.passable().info.width == 160

    assert "unconfigured" in bench.set("grid.range", 20.0).reason
    assert not bench.set("costmap.resolution", 50.0).successful
    assert not bench.set("costmap.resolution", "fine").successful
    assert bench.set("costmap.resolution", 0.4).successful
    bench.next("costmap", lambda grid: grid.info.width == 80)

    assert bench.transition("deactivate")
    bench.wait(lambda: not (cells(bench.received["traversability"][-1]) == 0).any())
    assert bench.transition("activate")
    bench.passable()

    def forgets_the_wall() -> bool:  # a scan that was still on its way may bring it back
        return bench.call("reset", Trigger).success and 100 not in bench.next("traversability").data

    robot.faults = {"empty scans"}
    assert (cells(bench.impassable()) == 100).any()
    bench.wait(forgets_the_wall)

    robot.faults = set()
    bench.passable()
    assert bench.interrupt(node) == 0
    bench.wait(lambda: not (cells(bench.received["traversability"][-1]) == 0).any())
    assert "Traceback" not in bench.log


def test_a_config_from_windows_serves(bench, tmp_path):
    path = tmp_path / "мой робот.yaml"
    text = "# Größe\r\ngrid:\r\n  range: 8\r\nmodel:\r\n  weights: none\r\n"
    path.write_bytes(text.encode("utf-8-sig"))
    bench.start(f"config:={path}", "node.autostart:=false")
    assert bench.call("get_parameters", GetParameters, names=["grid.range"]).values[0].double_value == 8.0


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        ("grid.rnage:=10.0", "did you mean 'grid.range'"),
        ("sensors.odometry:=no such topic", "no legal topic name"),
    ],
)
def test_bad_settings_end_it_with_the_cause(bench, parameter, cause):
    assert bench.start(parameter).wait(PATIENCE) == 2
    assert cause in bench.log and "Traceback" not in bench.log
