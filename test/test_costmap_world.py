"""What the costmap says of the world, with ray casting alone and with the bundled weights."""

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
    occupied_points,
    ramp,
    upright,
    upside_down,
)

from fbocc_core.config import Config
from fbocc_core.config.loading import load_config
from fbocc_core.geometry.poses import from_euler
from fbocc_core.pipeline import Pipeline

every_scanner = pytest.mark.parametrize("scanner", [SPARSE, MEDIUM, DENSE], ids=["16", "32", "64"])


@pytest.fixture(scope="module", params=["none", "bundled"])
def loaded(request):
    return Pipeline.from_config(load_config(overrides={"model.weights": request.param}))


@pytest.fixture
def pipeline(loaded):
    return Pipeline(loaded.config, loaded.predictor)


def drive(pipeline, world, poses, scanner=MEDIUM):
    for number, pose in enumerate(poses):
        result = pipeline.step(frame_of(world, number, pose, scanner))
    return result


def blocked(result, x=(-35, 35), y=(-35, 35)):
    return (cells(result, x, y) == 100).any()


def passable(result, x, y):
    return (cells(result, x, y) == 0).all()


def never_passable(result, x, y):
    return not np.isin(cells(result, x, y, "cost"), range(99)).any() and (cells(result, x, y) != 0).all()


@every_scanner
def test_open_road_is_passable_between_the_rings_and_under_the_vehicle(pipeline, scanner):
    result = pipeline.step(frame_of([floor()], scanner=scanner))
    assert passable(result, (-17, 17), (-17, 17)) and not blocked(result)


@pytest.mark.parametrize("x", np.arange(14.6, 15.7, 0.2))
def test_a_low_box_blocks(x):
    result = Pipeline().step(frame_of([floor(), upright(x, 0, 0.3, 0.3)], scanner=DENSE))
    assert blocked(result, (x - 0.2, x + 0.2), (-0.2, 0.2))


def test_a_low_box_stays_blocked_from_afar_into_the_blind_zone(pipeline):
    world = [floor(), upright(20, 1.6, 0.3, 0.3)]
    for number in range(21):
        result = pipeline.step(frame_of(world, number, at(number)))
        assert number < 5 or blocked(result, (19.8, 20.2), (1.4, 1.8)), number
    assert not blocked(result, (-15, 19.4), (-30, 30))


@every_scanner
def test_a_pole_and_people_block(pipeline, scanner):
    things = [(10, 0, 0.08, 3), (20, 5, 0.4, 1.7), (0, -1.5, 0.4, 1.7), (2.6, 0.6, 0.4, 1.7)]
    result = pipeline.step(frame_of([floor(), *(upright(*thing) for thing in things)], scanner=scanner))
    for x, y, _, _ in things:
        assert blocked(result, (x - 0.25, x + 0.25), (y - 0.25, y + 0.25)), (x, y)


def test_a_low_bar_blocks_and_a_high_bar_and_a_crown_do_not(pipeline):
    low, high = Block((10, 10.2), (-3, 3), (1.6, 1.9)), Block((-10.2, -10), (-3, 3), (2.2, 2.6))
    result = pipeline.step(frame_of([floor(), low, high, Block((-3, 3), (8, 14), (2.3, 6))]))
    assert (cells(result, (9.9, 10.3), (-2.8, 2.8)) == 100).any(axis=1).all()
    assert passable(result, (-15, 9), (-3, 15))


@pytest.mark.parametrize("speed", [2.0, 8.0])
def test_a_thin_bar_is_not_forgotten_between_two_beams(speed):
    pipeline, world, seen = Pipeline(), [floor(), Block((14, 14.1), (-3, 3), (1.1, 1.2))], []
    for number in range(int(100 / speed)):
        result = pipeline.step(frame_of(world, number, at(number * speed / 10)))
        seen.append(blocked(result, (13.9, 14.2), (-0.5, 0.5)))
    assert all(seen[seen.index(True) :])


@every_scanner
@pytest.mark.parametrize("start", [3.5, 10.0])
def test_a_ramp_is_passable(pipeline, scanner, start):
    result = pipeline.step(frame_of([floor(), ramp(start, 0.15)], scanner=scanner))
    assert not blocked(result) and passable(result, (0, 19), (-2, 2))


@pytest.mark.parametrize("grade", [0.15, -0.15])
def test_driving_over_a_ramp_to_another_level(grade):
    pipeline = Pipeline()
    world = [floor((-500, 8)), ramp(8, grade, 12), floor((20, 500), 12 * grade)]
    for number in range(26):
        rear, front = np.clip(np.array([number, number + 2.7]) - 8, 0, 12) * grade
        result = pipeline.step(
            frame_of(world, number, at(number, z=rear, pitch=np.arctan2(rear - front, 2.7)))
        )
        assert not blocked(result, (0, 35), (-10, 10)), number
        assert passable(result, (number, number + 5), (-1, 1)), number


def test_a_ramp_behind_a_vehicle_does_not_block(pipeline):
    result = pipeline.step(frame_of([floor(), ramp(14, 0.15), car(7, 0)]))
    assert blocked(result, (6.9, 7.2), (-1, 1)) and not blocked(result, (12, 35), (-20, 20))


def test_the_top_of_a_box_behind_a_wall_is_not_where_a_downhill_levels_off():
    hill = at(pitch=0.04)
    things = [floor(), Block((8, 9), (-0.6, 0.6), (0, 0.9)), upright(15, 0, 0.6, 0.5)]
    world = [replace(thing, world_from_block=hill) for thing in things]
    result = Pipeline().step(frame_of(world, pose=hill, scanner=DENSE))
    assert blocked(result, (14.6, 15.4), (-0.3, 0.3)) and never_passable(result, (14.8, 15.2), (-0.2, 0.2))


@pytest.mark.parametrize("pose_shows_it", [True, False])
def test_the_road_stays_passable_while_the_vehicle_pitches(pipeline, pose_shows_it):
    for number, pitch in enumerate(np.radians([0, 1.5, 3, 0, -3, -1])):
        frame = frame_of([floor()], number, at(number, pitch=pitch))
        if not pose_shows_it:
            lidar = replace(frame.lidars[0], world_from_ego=at(number))
            frame = replace(frame, world_from_ego=at(number), lidars=(lidar,))
        result = pipeline.step(frame)
        assert not blocked(result, (-30, 35)) and passable(result, (-10, 20), (-5, 5)), number


@pytest.mark.parametrize(
    ("height", "max_step", "blocks"), [(0.15, 0.2, False), (0.3, 0.2, True), (0.15, 0.08, True)]
)
def test_step_height_is_a_setting(height, max_step, blocks):
    pipeline = Pipeline(load_config(overrides={"vehicle.max_step": max_step}))
    result = drive(pipeline, [floor(), floor((8, 500), height)], [at(0), at(0.3), at(0.6)], DENSE)
    assert (cells(result, (7.9, 8.6), (-3, 3)) == 100).any(axis=1).tolist() == [blocks] * 31
    assert blocks or passable(result, (0, 15), (-3, 3))


@pytest.mark.parametrize(
    ("grade", "max_slope", "blocks"), [(0.4, 0.25, True), (0.15, 0.08, True), (0.4, 0.5, False)]
)
def test_slope_is_a_setting_and_holds_for_a_bank_seen_at_a_slant(grade, max_slope, blocks):
    pipeline = Pipeline(load_config(overrides={"vehicle.max_slope": max_slope}))
    result = pipeline.step(frame_of([floor(), ramp(4, grade, yaw=np.pi / 2)], scanner=DENSE))
    for x in (0, 5, 10):
        assert blocked(result, (x, x + 1), (4, 7)) == blocks, x


@every_scanner
def test_space_behind_a_wall_is_never_passable(pipeline, scanner):
    result = drive(pipeline, [floor(), Block((12, 12.3), (-30, 30), (0, 3))], [at(0), at(0.5)], scanner)
    assert never_passable(result, (12.3, 39), (-20, 20))
    assert (cells(result, (11.9, 12.1), (-8, 8)) == 100).any(axis=1).mean() > 0.95


@every_scanner
@pytest.mark.parametrize("depth", [0.5, 2.0, None])
def test_a_drop_off_is_never_passable(scanner, depth):
    pipeline, world = Pipeline(), [floor((-500, 15)), *([floor(height=-depth)] if depth else [])]
    for number in range(12):
        result = pipeline.step(frame_of(world, number, at(number), scanner))
        assert never_passable(result, (15.3, 17), (-4, 4)), number
    assert passable(result, (5, 14), (-2, 2)) and never_passable(result, (15.3, 39), (-4, 4))


@pytest.mark.parametrize("edge", [2.8, 10.0])
def test_a_drop_off_is_not_passable_at_start_up(pipeline, edge):
    result = pipeline.step(frame_of([floor((-500, edge)), floor(height=-1.5)]))
    assert never_passable(result, (max(edge, 3) + 0.3, 39), (-1, 1))


def test_a_trench_is_not_passable_once_a_beam_falls_in(pipeline):
    world = [floor((-500, 12)), floor((13, 500)), floor(height=-2)]
    result = drive(pipeline, world, [at(x) for x in range(9)])
    assert never_passable(result, (12.3, 12.5), (-2, 2))


@pytest.mark.parametrize(("height", "width", "span"), [(0.6, 0.7, (5, 8.8)), (1.8, 1.2, (1, 6.5))])
def test_a_trench_whose_far_wall_a_beam_meets_stays_unknown_when_later_beams_pass_over(height, width, span):
    pipeline, scanner = (
        Pipeline(load_config(overrides={"vehicle.front": 1.0})),
        replace(SPARSE, height=height),
    )
    world = [floor((-500, 10)), floor((10 + width, 500))]
    result = drive(pipeline, world, [at(x) for x in np.arange(*span, 0.2)], scanner)
    assert (cells(result, (10, 10 + width), (-1, 1)) != 0).any(axis=1).all()
    assert passable(result, (5, 8.5), (-1, 1))


@pytest.mark.parametrize("side", [5.63, 5.83])
def test_a_platforms_edge_stays_blocked_while_the_lowest_beam_lands_on_its_face(side):
    world = [floor(), Block((-99, 99), (side, 40), (0, 0.3))]
    result = drive(Pipeline(), world, [at(x / 2) for x in range(25)], SPARSE)
    assert (cells(result, (6, 18), (side - 0.2, side + 2)) == 100).any(axis=0).mean() > 0.95


@pytest.mark.parametrize("yaw", [0.0, 0.6])
def test_a_few_beams_that_glance_off_the_bonnet_leave_the_lane_open(yaw):
    frame = frame_of([floor()], pose=at(yaw=yaw))
    lidar = frame.lidars[0]
    x, y, _ = lidar.points.T
    glancing = (x > 0) & (np.hypot(x, y) < 3.2) & (abs(y - 0.5) < 0.04)
    over_the_bonnet = (x < 0) | (np.hypot(x, y) > 3.8)
    points = np.r_[lidar.points[over_the_bonnet], 1.25 * lidar.points[glancing]]
    result = Pipeline().step(replace(frame, lidars=(replace(lidar, points=points),)))
    assert glancing.sum() >= 3 and passable(result, (-9, 9), (-9, 9))


def test_a_slot_that_a_wheel_fits_into_is_not_passable():
    sides = [Block((-50, 50), side, (-1, 0)) for side in ((-50, -0.05), (0.25, 50))]
    world = [*sides, floor((-500, 4)), floor((7, 500)), floor(height=-0.5)]
    assert never_passable(Pipeline().step(frame_of(world)), (5.5, 6.5), (0.05, 0.15))


@pytest.mark.parametrize("backdrop", ["sky", "wall", "nothing"])
@pytest.mark.parametrize("speed", [0.0, 5.0])
def test_a_car_that_drove_off_leaves_no_trail(pipeline, backdrop, speed):
    scanner = replace(MEDIUM, reach=21) if backdrop == "nothing" else MEDIUM  # not even the road returns
    world = [floor(), *([Block((35, 36), (-50, 50), (0, 9))] if backdrop == "wall" else [])]
    for number in range(15):
        cars = [car(17, 3)] if number < 5 else []
        result = pipeline.step(frame_of(world + cars, number, at(number * speed / 10), scanner))
        assert number != 4 or blocked(result, (16.9, 17.2), (2, 4))
    x, _, z = occupied_points(result).T
    assert not blocked(result, (0, 30), (-10, 10)) and not ((z > 0.6) & (x < 30)).any()


def test_a_passing_car_leaves_no_trail():
    pipeline = Pipeline()
    for number in range(25):
        result = pipeline.step(frame_of([floor(), car(-12 + 1.8 * number, 3.5)], number, at(0.8 * number)))
        assert (
            not blocked(result, (-20, -12 + 1.8 * (number - 10) + 11 * (number < 6)), (-9, 9)) or number < 10
        )


@every_scanner
@pytest.mark.parametrize("gap", [4.5, 6.0])
def test_a_car_followed_closely_leaves_no_trail_in_the_blind_zone(scanner, gap):
    pipeline = Pipeline()
    for number in range(20):
        result = pipeline.step(
            frame_of([floor(), car(gap + 0.8 * number, 0)], number, at(0.8 * number), scanner)
        )
    x, _, z = occupied_points(result).T
    assert blocked(result, (15.1 + gap, 15.5 + gap), (-1, 1))
    assert not blocked(result, (12, 12.2 + gap), (-3, 3))
    if scanner is not SPARSE:  # whose beams are too far apart to show that the low voxels are gone
        assert not blocked(result, (-10, 12), (-3, 3))
        assert not ((z > 0.3) & (x < 12.2 + gap)).any()


def test_what_is_blind_or_hidden_is_remembered_while_parked(pipeline):
    world = [floor(), upright(6, 1.8, 0.4, 0.4), upright(20, 0, 0.4, 1.7)]
    drive(pipeline, world, [at(x) for x in range(7)])
    for seconds in (1, 2, 3, 4, 60, 61, 62):
        result = pipeline.step(frame_of([*world, car(12, 0)], 10 * seconds, at(6)))
    assert blocked(result, (5.7, 6.3), (1.5, 2.1)) and blocked(result, (19.7, 20.3), (-0.3, 0.3))
    assert passable(result, (-5, 11), (-6, 1.2))  # not walled in
    assert never_passable(result, (13, 30), (-0.5, 0.5))


def test_the_vehicles_own_body_is_no_obstacle(pipeline):
    body = [((-0.7, 1.2), (-0.8, 0.8), (0.3, 1.45)), ((1.2, 2.9), (-0.9, 0.9), (0.3, 1.0))]
    for number in range(3):
        parts = [Block(*part, at(number)) for part in body]
        result = pipeline.step(frame_of([floor(), *parts], number, at(number)))
    assert not blocked(result) and passable(result, (-10, 15), (-5, 5))
    assert occupied_points(result)[:, 2].max() < 0.3


def test_a_car_alongside_inside_the_blind_zone_is_not_ground():
    result = Pipeline().step(frame_of([floor(), Block((-2, 2), (1.8, 3.6), (0.2, 0.9))], scanner=DENSE))
    assert never_passable(result, (-1, 1), (2, 3.4))


def test_a_forward_lidar_does_not_clear_what_is_behind():
    result = Pipeline().step(frame_of([floor()], scanner=Scanner(columns=300, azimuths=(-60, 60))))
    assert passable(result, (0, 15), (-0.8, 0.8)) and never_passable(result, (-30, -1.5), (-9, 9))


def test_ground_that_a_forward_lidar_has_passed_is_forgotten():
    pipeline, scanner = Pipeline(), Scanner(columns=300, azimuths=(-60, 60))
    drive(pipeline, [floor()], [at(x) for x in range(9)], scanner)
    for seconds in (1, 2, 3, 4):
        result = pipeline.step(frame_of([floor()], 10 * seconds, at(8), scanner))
    assert passable(result, (7.2, 20), (-0.8, 0.8))
    assert never_passable(result, (-9, 6.5), (-9, 9)) and never_passable(result, (-9, 8), (2.4, 9))


def test_a_tilted_lidar_sees_the_same_world():
    frame = frame_of([floor(), upright(10, 0, 0.4, 1.7)], pose=from_euler((0, 0, 0), 0.1, 0.15))
    lidar = replace(
        frame.lidars[0],
        world_from_ego=at(),
        ego_from_lidar=frame.world_from_ego @ frame.lidars[0].ego_from_lidar,
    )
    result = Pipeline().step(replace(frame, world_from_ego=at(), lidars=(lidar,)))
    assert blocked(result, (9.7, 10), (-0.2, 0.2)) and passable(result, (-12, 8), (-9, 9))


def test_a_lidar_may_hang_upside_down():
    pipeline, world = Pipeline(), [floor((-500, 6)), floor((9, 500))]  # a pool that returns no beam
    for number in range(14):
        people = [upright(4, 3, 0.4, 1.8)] if number < 3 else []
        result = pipeline.step(upside_down(frame_of(world + people, number)))
    assert never_passable(result, (6.3, 8.7), (-8, 8))
    assert passable(result, (-9, 5), (-5, 5)) and not blocked(result, (-9, 5.5))


def test_a_person_who_crossed_before_a_low_lidar_leaves_no_wall():
    pipeline, scanner = Pipeline(), replace(SPARSE, height=0.6)
    for number in range(35):
        people = [upright(5.5, -2 + 0.2 * number, 0.4, 1.8)] if number < 20 else []
        result = pipeline.step(frame_of([floor(), *people], number, at(min(number, 22) / 20), scanner))
    assert not blocked(result)


def test_a_person_who_brushes_past_a_box_in_the_blind_zone_does_not_take_it_along():
    pipeline, world = Pipeline(), [floor(), upright(10.1, 3.1, 0.1, 0.4)]
    drive(pipeline, world, [at(x / 2) for x in range(21)], SPARSE)
    for number in range(21, 35):
        people = [upright(10.1, 3.2, 0.4, 1.8)] if number < 24 else []
        result = pipeline.step(frame_of(world + people, number, at(10), SPARSE))
    assert blocked(result, (10, 10.1), (3, 3.1))


def test_a_wall_blocks_a_2d_lidar_that_is_lower_than_the_step():
    scanner = Scanner(1, (0, 0), height=0.15)
    result = Pipeline().step(frame_of([floor(), Block((6.1, 7), (-9, 9), (0, 2))], scanner=scanner))
    assert (cells(result, (6, 6.2), (-3, 3)) == 100).any(axis=1).all()


def test_a_small_robot_on_a_fine_grid():
    config = Config.model_validate(
        {
            "grid": {"range": 6, "voxel_size": 0.1, "floor": -0.3, "height": 1.6},
            "vehicle": {"front": 0.3, "rear": 0.3, "width": 0.5, "height": 0.6, "max_step": 0.05},
            "costmap": {"resolution": 0.05},
        }
    )
    world = [
        floor(),
        upright(2, 1, 0.15, 0.12),
        upright(0, -0.6, 0.05, 0.7),
        Block((1, 3), (-2, -1), (0.7, 0.75)),
    ]
    result = drive(Pipeline(config), world, [at(x / 10) for x in range(4)], Scanner(height=0.45))
    assert result.voxels.state.shape == (120, 120, 16) and result.costmap.cost.shape == (240, 240)
    assert blocked(result, (1.9, 2.1), (0.9, 1.1)) and blocked(result, (-0.05, 0.05), (-0.65, -0.55))
    assert passable(result, (0.5, 3.5), (-2, 0.5))  # under the table too


def test_a_small_robots_floor_is_passable_up_to_a_wall_whose_foot_a_beam_meets():
    pipeline = Pipeline(load_config(overrides={"vehicle.max_step": 0.05}))
    room = [floor(), Block((8.3, 9), (-9, 9), (0, 3))]  # the rings are at 5.1 and 8.6 m
    result = pipeline.step(frame_of(room, scanner=replace(SPARSE, height=0.45)))
    assert passable(result, (3, 8), (-1, 1)) and blocked(result, (8.2, 8.4), (-1, 1))
