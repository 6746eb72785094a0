"""The fast ray caster against a plain reference."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fbocc_core.geometry.grid import Grid
from fbocc_core.mapping.rays import cast_rays, merge_rays

GRID = Grid((-3.0, 1.0, -1.0), 0.5, (14, 9, 6))
seeds = st.integers(0, 2**32 - 1)


def touched_by(start, end, slack):
    """Every voxel, grown by `slack` metres, that the segment meets."""
    centres, half = GRID.centres().astype(float), GRID.voxel_size / 2 + slack
    one, other = ((centres + side - start) / (end - start + 1e-30) for side in (-half, half))
    enter, leave = np.minimum(one, other).max(axis=1), np.maximum(one, other).min(axis=1)
    return (np.maximum(enter, 0) <= np.minimum(leave, 1)).reshape(GRID.shape)


def cast(start, ends):
    padded = np.zeros((3, *GRID.shape), np.uint8)
    cast_rays(GRID, start, ends, padded[1])
    assert not padded[0].any() and not padded[2].any()
    return padded[1] > 0


@given(seeds, st.booleans())
def test_a_ray_marks_exactly_the_voxels_that_it_touches(seed, on_borders):
    ends = np.random.default_rng(seed).uniform((-5, -1, -2), (6, 7, 3), (40, 2, 3))
    for start, end in np.round(ends * 2) / 2 if on_borders else ends:
        crossed = cast(start, end[None])
        assert (crossed >= touched_by(start, end, -1e-5)).all() and (
            crossed <= touched_by(start, end, 1e-5)
        ).all()


def test_rays_along_an_axis_of_no_length_or_without_end():
    start = np.array([0.2, 2.2, 0.2])
    counts = [cast(start, start + np.array([step])).sum() for step in (*np.eye(3) * 1e6, (0, 0, 0))]
    assert counts == [8, 7, 4, 1]
    assert not cast(start, np.array([[np.inf, 0, 0], [np.nan, 0, 0]])).any()


@given(seeds)
def test_merging_keeps_one_ray_for_each_hit_voxel_and_some_that_leave(seed):
    points = np.random.default_rng(seed).uniform((-5, -1, -2), (6, 7, 3), (5000, 3)).astype(np.float32)
    rays, hits = merge_rays(GRID, np.array([0.0, 3.0, 0.5]), points)
    voxels = np.unique(GRID.locate(points)[0])
    assert np.array_equal(np.sort(GRID.locate(rays)[0]), voxels)
    assert np.array_equal(np.unique(GRID.locate(hits)[0]), voxels)
    assert len(voxels) < len(rays) < len(points) / 4
