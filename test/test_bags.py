import pickle
import shutil
import sqlite3
import struct
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest
from recordings import MS, START, assert_same_frames, drive, messages_of, pose_at, write_bag, write_ros1_bag

from fbocc_core.config import Config
from fbocc_core.errors import InputError
from fbocc_core.frame import LOST_POSE_SIGMA
from fbocc_core.pipeline import Pipeline
from fbocc_core.sources import messages
from fbocc_core.sources.bags import mcap
from fbocc_core.sources.opening import open_source

FRAMES = drive(12, points=400)
FORMS = {
    "mcap": lambda path, sent: next(write_bag(path, sent).glob("*.mcap")),
    "mcap zstd": lambda path, sent: next(write_bag(path, sent, compression="STORAGE").glob("*.mcap")),
    "db3": lambda path, sent: next(write_bag(path, sent, "SQLITE3").glob("*.db3")),
    "db3, each message zstd": lambda path, sent: write_bag(path, sent, "SQLITE3", "MESSAGE"),
    "db3, whole file zstd": lambda path, sent: write_bag(path, sent, "SQLITE3", "FILE"),
    "ros1": lambda path, sent: write_ros1_bag(path.with_suffix(".bag"), sent),
    "ros1 lz4": lambda path, sent: write_ros1_bag(path.with_suffix(".bag"), sent, "LZ4"),
    "ros1 bz2": lambda path, sent: write_ros1_bag(path.with_suffix(".bag"), sent, "BZ2"),
}


def source_of(path, **settings):
    return open_source(path, Config(sensors=settings))


def read(tmp_path, sent, **settings):
    return list(source_of(write_bag(tmp_path / f"bag{len(list(tmp_path.iterdir()))}", sent), **settings))


def without(*topics, frames=FRAMES, when=lambda ms: True):
    return [o for o in messages_of(frames) if not (o.topic in topics and when((o.stamp_ns - START) // MS))]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_frames(tmp_path, form, caplog):
    (tmp_path / "plain").mkdir()
    inside = FORMS[form](tmp_path / "plain/bag", messages_of(FRAMES)).relative_to(tmp_path / "plain")
    source = source_of((tmp_path / "plain").rename(tmp_path / "поездка 1 #?%") / inside)
    assert_same_frames(list(pickle.loads(pickle.dumps(source))), FRAMES)
    assert source.frame_count() == 12 and not caplog.text


@pytest.mark.parametrize("form", ["mcap", "db3", "ros1"])
def test_split_bags_are_one_drive_even_if_the_last_file_is_empty(tmp_path, form, caplog):
    sent, folder = messages_of(FRAMES), tmp_path / "split"
    folder.mkdir()
    for number, part in ((9, sent[:41]), (10, sent[41:])):
        file = FORMS[form](tmp_path / f"part_{number}", part)
        file.rename(folder / file.name)
    (folder / f"part_99{file.suffix}").touch()
    assert_same_frames(list(source_of(folder)), FRAMES)
    assert "is empty" in caplog.text


@pytest.mark.parametrize("form", ["mcap", "mcap zstd", "db3", "ros1", "ros1 lz4"])
def test_a_truncated_bag_gives_what_it_holds_and_says_so(tmp_path, form, caplog):
    frames = drive(20, points=4000)
    path = FORMS[form](tmp_path / "bag", messages_of(frames))
    data = path.read_bytes()
    for share in (0.4, 0.7, 0.9999):
        path.write_bytes(data[: int(share * len(data))])
        caplog.clear()
        scans = [frame for frame in source_of(path) if frame.lidars]
        assert len(scans) >= 20 * share - 3 and "truncated" in caplog.text
        assert_same_frames(scans, frames[: len(scans)])


@pytest.mark.parametrize("form", ["mcap", "mcap zstd", "db3", "ros1", "ros1 lz4"])
def test_damage_anywhere_raises_nothing_but_input_errors(tmp_path, form):
    path = FORMS[form](tmp_path / "bag", messages_of(drive(3, points=5)))
    data, random, counts = path.read_bytes(), np.random.default_rng(0), []
    for trial in range(60):
        position = int(random.choice(np.flatnonzero(np.frombuffer(data, np.uint8) != 32)))
        path.write_bytes(data[:position] + (random.bytes(6) + data[position + 6 :] if trial % 3 else b""))
        with suppress(InputError):
            counts.append(len(list(source_of(path))))
    assert 3 in counts


def test_any_start_gives_the_tail_of_the_whole(tmp_path):
    frames = drive(90)
    frames[20:] = [
        replace(f, cameras=(replace(f.cameras[0], lens=replace(f.cameras[0].lens, fx=9.0)),))
        for f in frames[20:]
    ]
    sent = without("/front/camera_info", frames=frames, when=lambda ms: ms not in (-20, 1980))
    source = source_of(write_bag(tmp_path / "bag", sent))
    whole = list(source)
    assert source.frame_names("bag") == [frame.name for frame in whole]
    source = pickle.loads(pickle.dumps(source))
    for start in (1, 30, 70, 89):
        tail = list(source.frames("bag", start))
        assert_same_frames(tail, frames[start:])
        np.testing.assert_array_equal(tail[0].twist, whole[start].twist)
    assert not list(source.frames("bag", 90))


def test_odometry_serves_without_tf(tmp_path):
    assert_same_frames(read(tmp_path, without("/tf")), FRAMES)
    lidar_only = [replace(frame, cameras=()) for frame in FRAMES]
    settings = {"lidars": ["lidar/points"], "mountings": ["lidar 1 0 1.8 0 0 0.5"]}
    assert_same_frames(read(tmp_path, without("/tf", "/tf_static"), **settings), lidar_only)


def test_frames_with_other_names_are_found(tmp_path):
    sent, names = without("/odom"), {"odom": "robot/odom", "base_link": "robot/base_link"}
    for transform in (t for o in sent if o.topic.startswith("/tf") for t in o.message.transforms):
        transform.header.frame_id = names[transform.header.frame_id]
        transform.child_frame_id = names.get(transform.child_frame_id, transform.child_frame_id)
    assert_same_frames(read(tmp_path, sent), FRAMES)


def test_mountings_and_camera_info_that_come_once_and_late_serve_from_the_start(tmp_path):
    frames = drive(50)
    sent = without("/front/camera_info", frames=frames, when=lambda ms: ms != 4480)
    static = sent.pop(0)
    assert_same_frames(read(tmp_path, [*sent, static._replace(stamp_ns=START + 4500 * MS)]), frames)
    # Some robots put their mountings on /tf, and seldom.
    assert_same_frames(read(tmp_path, [static._replace(topic="/tf"), *sent]), frames)


def test_scans_just_outside_the_poses_get_extrapolated_ones(tmp_path):
    frames = read(tmp_path, without("/tf", "/odom", when=lambda ms: not 50 < ms < 1050))
    assert_same_frames(frames, FRAMES)
    assert not any(frame.pose_sigma for frame in frames)


def test_a_dead_pose_source_or_camera_does_not_end_the_run(tmp_path, caplog):
    whole = drive(60)
    frames = read(tmp_path, without("/tf", "/odom", frames=whole, when=lambda ms: 1000 < ms < 4000))
    assert [frame.stamp_ns for frame in frames] == [frame.stamp_ns for frame in whole]
    assert (
        all(frame.pose_sigma == LOST_POSE_SIGMA for frame in frames[13:38])
        and "pose source was dead" in caplog.text
    )
    for frame in frames:
        assert frame.pose_sigma or np.allclose(frame.world_from_ego, pose_at(frame.stamp_ns))
    assert frames[-1].pose_sigma == 0
    frames = read(tmp_path, without("/front/image_raw/compressed", frames=whole, when=lambda ms: ms > 950))
    assert [len(frame.cameras) for frame in frames] == [1] * 10 + [0] * 50
    assert "missing from 50 of 60 frames" in caplog.text


def test_stamps_that_start_again_give_frames_with_new_names(tmp_path):
    lap = messages_of(drive(40))
    source = source_of(
        write_bag(
            tmp_path / "bag", [o._replace(stamp_ns=o.stamp_ns + n * 4000 * MS) for n in range(3) for o in lap]
        )
    )
    assert_same_frames(list(source), drive(40) * 3)
    names = source.frame_names("bag")
    assert len(set(names)) == 120
    for start in range(70, 120, 3):
        assert next(source.frames("bag", start)).name == names[start]


def test_twins_depth_and_maps_are_not_more_sensors(tmp_path):
    sent = messages_of(FRAMES)
    for frame in FRAMES:
        head, points = messages.header(frame.stamp_ns, "front"), frame.lidars[0]
        for topic, encoding, size in (("/front/image_raw", "rgb8", 3), ("/front/range", "32FC1", 4)):
            image = messages.make(
                "sensor_msgs/msg/Image", head, 32, 64, encoding, 0, 64 * size, np.zeros(2048 * size, np.uint8)
            )
            sent.append(messages.Outgoing(topic, frame.stamp_ns, image))
        sent.append(
            messages.Outgoing(
                "/slam/cloud", frame.stamp_ns, messages.lidar_message(replace(points, name="map"))
            )
        )
    assert_same_frames(read(tmp_path, sent), FRAMES)


@pytest.mark.parametrize(
    ("missing", "settings", "cause"),
    [
        (["/tf_static"], {}, "no mounting for 'lidar'"),
        (["/tf", "/odom"], {}, "no poses"),
        (["/lidar/points", "/front/camera_info"], {}, "no CameraInfo"),
        ([], {"lidars": ["/typo"]}, "only on: /lidar/points"),
        ([], {"odometry": "/typo"}, "only on: /odom"),
        ([], {"clock_offsets": ["/lidar/points 1000"]}, "another clock"),
    ],
)
def test_what_is_missing_is_named(tmp_path, missing, settings, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, without(*missing), **settings)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cdr_pointcloud2_cloudini/dds_message.bin", "one serialised message"),
        ("nebula_vlp16_packets_db3", "undecoded lidar packets"),
        ("ouster_os1_ros1_mcap", "no poses"),
        ("raspicam_ros1", "no poses"),
        ("rosbag2_mcap_rerun", "no poses"),
        ("rosbag2_own/mcap/wbag", "std_msgs/msg/String"),
        ("rosbag2_own/sqlite3/wbag", "std_msgs/msg/String"),
        ("spot_cameras_ros1/raw.bag", "no CameraInfo"),
        ("spot_cameras_ros1/compressedDepth.bag", "depth, not pictures"),
    ],
)
def test_real_bags_are_refused_with_the_real_cause(shared, name, cause):
    with pytest.raises(InputError, match=cause):
        source_of(shared / "data/bags" / name)


def test_real_bags_decode_once_the_vehicle_is_said_to_stand_still(shared):
    bags = shared / "data/bags"
    frames = list(source_of(bags / "ouster_os1_ros1_mcap", odom_frame="os1_sensor", base_frame="os1_sensor"))
    (lidar,) = frames[0].lidars
    assert (
        len(frames) == 2 and 0.3 < len(lidar.points) / (64 * 2048) < 0.4 and 0.09 < np.ptp(lidar.times) < 0.11
    )
    (frame,) = source_of(bags / "raspicam_ros1", odom_frame="base_link", mountings=["raspicam 0 0 1 0 0 0"])
    assert frame.cameras[0].lens.width == 1280 and frame.cameras[0].image.rgb(64, 48).std() > 10
    (frame,) = source_of(bags / "rosbag2_mcap_rerun", odom_frame="base_link")
    assert len(frame.cameras) == len(frame.lidars) == 1


def test_every_scan_yields_a_frame_from_any_start_however_scarce_the_transforms(tmp_path):
    whole = drive(450, points=3)
    static, *sent = without("/tf", "/odom", frames=whole, when=lambda ms: not 35_000 < ms < 37_000)
    sent = [static._replace(topic="/tf"), *(o for o in sent if o.topic != "/odom")]
    source = source_of(write_bag(tmp_path / "bag", sent))
    assert [int(name) for name in source.frame_names("bag")] == [frame.stamp_ns for frame in whole]
    assert_same_frames([next(source.frames("bag", 360))], [whole[360]])
    for start in (100, 440):
        frame = next(source.frames("bag", start))
        assert (frame.stamp_ns, frame.pose_sigma) == (whole[start].stamp_ns, LOST_POSE_SIGMA)


def test_scans_without_a_pose_leave_no_trace_in_later_grids(tmp_path):
    frames = read(tmp_path, without("/tf", "/odom", frames=drive(20), when=lambda ms: ms > 500))
    pipeline = Pipeline()
    *_, last = map(pipeline.step, frames)
    np.testing.assert_array_equal(last.voxels.state, Pipeline().step(frames[-1]).voxels.state)


@pytest.mark.parametrize("form", ["ros1", "ros1 bz2"])
def test_a_killed_ros1_recorder_leaves_a_chunk_of_length_zero(tmp_path, form, caplog):
    data = bytearray(FORMS[form](tmp_path / "bag", messages_of(FRAMES)).read_bytes())
    header = data.rindex(b"\x04\0\0\0op=\x05")
    at = header + int.from_bytes(data[header - 4 : header], "little")
    length, data[at : at + 4] = int.from_bytes(data[at : at + 4], "little"), bytes(4)
    (tmp_path / "killed.bag.active").write_bytes(data[: at + 4 + length])
    assert_same_frames(list(source_of(tmp_path / "killed.bag.active")), FRAMES)
    assert "truncated" in caplog.text


def test_a_killed_ros2_recorder_leaves_messages_in_the_journal(tmp_path):
    path = FORMS["db3"](tmp_path / "bag", messages_of(FRAMES))
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(
            "CREATE TEMP TABLE kept AS SELECT * FROM messages; DELETE FROM messages;"
            "PRAGMA journal_mode = WAL; INSERT INTO messages SELECT * FROM kept;"
        )
        shutil.copytree(path.parent, tmp_path / "killed")
    assert_same_frames(list(source_of(tmp_path / "killed")), FRAMES)


def test_an_mcap_without_chunks_as_from_the_fastwrite_preset(tmp_path, caplog):
    path = write_bag(tmp_path / "bag", messages_of(drive())) / "bag.mcap"
    chunk, data_end, indexes_and_footer = 6, 15, (2, 7, 8, 14)
    data, rewritten = memoryview(path.read_bytes()), bytearray(mcap.MAGIC)
    for opcode, body in mcap._split(data[8:]):
        if opcode == chunk:
            rewritten += body[40:]  # its records, which are not compressed
        elif opcode not in indexes_and_footer:
            rewritten += struct.pack("<BQ", opcode, len(body)) + body
        if opcode == data_end:
            summary = len(rewritten)
    path.write_bytes(rewritten + struct.pack("<B3QI", 2, 20, summary, 0, 0) + mcap.MAGIC)
    assert_same_frames(list(open_source(path, Config())), drive())
    assert not caplog.text
