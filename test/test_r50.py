# ruff: noqa: F811
"""FB-OCC R50 as a product: the import, other rigs and frame rates, and its place in the pipeline."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from label_sets import fbocc, stamp_of, street  # noqa: F401
from published import key_frames
from test_evaluation import write_bag

from fbocc_core.classes import FREE, STATE_FREE, STATE_OCCUPIED
from fbocc_core.config import Config
from fbocc_core.config.loading import load_config
from fbocc_core.errors import InputError
from fbocc_core.evaluation.frames import Key
from fbocc_core.evaluation.replay import recorded_predictions
from fbocc_core.frame import Camera, Frame
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler
from fbocc_core.models.card import R50Card
from fbocc_core.models.r50.clock import tick
from fbocc_core.models.r50.network import Verdict
from fbocc_core.models.r50.photos import network_image, photo_lens
from fbocc_core.models.r50.predictor import R50Predictor
from fbocc_core.models.weights import load_network
from fbocc_core.pipeline import Pipeline
from fbocc_core.sensors.images import ArrayImage

LENS = Lens(320, 180, 252.0, 252.0, 160.0, 96.0)


def camera(name="front", stamp_ns=0, lens=LENS, pixels=None, height=1.5, pose=np.eye(4), **angles):  # noqa: B008
    pixels = np.zeros((lens.height, lens.width, 3), np.uint8) if pixels is None else pixels
    mount = from_euler((1.7, 0, height), **angles) @ BODY_FROM_OPTICAL
    return Camera(name, stamp_ns, pose, mount, lens, ArrayImage(pixels))


class Ledger:
    """In place of the network, for sequences too long to run: a volume is its frame's number."""

    def __init__(self):
        self.calls = []

    def __call__(self, inputs, past, keep):
        own = len(self.calls)
        self.calls.append((inputs, [own] * 16 if past is None else list(past)))
        road = torch.where(torch.arange(16) == 2, 11, FREE).expand(200, 200, 16).contiguous()
        return Verdict((road != FREE).float(), road % FREE, road), [own, *self.calls[-1][1]]


def ledger_pipeline():
    return Pipeline(Config(), R50Predictor(Ledger(), "ledger", True, torch.device("cpu")))


def test_the_import_takes_prefixes_and_surplus_and_states_the_licence(fbocc, stand_in, r50_file, tmp_path):
    tensors = {f"module.{name}": tensor for name, tensor in stand_in.items()} | {"surplus": torch.ones(1)}
    torch.save({"epoch": 20, "state_dict": tensors}, tmp_path / "a b.pth")
    outcome = fbocc("import-weights", tmp_path / "a b.pth", "--out", tmp_path / "r50.safetensors")
    assert outcome.status == 0 and "CC BY-NC-SA 4.0" in outcome.text and "non-commercial" in outcome.text
    written = (tmp_path / "r50.safetensors").read_bytes()
    assert written == r50_file.read_bytes() and b"non-commercial" in written[:100_000]
    assert b'"F16"' not in written[:100_000]
    assert fbocc("import-weights", tmp_path / "a b.pth", "--out", tmp_path / "r50.safetensors").status == 2
    for path in tmp_path.iterdir():
        path.unlink()


def test_the_import_names_what_is_missing_or_misshapen(fbocc, tmp_path):
    torch.save({"state_dict": {"img_backbone.conv1.weight": torch.ones(2, 3)}}, tmp_path / "other.pth")
    outcome = fbocc("import-weights", tmp_path / "other.pth", "--out", tmp_path / "out.safetensors")
    assert outcome.status == 2 and not (tmp_path / "out.safetensors").exists()
    assert "'img_backbone.conv1.weight' has the shape [2, 3], not [64, 3, 7, 7]" in outcome.text
    assert "'img_backbone.bn1.weight' is missing" in outcome.text


@pytest.mark.parametrize(
    "content", [None, b"", b"<html>Not found</html>", b"PK\3\4 cut", [1], {"meta": Path()}]
)
def test_the_import_refuses_other_files_and_never_unpickles_objects(fbocc, tmp_path, content):
    if isinstance(content, bytes):
        (tmp_path / "odd.pth").write_bytes(content)
    elif content is not None:
        torch.save(content, tmp_path / "odd.pth")
    outcome = fbocc("import-weights", tmp_path / "odd.pth", "--out", tmp_path / "out.safetensors")
    assert outcome.status == 2 and "odd.pth" in outcome.text and "Model Zoo" in outcome.text
    assert "is missing" not in outcome.text


def test_a_checkpoint_as_weights_and_another_grid_are_refused_with_the_cure(tmp_path):
    (tmp_path / "r50.pth").touch()
    with pytest.raises(InputError, match="import-weights"):
        load_network(str(tmp_path / "r50.pth"))
    with pytest.raises(InputError, match=r"grid\.range 40"):
        R50Card().check_fits(load_config(None, {"grid.range": 25.6}).grid.build())


@given(st.floats(0.01, 4).filter(lambda interval: abs(interval - 0.5) > 0.151))
def test_the_history_keeps_time_at_any_frame_rate(interval):
    phase, stored = 0.0, 0
    for number in range(1, 200):
        steps, store, phase = tick(phase, interval)
        assert abs((stored + steps) * 0.5 - number * interval) < 0.2501
        stored += steps * store


def test_each_uneven_key_frame_is_one_step():
    assert {tick(0.0, interval) for interval in (0.35, 0.4, 0.5, 0.6, 0.65)} == {(1, True, 0.0)}


@pytest.mark.parametrize(
    ("rate", "count", "slots"),
    [(10, 16, [10, 5, 0, 0]), (10, 17, [10, 5, 0, 0]), (10, 19, [15, 10, 5, 0]), (1, 3, [1, 1, 0, 0])],
)
def test_the_slots_are_half_a_second_apart(rate, count, slots):
    predictor, history = ledger_pipeline().predictor, None
    for number in range(count):
        frame = Frame(
            "drive", str(number), number * 10**9 // rate, from_euler((0.8 * number, 0, 0)), (camera(),)
        )
        _, history = predictor.predict(frame, None, history)
    inputs, past = predictor.engine.calls[-1]
    assert past[:4] == slots
    assert inputs.ages.max() == round(2 * (count - 1) / rate) / 2
    assert inputs.motion[0, 3] == pytest.approx((count - 2) % 5 + 1 if rate == 10 else 1)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (camera(height=0.5), "height of 'front' is 1.0 m off"),
        (camera(pitch=0.3), "tilt"),
        (camera(roll=np.pi), "tilt"),
        (camera(yaw=0.5), "heading"),
        (camera(lens=Lens(320, 180, 100, 100, 160, 90, "equidistant")), "field of view"),
    ],
)
def test_a_rig_far_from_nuscenes_is_warned_of_and_clears_nothing(other, cause):
    result = ledger_pipeline().step(Frame("drive", "0", 0, np.eye(4), (other,)))
    assert cause in " ".join(result.warnings)
    assert (result.voxels.state != STATE_FREE).all() and (result.costmap.traversability != 0).all()


def test_nuscenes_own_rig_clears_space_with_no_warning(shared):
    result = ledger_pipeline().step(key_frames(shared, 1)[0].showing("cameras"))
    assert not result.warnings and (result.costmap.traversability == 0).mean() > 0.1


def test_a_frame_with_no_camera_keeps_the_history_and_a_late_camera_keeps_the_map(shared):
    pipeline, (first, second) = ledger_pipeline(), key_frames(shared, 2)
    pipeline.step(first)
    blind = pipeline.step(replace(second.showing("lidar"), stamp_ns=second.stamp_ns - 1))
    assert "needs cameras" in blind.warnings[0] and (blind.voxels.state == STATE_OCCUPIED).any()
    assert not pipeline.step(second).warnings
    assert pipeline.predictor.engine.calls[-1][1] == [0] * 16


@pytest.mark.parametrize(
    "lens",
    [
        Lens(1280, 720, 1000, 1000, 650, 370),
        Lens(1241, 376, 718, 718, 607, 185),
        Lens(1280, 960, 900, 880, 600, 500, distortion=(-0.3, 0.1, 0.002, 0.001, 0)),
        Lens(1280, 960, 400, 400, 640, 480, "equidistant"),
    ],
)
def test_any_lens_shows_a_point_where_the_network_is_told_it_is(lens):
    point = np.array([[4.0, 1.5, 10]])
    (x, y), (rows, columns) = lens.project(point)[0][0], np.indices((lens.height, lens.width))
    pixels = np.zeros((lens.height, lens.width, 3), np.uint8)
    pixels[..., 0] = 255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 50)
    red = network_image(camera(lens=lens, pixels=pixels))[..., 2].astype(float)
    found = (np.indices(red.shape)[::-1] * red).sum((1, 2)) / red.sum()
    np.testing.assert_allclose(found, photo_lens(lens).project(point)[0][0] * 0.44 - (0, 140), atol=0.6)


def test_the_labels_are_its_own_while_the_lidar_rules_the_state_at_the_front_cameras_instant(
    shared, golden, r50_file
):
    (frame,) = key_frames(shared, 1)
    front = frame.cameras[1]
    result = Pipeline.from_config(load_config(None, {"model.weights": str(r50_file)})).step(frame)
    measured = Pipeline().step(replace(frame, stamp_ns=front.stamp_ns, world_from_ego=front.world_from_ego))
    assert result.stamp_ns == front.stamp_ns != frame.stamp_ns and not result.warnings
    np.testing.assert_array_equal(result.world_from_ego, front.world_from_ego)
    assert np.mean(result.voxels.semantics == golden["labels"][0]) >= 0.96
    np.testing.assert_array_equal(
        result.voxels.state == STATE_OCCUPIED, measured.voxels.state == STATE_OCCUPIED
    )
    assert (measured.voxels.state[result.voxels.state == STATE_FREE] == STATE_FREE).all()
    assert (measured.costmap.traversability[result.costmap.traversability == 0] == 0).all()
    assert (result.costmap.traversability[measured.costmap.traversability == 100] == 100).all()


def test_eval_finds_a_bags_grids_that_the_front_camera_stamped(tmp_path):
    bag = write_bag(tmp_path / "bag", [(number, street(number)) for number in range(2)])
    stamps = {Key("drive", str(number)): stamp_of(number) + 36_000_000 for number in range(2)}
    found = dict(recorded_predictions(bag, stamps))
    np.testing.assert_array_equal(found[Key("drive", "1")].semantics, street(1))
