"""What the network is told of the lidar's points."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import from_euler, transform
from fbocc_core.models.points.features import point_features
from fbocc_core.result import Scan

GRID = Grid((-8.0, -8.0, -1.0), 0.4, (40, 40, 16))
THICKNESS, LEVELNESS, IN_CLUMP, CLUMP_LENGTH = 16, 17, 32, 33


def described(points):
    scan = Scan(np.zeros(3), np.asarray(points, np.float32))
    return point_features((scan,), np.zeros(GRID.shape, np.uint8), GRID, use_intensity=False)


def filled(rng, low, high, count=4000):
    return rng.uniform(low, high, (count, 3))


def test_counts_heights_and_centroids_match_numpy():
    points = filled(np.random.default_rng(0), -1.5, 1.5).astype(np.float32)
    hits, (flat, inside) = described(points), GRID.locate(points)
    assert hits.voxels.tolist() == sorted(set(flat))
    for voxel, features, centroid in zip(hits.voxels, hits.features, hits.centroids, strict=True):
        own = points[inside][flat == voxel]
        np.testing.assert_allclose(centroid, own.mean(0), atol=1e-5)
        top = (own[:, 2].max() + 1) / 0.4 % 1
        np.testing.assert_allclose(features[[0, 2]], (0.7 + 0.3 * np.log(len(own)), 2 * top - 1), atol=1e-4)


@given(st.floats(0, 2 * np.pi))
def test_a_fence_is_thinner_than_a_hedge_and_less_level_than_a_road_at_any_heading(yaw):
    rng = np.random.default_rng(0)
    fence, hedge, road = (
        np.median(described(transform(from_euler((0, 0, 0), yaw=yaw), filled(rng, 0, size))).features, axis=0)
        for size in ((5, 0.02, 2), (5, 0.6, 2), (5, 5, 0.02))
    )
    assert fence[THICKNESS] + 1 < hedge[THICKNESS]
    assert fence[LEVELNESS] < -0.9 and road[LEVELNESS] > 0.9


def test_things_that_stand_apart_are_clumps_of_their_own_size():
    rng = np.random.default_rng(0)
    road, person, car = (
        filled(rng, *box)
        for box in (((-7, -7, 0), (7, 7, 0)), (0, (0.4, 0.4, 1.7)), ((2, 0, 0), (6, 2, 1.5)))
    )
    hits = described(np.concatenate([road, person, car]))
    x, y, z = hits.centroids.T
    assert not hits.features[y < -1, IN_CLUMP].any() and hits.features[z > 0.5, IN_CLUMP].all()
    small, large = (np.unique(hits.features[(z > 0.5) & side, CLUMP_LENGTH]) for side in (x < 1, x > 1))
    assert len(small) == len(large) == 1 and small + 1 < large


@given(st.integers(0, 2**32 - 1), st.integers(0, 300))
def test_any_cloud_gives_features_of_a_moderate_size(seed, count):
    rng = np.random.default_rng(seed)
    points = filled(rng, -9, 9, count) * rng.choice((0, 1e-4, 0.1, 1), 3)
    hits = described(np.repeat(points, rng.integers(1, 30), axis=0))
    assert (np.abs(hits.features) < 10).all() and (np.abs(hits.columns) < 10).all()
