import json
import pickle
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import JPEG, assert_same_frames, drive, messages_of, write_bag
from rosbags.highlevel import AnyReader
from typer.testing import CliRunner

from fbocc_core.classes import UNLABELLED, Label
from fbocc_core.cli import app
from fbocc_core.config import Config
from fbocc_core.errors import InputError
from fbocc_core.geometry.poses import transform
from fbocc_core.pipeline import Pipeline
from fbocc_core.sim.drive import DemoSource
from fbocc_core.sources import json_rows
from fbocc_core.sources.conversion import write_bags
from fbocc_core.sources.opening import open_source

POINTS = np.array([[5, 0, -1, 0.5, 0], [0, 0, 0, 0, 0], [10, 1, 0, 0.25, 0]], np.float32)
CAMERA_FROM_LIDAR = np.array([[0, -1, 0, 0], [0, 0, -1, -0.1], [1, 0, 0, -0.3]])
PROJECTION = np.array([[40, 0, 32, 4], [0, 40, 16, 0.2], [0, 0, 1, 0.01]])


def opened(path, split=None):
    return open_source(path, Config(), split)


def convert(*arguments):
    return CliRunner().invoke(app, ["convert", *map(str, arguments)], catch_exceptions=False)


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else bytes(data))


@pytest.fixture
def kitti(tmp_path):
    def line(matrix):
        return " ".join(map(str, np.ravel(matrix)))

    for sequence in ("00", "01"):
        folder = tmp_path / "kitti/sequences" / sequence
        put(folder / "calib.txt", f"\ufeffP2: {line(PROJECTION)}\r\nTr: {line(CAMERA_FROM_LIDAR)}\r\n\r\n")
        put(folder / "times.txt", "0\n0.1\n0.2\n")
        put(folder / "poses.txt", "\n".join(line(np.c_[np.eye(3), [0, 0, n]]) for n in range(3)))
        for n in range(3):
            put(folder / f"velodyne/{n:06}.bin", POINTS[:, :4].tobytes())
            put(folder / f"labels/{n:06}.label", np.array([40, 0, 252 | 7 << 16], "<u4").tobytes())
            put(folder / f"image_2/{n:06}.png", cv2.imencode(".png", np.zeros((32, 64, 3), np.uint8))[1])
    return tmp_path / "kitti"


@pytest.fixture
def nuscenes(tmp_path):
    """Two scenes of two samples, listed backwards, with sweeps and radar whose files are absent."""
    root, still, quarter = tmp_path / "nuscenes", [1, 0, 0, 0], [0.5**0.5, 0, 0, 0.5**0.5]
    kinds = {"LIDAR_TOP": "lidar", "CAM_FRONT": "camera", "RADAR_FRONT": "radar"}
    tables = {name: [] for name in ("sample", "sample_data", "ego_pose", "sample_annotation", "lidarseg")}
    tables["scene"] = [{"token": s, "name": f"scene-{s}", "description": "a }, brace"} for s in "ab"]
    tables["sensor"] = [{"token": c, "channel": c, "modality": kind} for c, kind in kinds.items()]
    intrinsic = {"CAM_FRONT": PROJECTION[:, :3].tolist()}
    tables["calibrated_sensor"] = [
        {
            "token": c,
            "sensor_token": c,
            "translation": [1, 0, 2],
            "rotation": still,
            "camera_intrinsic": intrinsic.get(c, []),
        }
        for c in kinds
    ]
    names = ["noise", "vehicle.bus.rigid", "flat.sidewalk"]
    tables["category"] = [{"token": name, "name": name, "index": n} for n, name in enumerate(names)]
    tables["instance"] = [{"token": "bus", "category_token": names[1]}]
    for sample in ("b1", "b0", "a1", "a0"):
        stamp = 10**15 + int(sample[1]) * 500_000
        tables["sample"].append({"token": sample, "scene_token": sample[0], "timestamp": stamp})
        tables["sample_annotation"].append(
            {
                "sample_token": sample,
                "instance_token": "bus",
                "translation": [0, 9, 1],
                "rotation": quarter,
                "size": [2, 10, 3],
            }
        )
        tables["lidarseg"].append(
            {"sample_data_token": f"{sample}LIDAR_TOPTrue", "filename": "lidarseg/all.bin"}
        )
        for channel, key in [(channel, key) for channel in kinds for key in (True, False)]:
            token, own = f"{sample}{channel}{key}", stamp - 20_000 * (channel == "CAM_FRONT")
            tables["ego_pose"].append(
                {"token": token, "translation": [0, (own - 10**15) / 1e5, 0], "rotation": quarter}
            )
            tables["sample_data"].append(
                {
                    "token": token,
                    "sample_token": sample,
                    "ego_pose_token": token,
                    "calibrated_sensor_token": channel,
                }
                | {
                    "timestamp": own,
                    "is_key_frame": key,
                    "width": 64,
                    "height": 32,
                    "filename": f"samples/{channel}/{token}",
                }
            )
        put(root / f"samples/LIDAR_TOP/{sample}LIDAR_TOPTrue", POINTS.tobytes())
        put(root / f"samples/CAM_FRONT/{sample}CAM_FRONTTrue", JPEG.data)
    put(root / "lidarseg/all.bin", [2, 1, 0])
    for name, table in tables.items():
        put(root / "v1.0-mini" / f"{name}.json", json.dumps(table, indent=0))
    return root


def test_kitti_frames(kitti):
    assert opened(kitti).sequences == opened(kitti / "sequences").sequences == ["00", "01"]
    frame = next(opened(kitti / "sequences/01").frames("01", 2))
    (lidar,), (camera,) = frame.lidars, frame.cameras
    assert (frame.name, frame.stamp_ns) == ("000002", 200_000_000)
    assert lidar.labels.tolist() == [Label.DRIVEABLE_SURFACE, Label.CAR]
    np.testing.assert_allclose(
        transform(frame.world_from_ego @ lidar.ego_from_lidar, lidar.points)[0], [7, 0, 0.73], atol=1e-6
    )
    np.testing.assert_allclose(frame.twist, [10, 0, 0, 0, 0, 0], atol=1e-9)
    expected = PROJECTION @ np.r_[CAMERA_FROM_LIDAR @ [10, 1, 0, 1], 1]
    in_camera = transform(np.linalg.inv(camera.ego_from_camera) @ lidar.ego_from_lidar, lidar.points)
    np.testing.assert_allclose(camera.lens.project(in_camera)[0][1], expected[:2] / expected[2], atol=1e-4)


def test_kitti_poses_in_either_place(kitti, caplog):
    expected = list(opened(kitti).frames("00"))
    (kitti / "poses").mkdir()
    (kitti / "sequences/00/poses.txt").rename(kitti / "poses/00.txt")
    (kitti / "sequences/01/poses.txt").unlink()
    assert_same_frames(list(opened(kitti)), expected)
    assert "no poses: 01" in caplog.text
    with pytest.raises(InputError, match="has no poses"):
        opened(kitti / "sequences/01")


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("calib.txt", "P2: 1", "no valid line 'Tr:'"),
        ("poses.txt", "1 2 x", "12 numbers"),
        ("times.txt", "0", "1 lines"),
        ("times.txt", "0 0.0\n1 0.1\n2 0.2", "1 numbers"),
    ],
)
def test_bad_kitti_files_are_named(kitti, file, text, cause):
    put(kitti / "sequences/00" / file, text)
    with pytest.raises(InputError, match=cause):
        opened(kitti)


@pytest.mark.parametrize("content", ["short", ""])
def test_a_damaged_file_costs_one_sensor_of_one_frame(kitti, caplog, content):
    put(kitti / "sequences/00/velodyne/000001.bin", content)
    (kitti / "sequences/00/image_2/000002.png").unlink()
    assert [(len(f.lidars), len(f.cameras)) for f in opened(kitti).frames("00")] == [(1, 1), (0, 1), (1, 0)]
    assert "000001.bin is cut short" in caplog.text and "000002.png" in caplog.text


def test_nuscenes_frames(nuscenes, caplog):
    source = pickle.loads(pickle.dumps(opened(nuscenes)))
    assert source.sequences == ["scene-a", "scene-b"] and source.frame_names("scene-b") == ["b0", "b1"]
    (frame,) = source.frames("scene-b", 1)
    (lidar,), (camera,), (box,) = frame.lidars, frame.cameras, frame.boxes
    assert lidar.labels.tolist() == [Label.SIDEWALK, UNLABELLED]
    assert frame.stamp_ns == lidar.stamp_ns == camera.stamp_ns + 20_000_000
    assert (frame.world_from_ego[1, 3], camera.world_from_ego[1, 3]) == (5.0, 4.8)
    assert (box.track, box.label, box.size) == ("bus", Label.BUS, (10, 2, 3))
    np.testing.assert_allclose(box.ego_from_box[:3], np.c_[np.eye(3), [4, 0, 1]], atol=1e-9)
    assert not caplog.text


def test_nuscenes_split(nuscenes):
    with pytest.raises(InputError, match=r"annotations\.json"):
        opened(nuscenes, "val")
    row = {"timestamp": "or a token", "ego_pose": {"translation": [0, 0, 0], "rotation": [1, 0, 0, 0]}}
    infos = {f"scene-{s}": {f"{s}{n}": row for n in (0, 1)} for s in "ab"}
    put(
        nuscenes / "annotations.json",
        json.dumps({"train_split": ["scene-a"], "val_split": ["scene-b"], "scene_infos": infos}),
    )
    assert opened(nuscenes, "val").sequences == opened(nuscenes / "v1.0-mini", "val").sequences == ["scene-b"]


def test_training_on_both_of_occ3ds_splits_is_pointed_out(nuscenes, tmp_path, caplog):
    put(tmp_path / "occ3d/annotations.json", "{}")
    arguments = ["train", nuscenes, "--labels", tmp_path / "occ3d", "--out", tmp_path / "out"]
    with pytest.raises(InputError, match="have no labels"):
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert "validation scenes are trained on too" in caplog.text


def test_folders_left_from_unpacking_nuscenes_are_not_taken_for_tables(nuscenes):
    put(nuscenes / "v1.0-trainval01_blobs/LICENSE", "text")
    assert opened(nuscenes).frame_count() == 4


def test_lidarseg_under_the_plain_category_table_is_not_used(nuscenes, caplog):
    table = nuscenes / "v1.0-mini/category.json"
    put(table, table.read_text().replace('"index"', '"other"'))
    assert next(iter(opened(nuscenes))).lidars[0].labels is None and "not lidarseg's own" in caplog.text


def test_boxes_that_are_not_wanted_are_not_read(nuscenes):
    expected = list(opened(nuscenes))
    put(nuscenes / "v1.0-mini/sample_annotation.json", "damaged")
    frames = list(open_source(nuscenes, Config(), boxes=False))
    assert_same_frames(frames, expected)
    assert frames[0].boxes is None


def test_partial_and_damaged_nuscenes_downloads(nuscenes, caplog):
    shutil.rmtree(nuscenes / "samples/LIDAR_TOP")
    for path in nuscenes.glob("samples/CAM_FRONT/a*"):
        path.unlink()
    assert [(frame.name, len(frame.cameras), frame.lidars) for frame in opened(nuscenes)] == [
        ("b0", 1, ()),
        ("b1", 1, ()),
    ]
    assert len(caplog.records) == 1 and "1 of 2 scenes" in caplog.text
    table = nuscenes / "v1.0-mini/sample_annotation.json"
    put(table, table.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"sample_annotation\.json is cut short"):
        opened(nuscenes)


@given(
    st.lists(st.fixed_dictionaries({"text": st.text('}{],"\\é', max_size=5)}), max_size=20),
    st.integers(9, 80),
)
def test_tables_read_alike_in_pieces_of_any_size(tmp_path_factory, table, piece):
    put(path := tmp_path_factory.getbasetemp() / "table.json", json.dumps(table, ensure_ascii=False))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "_PIECE_BYTES", piece)
        patch.setattr(json_rows, "_MAX_ROW_BYTES", 10**6)
        assert list(json_rows.rows(path)) == table


def test_other_paths_are_refused(tmp_path):
    put(tmp_path / "notes/a.txt", "hello")
    for name, cause in (("nothing", "does not exist"), ("notes", "holds a.txt"), ("notes/a.txt", "no bag")):
        with pytest.raises(InputError, match=cause):
            opened(tmp_path / name)


def test_convert_writes_a_bag_for_each_drive_that_rosbags_reads(kitti, tmp_path):
    assert "6 frames" in convert(kitti, "--out", tmp_path / "out").output
    assert opened(tmp_path / "out").sequences == ["00", "01"]
    assert_same_frames(list(opened(tmp_path / "out")), list(opened(kitti)))
    with AnyReader([tmp_path / "out/00"]) as bag:
        counts = {topic: info.msgcount for topic, info in bag.topics.items()}
        assert all(bag.deserialize(data, connection.msgtype) for connection, _, data in bag.messages())
    each_frame = ("/tf", "/odom", "/velodyne/points", "/image_2/camera_info", "/image_2/image_raw/compressed")
    assert counts == {"/tf_static": 1} | dict.fromkeys(each_frame, 3)


def test_convert_loses_nothing(tmp_path):
    bag, out = write_bag(tmp_path / "bag", messages_of(drive(3))), tmp_path / "out"
    write_bags(drive(2), out, folder_each=False)

    def interrupted():
        yield from drive(5)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_bags(interrupted(), out, folder_each=False)
    with pytest.raises(InputError, match="--overwrite"):
        convert(bag, "--out", out)
    with pytest.raises(InputError, match="could be lost"):
        convert(bag / "bag.mcap", "--out", bag, "--overwrite")
    assert len(list(opened(out))) == 2 and sorted(path.name for path in tmp_path.iterdir()) == ["bag", "out"]
    convert(bag, "--out", out, "--overwrite")
    assert len(list(opened(out))) == 3
    for name in ("notes.txt", "another.mcap"):
        put(tmp_path / name / name, "mine")
        with pytest.raises(InputError, match=name):
            convert(bag, "--out", tmp_path / name, "--overwrite")


def test_a_simulated_drive_survives_as_a_bag(tmp_path):
    frames = list(DemoSource(2))
    write_bags(frames, tmp_path / "bag", folder_each=False)
    by_name = [
        type(f)(**vars(f) | {"cameras": tuple(sorted(f.cameras, key=lambda c: c.name))}) for f in frames
    ]
    assert_same_frames(list(opened(tmp_path / "bag")), by_name)


def test_the_real_nuscenes_scene_as_a_bag_gives_the_same_frames_and_grids(shared, tmp_path):
    convert(shared / "data/nuscenes", "--out", tmp_path / "bag")
    folder, bag = list(opened(shared / "data/nuscenes")), list(opened(tmp_path / "bag"))
    assert len(folder) == 41 and all(len(frame.cameras) == 6 for frame in folder)
    assert_same_frames(bag, folder)
    assert bag[0].twist is folder[0].twist is None
    np.testing.assert_allclose([f.twist for f in bag[1:]], [f.twist for f in folder[1:]], atol=1e-9)
    pipelines = Pipeline(), Pipeline()
    for pair in zip(folder, bag, strict=True):
        one, other = (pipeline.step(frame) for pipeline, frame in zip(pipelines, pair, strict=True))
        np.testing.assert_array_equal(one.voxels.state, other.voxels.state)
        np.testing.assert_array_equal(one.costmap.cost, other.costmap.cost)


def test_real_semantickitti_has_its_road_on_the_ground(shared):
    source = opened(shared / "data/semantickitti")
    assert source.frame_count() == 30
    for sequence in source.sequences:
        first, *_, last = source.frames(sequence)
        (lidar,) = last.lidars
        road = transform(lidar.ego_from_lidar, lidar.points[lidar.labels == Label.DRIVEABLE_SURFACE])
        assert abs(np.median(road[:, 2])) < 0.15 and last.world_from_ego[0, 3] > 5
        np.testing.assert_allclose(first.world_from_ego, np.eye(4), atol=1e-9)
