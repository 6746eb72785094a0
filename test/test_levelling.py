"""Poses whose height drifts, and planar ones, which know neither height nor tilt."""

from dataclasses import replace

import numpy as np
import pytest
from box_world import (
    DENSE,
    MEDIUM,
    SPARSE,
    Block,
    Scanner,
    at,
    car,
    cells,
    floor,
    frame_of,
    planar,
    ramp,
    upright,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from fbocc_core.classes import STATE_OCCUPIED
from fbocc_core.config import Config
from fbocc_core.geometry.poses import from_euler, relative
from fbocc_core.mapping.levelling import BareGround, Levelling
from fbocc_core.mapping.prepare import prepare
from fbocc_core.pipeline import Pipeline

CONFIG = Config()


def ground_of(frame):
    return BareGround(scan.points for scan in prepare(frame, CONFIG))


def levelled(frames):
    level = Levelling().levelled
    return [level(frame.world_from_ego, ground_of(frame)) for frame in frames]


def motion_error(poses, frames):
    """Metres by which the first frame's points, 15 m around, are misplaced in the last."""
    error = relative(poses[-1], poses[0]) - relative(frames[-1].world_from_ego, frames[0].world_from_ego)
    return np.abs(error @ np.array([(15, 0, 0, 1), (-15, 0, 0, 1), (0, 15, 0, 1), (0, -15, 0, 1)]).T).max()


@settings(max_examples=15)
@given(st.floats(-0.04, 0.04), st.floats(-0.04, 0.04), st.floats(-0.1, 0.1), st.floats(-3, 3))
def test_a_body_that_sways_is_followed_past_traffic(roll, pitch, lift, yaw):
    poses = [at(9, -4, yaw), at(9, -4, yaw) @ from_euler((0.8, 0, lift), roll, pitch, 0.05)]
    frames = [frame_of([floor(), car(12 + n, 0), car(2 - n, -7)], n, pose) for n, pose in enumerate(poses)]
    assert motion_error(levelled(map(planar, frames)), frames) < 0.04


def test_a_ramp_is_followed_in_small_steps():
    grade, frames = 0.08, []
    for number, x in enumerate(np.arange(0, 12, 0.2)):
        rear, front = grade * np.maximum((x - 1.4 - 5, x + 1.4 - 5), 0)
        pose = at(x, pitch=-np.arctan((front - rear) / 2.8), z=(rear + front) / 2)
        frames.append(frame_of([floor(), ramp(5, grade)], number, pose, Scanner(columns=450)))
    assert motion_error([planar(frame).world_from_ego for frame in frames], frames) > 1.5
    assert motion_error(levelled(map(planar, frames)), frames) < 0.1


@pytest.mark.parametrize("scanner", [SPARSE, replace(MEDIUM, height=0.5), Scanner(1, (0, 0), height=0.2)])
def test_walls_and_a_ceiling_do_not_tilt_a_level_floor(scanner):
    walls = [Block((-30, 30), side, (0, 3)) for side in ((1.9, 2), (-2, -1.9))]
    corridor = [floor(), *walls, Block((12, 13), (-2, 2), (0, 3)), Block((-30, 30), (-2, 2), (2.6, 3))]
    frames = [frame_of(corridor, number, at(0.15 * number), scanner) for number in range(40)]
    assert motion_error(levelled(frames), frames) < 0.04


def test_a_drifting_height_is_corrected_and_a_measured_tilt_is_kept():
    poses = [at(n, pitch=0.01 * np.sin(n)) for n in range(12)]
    frames = [frame_of([floor()], n, pose) for n, pose in enumerate(poses)]
    drifting = [planar(frame, at(z=0.03 * n) @ poses[n]) for n, frame in enumerate(frames)]
    errors = np.abs(np.subtract(levelled(drifting), poses))
    assert errors[:, :, 3].max() < 0.01 and errors[:, :, :3].max() < 1e-9


def test_a_steady_error_does_not_pile_up():
    """The same bowl in every scan says that the road bends up for ever."""
    x, y = np.mgrid[-15:15:0.5, -15:15:0.5].reshape(2, -1) + 0.25
    bowl, level = BareGround([np.c_[x, y, 3e-5 * x**2].astype(np.float32)]), Levelling().levelled
    tilts = [np.degrees(np.arcsin(level(at(5 * number), bowl)[2, 0])) for number in range(1000)]
    assert 3 < abs(tilts[-1]) < 4 and abs(tilts[-1] - tilts[800]) < 0.1


@pytest.mark.parametrize("grade", [-0.08, 0.08])
def test_remembered_road_does_not_float_when_odometry_knows_tilt_but_no_height(grade):
    pipeline, tilt = Pipeline(), from_euler((0, 0, 0), pitch=np.arctan(-grade))
    for number in range(20):
        frame, pose = frame_of([floor()], number, at(number)), at(number * tilt[0, 0]) @ tilt
        result = pipeline.step(planar(frame, pose))
    assert set(np.nonzero(result.voxels.state == STATE_OCCUPIED)[2]) == {2}


def test_braking_neither_lifts_the_road_nor_loses_an_obstacle_out_of_sight():
    pipeline, box, lorry = Pipeline(), upright(15, 0, 0.6, 0.4), Block((8, 9), (-0.6, 0.6), (0, 3))
    for number in range(10):
        world, pitch = ([floor(), box], 0) if number < 3 else ([floor(), box, lorry], np.radians(-1.5))
        result = pipeline.step(planar(frame_of(world, number, at(0.1 * number, pitch=pitch))))
    assert (cells(result, (14.6, 15.4), (-0.4, 0.4)) == 100).any()
    voxels = result.voxels
    points = voxels.grid.centres(np.flatnonzero(voxels.state == STATE_OCCUPIED))
    heights = points @ at(pitch=pitch)[2, :3]
    assert np.abs(heights[np.abs(points[:, 1]) > 1]).max() < 0.27


@pytest.mark.parametrize(
    ("x", "wall_height", "degrees", "blocked"),
    [(15, 1.3, 2.5, 4), (15, 0.9, 2.5, 4), (25, 1.25, 1.5, 2), (25, 1.25, 2.5, 2)],
)
def test_a_box_that_a_wall_comes_to_hide_stays_blocked_as_the_nose_rises(x, wall_height, degrees, blocked):
    pipeline, box, wall = Pipeline(), upright(x, 0, 0.6, 0.5), Block((8, 9), (-0.6, 0.6), (0, wall_height))
    for number in range(12):
        world, pitch = ([floor(), box], 0) if number < 3 else ([floor(), box, wall], np.radians(-degrees))
        result = pipeline.step(planar(frame_of(world, number, at(0.1 * number, pitch=pitch), DENSE)))
    assert (cells(result, (x - 0.4, x + 0.4), (-0.4, 0.4)) == 100).sum() >= blocked
