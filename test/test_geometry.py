import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fbocc_core.errors import InputError
from fbocc_core.geometry import poses
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.resample import resample

seeds = st.integers(0, 2**32 - 1)
models = st.sampled_from(["plumb_bob", "rational_polynomial", "equidistant"])


def random_lens(rng, model):
    spread = {
        "plumb_bob": (0.05, 0.01, 0.002, 0.002, 0.001),
        "rational_polynomial": (0.05, 0.01, 0.002, 0.002, 0.001, 0.03, 0.005, 0.001),
        "equidistant": (0.02, 0.003, 0.0005, 0.0001),
    }[model]
    fx, fy = rng.uniform(450, 700, 2) * (0.6 if model == "equidistant" else 1)
    return Lens(
        640, 480, fx, fy, *rng.normal((320, 240), 10), model, tuple(rng.uniform(-1, 1, len(spread)) * spread)
    )


def random_pose(rng):
    return poses.from_euler(rng.uniform(-50, 50, 3), *rng.uniform(-1.5, 1.5, 3))


def points_in_view(rng, lens):
    return lens.rays(rng.uniform(0, (639, 479), (50, 2))) * rng.uniform(1, 60, (50, 1))


@given(seeds, models)
def test_a_point_projected_and_lifted_again_returns(seed, model):
    rng = np.random.default_rng(seed)
    lens = random_lens(rng, model)
    points = points_in_view(rng, lens)
    pixels, visible = lens.project(points)
    assert visible.all()
    assert np.abs(lens.rays(pixels) * np.linalg.norm(points, axis=1, keepdims=True) - points).max() < 1e-4


@given(seeds, models)
def test_projection_agrees_with_opencv(seed, model):
    rng = np.random.default_rng(seed)
    lens = random_lens(rng, model)
    points = rng.uniform((-1, -1, 2), (1, 1, 5), (50, 3))
    matrix = np.array([[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]])
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    expected = project(points[:, None], np.zeros(3), np.zeros(3), matrix, np.array(lens.distortion))[0]
    np.testing.assert_allclose(lens.project(points)[0], expected.reshape(-1, 2), atol=1e-6)


@given(seeds, models)
def test_resized_and_mirrored_lenses_follow_their_pictures(seed, model):
    rng = np.random.default_rng(seed)
    lens = random_lens(rng, model)
    points = points_in_view(rng, lens)
    pixels = lens.project(points)[0]
    np.testing.assert_allclose(
        lens.resized(160, 60).project(points)[0], (pixels + 0.5) / (4, 8) - 0.5, atol=1e-6
    )
    np.testing.assert_allclose(
        lens.mirrored().project(points * (-1, 1, 1))[0], pixels * (-1, 1) + (639, 0), atol=1e-6
    )


def test_points_behind_or_past_the_fold_of_the_distortion_are_not_in_the_picture():
    lens = Lens(640, 480, 400, 400, 320, 240, distortion=(-0.3, 0, 0, 0, 0))
    assert lens.project(np.array([[0, 0, -1.0], [1.8, 0, 1], [0.3, 0, 1]]))[1].tolist() == [
        False,
        False,
        True,
    ]


def test_a_fisheye_sees_behind_its_own_plane():
    assert Lens(640, 480, 170, 170, 320, 240, "equidistant").project(np.array([[1, 0, -0.1]]))[1].all()


def test_an_uncalibrated_camera_is_refused():
    with pytest.raises(InputError, match="Calibrate"):
        Lens(640, 480, 0, 0, 0, 0)


@given(seeds)
def test_interpolation_meets_both_ends_and_halves_evenly(seed):
    rng = np.random.default_rng(seed)
    start, end = random_pose(rng), random_pose(rng)
    np.testing.assert_allclose(poses.interpolate(start, end, 0), start, atol=1e-9)
    np.testing.assert_allclose(poses.interpolate(start, end, 1), end, atol=1e-9)
    middle = poses.interpolate(start, end, 0.5)
    np.testing.assert_allclose(
        poses.relative(start, middle)[:3, :3], poses.relative(middle, end)[:3, :3], atol=1e-9
    )


def test_the_twist_on_a_circle_has_no_sideways_part():
    end = poses.from_euler((20 * np.sin(0.1), 20 * (1 - np.cos(0.1)), 0), yaw=0.1)
    np.testing.assert_allclose(poses.twist_between(np.eye(4), end, 0.2), (10, 0, 0, 0, 0, 0.5), atol=0.01)


def test_points_outside_the_grid_are_dropped_not_clamped():
    flat, inside = Grid().locate(
        np.array([[-40.1, 0, 0], [0, 0, -1.01], [40, 0, 0], [np.nan, 0, 0], [-40, -40, -1]])
    )
    assert inside.tolist() == [False, False, False, False, True]
    assert flat.tolist() == [0]


@given(seeds)
def test_resampling_reads_the_voxel_under_each_centre(seed):
    rng = np.random.default_rng(seed)
    source, target = Grid((-3, -2, -1), 0.5, (12, 8, 5)), Grid((-2, -2, -2), 0.3, (10, 11, 12))
    motion = poses.from_euler(rng.normal(size=3), *rng.normal(size=3))
    flat, inside = source.locate(poses.transform(motion, target.centres().astype(float)))
    expected = np.full(target.voxel_count, -1)
    expected[inside] = flat
    numbers = np.arange(source.voxel_count).reshape(source.shape)
    assert (resample(numbers, source, target, motion, -1).ravel() == expected).mean() > 0.998


@given(seeds, models)
def test_sighting_finds_just_what_projecting_does(seed, model):
    rng = np.random.default_rng(seed)
    lens, pose, points = random_lens(rng, model), random_pose(rng), rng.uniform(-90, 90, (3000, 3))
    local = poses.transform(pose, points)
    (pixels, visible), (seen, places, distances) = lens.project(local), lens.sight(points, pose)
    assert seen.tolist() == np.flatnonzero(visible).tolist()
    np.testing.assert_allclose(places, pixels[visible], atol=1e-6)
    np.testing.assert_allclose(distances, np.linalg.norm(local[visible], axis=1))
