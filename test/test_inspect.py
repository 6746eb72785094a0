"""`fbocc inspect`, on bags as users record them. Each written config must make the bag readable."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import recordings as made
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from fbocc_core.cli import app
from fbocc_core.config import Config
from fbocc_core.config.loading import load_config
from fbocc_core.errors import InputError
from fbocc_core.geometry.poses import from_euler, relative, transform
from fbocc_core.inspection.body import find_body
from fbocc_core.inspection.ground import find_ground
from fbocc_core.inspection.tf_tree import euler_of
from fbocc_core.mapping.prepare import prepare
from fbocc_core.sim.drive import Drive, random_plan
from fbocc_core.sim.lidar import random_lidar
from fbocc_core.sim.styles import STYLES
from fbocc_core.sources import messages
from fbocc_core.sources.bags.trajectory import read_trajectory, trajectory_text
from fbocc_core.sources.messages import Outgoing, tf_message
from fbocc_core.sources.opening import open_source

RAISED = from_euler((0, 0, 0.6))  # the base frame, over the ground
LOAD = np.mgrid[-2.5:-1.5:0.05, -1.3:1.3:0.05, 1.3:1.4].reshape(3, -1).T  # sticks out behind and aside


@cache
def street():
    """A simulated drive with a wide load, and a camera whose picture does not matter."""
    lidar = random_lidar(np.random.default_rng(3), 16)
    lidar = replace(lidar, ego_from_lidar=from_euler((0.5, 0, 1.9), 0.0, 0.1, 2.0))
    plan = random_plan((11,), 14, (64, 32))  # through a dip
    drive = Drive(replace(plan, style=STYLES["city"], speed=4.0, rate=5, cameras=[], lidar=lidar), "drive")
    load = transform(np.linalg.inv(lidar.ego_from_lidar), LOAD).astype(np.float32)
    frames = []
    for frame in (drive.step(index).frame for index in range(14)):
        scan = frame.lidars[0]
        points, times = np.vstack([scan.points, load]), np.r_[scan.times, np.zeros(len(load), np.float32)]
        scan = replace(scan, points=points, times=times, intensity=None, labels=None)
        camera = replace(made.camera_at(frame.stamp_ns), world_from_ego=frame.world_from_ego)
        frames.append(replace(frame, lidars=(scan,), cameras=(camera,)))
    return frames


def sensors_of(frames):
    return [o for o in made.messages_of(frames) if o.topic not in ("/tf", "/tf_static", "/odom")]


def static(frames, parent, children):
    return Outgoing("/tf_static", frames[0].stamp_ns, tf_message(frames[0].stamp_ns, parent, children))


def moving(frames, parent, child, offset=RAISED):
    return [
        Outgoing("/tf", f.stamp_ns, tf_message(f.stamp_ns, parent, {child: f.world_from_ego @ offset}))
        for f in frames
    ]


def inspect(folder, sent, *options, code=0):
    """The bag, what was printed, and the config."""
    bag, file = made.write_bag(folder / "my bag", sorted(sent, key=lambda o: o.stamp_ns)), folder / "rig.yaml"
    done = CliRunner().invoke(
        app, ["inspect", str(bag), "--write-config", str(file), *map(str, options)], catch_exceptions=False
    )
    assert done.exit_code == code, done.output
    return bag, done.output, load_config(file)


def test_unusual_frames_the_base_height_and_the_body_are_found(tmp_path):
    frames = street()
    mounts = {name: relative(RAISED, pose) for name, pose in messages.mountings(frames[0]).items()}
    drift = [
        Outgoing("/tf", f.stamp_ns, tf_message(f.stamp_ns, "map", {"wheels": from_euler((n, 0, 0))}))
        for n, f in enumerate(frames)
    ]
    sent = [
        static(frames, "chassis", mounts),
        *moving(frames, "wheels", "chassis"),
        *drift,
        *sensors_of(frames),
    ]
    bag, text, config = inspect(tmp_path, sent)
    with pytest.raises(InputError, match="fbocc inspect"):
        open_source(bag, Config())
    assert (config.sensors.odom_frame, config.sensors.base_frame) == ("wheels", "chassis")
    assert "For map instead" in text and "chassis  moving, 5 Hz" in text
    assert config.sensors.base_height == pytest.approx(0.6, abs=0.1)
    assert 2.5 <= config.vehicle.rear <= 2.9 and 2.6 <= config.vehicle.width <= 3.2
    frame = next(iter(open_source(bag, config)))
    assert len(prepare(frame, Config())[0].points) - len(prepare(frame, config)[0].points) >= len(LOAD)


def test_a_bag_with_no_poses_and_no_base_gets_both_from_its_lidar(tmp_path):
    pytest.importorskip("kiss_icp")
    frames = street()
    mounts = messages.mountings(frames[0])
    sent = [
        static(frames, "lidar", {"front": relative(mounts["lidar"], mounts["front"])}),
        *sensors_of(frames),
    ]
    bag, text, config = inspect(tmp_path / "a", sent, code=1)
    assert "--lidar-poses" in text
    with pytest.raises(InputError, match="KISS-ICP"):
        open_source(bag, config)

    bag, text, config = inspect(tmp_path, sent, "--lidar-poses", tmp_path / "poses.txt")
    got = list(open_source(bag, config))
    assert len(got) == len(frames) and not any(frame.pose_sigma for frame in got)
    for sensor, mine in messages.mountings(got[0]).items():
        np.testing.assert_allclose(mine[:3, :3], mounts[sensor][:3, :3], atol=0.05)
        assert mine[2, 3] == pytest.approx(mounts[sensor][2, 3], abs=0.1)
    travelled = [relative(fs[0].world_from_ego, fs[-1].world_from_ego)[:3, 3] for fs in (got, frames)]
    np.testing.assert_allclose(*travelled, atol=0.4)
    assert next(open_source(bag, config).frames("my bag", 9)).stamp_ns == frames[9].stamp_ns
    with pytest.raises(InputError, match="Each bag needs its own"):
        later = [replace(f, lidars=(made.lidar_at(f.stamp_ns + 10**11),), cameras=()) for f in frames]
        open_source(made.write_bag(tmp_path / "other", sensors_of(later)), without_cameras(config))


def without_cameras(config):
    sensors = config.sensors.model_copy(update={"cameras": (), "camera_infos": ()})
    return config.model_copy(update={"sensors": sensors})


def copies(sent, topic, name, change=lambda message: message):
    return [Outgoing(name, o.stamp_ns, change(o.message)) for o in sent if o.topic == topic]


def test_stereo_depth_twins_and_several_odometries(tmp_path):
    sent = [o for o in made.messages_of(made.drive()) if o.topic != "/tf"]

    def second(info):
        return replace(info, p=info.p + np.eye(12)[3] * -0.12 * info.p[0])

    def depth(image):
        pixels = np.zeros(64 * 32 * 2, np.uint8)
        return messages.make("sensor_msgs/msg/Image", image.header, 32, 64, "16UC1", 0, 128, pixels)

    def in_map(odometry):
        return replace(odometry, header=replace(odometry.header, frame_id="map"))

    sent += [
        *copies(sent, "/front/image_raw/compressed", "/right/image_raw/compressed"),
        *copies(sent, "/front/camera_info", "/right/camera_info", second),
        *copies(sent, "/front/image_raw/compressed", "/tof/image_raw", depth),
        *copies(sent, "/front/camera_info", "/tof/camera_info"),
        *copies(sent, "/lidar/points", "/lidar/points_ex"),
        *copies(sent, "/odom", "/gnss/odom", in_map),
    ]
    bag, text, config = inspect(tmp_path, sent)
    assert config.sensors.lidars == ("/lidar/points",) and config.sensors.odometry == "/odom"
    assert "stereo pair, 0.120 m" in text and "depth" in text and "For /gnss/odom instead" in text
    assert next(line for line in text.splitlines() if "/front/image_raw" in line).split()[2:5] == [
        "10",
        "10.0",
        "-20",
    ]
    left, right = next(iter(open_source(bag, config))).cameras
    assert relative(left.ego_from_camera, right.ego_from_camera)[0, 3] == pytest.approx(0.12)
    # What a ROS with no tf2 needs is there to be switched on.
    (tmp_path / "rig.yaml").write_text((tmp_path / "rig.yaml").read_text().replace("  #-", "  "))
    plain = load_config(tmp_path / "rig.yaml")
    assert len(plain.sensors.mountings) == 2
    np.testing.assert_allclose(
        next(iter(open_source(bag, plain))).cameras[0].ego_from_camera, made.CAMERA_MOUNT, atol=1e-5
    )


def test_another_clock_is_corrected_and_an_unmounted_camera_left_out(tmp_path):
    sent = made.messages_of(made.drive())
    for outgoing in sent:
        if outgoing.topic == "/lidar/points":
            outgoing.message.header.stamp.sec -= 1000

    def elsewhere(message):
        return replace(message, header=replace(message.header, frame_id="rear"))

    sent += copies(sent, "/front/image_raw/compressed", "/rear/image_raw/compressed", elsewhere)
    sent += copies(sent, "/front/camera_info", "/rear/camera_info", elsewhere)
    bag, text, config = inspect(tmp_path, sent)
    assert "another clock" in text and "add 'rear x y z roll pitch yaw'" in text
    made.assert_same_frames(list(open_source(bag, config)), made.drive())


def test_a_missing_mounting_is_not_made_up_and_the_users_settings_stay(tmp_path):
    sent = [o for o in made.messages_of(made.drive()) if o.topic != "/tf_static"]
    _, text, config = inspect(tmp_path / "a", sent, code=1)
    assert "'lidar x y z" in text and "'front x y z" in text and not config.sensors.mountings
    mine = tmp_path / "mine.yaml"
    mine.write_text("sensors: {mountings: [lidar 1 0 1.8 0 0 0.5, front 1 0 1 0 0 0]}\nvehicle: {width: 0.5}")
    bag, text, config = inspect(tmp_path, sent, "--config", mine)
    assert "not an optical frame" in text and config.vehicle.width == 0.5
    assert len(list(open_source(bag, config))) == 10


def test_a_small_robot_in_a_corridor_is_not_given_the_walls_or_a_cars_size():
    deck = np.mgrid[-0.4:0.1:0.03, -0.25:0.25:0.03, 0.4:0.41].reshape(3, -1).T
    walls = np.mgrid[-8:8:0.05, -0.6:0.7:1.2, 0:2:0.1].reshape(3, -1).T
    leader = np.mgrid[4:4.1, -0.2:0.2:0.05, 0.2:1.7:0.05].reshape(3, -1).T
    body = find_body([np.vstack([deck, walls, leader])] * 10, np.array([[0.2, 0, 0.6]]), np.empty((0, 3)))
    size = body.settings
    assert not body.car_sized and 0.05 <= size["max_step"] <= 0.08
    assert 0.5 <= size["width"] <= 1.0 and size["front"] < 0.6 and 0.4 <= size["rear"] < 0.7


def test_ghost_returns_beside_a_car_do_not_widen_it():
    road = np.mgrid[-20:20:0.2, -20:20:0.2, 0:0.1].reshape(3, -1).T
    scan = np.vstack([road, [(-0.5, y, 1.2) for y in (1.1, 1.3, 1.5)]])
    assert find_body([scan] * 6, np.array([[0, 0, 1.8]]), np.empty((0, 3))).settings["width"] == 2.0


@given(
    st.tuples(*[st.sampled_from([0, np.pi / 2, -np.pi / 2]) | st.floats(-3, 3)] * 3),
    st.integers(0, 2 * 10**18),
)
def test_poses_survive_being_written(tmp_path_factory, angles, stamp_ns):
    pose, path = from_euler((1e5, -2, 3), *angles), tmp_path_factory.mktemp("poses") / "poses.txt"
    np.testing.assert_allclose(from_euler(pose[:3, 3], *euler_of(pose)), pose, atol=1e-9)
    path.write_text("\ufeff" + trajectory_text({stamp_ns: pose}), newline="\r\n")
    assert read_trajectory(path).stamps == [stamp_ns]


@pytest.mark.parametrize("text", ["", "1 2 3", "1 0 0 0 0 0 0 0", "nan 0 0 0 0 0 0 1", "a b c d e f g h"])
def test_a_wrong_pose_file_is_refused(tmp_path, text):
    (tmp_path / "poses.txt").write_text(text)
    with pytest.raises(InputError, match=r"sensors\.pose_file"):
        read_trajectory(tmp_path / "poses.txt")


def test_the_missing_extra_is_named(tmp_path):
    bag = made.write_bag(tmp_path / "bag", made.messages_of(made.drive()))
    code = "import sys; sys.modules['kiss_icp'] = None; from fbocc_core.cli import main; main()"
    arguments = ["inspect", bag, "--lidar-poses", tmp_path / "poses.txt"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 2 and "'odometry' extra" in done.stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bags/nebula_vlp16_packets_db3", "undecoded lidar packets"),
        ("bags/ouster_os1_ros1_mcap", "KISS-ICP"),
        ("bags/raspicam_ros1", "'raspicam x y z"),
        ("bags/spot_cameras_ros1", "no CameraInfo"),
        ("nuscenes_lidarseg", "% of the returns are the vehicle's own"),
        ("semantickitti", "1241 x 376"),
    ],
)
def test_real_recordings(shared, name, words):
    done = CliRunner().invoke(app, ["inspect", str(shared / "data" / name)], catch_exceptions=False)
    assert done.exit_code == 0 and words in done.output


def rings_on_ground(rng, radii, bends):
    """The returns of level rings, on ground that is level at the origin and bends along x and y."""
    radius, angle = np.meshgrid(radii, np.linspace(0, 2 * np.pi, 900))
    xy = np.c_[(radius * np.cos(angle)).ravel(), (radius * np.sin(angle)).ravel()]
    return np.c_[xy, xy**2 @ bends / 2 + rng.normal(0, 0.01, len(xy))]


@pytest.mark.parametrize("seed", range(8))
def test_the_ground_under_the_lidar_is_found_in_a_dip_and_on_a_crest(seed):
    rng = np.random.default_rng(seed)
    points = rings_on_ground(rng, [5, 6, 7.5, 9, 11, 14], rng.uniform(-1, 1, 2) / (150, 400))
    base_from_ground = from_euler((0, 0, -rng.uniform(0, 1)), *rng.uniform(-0.2, 0.2, 3))
    found = find_ground(
        [(transform(base_from_ground, np.array([0, 0, 1.8])), transform(base_from_ground, points))]
    )
    assert found.height == pytest.approx(np.linalg.inv(base_from_ground)[2, 3], abs=0.02)
    assert found.normal @ base_from_ground[:3, 2] > np.cos(np.radians(0.2))


def test_one_ring_of_returns_is_taken_for_flat_ground():
    points = rings_on_ground(np.random.default_rng(0), [12], np.zeros(2))
    assert find_ground([(np.array([0, 0, 3.0]), points)]).height == pytest.approx(0, abs=0.01)
