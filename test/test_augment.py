from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulated import clip, small_config

from fbocc_core.classes import FREE, UNLABELLED, Label
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.labels.files import Labels
from fbocc_core.models.architecture import PRESETS
from fbocc_core.result import Scan
from fbocc_core.training import augment
from fbocc_core.training.paste import ObjectBank
from fbocc_core.training.recorded import StoredTruth, repeat_factors
from fbocc_core.training.targets import depth_targets, instance_targets

seeds = st.integers(0, 2**32 - 1)
GRID = small_config().grid.build()
AUGMENTATIONS = {
    "scene": lambda rng, clip: augment.move_scene(rng, clip, turn_share=0.5),
    "points": augment.thin_points,
    "photos": augment.restyle_photos,
    "calibration": augment.disturb_calibration,
    "frames": augment.drop_frames,
    "cameras": lambda rng, clip: augment.drop_cameras(rng, clip, 0.0),
}


def marked_example(rng):
    """One labelled point, in its voxel and as a bright spot in one photo, and nothing else."""
    example = clip()[0]
    photo = example.photos[rng.integers(2)]
    pixel = rng.integers((40, 38), (150, 48))
    point = transform(photo.ego_from_camera, photo.lens.rays(pixel[None]) * rng.uniform(4, 8)).astype(
        np.float32
    )
    rows, columns = np.mgrid[:96, :192]
    spot = 180 * np.exp(-((columns - pixel[0]) ** 2 + (rows - pixel[1]) ** 2) / 8)
    photo = replace(photo, pixels=np.repeat(spot[..., None], 3, axis=2).astype(np.uint8))
    semantics = np.full(GRID.shape, FREE, np.uint8)
    semantics.flat[GRID.locate(point)[0]] = Label.BUS
    truth = StoredTruth.of(Labels(GRID, semantics), (Scan(np.zeros(3), point.repeat(20, axis=0)),))
    return replace(example, scans=truth.scans, photos=(photo,), truth=truth)


@pytest.mark.parametrize("names", [*([name] for name in AUGMENTATIONS), list(AUGMENTATIONS)], ids="+".join)
@given(seeds)
def test_a_labelled_point_stays_on_its_pixel_and_in_its_voxel(names, seed):
    rng = np.random.default_rng(seed)
    examples = [marked_example(rng)]
    for name in names:
        examples = AUGMENTATIONS[name](rng, examples)
    (example,) = examples
    point, (photo,) = example.scans[0].points[:1], example.photos
    assert example.labels(GRID)[0].flat[GRID.locate(point)[0]] == [Label.BUS]

    brightness = photo.pixels.sum(axis=2, dtype=float)
    spot = np.argwhere(brightness > (brightness.max() + np.median(brightness)) / 2).mean(axis=0)[::-1]
    tolerance = 2.5 if "calibration" in names else 0.6  # the calibration is made wrong on purpose
    assert np.abs(photo.sight(point)[1][0] - spot).max() < tolerance


@given(seeds)
def test_moving_the_scene_keeps_poses_rigid_and_frames_together(seed):
    before = clip()[:2]
    after = augment.move_scene(np.random.default_rng(seed), before, turn_share=0.5)
    for matrix in (
        after[1].world_from_ego,
        after[1].photos[0].ego_from_camera,
        after[1].boxes[0].ego_from_box,
    ):
        np.testing.assert_allclose(matrix[:3, :3] @ matrix[:3, :3].T, np.eye(3), atol=1e-9)
        assert np.linalg.det(matrix) == pytest.approx(1)

    def past_in_present(examples):
        motion = relative(examples[1].world_from_ego, examples[0].world_from_ego)
        return transform(examples[1].recorded_from_ego @ motion, examples[0].scans[0].points[:99])

    np.testing.assert_allclose(past_in_present(after), past_in_present(before), atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_simulated_labels_and_boxes_follow_the_scene(seed):
    (example,) = augment.move_scene(np.random.default_rng(seed), clip()[:1], turn_share=1.0)
    (scan,), grid = example.scans, Grid()
    semantics, _ = replace(example.truth, scans=()).voxelise(grid, example.recorded_from_ego)
    voxels, inside = grid.locate(scan.points)
    assert (semantics.flat[voxels] != FREE).mean() > 0.85
    x, y, _ = np.unravel_index(voxels[scan.labels[inside] == Label.CAR], grid.shape)
    assert instance_targets(example.boxes, grid)[x // 2, y // 2, 1].mean() > 0.8


def test_a_pasted_object_is_in_the_scan_and_the_labels():
    donor, bank = clip()[0], ObjectBank(Grid())
    bank.collect(donor)
    # The same street with its people removed has room for them.
    people = [Label.PEDESTRIAN, Label.BICYCLE, Label.MOTORCYCLE]
    semantics, observed = donor.labels(Grid())
    semantics[np.isin(semantics, people)] = FREE
    scans = (donor.scans[0].subset(np.flatnonzero(~np.isin(donor.scans[0].labels, people))),)
    empty = replace(donor, scans=scans, boxes=(), truth=StoredTruth(Grid(), semantics, observed, ()))
    (pasted,) = next(
        each for seed in range(20) if (each := bank.paste(np.random.default_rng(seed), [empty]))[0].boxes
    )
    label, (scan,) = pasted.boxes[-1].label, pasted.scans
    voxels, _ = Grid().locate(scan.points[scan.labels == label])
    assert len(voxels) >= 10
    assert (pasted.labels(Grid())[0].flat[voxels] == label).all()


@pytest.mark.parametrize(
    ("label", "counts"), [(Label.MANMADE, True), (Label.CAR, False), (UNLABELLED, False)]
)
def test_depth_targets_keep_past_points_unless_they_may_have_moved(label, counts):
    example = clip()[0]
    point = transform(example.photos[0].ego_from_camera, np.float32([[0, 0, 9]]))
    past = replace(example, scans=(Scan(np.zeros(3), point, labels=np.uint8([label])),))
    bins = depth_targets([past, replace(example, scans=())], example.photos[:1], PRESETS["compact"])
    assert bins.max() == pytest.approx(PRESETS["compact"].bin_of(9.0) if counts else -1, abs=1e-3)


def test_frames_with_rare_classes_are_drawn_more_often():
    present = np.zeros((100, 2), bool)
    present[:, 0], present[:2, 1] = True, True
    np.testing.assert_allclose(repeat_factors(present)[[0, 50]], (5, 1))
