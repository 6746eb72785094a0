# ruff: noqa: F811
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from label_sets import fbocc  # noqa: F401
from rosbags.rosbag2 import Reader

from fbocc_core.classes import FREE
from fbocc_core.config import Config
from fbocc_core.config.loading import load_config
from fbocc_core.errors import InputError
from fbocc_core.geometry.poses import from_euler
from fbocc_core.labels.files import read_labels, write_arrays
from fbocc_core.offline import runner
from fbocc_core.pipeline import Pipeline
from fbocc_core.sources.opening import open_source


def write_kitti(folder: Path, frames: int) -> Path:
    """A drive over flat ground towards a wall."""
    (folder / "velodyne").mkdir(parents=True)
    ground = np.mgrid[-10:10:0.3, -10:10:0.3, -1.73:-1:1].reshape(3, -1).T
    wall = np.mgrid[11:12:1, -4:4:0.2, -1.7:0.5:0.2].reshape(3, -1).T
    for number in range(frames):
        points = np.vstack([ground, wall - (0.01 * number, 0, 0)])
        np.c_[points, np.zeros(len(points))].astype(np.float32).tofile(folder / f"velodyne/{number:06}.bin")
    np.savetxt(folder / "poses.txt", [from_euler((0.01 * n, 0, 0))[:3].ravel() for n in range(frames)])
    np.savetxt(folder / "times.txt", 0.1 * np.arange(frames))
    (folder / "calib.txt").write_text("Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n")
    return folder


@pytest.fixture
def drive(tmp_path):
    return write_kitti(tmp_path / "my drive", 4)


@pytest.fixture
def options(tmp_path):
    (tmp_path / "small.yaml").write_text("grid: {range: 12.8}")
    return ["--out", tmp_path / "out", "--weights", "none", "--config", tmp_path / "small.yaml"]


def written(folder):
    return sorted(path.parent.name for path in folder.rglob("labels.npz"))


def pictures(video):
    with av.open(str(video)) as container:
        return [frame.time for frame in container.decode(video=0)]


def test_files_bag_and_video_hold_what_the_pipeline_gave(fbocc, drive, options, tmp_path):
    out, bag, video = tmp_path / "out", tmp_path / "bag", tmp_path / "out/é: film.mp4"
    assert fbocc("run", drive, *options, "--bag", bag, "--video", video).status == 0
    config = load_config(tmp_path / "small.yaml")
    pipeline = Pipeline(config)
    for frame in open_source(drive, config):
        result, path = pipeline.step(frame), out / frame.sequence / frame.name / "labels.npz"
        labels = read_labels(path)
        assert (labels.semantics != FREE).any() and np.array_equal(labels.state, result.voxels.state)
        assert np.array_equal(np.load(path)["costmap"], result.costmap.cost)
        assert labels.provenance["weights"] == "none" and np.allclose(labels.lidar_position, (0, 0, 1.73))
    assert pictures(video) == pytest.approx([0, 0.1, 0.2, 0.3], abs=0.002)
    with Reader(bag) as reader:
        assert reader.topics["/occupancy/costmap"].msgcount == reader.topics["/tf"].msgcount == 4
    scoring = ["--mask", "none", "--source", drive, "--json", tmp_path / "scores.json"]
    assert fbocc("eval", out, bag, *scoring).status == 0
    assert json.loads((tmp_path / "scores.json").read_text())["ray_iou"]["mean"] == 100


def test_hidden_sensors_keep_the_frames_and_the_lidars_position(fbocc, drive, options, tmp_path):
    outcome = fbocc("run", drive, *options, "--sensors", "cameras")
    assert "4 of them degraded" in outcome.text
    labels = read_labels(next((tmp_path / "out").rglob("labels.npz")))
    assert (labels.semantics == FREE).all() and labels.lidar_position is not None


def test_overwrite_removes_earlier_results_and_nothing_else(fbocc, drive, options, tmp_path):
    out = tmp_path / "out"
    assert fbocc("run", drive, *options).status == 0
    notes = next(out.rglob("labels.npz")).with_name("notes.txt")
    notes.write_text("mine")
    assert "--overwrite" in fbocc("run", drive, *options).text
    assert fbocc("run", tmp_path / "absent", *options, "--overwrite").status == 2
    assert len(written(out)) == 4
    assert fbocc("run", write_kitti(tmp_path / "short", 2), *options, "--overwrite").status == 0
    assert len(written(out)) == 2 and notes.read_text() == "mine"


def test_overwrite_keeps_labels_and_recordings(fbocc, drive, options, tmp_path):
    assert fbocc("convert", drive, "--out", tmp_path / "recording").status == 0
    outcome = fbocc("run", drive, *options, "--overwrite", "--bag", tmp_path / "recording")
    assert outcome.status == 2 and "so it is kept" in outcome.text
    write_arrays(tmp_path / "out/scene/token/labels.npz", {"semantics": np.zeros((200, 200, 16), np.uint8)})
    outcome = fbocc("run", drive, *options, "--overwrite")
    assert outcome.status == 2 and "so it is kept" in outcome.text and written(tmp_path / "out") == ["token"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--video", "film.avi"], ".mp4"),
        (["--weights", "other.safetensors"], "ensemble"),
        (["--device", "abacus"], "model.device"),
        (["--bag", "out"], "folder of its own"),
    ],
)
def test_bad_options_write_nothing(fbocc, drive, options, tmp_path, monkeypatch, more, cause):
    monkeypatch.chdir(tmp_path)
    outcome = fbocc("run", drive, *options, *more)
    assert outcome.status == 2 and cause in outcome.text and not (tmp_path / "out").exists()


def test_a_frame_that_raises_costs_that_frame_only(fbocc, drive, options, tmp_path, monkeypatch, caplog):
    source = open_source(drive, Config())
    names, frames, step = source.frame_names(source.sequences[0]), type(source).frames, Pipeline.measure

    def one_unreadable(self, sequence, start=0):
        for frame in frames(self, sequence, start):
            if frame.name == names[1]:
                raise OSError("bad sector")
            yield frame

    monkeypatch.setattr(type(source), "frames", one_unreadable)
    monkeypatch.setattr(
        Pipeline, "measure", lambda self, f, **how: 1 / 0 if f.name == names[2] else step(self, f, **how)
    )
    outcome = fbocc("run", drive, *options)
    assert outcome.status == 1 and "2 of 4 frames were lost" in outcome.text
    assert written(tmp_path / "out") == [names[0], names[3]]
    assert f"{names[1]}: bad sector" in caplog.text and f"{names[2]}: ZeroDivisionError" in caplog.text


def test_a_recording_that_never_works_is_refused_early():
    frames = iter([runner.Lost("frame", InputError("no mounting"))] * 1000)
    with pytest.raises(InputError, match="no mounting"):
        runner.run(frames, Pipeline(), [])
    assert len(list(frames)) == 1000 - runner.HOPELESS_AFTER - runner.OVERLAP


def test_an_output_that_trips_over_one_frame_goes_on(drive):
    frames, names = list(open_source(drive, Config())), []
    outputs = [lambda frame, _: 1 / (frame is not frames[1]), lambda frame, _: names.append(frame.name)]
    tally = runner.run(frames, Pipeline(), outputs)
    assert (tally.done, tally.lost, len(names)) == (3, 1, 4)


def test_a_disk_that_fails_ends_the_run(fbocc, drive, options, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / open_source(drive, Config()).sequences[0]).write_text("in the way")
    outcome = fbocc("run", drive, *options, "--overwrite", "--video", tmp_path / "film.mp4")
    assert outcome.status == 2 and not list(tmp_path.glob("*film*"))


def test_ctrl_c_in_a_kernel_is_not_taken_for_a_bad_frame(drive, monkeypatch):
    def kernel(*_, **__):
        try:
            raise KeyboardInterrupt
        finally:
            raise SystemError("returned a result with an exception set")

    monkeypatch.setattr(Pipeline, "measure", kernel)
    with pytest.raises(KeyboardInterrupt):
        runner.run(open_source(drive, Config()), Pipeline(), [])


def test_ctrl_c_leaves_only_whole_files(options, tmp_path):
    out, video, bag = tmp_path / "out", tmp_path / "film.mp4", tmp_path / "bag"
    arguments = ["run", write_kitti(tmp_path / "long", 300), *options, "--video", video, "--bag", bag]
    # A test run in the background starts with SIGINT ignored.
    script = "import signal as s, fbocc_core.cli as c; s.signal(s.SIGINT, s.default_int_handler); c.main()"
    with subprocess.Popen([sys.executable, "-c", script, *arguments], stderr=subprocess.PIPE) as process:
        while len(written(out)) < 2 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 130
    grids = [read_labels(path) for path in out.rglob("labels.npz")]
    assert 2 <= len(grids) == len(pictures(video)) < 300 and not list(tmp_path.rglob(".*"))


def test_a_split_of_nuscenes(fbocc, shared, options, tmp_path):
    tokens = open_source(shared / "data/nuscenes", Config()).frame_names("scene-0916")
    table = {"train_split": [], "val_split": ["scene-0916"], "scene_infos": {"scene-0916": {}}}
    (tmp_path / "annotations.json").write_text(json.dumps(table))
    arguments = ["run", shared / "data/nuscenes", *options, "--annotations", tmp_path / "annotations.json"]
    assert fbocc(*arguments, "--split", "train").status == 2
    assert fbocc(*arguments, "--split", "val").status == 0
    assert written(tmp_path / "out/scene-0916") == sorted(tokens)


def test_the_demo_runs_twice_without_overwriting(fbocc, tmp_path, monkeypatch):
    pytest.importorskip("embreex")
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert fbocc("demo", "--frames", 1, "--weights", "none").status == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "demo-2.mp4",
        "demo-2.png",
        "demo.mp4",
        "demo.png",
    ]
    assert len(pictures("demo.mp4")) == 1 and cv2.imread("demo.png").std() > 20
    assert "--overwrite" in fbocc("demo", "--out", "demo.mp4").text
