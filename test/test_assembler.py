from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from recordings import CAMERA_MOUNT, LENS, LIDAR_MOUNT, MS, START, camera_at, lidar_at, pose_at

from fbocc_core.config.sensors import SensorsConfig
from fbocc_core.geometry.poses import from_euler
from fbocc_core.sensors import topics as kinds
from fbocc_core.sensors.assembler import LIVE_QUEUE, FrameAssembler
from fbocc_core.sensors.rig import Rig
from fbocc_core.sensors.topics import Topics, choose_topics
from fbocc_core.sensors.transforms import PoseUnavailable, TransformTree
from fbocc_core.sources import messages

RIG = Topics(("/lidar",), {"/front": "/front/info"})
MOUNTS = {"lidar": LIDAR_MOUNT, "rear": LIDAR_MOUNT, "front": CAMERA_MOUNT, "side": CAMERA_MOUNT}


def at(ms):
    return START + ms * MS


def sent(topic, times, delay=0, clock=0):
    """Events (arrival in ms, topic, message) of one topic."""
    build = {
        "/tf": lambda t: messages.tf_message(t, "/odom", {"/base_link": pose_at(t)}),
        "/lidar": lambda t: messages.lidar_message(lidar_at(t)),
        "/rear": lambda t: messages.lidar_message(lidar_at(t, "rear")),
        "/front": lambda t: messages.image_message(camera_at(t)),
        "/front/info": lambda t: messages.camera_info_message(camera_at(t)),
    }[topic]
    return [(ms + delay, topic, build(at(ms + clock))) for ms in times]


def tf(end, delay=0):
    return sent("/tf", range(-200, end + 100, 20), delay)


INFO = sent("/front/info", [-500])


class Run:
    """Plays events in the order of their arrival, with a timer every 10 ms as in the node."""

    def __init__(self, *events, topics=RIG, offline=False, mounts=MOUNTS, **settings):
        tree = TransformTree()
        tree.add_transforms(messages.tf_message(0, "base_link", mounts), static=True)
        self.assembler = FrameAssembler(SensorsConfig(**settings), topics, tree, offline=offline)
        events = [event for group in events for event in group]
        self.end = max(event[0] for event in events) + 100
        events += [(ms, "timer", None) for ms in range(0, self.end, 10)]
        self.frames, self.times = [], []
        for ms, topic, message in sorted(events, key=lambda event: event[0]):
            if topic == "/tf":
                tree.add_transforms(message)
            else:
                self.assembler.add(topic, message, ms * MS)
            self.frames += self.assembler.poll(ms * MS)
            self.times += [ms] * (len(self.frames) - len(self.times))
        self.frames += self.assembler.flush() if offline else []
        self.stamps = [(frame.stamp_ns - START) // MS for frame in self.frames]
        self.status = {status.topic: status for status in self.assembler.statistics(self.end * MS)}
        self.waiting = self.assembler.waiting_for(self.end * MS)


SCANS = range(0, 3000, 100)


def test_each_sensor_gets_the_pose_of_its_own_stamp_without_delay():
    run = Run(INFO, tf(3000), sent("/lidar", SCANS, 30), sent("/front", range(-23, 3000, 100), 30))
    assert run.stamps == list(SCANS) and run.times[1:] == [ms + 30 for ms in SCANS[1:]]
    for frame in run.frames:
        (camera,), (lidar,) = frame.cameras, frame.lidars
        assert camera.stamp_ns == frame.stamp_ns - 23 * MS and camera.lens == LENS
        np.testing.assert_allclose(camera.world_from_ego, pose_at(camera.stamp_ns), atol=1e-9)
        np.testing.assert_allclose(lidar.ego_from_lidar, LIDAR_MOUNT, atol=1e-9)
        np.testing.assert_allclose(frame.twist, [10, 0, 0, 0, 0, 0], atol=1e-6)
    status = run.status["/front"]
    assert (status.rate, status.skew, status.used, status.missed, run.waiting) == (10, -0.023, 30, 0, "")


@given(
    st.sampled_from([33, 50, 100]), st.integers(0, 99), st.integers(0, 60), st.integers(0, 400), st.randoms()
)
def test_offline_each_scan_gets_the_nearest_image_however_they_arrive(
    period, phase, jitter, tf_delay, random
):
    images = range(phase - 200, 1200, period)
    events = sent("/lidar", range(0, 1000, 100)) + sent("/front", images)
    events += random.sample(events, 4)
    events = [(ms + random.randint(0, 3 * jitter), topic, message) for ms, topic, message in events]
    run = Run(INFO, tf(1300, tf_delay), events, offline=True)
    scans = [(ms, frame) for ms, frame in zip(run.stamps, run.frames, strict=True) if frame.lidars]
    assert [ms for ms, _ in scans] == list(range(0, 1000, 100))
    for ms, frame in scans:
        assert (
            abs(frame.cameras[0].stamp_ns - at(ms))
            <= min(abs(image - ms) for image in images) * MS + period * MS
        )
        assert frame.pose_sigma == 0


@given(
    st.lists(st.tuples(st.sampled_from(["/lidar", "/rear", "/front"]), st.integers(0, 40)), max_size=60),
    st.booleans(),
)
def test_any_disorder_gives_unique_frames_and_uses_no_scan_twice(picks, offline):
    events = [(30 * n, *sent(topic, [20 * slot])[0][1:]) for n, (topic, slot) in enumerate(picks)]
    run = Run(INFO, tf(1000, -1000), events, topics=replace(RIG, lidars=("/lidar", "/rear")), offline=offline)
    assert len({frame.name for frame in run.frames}) == len(run.frames)
    assert all(abs(s.stamp_ns - f.stamp_ns) <= 75 * MS for f in run.frames for s in (*f.cameras, *f.lidars))
    scans = [id(lidar.points) for frame in run.frames for lidar in frame.lidars]
    assert len(set(scans)) == len(scans)


def test_a_dead_camera_costs_the_deadline_at_first_and_then_nothing():
    run = Run(INFO, tf(3000), sent("/lidar", SCANS), sent("/front", [*range(0, 1000, 100)]))
    assert run.stamps == list(SCANS)
    assert [len(frame.cameras) for frame in run.frames] == [1] * 10 + [0] * 20
    assert run.times[10] == 1050 and run.times[-1] == 2900
    assert "/front: nothing usable" in run.waiting


@pytest.mark.parametrize("offline", [False, True])
def test_cameras_lead_while_the_lidar_is_dead(offline):
    scans = [ms for ms in SCANS if not 1000 <= ms < 2000]
    run = Run(INFO, tf(3000), sent("/lidar", scans), sent("/front", range(-20, 2900, 100)), offline=offline)
    assert [ms for ms, frame in zip(run.stamps, run.frames, strict=True) if frame.lidars] == scans
    assert len(run.frames) >= 30 and max(np.diff(run.stamps)) <= 120 and min(np.diff(run.stamps)) > 0
    assert all(frame.cameras for frame in run.frames) and run.waiting == ""


def test_a_lidar_that_sends_only_rubbish_counts_as_dead():
    rubbish = [(ms, topic, replace(message, width=999)) for ms, topic, message in sent("/lidar", SCANS)]
    run = Run(INFO, tf(3000), rubbish, sent("/front", SCANS))
    assert run.stamps[-1] == 2900 and "cut short" in run.waiting and run.status["/lidar"].dropped == 30


def test_the_second_lidar_joins_and_takes_over():
    rear = range(30, 3000, 100)
    run = Run(
        tf(3000), sent("/lidar", range(0, 1000, 100)), sent("/rear", rear), topics=Topics(("/lidar", "/rear"))
    )
    assert [len(frame.lidars) for frame in run.frames] == [2] * 10 + [1] * 20
    assert [frame.lidars[-1].stamp_ns for frame in run.frames] == [at(ms) for ms in rear]


def test_late_tf_delays_frames_and_loses_none():
    run = Run(INFO, tf(3000, delay=300), sent("/lidar", SCANS), sent("/front", SCANS))
    assert run.stamps == list(SCANS) and all(frame.cameras for frame in run.frames)


def test_live_a_dead_pose_source_stops_frames_says_why_and_recovers():
    poses = sent("/tf", [ms for ms in range(0, 6000, 20) if not 1000 < ms < 5000])
    dead = Run(INFO, poses[:51], sent("/lidar", range(0, 5000, 100)), sent("/front", range(0, 5000, 10)))
    assert dead.stamps[-1] == 1000 and "no ego pose" in dead.waiting and dead.assembler.dropped_frames > 20
    assert all(len(stream.queue) <= LIVE_QUEUE for stream in dead.assembler._streams.values())
    run = Run(poses, sent("/lidar", range(0, 6000, 100)), topics=Topics(("/lidar",)))
    assert run.stamps[11] == run.times[11] == 5000


@pytest.mark.parametrize("lap", [400, 900, 2000])
def test_a_looping_bag_starts_again(lap):
    once = (
        sent("/tf", range(0, lap + 1, 20))
        + sent("/front", range(0, lap, 100))
        + sent("/lidar", range(0, lap, 100))
    )
    run = Run(INFO, [(ms + n * (lap + 10), topic, message) for n in range(6) for ms, topic, message in once])
    assert len(run.frames) >= (6 * lap // 100 if lap > 500 else 8) and run.assembler.restarts >= 2
    assert len({frame.name for frame in run.frames}) == len(run.frames)
    assert lap < 500 or all(frame.cameras and frame.lidars for frame in run.frames)


def test_a_scan_that_starts_a_lap_waits_for_the_cameras_to_follow():
    once = tf(1900) + sent("/lidar", range(0, 2000, 100), 5) + sent("/front", range(0, 2000, 100), 25)
    run = Run(INFO, [(ms + lap * 2300, topic, message) for lap in range(2) for ms, topic, message in once])
    assert len(run.frames) == 40 and all(frame.cameras for frame in run.frames)


def test_a_paused_or_slowed_clock_silences_nobody():
    events = tf(1000) + sent("/front", range(-20, 900, 100)) + sent("/lidar", range(0, 1000, 100))
    run = Run(INFO, [(ms * 4 + (5000 if ms > 450 else 0), topic, message) for ms, topic, message in events])
    assert run.stamps == list(range(0, 1000, 100)) and all(frame.cameras for frame in run.frames)


@pytest.mark.parametrize("clock", [-37_000, 37_000])
def test_a_camera_on_another_clock_is_named_and_can_be_corrected(clock):
    events = INFO, tf(3000), sent("/lidar", SCANS), sent("/front", SCANS, clock=clock)
    run = Run(*events)
    assert run.stamps == list(SCANS) and not any(frame.cameras for frame in run.frames)
    assert f"{clock / 1000:+.2f} s" in run.waiting and "clock_offsets" in run.waiting
    assert all(frame.cameras for frame in Run(*events, clock_offsets=(f"/front {-clock / 1000}",)).frames)


def test_one_stamp_from_the_future_does_not_block_the_rest():
    run = Run(tf(3000), sent("/lidar", SCANS), sent("/lidar", [550], clock=10**6), topics=Topics(("/lidar",)))
    assert run.stamps == list(SCANS)


def test_camera_info_may_be_late_and_may_change():
    zoomed = messages.camera_info_message(replace(camera_at(at(2000)), lens=replace(LENS, fx=80.0)))
    infos = [*sent("/front/info", [1000]), (1900, "/front/info", zoomed)]
    run = Run(infos, tf(3000), sent("/lidar", SCANS), sent("/front", SCANS))
    assert [frame.cameras[0].lens.fx if frame.cameras else 0 for frame in run.frames] == [0] * 10 + [
        40
    ] * 10 + [80] * 10
    assert "no CameraInfo" in Run(tf(300), sent("/lidar", [0, 100]), sent("/front", [0, 100])).waiting


def test_a_missing_mounting_is_never_the_identity():
    run = Run(INFO, tf(3000), sent("/lidar", SCANS), sent("/front", SCANS), mounts={"lidar": LIDAR_MOUNT})
    assert not any(frame.cameras for frame in run.frames) and "no mounting for 'front'" in run.waiting
    run = Run(tf(300), sent("/lidar", [0, 100]), mounts={}, topics=Topics(("/lidar",)))
    assert not run.frames and "sensors.mountings" in run.waiting


@pytest.mark.parametrize(("frame", "mount_shift"), [("front", 0.0), ("side", 0.3)])
def test_a_stereo_baseline_counts_once(frame, mount_shift):
    info = messages.camera_info_message(camera_at(START, frame))
    info.p[3] = -LENS.fx * 0.3
    second = [(0, "/second/info", info), (0, "/second", messages.image_message(camera_at(START, frame)))]
    topics = Topics((), {"/front": "/front/info", "/second": "/second/info"})
    mounts = {"front": CAMERA_MOUNT, "side": CAMERA_MOUNT @ from_euler((mount_shift, 0, 0))}
    left, right = (
        Run(INFO, tf(0), sent("/front", [0]), second, topics=topics, mounts=mounts, rectified="all")
        .frames[0]
        .cameras
    )
    np.testing.assert_allclose(
        right.ego_from_camera, left.ego_from_camera @ from_euler((0.3, 0, 0)), atol=1e-9
    )
    assert left.name != right.name


def test_strict_sync_needs_every_sensor_and_takes_matched_sets_at_once():
    run = Run(
        INFO, tf(1000), sent("/lidar", range(0, 500, 100)), sent("/front", [0, 100, 400]), sync="strict"
    )
    assert run.stamps == [0, 100, 400]
    run.assembler.add_matched({t: m for _, t, m in sent("/front", [730]) + sent("/lidar", [800])}, 0)
    (frame,) = run.assembler.poll(0)
    assert (frame.stamp_ns, frame.cameras[0].stamp_ns) == (at(800), at(730))


def test_odometry_with_mountings_and_a_raised_base():
    tree = TransformTree()
    for ms in (0, 100):
        message = messages.odometry_message(at(ms), pose_at(at(ms)) @ LIDAR_MOUNT)
        tree.add_odometry(replace(message, child_frame_id="/lidar"), "odom", "base_link")
    rig = Rig(SensorsConfig(base_height=0.3, mountings=("/lidar 1 0 1.5 0 0 0.5",)), tree)
    np.testing.assert_allclose(rig.world_from_ego(at(40))[0], pose_at(at(40)), atol=1e-9)
    np.testing.assert_allclose(rig.ego_from("lidar", at(40)), LIDAR_MOUNT, atol=1e-9)
    with pytest.raises(PoseUnavailable, match=r"0\.010 s earlier"):
        rig.world_from_ego(at(110))


def test_the_footprint_frame_gives_the_ground():
    mounts = {"lidar": LIDAR_MOUNT, "base_footprint": from_euler((0, 0, -0.25))}
    (frame,) = Run(tf(0), sent("/lidar", [0]), mounts=mounts, topics=Topics(("/lidar",))).frames
    assert frame.lidars[0].ego_from_lidar[2, 3] == pytest.approx(2.05)
    assert frame.world_from_ego[2, 3] == pytest.approx(-0.25)


@given(st.lists(st.integers(0, 99), min_size=1, max_size=7), st.data())
def test_a_tree_joins_any_two_frames(parents, data):
    random, tree, root_from = np.random.default_rng(len(parents)), TransformTree(), [np.eye(4)]
    for child, parent in enumerate(parents, 1):
        pose = from_euler(random.normal(size=3), *random.normal(size=3))
        root_from.append(root_from[parent % child] @ pose)
        tree.add_transforms(
            messages.tf_message(START, f"f{parent % child}", {f"f{child}": pose}), static=child % 2
        )
    a, b = (data.draw(st.integers(0, len(parents))) for _ in range(2))
    np.testing.assert_allclose(root_from[a] @ tree.lookup(f"f{a}", f"f{b}", START), root_from[b], atol=1e-9)


@pytest.mark.parametrize("line", ["", "lidar 1 2 3", "lidar 1 2 3 a b c", "lidar 1 2 3 0 0 nan"])
def test_a_malformed_mounting_is_refused(line):
    with pytest.raises(ValidationError, match="frame x y z roll pitch yaw"):
        SensorsConfig(mountings=(line,))


def test_topics_are_chosen_once_for_each_sensor():
    by_type = {
        kinds.CLOUD: "/points /points_filtered /cam/depth/color/points /radar/front /occupancy/voxel_cloud",
        kinds.IMAGE: "/cam/color/image_raw /cam/color/image_rect /cam/depth/image_rect_raw /lonely/image "
        "/stereo/left_image /stereo/right_image",
        kinds.COMPRESSED_IMAGE: "/cam/color/image_raw/compressed /cam/color/image_raw/compressedDepth",
        kinds.CAMERA_INFO: "/cam/color/camera_info /cam/depth/camera_info "
        "/stereo/left_info /stereo/right_info",
    }
    types = {topic: kind for kind, names in by_type.items() for topic in names.split()}
    cameras = {f"/stereo/{side}_image": f"/stereo/{side}_info" for side in ("left", "right")}
    cameras["/cam/color/image_raw/compressed"] = "/cam/color/camera_info"
    assert choose_topics(SensorsConfig(), types) == Topics(("/points",), cameras)
    assert choose_topics(SensorsConfig(lidars=("/other",)), types) == Topics(("/other",))


def test_a_pose_jump_is_doubt_and_not_speed():
    poses = [
        (
            ms,
            "/tf",
            messages.tf_message(
                at(ms), "odom", {"base_link": from_euler((0, 3 * (ms > 450), 0)) @ pose_at(at(ms))}
            ),
        )
        for ms in range(-100, 1000, 50)
    ]
    run = Run(poses, sent("/lidar", range(0, 1000, 100)), topics=Topics(("/lidar",)))
    np.testing.assert_allclose([frame.twist for frame in run.frames], [[10, 0, 0, 0, 0, 0]] * 10, atol=1e-6)
    np.testing.assert_allclose([frame.pose_sigma for frame in run.frames], [0] * 5 + [3] + [0] * 4)


def test_a_cloud_in_the_world_frame_is_refused():
    registered = [(0, "/lidar", messages.lidar_message(lidar_at(START, "odom")))]
    run = Run(tf(100), registered, topics=Topics(("/lidar",)))
    assert not run.frames and "rays have no origin" in run.waiting
