"""Evidence over time."""

from dataclasses import replace

import numpy as np
import pytest
from box_world import DENSE, MEDIUM, Block, at, floor, frame_of, upright
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from fbocc_core.classes import STATE_FREE, STATE_OCCUPIED, STATE_UNKNOWN
from fbocc_core.config import Config
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import from_euler, transform
from fbocc_core.mapping.evidence import Evidence
from fbocc_core.mapping.free_space import CROSSED, FreeSpace
from fbocc_core.mapping.prepare import prepare

CONFIG, GRID = Config(), Grid()


def update(evidence, frame):
    return evidence.update(prepare(frame, CONFIG), frame.world_from_ego, frame.stamp_ns)


def state_at(measurement, *points):
    return measurement.state.ravel()[measurement.grid.locate(np.array(points))[0]].tolist()


def test_free_before_a_wall_occupied_on_it_unknown_behind_and_cleared_by_far_returns():
    world = [floor(), Block((10.1, 11), (-5, 5), (0, 4)), Block((-61, -60), (-9, 9), (0, 9))]
    measurement = update(Evidence(GRID, CONFIG), frame_of(world))
    states = state_at(measurement, (5, 0, 1.5), (10.1, 0, 1.5), (12, 0, 1.5), (5, 0, -0.9), (-39.9, 0, 1.6))
    assert states == [STATE_FREE, STATE_OCCUPIED, STATE_UNKNOWN, STATE_UNKNOWN, STATE_FREE]


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_the_present_scan_is_exact_on_any_grid_in_any_pose(seed):
    rng = np.random.default_rng(seed)
    grid = Grid(
        (*rng.uniform(-20, 5, 2), -1.0), rng.uniform(0.2, 0.6), tuple(rng.integers(4, 70, 3).tolist())
    )
    scans = prepare(frame_of([floor(), upright(8, 2, 3, 3)]), CONFIG)
    pose = from_euler(rng.uniform(-5e6, 5e6, 3), *rng.uniform(-3, 3, 3))
    level, tumbled = (Evidence(grid, CONFIG).update(scans, p, 0).state for p in (at(), pose))
    assert np.array_equal(level, tumbled)
    assert np.array_equal(np.flatnonzero(level == STATE_OCCUPIED), np.unique(grid.locate(scans[0].points)[0]))


@pytest.mark.parametrize("offset", [at(), at(6.9e5, 5.3e6, yaw=1, z=520)], ids=["origin", "utm"])
def test_a_pole_is_one_pole_after_100_frames_of_driving_and_turning(offset):
    evidence, scanner = Evidence(GRID, CONFIG), replace(MEDIUM, columns=450)
    for number in range(100):
        turn = number * 0.05
        pose = at(10 * np.sin(turn), 10 - 10 * np.cos(turn), yaw=turn)
        frame = frame_of([floor(), upright(3, 8, 0.2, 3)], number, pose, scanner)
        scans = prepare(frame, CONFIG) if number < 60 else ()  # then memory alone must hold it
        state = evidence.update(scans, offset @ pose, frame.stamp_ns).state
    points = transform(pose, GRID.centres(np.flatnonzero(state == STATE_OCCUPIED)).astype(float))
    pole = points[points[:, 2] > 0.3]
    assert np.hypot(*(pole[:, :2] - (3, 8)).T).max() < 0.45 and len(np.unique(pole[:, 2])) >= 7


def test_grazing_rays_do_not_erase_ground():
    evidence, (lidar,) = Evidence(GRID, CONFIG), frame_of([floor()], scanner=DENSE).lidars
    ring = np.round(
        np.arcsin(lidar.points[:, 2] / np.linalg.norm(lidar.points, axis=1)) / np.radians(26.8 / 63) + 0.3
    )
    halves = [replace(lidar, points=lidar.points[ring % 2 == half]) for half in (0, 1)]
    states = [
        update(evidence, replace(frame_of([floor()], n), lidars=(halves[n > 0],))).state for n in range(15)
    ]
    assert (states[-1][states[0] == STATE_OCCUPIED] == STATE_OCCUPIED).mean() > 0.999


def test_free_space_follows_the_world_and_expires_while_hits_stay():
    evidence = Evidence(GRID, CONFIG)
    update(evidence, frame_of([floor(), Block((10.1, 11), (-5, 5), (0, 4))]))
    places, pose = [(0, -2, 1.5), (0, -5.1, 1.5), (0, -7, 1.5)], at(5, yaw=np.pi / 2)
    assert state_at(evidence.update((), pose, 2 * 10**9), *places) == [
        STATE_FREE,
        STATE_OCCUPIED,
        STATE_UNKNOWN,
    ]
    assert state_at(evidence.update((), pose, 5 * 10**9), *places)[:2] == [STATE_UNKNOWN, STATE_OCCUPIED]


@settings(max_examples=20)
@given(st.integers(0, 2**32 - 1), st.sampled_from([0.1, 3.0, 25.0]))
def test_free_space_is_kept_for_its_time_and_in_its_place_on_a_long_drive(seed, seconds):
    rng = np.random.default_rng(seed)
    grid = Grid((0.0, 0.0, 0.0), 0.5, (30, 30, int(rng.integers(3, 10))))
    free, expiries, corner = (
        FreeSpace(grid, seconds),
        np.zeros((300, 300, 100), int),
        np.array([130, 130, 45]),
    )
    tick = 0
    for _ in range(40):  # by whole voxels, so that a plain array can keep the books
        before, tick = tick, tick + int(rng.choice([0, 1, 1, 9, 29, 30, 100, 300]))
        corner += rng.integers((-1, -3, -1), (4, 2, 2))
        books = expiries[tuple(map(slice, corner, corner + grid.shape))]
        marks = rng.choice(np.uint8([0, CROSSED, 2]), grid.shape, p=(0.6, 0.3, 0.1))
        pose = at(*corner[:2] * 0.5, z=corner[2] * 0.5)
        state = free.exchange(marks, free.advance(pose, before * 10**8, tick * 10**8))
        is_free = (marks == CROSSED) | (marks == 0) & (books > tick)
        assert np.array_equal(state == STATE_OCCUPIED, marks > CROSSED)
        assert not ((state == STATE_FREE) & ~is_free).any()
        # What left the grid for long may be forgotten.
        assert (state[is_free] == STATE_FREE).mean() > 0.99
        books[marks > CROSSED] = 0
        floored = (marks[:, :, 1:] == CROSSED) & (state[:, :, :-1] != STATE_UNKNOWN)
        books[:, :, 1:][floored] = tick + round(10 * seconds)


@pytest.mark.parametrize(("tilt", "voxels"), [(0.1, 1.8), (0.3, 2.1), (0.7, 2.1), (3.0, 2.1)])
@given(seed=st.integers(0, 2**32 - 1))
def test_at_any_tilt_remembered_free_space_stays_where_it_was_seen(seed, tilt, voxels):
    """Rounding to a cell and back may alone move it by 1.7 voxels."""
    rng, grid = np.random.default_rng(seed), Grid((-8.0, -8.0, -1.0), 0.4, (40, 40, 16))
    one, other = (from_euler(rng.uniform(-1, 1, 3), *rng.uniform(-1, 1, 3) * (tilt, tilt, 3)) for _ in "12")
    free, marks = FreeSpace(grid, 3.0), np.zeros(grid.shape, np.uint8)
    marks[12:28, 12:28, 3:13] = CROSSED
    free.exchange(marks, free.advance(one, 0, 0))
    recalled = np.flatnonzero(free.exchange(0 * marks, free.advance(other, 0, 10**8)) == STATE_FREE)
    seen = KDTree(transform(one, grid.centres(np.flatnonzero(marks))))
    assert (seen.query(transform(other, grid.centres(recalled)))[0] < voxels * grid.voxel_size).all()
    assert tilt > 0.1 or len(recalled) > marks.sum() / 2  # the rest may leave the grid
