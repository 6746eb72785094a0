# ruff: noqa: F811
import json
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest
from box_world import Scanner, at, floor, frame_of, upright
from label_sets import fbocc  # noqa: F401
from recordings import drive, messages_of, write_bag
from test_label import Frames

from fbocc_core.classes import FREE, UNLABELLED, Label
from fbocc_core.config.loading import load_config
from fbocc_core.errors import InputError
from fbocc_core.frame import Camera
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler, transform
from fbocc_core.labels.files import Labels, header, label_path, write_arrays
from fbocc_core.models.architecture import PRESETS
from fbocc_core.models.weights import load_weights, serialise
from fbocc_core.result import Prediction, Scan
from fbocc_core.training.recorded import RecordedClips, StoredTruth
from fbocc_core.training.stretches import hold_out, labelled_places
from fbocc_core.training.tuning import RECIPE, with_recipe
from fbocc_core.training.validation import try_out

CONFIG = load_config(None, {"grid.range": 9.6, "costmap.resolution": 0.4})
GRID = CONFIG.grid.build()


def write_labels(folder, frames):
    for frame in frames:
        arrays = header(GRID, frame.stamp_ns, frame.world_from_ego)
        write_arrays(
            label_path(folder, "drive", frame.name), arrays | {"semantics": np.full(GRID.shape, FREE)}
        )


def test_the_recipe_gives_way_to_what_the_user_sets():
    chosen = load_config(None, {"training.steps": None, "training.lidar_dropout": 0.1})
    recipe = with_recipe(chosen, 10).training
    assert (recipe.steps, recipe.lidar_dropout, recipe.batch_size) == (300, 0.1, RECIPE["batch_size"])
    assert [with_recipe(chosen, seconds).training.steps for seconds in (0, 3600)] == [100, 10_000]
    assert with_recipe(load_config(None, {"training.steps": 7}), 10).training.steps == 7
    assert load_config(None, {f"training.{key}": value for key, value in RECIPE.items()})


@pytest.mark.parametrize(("count", "trained", "apart"), [(28, 20, False), (600, 460, True)])
def test_the_last_frames_are_held_out_after_a_gap(tmp_path, count, trained, apart):
    frames = drive(count, points=1)
    for frame in frames:
        (path := label_path(tmp_path, "drive", frame.name)).parent.mkdir(parents=True)
        path.touch()
    training, held = hold_out(labelled_places(Frames(frames), tmp_path, False), Frames(frames), 0.15)
    assert [place.number for place in training] == list(range(trained))
    assert [place.number for place in held.places] == list(range(int(0.85 * count), count))
    assert held.apart == apart
    assert hold_out(training[:3], Frames(frames), 0.5)[0]


def test_clips_touch_no_frame_that_is_unlabelled_held_out_or_in_the_gap(tmp_path):
    frames = drive(26)
    write_labels(tmp_path, frames[:6] + frames[8:22])
    arguments = Frames(frames), "drive", tmp_path, CONFIG, PRESETS["compact"]
    with pytest.raises(InputError, match=r"6 of 26 frames have no labels.*--skip-unlabelled"):
        RecordedClips(*arguments)
    clips = RecordedClips(*arguments, skip_unlabelled=True, held_out_share=0.15)
    numbers = {frame.stamp_ns: number for number, frame in enumerate(frames)}
    draws = clips.draw(np.random.default_rng(0))
    drawn = [[numbers[example.stamp_ns] for example in next(draws)] for _ in range(60)]
    assert set().union(*drawn) == {*range(6), *range(8, 17)}
    assert all(clip == list(range(clip[0], clip[-1] + 1)) for clip in drawn)
    assert [numbers[frame.stamp_ns] for frame, _ in clips.held_out_frames()] == [19, 20, 21]
    assert len(RecordedClips(*arguments, skip_unlabelled=True).places) == 20


def test_a_return_of_no_known_class_is_still_occupied_in_a_shifted_scene():
    point, semantics = np.float32([[2.05, 1.0, 1.2]]), np.full(GRID.shape, FREE, np.uint8)
    semantics.reshape(-1)[GRID.locate(point)[0]] = UNLABELLED
    truth = StoredTruth.of(Labels(GRID, semantics), (Scan(np.zeros(3), point),))
    shifted, observed = truth.voxelise(GRID, from_euler((0.1, 0, 0)))
    voxel = GRID.locate(point - (0.1, 0, 0))[0]
    assert shifted.reshape(-1)[voxel] == UNLABELLED and observed.reshape(-1)[voxel]


POSTS = [upright(x, y, 0.3, 1.5) for x in np.arange(-5, 95, 1.25) for y in (-2.6, 2.6)]
MOST_POSTS = POSTS[::2] + POSTS[1::4]


def exact(frame, things):
    centres = transform(frame.world_from_ego, GRID.centres()).reshape(*GRID.shape, 3)
    semantics = np.where(np.abs(centres[..., 2]) < 0.2, Label.DRIVEABLE_SURFACE, FREE).astype(np.uint8)
    for thing in things:
        corners = np.array([thing.x, thing.y, (0.3, thing.z[1])]).T - frame.world_from_ego[:3, 3]
        low, high = np.floor((corners - GRID.origin) / GRID.voxel_size).astype(int)
        semantics[tuple(slice(max(a, 0), max(b + 1, 0)) for a, b in zip(low, high, strict=True))] = (
            Label.MANMADE
        )
    return semantics


@dataclass
class Knowing:
    """A network that knows the ground and these things, and nothing else."""

    things: list
    name: str = "knowing"
    cameras_may_clear: bool = False

    def predict(self, frame, measurement, history):
        semantics = exact(frame, self.things)
        return Prediction((semantics != FREE).astype(np.float32), semantics * (semantics != FREE)), None


@pytest.fixture(scope="module")
def avenue():
    lens, found = Lens(32, 32, 10, 10, 15.5, 15.5), []
    mounts = [from_euler((0, 0, 1.6), yaw=yaw) @ BODY_FROM_OPTICAL for yaw in (0, np.pi)]
    for n in range(24):
        pose = at(3.7 * n)
        near = [post for post in POSTS if abs(post.x[0] - pose[0, 3]) < 7]
        frame = frame_of([floor(), *near], 9 * n, pose, Scanner(24, (-45, 5), 300))
        cameras = tuple(Camera(str(i), frame.stamp_ns, pose, m, lens, None) for i, m in enumerate(mounts))
        found.append((replace(frame, cameras=cameras), Labels(GRID, exact(frame, POSTS))))
    return found


def test_cameras_pass_only_if_they_miss_next_to_nothing_on_enough_road(avenue):
    trial = try_out(Knowing(MOST_POSTS), Knowing(POSTS), avenue, True, CONFIG)
    assert trial.passed == ("all", "lidar", "cameras")
    for too_little in ({"apart": False}, {"seconds": 10.0}, {"metres": 30.0}):
        assert replace(trial, **too_little).passed == ("all", "lidar")

    # Missing one post in four leaves a fine IoU, and is no worse than before.
    careless = trial.scores["cameras"][0]
    assert careless.voxels.occupied_iou > 80
    trial.scores["cameras"] = (careless, careless)
    assert "obstacles are missed" in "".join(trial.faults("cameras"))
    assert "cameras" not in trial.passed


def test_cameras_cannot_pass_without_a_lidar_to_check_them(avenue):
    blind = [(replace(frame, lidars=()), labels) for frame, labels in avenue[:3]]
    trial = replace(try_out(Knowing(POSTS), Knowing(POSTS), blind, True, CONFIG), seconds=99.0, metres=999.0)
    assert list(trial.scores) == ["cameras"]
    assert trial.passed == ()


def test_a_bag_is_labelled_and_fine_tuned_on_and_earlier_validation_is_not_inherited(fbocc, tmp_path):
    frames = [
        replace(frame, lidars=(Scanner(columns=200).scan([floor()], frame.world_from_ego, frame.stamp_ns),))
        for frame in drive(8)
    ]
    bag, config, out = write_bag(tmp_path / "bag", messages_of(frames)), tmp_path / "c.yaml", tmp_path / "out"
    config.write_text("grid: {range: 9.6}\ntraining: {workers: 0}\nmodel: {device: cpu}")
    network, card = load_weights("bundled")
    (init := tmp_path / "trusted.safetensors").write_bytes(
        serialise(network, card.model_copy(update={"validated_for": ("cameras",)}))
    )
    assert fbocc("label", bag, "--out", tmp_path / "labels", "--config", config).status == 0
    shutil.rmtree(max((tmp_path / "labels/bag").iterdir()))
    command = "train", bag, "--labels", tmp_path / "labels", "--init", init, "--config", config, "--out", out
    assert fbocc(*command, "--steps", 2).status == 2
    assert not out.exists()

    outcome = fbocc(*command, "--steps", 2, "--skip-unlabelled")
    assert outcome.status == 0
    assert "Training on 4 frames, and holding out 2" in outcome.text
    assert "cameras: not passed" in outcome.text
    report = json.loads((out / "report.json").read_text())
    assert list(report["sensors"]) == ["all", "lidar", "cameras"]
    assert report["sensors"]["lidar"]["after"]["occupied_iou"] > 50
    validated = load_weights(str(out / "weights.safetensors"))[1].validated_for
    assert list(validated) == report["validated_for"]
    assert "cameras" not in validated
    tuned = load_weights(str(out / "weights.safetensors"))[0].modality_gate.align
    assert tuned.norm.running_mean.equal(network.modality_gate.align.norm.running_mean)
    assert not tuned.conv.weight.equal(network.modality_gate.align.conv.weight)

    config.write_text(config.read_text().replace("workers: 0", "workers: 0, held_out_share: 0"))
    outcome = fbocc(*command, "--steps", 1, "--skip-unlabelled", "--overwrite")
    assert outcome.status == 0 and "holding out" not in outcome.text
    assert not (out / "report.json").exists()
    assert not load_weights(str(out / "weights.safetensors"))[1].validated_for


def test_a_network_without_a_lidar_learns_only_from_what_its_cameras_see(tmp_path):
    (frame,), seen = drive(1), np.zeros(GRID.shape, np.uint8)
    seen[24:] = 1
    arrays = {"semantics": np.full(GRID.shape, FREE), "mask_lidar": np.ones_like(seen), "mask_camera": seen}
    write_arrays(
        label_path(tmp_path, "drive", frame.name), header(GRID, frame.stamp_ns, frame.world_from_ego) | arrays
    )
    for preset, expected in (("compact", np.ones_like(seen)), ("full-camera", seen)):
        clips = RecordedClips(Frames([frame]), "drive", tmp_path, CONFIG, PRESETS[preset])
        (example,) = next(clips.draw(np.random.default_rng(0)))
        np.testing.assert_array_equal(example.labels(GRID)[1], expected)
        turned = replace(example, recorded_from_ego=from_euler((0, 0, 0), yaw=np.pi))
        np.testing.assert_array_equal(turned.in_view(GRID), seen[::-1])
