"""The calibration check, on simulated drives whose truth is exact and on the real sets."""

import json
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
import recordings as made
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from fbocc_core.calibration.checker import Checker
from fbocc_core.calibration.estimate import Estimate
from fbocc_core.calibration.verdict import judge
from fbocc_core.cli import app
from fbocc_core.config import Config
from fbocc_core.errors import InputError
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import rigid
from fbocc_core.mapping.prepare import prepare
from fbocc_core.sensors.images import ArrayImage
from fbocc_core.sim.camera import ring_of_cameras
from fbocc_core.sim.drive import Drive, random_plan
from fbocc_core.sim.lidar import random_lidar
from fbocc_core.sim.styles import STYLES
from fbocc_core.sources.conversion import write_bags
from fbocc_core.sources.opening import open_source

PINHOLE = Lens(448, 252, 300, 300, 220.0, 128.0, distortion=(-0.1, 0.02, 0, 0, 0))
FISHEYE = Lens(448, 252, 190, 190, 224.0, 125.0, "equidistant", (0.01, 0, 0, 0))


@cache
def drive():
    front, rear = ring_of_cameras(2, PINHOLE)
    cameras = [replace(front, delay_ns=-30_000_000), replace(rear, lens=FISHEYE)]
    plan = replace(random_plan((7,), 10, (448, 252)), style=STYLES["residential"], speed=8.0, rate=2)
    world = Drive(replace(plan, cameras=cameras, lidar=random_lidar(np.random.default_rng(1), 64)), "drive")
    return [world.step(index).frame for index in range(10)]


def changed(frames, name, change):
    return [
        replace(frame, cameras=tuple(change(c, frame) if c.name == name else c for c in frame.cameras))
        for frame in frames
    ]


def turned(frames, name, degrees):
    turn = rigid((0, 0, 0), Rotation.from_rotvec(degrees, degrees=True))
    return changed(frames, name, lambda c, _: replace(c, ego_from_camera=c.ego_from_camera @ turn))


def check(frames, *only):
    checker = Checker(len(frames))
    for frame in frames:
        cameras = tuple(camera for camera in frame.cameras if camera.name in only or not only)
        checker.add(replace(frame, cameras=cameras), prepare(frame, Config()))
    return checker.conclude()


def run_check(source, out, *options):
    done = CliRunner().invoke(
        app, ["check", str(source), "--out", str(out), *options], catch_exceptions=False
    )
    return done.exit_code, json.loads((out / "check.json").read_text())


@pytest.mark.parametrize(
    ("camera", "degrees"),
    [
        ("camera_0", (1, 0, 0)),
        ("camera_0", (0, -0.5, 0)),
        ("camera_0", (0, 0, 1)),
        ("camera_1", (-0.6, 0.6, 0.6)),
        ("camera_1", (2, -3, 1)),
    ],
)
def test_a_turn_is_measured(camera, degrees):
    finding = check(turned(drive(), camera, degrees), camera)[camera]
    assert finding.verdict == "bad"
    np.testing.assert_allclose(finding.correction_deg, np.negative(degrees), atol=0.25)


def test_a_true_rig_is_good_and_every_image_is_drawn(tmp_path):
    write_bags(drive(), tmp_path / "bag", False)
    code, table = run_check(tmp_path / "bag", tmp_path / "out")
    assert code == 0 and [entry["verdict"] for entry in table.values()] == ["good", "good"]
    pictures = sorted((tmp_path / "out").glob("bag/camera_*/*.jpg"))
    assert len(pictures) == 20
    plain = drive()[0].cameras[0].image.rgb(640, 360)[..., ::-1].astype(int)
    for half in np.split(cv2.imread(str(pictures[0])), 2):
        assert 0.03 < (np.abs(half - plain).max(axis=2) > 30).mean() < 0.9
    with pytest.raises(InputError, match="--overwrite"):
        run_check(tmp_path / "bag", tmp_path / "out")


def test_a_late_stamp_is_measured_and_its_cure_works(tmp_path):
    sent = made.messages_of(drive())
    for outgoing in sent:
        if outgoing.topic.startswith("/camera_0/"):
            outgoing.message.header = made.messages.header(outgoing.stamp_ns + 80 * made.MS, "camera_0")
    bag = made.write_bag(tmp_path / "bag", sent)
    code, table = run_check(bag, tmp_path / "out", "--quick")
    assert (code, table["camera_0"]["verdict"], table["camera_1"]["verdict"]) == (1, "bad", "good")
    assert table["camera_0"]["time_offset_s"] == pytest.approx(-0.08, abs=0.01)
    assert "too late" in table["camera_0"]["reason"] and "turned" not in table["camera_0"]["reason"]
    cure = tmp_path / "cure.yaml"
    cure.write_text(f"sensors: {{clock_offsets: [/camera_0/image_raw {table['camera_0']['time_offset_s']}]}}")
    assert run_check(bag, tmp_path / "out", "--overwrite", "--config", str(cure))[0] == 0


@pytest.mark.parametrize("picture", ["black", "noise", "mirrored"])
def test_a_picture_that_shows_something_else_is_unsure(picture):
    def swap(camera, frame):
        pixels = camera.image.pixels
        noise = np.random.default_rng(frame.stamp_ns).integers(256, size=pixels.shape, dtype=np.uint8)
        other = {"black": 0 * pixels, "noise": noise, "mirrored": pixels[:, ::-1].copy()}[picture]
        return replace(camera, image=ArrayImage(other))

    assert check(changed(drive(), "camera_0", swap), "camera_0")["camera_0"].verdict == "unsure"


def test_a_turn_beyond_the_search_is_never_good():
    assert check(turned(drive(), "camera_0", (0, 15, 0)), "camera_0")["camera_0"].verdict != "good"


def test_standing_still_adds_no_confidence_and_tells_nothing_of_time():
    stills = [at_rest(frame) for frame in drive()]
    finding = check(stills, "camera_0")["camera_0"]
    assert (finding.verdict, finding.time_offset_s) == ("good", None)
    repeated = check(stills * 3, "camera_0")["camera_0"]
    assert repeated.rotation_doubt_deg == pytest.approx(finding.rotation_doubt_deg, abs=0.02)


def at_rest(frame):
    scan = prepare(frame, Config())[0]
    points = ((scan.points - scan.origin) @ scan.rotation).astype(np.float32)
    lidar = replace(frame.lidars[0], points=points, times=None, intensity=scan.intensity, labels=None)
    return replace(frame, lidars=(lidar,), twist=None)


def verdicts(cameras, pitches):
    spread = np.random.default_rng(0).normal(0, 0.02, (400, 5)) * (1, 1, 1, 0.01, 1)
    fits = [np.array([pitch, 0, 0, 0, 0]) for pitch in pitches]
    estimates = {
        camera.name: Estimate(fit, fit + spread, 10.0, 5000, 20.0, 1.33, camera.ego_from_camera)
        for camera, fit in zip(cameras, fits, strict=True)
    }
    return [finding.verdict for finding in judge(estimates).values()]


def test_only_a_small_error_that_cameras_all_round_share_is_put_down_to_the_lidar():
    ring = ring_of_cameras(6, PINHOLE)
    assert verdicts(ring, [0.4] * 5 + [-0.6]) == ["good"] * 5 + ["bad"]
    assert set(verdicts(ring, [0.7] * 6)) == {"unsure"}
    assert set(verdicts(ring, [1.2] * 6)) == {"bad"}
    assert set(verdicts(ring_of_cameras(24, PINHOLE)[:6], [0.6] * 6)) == {"bad"}
    assert verdicts(ring, np.cos(np.arange(6) * np.pi / 3))[::3] == ["bad", "bad"]  # the lidar is tilted


@pytest.mark.parametrize("absent", ["camera", "lidar"])
def test_there_must_be_something_to_compare(tmp_path, absent):
    write_bags([replace(frame, **{f"{absent}s": ()}) for frame in made.drive()], tmp_path / "bag", False)
    with pytest.raises(InputError, match=f"no {absent}"):
        run_check(tmp_path / "bag", tmp_path / "out")


def test_a_scan_with_no_edges_is_unsure(tmp_path):
    write_bags(made.drive(), tmp_path / "bag", False)
    code, table = run_check(tmp_path / "bag", tmp_path / "out")
    assert (code, table["front"]["verdict"], table["front"]["rotation_error_deg"]) == (0, "unsure", None)


def test_kitti_passes_and_a_roll_is_named(shared):
    frames = list(open_source(shared / "data/semantickitti/", Config()).frames("08"))
    assert check(frames)["image_2"].verdict == "good"
    assert check(turned(frames, "image_2", (0, 0, 1)))["image_2"].verdict == "bad"


def test_nuscenes_passes_but_for_the_camera_that_is_turned(shared):
    frames = list(open_source(shared / "data/nuscenes", Config()))
    findings = check(turned(frames, "CAM_BACK_RIGHT", (1, 0, 0)))
    assert findings.pop("CAM_BACK_RIGHT").verdict == "bad"
    assert [finding.verdict for finding in findings.values()] == ["good"] * 5
