# ruff: noqa: F811
import json
import re
import shutil

import numpy as np
import pytest
from label_sets import GRID, fbocc, result_of, street, write_drive, write_occ3d  # noqa: F401

from fbocc_core.classes import FREE, Label
from fbocc_core.frame import Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.labels.files import header, write_arrays
from fbocc_core.offline.bag import result_bag

TRUTHS = [street(number) for number in range(3)]


def without(label, semantics):
    return np.where(semantics == label, FREE, semantics).astype(np.uint8)


def write_bag(path, grids, grid=GRID):
    with result_bag(path) as write:
        for number, semantics in grids:
            write(Frame("drive", "", 0, np.eye(4)), result_of(semantics, number, grid))
    return path


@pytest.fixture
def score(fbocc, tmp_path):
    def call(*arguments):
        outcome = fbocc("eval", *arguments, "--json", tmp_path / "scores.json", "--overwrite")
        assert outcome.status == 0, outcome.text
        return json.loads((tmp_path / "scores.json").read_text())

    return call


@pytest.fixture
def truth(tmp_path):
    return write_drive(tmp_path / "truth", TRUTHS)


def assert_refused(outcome, cause):
    assert outcome.status == 2 and cause in outcome.text, outcome.text


def test_the_command_gives_the_public_score(score, shared):
    scores = score(shared / "data/occ3d", shared / "reference/metrics/pred", "--mask", "lidar")
    expected = json.loads((shared / "reference/metrics/expected.json").read_text())["voxel"]["lidar"]
    assert scores["miou"] == pytest.approx(expected["miou"], abs=1e-6) and scores["iou"]["truck"] is None
    assert scores["ray_iou"] is None and "No RayIoU" in scores["notes"][0]


def test_the_truth_is_perfect(score, truth):
    for path in (truth, truth / "drive"):
        scores = score(path, path)
        assert scores["miou"] == scores["occupied_iou"] == scores["boundary"]["miou"] == 100
        assert (scores["ray_iou"]["mean"], scores["flicker"], scores["frames"]) == (100, 0, 3)
    assert score(*[truth / "drive/frame9/labels.npz"] * 2, "--no-rays")["ray_iou"] is None


def test_a_wall_that_blinks(score, truth, tmp_path):
    grids = [TRUTHS[0], without(Label.MANMADE, TRUTHS[1]), TRUTHS[2]]
    scores = score(truth, write_drive(tmp_path / "run", grids, weights="mine", hardware="abacus"))
    assert scores["iou"]["manmade"] == pytest.approx(200 / 3) and scores["iou"]["car"] == 100
    assert scores["flicker_occupied"] == pytest.approx(100 * 200 / (78 * 80 + 200))
    assert scores["ray_iou"]["iou"]["@1"]["manmade"] < 80
    assert min(scores["by_frame"], key=lambda name: scores["by_frame"][name]["miou"]) == "drive/frame8"
    assert {"weights": "mine", "hardware": "abacus", "mask": "camera"}.items() <= scores["context"].items()


def test_missing_frames_are_an_error_on_either_side(fbocc, truth, tmp_path):
    short = write_drive(tmp_path / "short", TRUTHS[:2])
    for pair in ((truth, short), (short, truth)):
        assert_refused(fbocc("eval", *pair), f"{short} lacks 1 of the frames to score (drive/frame7)")


def test_bad_input_is_refused(fbocc, truth, tmp_path):
    (tmp_path / "empty").mkdir()
    assert_refused(fbocc("eval", truth, tmp_path / "absent"), "does not exist")
    assert_refused(fbocc("eval", tmp_path / "empty", truth), "holds no")
    assert_refused(fbocc("eval", truth / "drive", truth), "one level")
    assert_refused(fbocc("eval", truth, truth, "--mask", "lidar"), "has no mask_lidar")
    assert_refused(fbocc("eval", truth, truth, "--split", "val"), "annotations.json")
    assert_refused(fbocc("eval", truth, truth, "--report", truth), "--overwrite")
    assert_refused(fbocc("eval", truth, truth, "--compare", truth), "holds no scores")
    assert_refused(fbocc("eval", truth, truth, "--show", "nowhere"), "Names look like drive/frame9")
    other = write_drive(tmp_path / "other", TRUTHS)
    shifted = header(Grid((0, 0, 0), 0.4, GRID.shape), 0, np.eye(4)) | {"semantics": TRUTHS[0]}
    write_arrays(other / "drive/frame8/labels.npz", shifted)
    assert_refused(fbocc("eval", truth, other), "of drive/frame8 are on different grids")
    (other / "drive/frame8/labels.npz").write_bytes(b"")
    assert_refused(fbocc("eval", truth, other), "frame8/labels.npz is not a whole npz")


def test_a_split_of_occ3d_as_downloaded(fbocc, score, tmp_path):
    gts, run = write_occ3d(tmp_path / "occ3d", {"one": 1}, {"two": 2}), tmp_path / "run"
    shutil.copytree(gts / "two", run / "two")
    assert_refused(fbocc("eval", gts, run), "--split")
    assert_refused(fbocc("eval", gts, run, "--split", "train"), "one/token9")
    for path in (gts, gts.parent):
        scores = score(path, run, "--split", "val")
        assert (scores["frames"], scores["ray_iou"]["mean"], scores["flicker"]) == (2, 100, 0)


def test_some_of_a_splits_scenes_are_scored_only_on_request(fbocc, score, tmp_path):
    gts, run = write_occ3d(tmp_path / "occ3d", {"one": 1}, {"two": 2, "three": 1}), tmp_path / "run"
    shutil.copytree(gts / "two", run / "two")
    assert_refused(fbocc("eval", gts, run, "--split", "val"), "--partial")
    assert_refused(fbocc("eval", gts, run, "--split", "train", "--partial"), "one of the sequences")
    scores = score(gts, run, "--split", "val", "--partial", "--no-rays")
    assert (scores["frames"], scores["context"]["split"]) == (2, "val, only 1 of 2 sequences")
    shutil.rmtree(run / "two/token8")
    assert_refused(fbocc("eval", gts, run, "--partial"), "two/token8")


def test_a_bag_scores_as_its_folder_does(fbocc, score, truth, tmp_path):
    grids = [TRUTHS[0], without(Label.CAR, TRUTHS[1]), without(Label.MANMADE, TRUTHS[2])]
    bag = write_bag(tmp_path / "bag", [*enumerate(grids), (7, TRUTHS[0])])
    expected = score(truth, write_drive(tmp_path / "run", grids)) | {"context": None}
    for path in (bag, next(bag.glob("*.mcap"))):
        assert score(truth, path) | {"context": None} == expected
    assert_refused(fbocc("eval", truth, write_bag(tmp_path / "gap", enumerate(grids[:2]))), "drive/frame7")
    assert_refused(fbocc("eval", truth, bag, "--topic", "/other"), "/occupancy/voxels")
    assert_refused(fbocc("eval", write_drive(truth, TRUTHS, "again"), bag), "same stamp")


def test_a_bag_meets_occ3d_through_its_annotations(fbocc, score, tmp_path):
    gts = write_occ3d(tmp_path / "occ3d", {}, {"two": 2})
    bag = write_bag(tmp_path / "bag", [(number, street(number, Grid())) for number in range(2)], Grid())
    for path in (gts, gts / "two"):
        scores = score(path, bag, "--annotations", gts.parent / "annotations.json")
        assert scores["miou"] == scores["ray_iou"]["mean"] == 100
    (gts.parent / "annotations.json").unlink()
    assert_refused(fbocc("eval", gts, bag), "--source")


def test_the_report_compares_and_keeps_text_as_text(fbocc, tmp_path):
    name = "<b>[red]$worst & é"
    truth = write_drive(tmp_path / f"truth {name}", TRUTHS, name)
    run = write_drive(
        tmp_path / f"run {name}", [without(Label.CAR, grid) for grid in TRUTHS], name, weights=name
    )
    assert fbocc("eval", truth, truth, "--mask", "none", "--report", tmp_path / "first").status == 0
    outcome = fbocc("eval", truth, run, "--report", tmp_path / "second", "--compare", tmp_path / "first")
    assert re.search(r"car +0.00 .* 100.00 +-100.00", outcome.text) and name in outcome.text
    page = (tmp_path / "second/index.html").read_text(encoding="utf-8")
    assert name not in page and "&lt;b&gt;[red]$worst &amp; é/frame8" in page
    assert "differs in its mask" in page and '<span class="worse">-100.00</span>' in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"} and "<svg" in page
