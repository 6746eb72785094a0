import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_sets import GRID, pose_of, street
from scipy import ndimage

from fbocc_core.classes import CLASS_COUNT, FREE, NAMES, UNLABELLED, Label
from fbocc_core.evaluation.flicker import View, count_flips
from fbocc_core.evaluation.rays import THRESHOLDS, RayScores, directions, pick_origins
from fbocc_core.evaluation.regions import count_by_region, near_boundary
from fbocc_core.evaluation.voxel import Confusion, defined_mean
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import from_euler
from fbocc_core.labels.files import read_labels

seeds = st.integers(0, 2**32 - 1)


@pytest.fixture(scope="module")
def reference(shared):
    folders = (shared / "data/occ3d", shared / "reference/metrics/pred")
    pairs = {name: [read_labels(folder / name / "labels.npz") for folder in folders] for name in "ab"}
    return pairs, json.loads((shared / "reference/metrics/expected.json").read_text())


def assert_table(scores, expected, tolerance):
    wanted = [np.nan if expected[name] is None else expected[name] for name in NAMES[: len(scores)]]
    np.testing.assert_allclose(scores, wanted, rtol=0, atol=tolerance)


@pytest.mark.parametrize("mask", ["camera", "lidar", "none"])
def test_voxel_scores_are_the_public_evaluators(reference, mask):
    pairs, expected = reference
    confusion, expected = Confusion(), expected["voxel"][mask]
    for truth, prediction in pairs.values():
        confusion.add(truth.semantics, prediction.semantics, getattr(truth, f"mask_{mask}", None))
    assert (round(confusion.miou, 6), confusion.voxels) == (expected["miou"], expected["voxels"])
    assert_table(confusion.iou, expected["iou"], 1e-6)


def test_ray_scores_are_the_public_evaluators(reference):
    pairs, expected = reference
    rays, expected = RayScores(), expected["ray"]
    for name, (truth, prediction) in pairs.items():
        rays.add(truth.grid, truth.semantics, prediction.semantics, expected["origins"][name])
    assert len(directions()) == expected["rays_per_origin"]
    assert rays.rays == pytest.approx(sum(expected["rays_scored"].values()), abs=3)
    assert defined_mean(rays.iou) == pytest.approx(expected["RayIoU"], abs=0.02)
    for metres, scores in zip(THRESHOLDS, rays.iou, strict=True):
        assert defined_mean(scores) == pytest.approx(expected[f"RayIoU@{metres}"], abs=0.02)
        assert_table(scores, expected["iou"][f"@{metres}"], 0.1)


def first_hits(grid, semantics, origin):
    """Every ray against every occupied box."""
    flat = np.flatnonzero(semantics != FREE)
    faces = grid.centres(flat)[:, None] + np.array([[-0.5], [0.5]]) * grid.voxel_size - origin
    with np.errstate(divide="ignore"):
        crossings = faces / directions()[:, None, None]
    enters, leaves = crossings.min(axis=2).max(axis=2), crossings.max(axis=2).min(axis=2)
    leaves = np.where(leaves > np.maximum(enters, 0), leaves, np.inf)
    distance = leaves.min(axis=1)
    return np.where(distance < np.inf, semantics.flat[flat[leaves.argmin(axis=1)]], FREE), distance


@pytest.mark.parametrize("origin", [(0.13, 0.31, 0.77), (-9.1, 1.27, 1.4), (1.1, 0.3, 4.3)])
def test_rays_agree_with_plain_geometry_from_inside_and_outside(origin):
    grid, random = Grid((-6.0, -4.0, -1.0), 1.0, (12, 8, 3)), np.random.default_rng(0)
    grids = np.where(random.random((2, *grid.shape)) < 0.1, random.integers(0, 2, (2, *grid.shape)), FREE)
    (real, far), (predicted, guessed) = (first_hits(grid, semantics, origin) for semantics in grids)
    with np.errstate(invalid="ignore"):
        matches = [real[(real == predicted) & (np.abs(far - guessed) < limit)] for limit in THRESHOLDS]
    expected = [
        np.bincount(labels, minlength=FREE)[:CLASS_COUNT]
        for labels in (real, predicted[real != FREE], *matches)
    ]
    rays = RayScores()
    rays.add(grid, *grids, [origin])
    assert rays.rays > 100 and np.abs(rays.counts - expected).max() <= 0.005 * rays.rays


def test_origins_are_spread_over_the_path_within_39_m():
    path = np.column_stack([np.arange(-50.0, 51.0), np.zeros(101), np.ones(101)])
    assert pick_origins(Grid(), path)[:, 0].tolist() == [-38, -27, -16, -5, 5, 16, 27, 38]
    assert pick_origins(Grid(), path[:14])[:, 0].tolist() == [-38, -37]


def test_truth_of_no_class_counts_for_occupancy_alone():
    confusion = Confusion()
    confusion.add(np.array([4, UNLABELLED, UNLABELLED, FREE]), np.array([4, 7, FREE, FREE]))
    assert (confusion.miou, confusion.voxels) == (100, 2)
    assert confusion.occupied_iou == pytest.approx(200 / 3)
    confusion.add(np.array([4]), np.array([UNLABELLED]))
    assert (confusion.miou, confusion.occupied_iou) == (50, 75)


@given(seeds, st.tuples(*[st.integers(1, 9)] * 3))
def test_boundaries_agree_with_scipy(seed, shape):
    labels = np.where(np.random.default_rng(seed).random(shape) < 0.03, 4, FREE).astype(np.uint8)
    expected = ndimage.morphological_gradient(labels, size=3, mode="nearest") > 0
    assert np.array_equal(near_boundary(labels), expected)


def test_bands_hold_the_voxels_at_their_range():
    random = np.random.default_rng(0)
    truth, prediction = random.integers(0, 18, (2, *GRID.shape), np.uint8)
    mask = random.random(GRID.shape) < 0.5
    bands = np.hypot(*GRID.centres()[:, :2].T).reshape(GRID.shape) // 10
    regions = count_by_region(GRID, truth, prediction, mask)
    assert len(regions) == 3
    for band, counts in enumerate(regions):
        expected = Confusion()
        expected.add(truth, prediction, mask & (bands == band))
        assert np.array_equal(counts.sum(axis=0), expected.counts)


def test_flicker_follows_the_vehicle_and_ignores_what_moves():
    seen = np.ones(GRID.shape, bool)
    before, truth = View(street(0), street(0), seen), np.ascontiguousarray(np.rot90(street(1), -1))
    turned = pose_of(1) @ from_euler((0, 0, 0), yaw=np.pi / 2)
    steady = count_flips(GRID, before, pose_of(0), View(truth, truth, seen), turned)
    assert steady[:, 1].tolist() == [0, 0] and steady[1, 0] == 78 * 80 + 40 * 5
    blinking = np.where(np.isin(truth, (Label.MANMADE, Label.CAR)), FREE, truth).astype(np.uint8)
    flips = count_flips(GRID, before, pose_of(0), View(truth, blinking, seen), turned)
    assert flips[:, 1].tolist() == [0, 40 * 5]
