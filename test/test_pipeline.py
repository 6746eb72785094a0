"""The pipeline's rules: what a guess may do, dead sensors, restarts and failures."""

import threading
from dataclasses import dataclass, replace

import numba.core.event
import numpy as np
import pytest
from box_world import MEDIUM, SPARSE, Block, at, cells, floor, frame_of, upright
from hypothesis import given, settings
from hypothesis import strategies as st

from fbocc_core.classes import FREE, STATE_FREE, STATE_OCCUPIED, STATE_UNKNOWN, Label
from fbocc_core.config.loading import load_config
from fbocc_core.errors import InputError
from fbocc_core.frame import LOST_POSE_SIGMA
from fbocc_core.geometry.poses import from_euler
from fbocc_core.mapping.costmap import CostLayer
from fbocc_core.mapping.evidence import Evidence
from fbocc_core.mapping.rehearsal import rehearsal_frames
from fbocc_core.pipeline import Pipeline
from fbocc_core.result import Prediction
from fbocc_core.sensors.images import EncodedImage

WORLD = [floor(), Block((12.1, 13), (-4, 4), (0, 3))]
CAMERA = next(rehearsal_frames()).cameras[0]  # looks ahead


@dataclass
class Believer:
    """A network with a fixed belief: road everywhere, sidewalk to the left, and a car that is not there."""

    cameras_may_clear: bool = False
    chance: float = 0.9
    name: str = "believer"

    def predict(self, frame, measurement, history):
        if frame.name == "fatal":
            raise RuntimeError("out of memory")
        classes = np.zeros(measurement.grid.shape, np.uint8)
        classes[:, :, 2], classes[:, 115:, 2] = Label.DRIVEABLE_SURFACE, Label.SIDEWALK
        classes[115:120, 98:102, 3:6] = classes[170:175, 65:70, 3:6] = Label.CAR  # at (7, 0) and (29, -13)
        return Prediction(np.where(classes > 0, self.chance, 0.1).astype(np.float32), classes), (
            history or 0
        ) + 1


def configured(predictor=None, **values):
    return Pipeline(load_config(overrides={k.replace("__", "."): v for k, v in values.items()}), predictor)


def cameras_only(number):
    return replace(frame_of(WORLD, number), lidars=(), cameras=(CAMERA,))


def nothing_is_clear(result):
    costmap = result.costmap
    passable = (costmap.traversability == 0) | (costmap.cost >= 0) & (costmap.cost < 99)
    return not passable.any() and not (result.voxels.state == STATE_FREE).any()


def test_without_a_network_hits_have_class_0():
    result = Pipeline().step(frame_of(WORLD))
    voxels = result.voxels
    assert np.array_equal(voxels.semantics, np.where(voxels.state == STATE_OCCUPIED, 0, FREE))
    assert np.array_equal(voxels.probability, np.array([0, 1, 0.5])[voxels.state])
    assert list(result.seconds) == ["prepare", "measure", "ground", "predict", "merge", "costmap"]
    assert not result.warnings


@pytest.mark.parametrize("may_clear", [False, True])
def test_a_guess_fills_the_unseen_but_erases_clears_and_blocks_nothing(may_clear):
    frame = replace(frame_of(WORLD), cameras=(CAMERA,))
    plain, fused = Pipeline().step(frame), Pipeline(predictor=Believer(may_clear)).step(frame)
    measured, voxels = plain.voxels.state, fused.voxels
    assert np.array_equal(voxels.state == STATE_OCCUPIED, measured == STATE_OCCUPIED)
    assert (voxels.semantics[measured == STATE_OCCUPIED] != FREE).all()
    assert (measured[voxels.state == STATE_FREE] == STATE_FREE).all()
    assert (voxels.semantics[voxels.state == STATE_FREE] == FREE).all()
    assert (voxels.semantics[:, :, 2] != FREE).all()  # hidden and grazed ground alike
    assert (voxels.semantics[115:120, 98:102, 3:6] == FREE).all()  # rays went through that car
    assert np.array_equal(fused.costmap.traversability, plain.costmap.traversability)
    assert np.array_equal(fused.costmap.cost < 0, plain.costmap.cost < 0)


def test_a_guessed_obstacle_costs_by_its_probability():
    results = [Pipeline(predictor=Believer(chance=p)).step(frame_of([floor()])) for p in (0.6, 1.0)]
    assert [cells(result, (28, 30), (-14, -12), "cost").max() for result in results] == [58, 98]
    assert cells(results[1], (33, 34), (-14, -12), "cost").max() == 0


def test_class_costs_can_change_while_running():
    pipeline = Pipeline(predictor=Believer())
    for number, cost in enumerate((50, 100, 0)):
        pipeline.configure_costmap(load_config(overrides={"costmap.sidewalk_cost": cost}))
        result = pipeline.step(frame_of([floor()], number, at(yaw=np.pi / 2)))
        assert (cells(result, (-12, -7), (-5, 5), "cost") == cost).all()
        assert (cells(result, (-2, 2), (-5, 0), "cost") == 0).all()
    pipeline.configure_costmap(load_config(overrides={"costmap.resolution": 0.4}))
    assert (cells(pipeline.step(frame_of([floor()], 3, at(yaw=np.pi / 2))), (-2, 2), (-5, 0)) == 0).all()


@pytest.mark.parametrize("speed", [0.0, 5.0, 20.0])
def test_inflation_is_nav2s_and_grows_with_braking_distance(speed):
    frame = replace(frame_of([floor(), upright(8, 3, 0.3, 2)]), twist=np.array([speed, 0, 0, 0, 0, 0]))
    costmap = Pipeline().step(frame).costmap
    free, lethal = (np.argwhere(costmap.traversability == value) for value in (0, 100))
    distance = np.linalg.norm(free[:, None] - lethal, axis=2).min(axis=1) * 0.2
    margin = 1.5 + speed**2 / 10
    nav2 = np.floor(252 * np.exp(-3 * 1.5 / margin * (distance - 1))) * (distance <= 1 + margin + 1e-3)
    expected = np.where(distance <= 1 + 1e-9, 99, np.where(nav2 > 0, 1 + 97 * (nav2 - 1) // 251, 0))
    assert np.abs(costmap.cost[tuple(free.T)] - expected).max() <= 1
    assert np.array_equal(costmap.cost[tuple(free.T)] == 99, expected == 99)


@pytest.mark.parametrize("fault", ["absent", "empty", "zeros", "cameras"])
@pytest.mark.parametrize("predictor", [None, Believer()], ids=["none", "network"])
def test_a_dead_lidar_ends_all_clearance_and_it_recovers(fault, predictor):
    pipeline = Pipeline(predictor=predictor)
    first = pipeline.step(frame_of(WORLD))

    def faulty(number):
        frame = frame_of(WORLD, number)
        lidar = replace(frame.lidars[0], points=np.zeros((100 * (fault == "zeros"), 3), np.float32))
        lidars = (lidar,) if fault in ("empty", "zeros") else ()
        return pipeline.step(replace(frame, lidars=lidars, cameras=(CAMERA,) * (fault == "cameras")))

    assert np.array_equal(faulty(9).costmap.traversability, first.costmap.traversability)
    dead = faulty(10)
    assert nothing_is_clear(dead) and (cells(dead, (12.1, 12.1), (-3, 3)) == 100).all()
    assert (
        dead.warnings[0] == "no lidar returns from 'lidar' for 1.0 s"
        and "nothing is passable" in dead.warnings[1]
    )
    again = pipeline.step(frame_of(WORLD, 11))
    assert np.array_equal(again.costmap.traversability, first.costmap.traversability) and not again.warnings


def test_a_dead_lidar_among_two_takes_only_its_own_side():
    pipeline = Pipeline()
    scanners = (
        replace(MEDIUM, azimuths=(-90, 90), name="front"),
        replace(MEDIUM, azimuths=(90, 270), name="rear"),
    )
    for number in range(11):
        frame = frame_of(WORLD, number)
        lidars = tuple(scanner.scan(WORLD, at(), frame.stamp_ns) for scanner in scanners[: 1 + (number == 0)])
        result = pipeline.step(replace(frame, lidars=lidars))
        assert (cells(result, (-15, -5), (-3, 3)) == (0 if number < 10 else -1)).all()
    assert (cells(result, (0, 10), (-3, 3)) == 0).all() and "'rear'" in result.warnings[0]


def test_cameras_alone_block_but_do_not_clear():
    result = Pipeline(predictor=Believer()).step(cameras_only(0))
    assert nothing_is_clear(result) and (cells(result, (6.3, 7.7), (-0.5, 0.5)) == 100).all()
    assert "validated" in result.warnings[0]


def test_validated_cameras_clear_what_they_see_until_they_die():
    pipeline = Pipeline(predictor=Believer(cameras_may_clear=True))
    result = pipeline.step(cameras_only(0))
    assert (cells(result, (0, 5.5), (-0.5, 0.5)) == 0).all() and (cells(result, (10, 18), (4, 5)) == 0).all()
    assert (cells(result, (9, 20), (-0.5, 0.5)) == -1).all() and (
        cells(result, (-30, -8), (-9, 9)) == -1
    ).all()
    assert result.voxels.state[140, 100, 3] == STATE_UNKNOWN and not result.warnings
    assert nothing_is_clear(pipeline.step(replace(cameras_only(10), cameras=())))


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"sequence": "other"}, None),
        ({"stamp_ns": 0}, "time went back"),
        ({"world_from_ego": at(y=3)}, "jumped by 3.0 m"),
        ({"world_from_ego": at(yaw=1.5)}, "jumped by 86 degrees"),
    ],
)
def test_a_break_in_the_drive_clears_the_map(change, warning):
    pipeline = Pipeline()
    for number in (0, 1, 1):  # a repeated stamp is no break
        assert not pipeline.step(frame_of(WORLD, number)).warnings
    frame = replace(frame_of([floor()], 2, change.get("world_from_ego")), **change)
    result, fresh = pipeline.step(frame), Pipeline().step(frame)
    assert np.array_equal(result.voxels.state, fresh.voxels.state)
    assert np.array_equal(result.costmap.cost, fresh.costmap.cost)
    assert warning in result.warnings[0] if warning else not result.warnings


@pytest.mark.parametrize("fault", ["lost pose", "pose jump", "clock step", "loop"])
def test_what_is_in_the_blind_zone_outlasts_a_clearing_unless_the_drive_starts_again(fault):
    pipeline, scanner = Pipeline(), SPARSE
    for number in range(14):
        pipeline.step(frame_of([floor(), upright(17, 0, 0.4, 0.4)], number, at(number), scanner))
    x = {"pose jump": 113, "loop": 0}.get(fault, 13)
    for number in range(3):
        frame = frame_of([floor()], number + 14 * (fault not in ("clock step", "loop")), at(x), scanner)
        lost = fault == "lost pose" and number < 2
        result = pipeline.step(replace(frame, pose_sigma=LOST_POSE_SIGMA * lost))
    assert (cells(result, (x + 3.6, x + 4.4), (-0.3, 0.3)) == 100).any() == (fault != "loop")
    assert (cells(result, (x - 9, x + 3.4), (-9, 9)) == 0).all()


def test_a_low_robot_that_keeps_the_default_step_is_still_blocked_by_a_wall():
    result = configured(vehicle__height=0.15).step(frame_of(WORLD, scanner=replace(MEDIUM, beams=128)))
    assert (cells(result, (11.9, 12.3), (-3, 3)) == 100).any(axis=1).all()


def test_an_image_that_is_damaged_inside_costs_the_cameras_and_not_the_scan():
    pipeline = Pipeline.from_config(load_config())
    camera = replace(CAMERA, image=EncodedImage(b"no pixels", CAMERA.lens.width, CAMERA.lens.height))
    result = pipeline.step(replace(frame_of(WORLD), cameras=(camera,)))
    expected = Pipeline(pipeline.config, pipeline.predictor).step(frame_of(WORLD))
    assert np.array_equal(result.voxels.semantics, expected.voxels.semantics)
    assert camera.name in result.warnings[0]
    with pytest.raises(InputError, match=camera.name):
        pipeline.step(replace(cameras_only(1), cameras=(camera,)))


def test_a_cloud_of_four_columns_is_refused_with_its_shape():
    frame = frame_of(WORLD)
    with pytest.raises(InputError, match=r"\(9, 4\)"):
        Pipeline().step(replace(frame, lidars=(replace(frame.lidars[0], points=np.ones((9, 4), "f4")),)))


def test_a_failure_costs_one_frame():
    pipeline, untroubled = Pipeline(predictor=Believer()), Pipeline(predictor=Believer())
    for each in (pipeline, untroubled):
        each.step(frame_of([*WORLD, upright(6, 1.8, 0.4, 0.4)]))
    with pytest.raises(RuntimeError):
        pipeline.step(replace(frame_of(WORLD, 1), name="fatal"))
    with pytest.raises(InputError, match="pose"):
        pipeline.step(replace(frame_of(WORLD, 2), world_from_ego=at() * np.nan))
    result, expected = (each.step(frame_of(WORLD, 3)) for each in (pipeline, untroubled))
    assert (
        np.array_equal(result.costmap.traversability, expected.costmap.traversability) and not result.warnings
    )


def test_the_network_does_not_wait_for_the_ground_and_frames_keep_their_order(monkeypatch):
    frames = [frame_of([*WORLD, upright(6 + n, 1.8, 0.4, 0.4)], n, at(x=n / 2)) for n in range(3)]
    expected = list(map(Pipeline(predictor=Believer()).step, frames))
    pipeline, look, released = Pipeline(predictor=Believer()), CostLayer.look, threading.Event()
    monkeypatch.setattr(CostLayer, "look", lambda *arguments: released.wait(30) and look(*arguments))
    first = pipeline.measure(frames[0])
    answer = pipeline.predict(first)
    released.set()
    later = [pipeline.measure(frame, overlapping=True) for frame in frames[1:]]
    results = [pipeline.conclude(first, answer), *(pipeline.conclude(m, pipeline.predict(m)) for m in later)]
    for result, serial in zip(results, expected, strict=True):
        assert np.array_equal(result.costmap.cost, serial.costmap.cost)
        assert np.array_equal(result.voxels.state, serial.voxels.state)


@pytest.mark.parametrize(("owner", "name"), [(Evidence, "cast"), (CostLayer, "look")])
def test_a_failure_on_the_second_thread_costs_one_frame(monkeypatch, owner, name):
    pipeline, untroubled = Pipeline(), Pipeline()
    for each in (pipeline, untroubled):
        each.step(frame_of(WORLD))
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(owner, name, lambda *_: 1 / 0)
        pipeline.step(frame_of(WORLD, 1))
    result, expected = (each.step(frame_of(WORLD, 2)) for each in (pipeline, untroubled))
    assert np.array_equal(result.costmap.cost, expected.costmap.cost)
    assert (result.voxels.state[expected.voxels.state == STATE_OCCUPIED] == STATE_OCCUPIED).all()


def test_far_from_the_worlds_origin_nothing_changes():
    offset, near, far = at(690_000, 5_300_000, z=520), Pipeline(), Pipeline()
    for number in range(3):
        frame = frame_of(WORLD, number, at(0.73 * number, yaw=0.1 * number))
        pose = offset @ frame.world_from_ego
        moved = replace(frame, world_from_ego=pose, lidars=(replace(frame.lidars[0], world_from_ego=pose),))
        one, other = near.step(frame).costmap, far.step(moved).costmap
    assert (one.cost == other.cost).mean() > 0.9999
    np.testing.assert_allclose(np.subtract(other.origin, one.origin), offset[:2, 3], rtol=0, atol=1e-6)


def test_the_fine_level_is_measured_and_takes_the_coarse_classes():
    result = configured(Believer(), mapping__fine_range=20).step(frame_of(WORLD))
    fine = result.fine
    assert fine.grid.voxel_size == 0.2 and fine.state.shape == (200, 200, 32)
    hits = np.unique(fine.grid.locate(result.scans[0].points)[0])
    assert np.array_equal(np.flatnonzero(fine.semantics != FREE), hits)
    parents = result.voxels.grid.locate(fine.grid.centres(hits))[0]
    assert np.array_equal(fine.semantics.ravel()[hits], result.voxels.semantics.ravel()[parents])


@pytest.mark.parametrize(
    "values", [{"costmap__resolution": 0.02, "grid__range": 100}, {"mapping__fine_range": 200}]
)
def test_oversized_grids_are_refused(values):
    with pytest.raises(InputError, match="over the limit"):
        configured(**values)


def test_nothing_compiles_after_warming_up():
    pipeline = configured(Believer(cameras_may_clear=True), mapping__fine_range=10)
    pipeline.warm_up()
    with numba.core.event.install_recorder("numba:compiler_lock") as compilations:
        for frame in (frame_of(WORLD), frame_of(WORLD, 1, at(1)), cameras_only(20)):
            pipeline.step(frame)
    assert not compilations.buffer


@settings(max_examples=12)
@given(st.integers(0, 2**32 - 1))
def test_any_cloud_from_any_mounting_gives_a_sound_result(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([0.1, 0.4, 2.0])
    pipeline = configured(grid__range=rng.uniform(1, 12), grid__voxel_size=size, costmap__resolution=size)
    pose, mount = (from_euler(rng.uniform(-2, 2, 3), *rng.uniform(-3, 3, 3) * rng.integers(2)) for _ in "12")
    for number in range(3):
        points = rng.normal(0, rng.choice([0.1, 5, 400]), (rng.choice([1, 30, 5000]), 3)).astype(np.float32)
        frame = frame_of(WORLD, number, pose, replace(MEDIUM, columns=1))
        lidar = replace(frame.lidars[0], ego_from_lidar=mount, points=points.round(rng.integers(3)))
        result = pipeline.step(replace(frame, lidars=(lidar,)))
        assert np.array_equal(result.costmap.cost == 100, result.costmap.traversability == 100)
        for scan in result.scans:
            assert (result.voxels.state.ravel()[pipeline.grid.locate(scan.points)[0]] == STATE_OCCUPIED).all()


def test_nothing_is_passable_while_the_pose_source_is_dead():
    pipeline = Pipeline()
    assert not nothing_is_clear(pipeline.step(frame_of(WORLD, 0)))
    lost = pipeline.step(replace(frame_of(WORLD, 1), pose_sigma=LOST_POSE_SIGMA))
    assert nothing_is_clear(lost)
    assert (lost.voxels.state == STATE_OCCUPIED).any()
    assert "nothing is passable: the pose source is dead" in lost.warnings
    assert not nothing_is_clear(pipeline.step(frame_of(WORLD, 2)))


def test_an_unsure_guess_stays_as_it_was_but_never_holds_back_an_obstacle_from_cameras_alone():
    def car_is_there(chances, frame_of_number):
        pipeline = Pipeline(predictor=Believer(cameras_may_clear=True))
        for number, chance in enumerate(chances):
            pipeline.predictor.chance = chance
            yield pipeline.step(frame_of_number(number)).voxels.semantics[172, 67, 4] == Label.CAR

    chances, hidden = (0.45, 0.55, 0.8, 0.4, 0.15), [floor(), Block((9, 10), (-9, -1), (0, 6))]
    assert list(car_is_there(chances, lambda n: frame_of(hidden, n))) == [False, False, True, True, False]
    assert list(car_is_there(chances, cameras_only)) == [False, True, True, False, False]
