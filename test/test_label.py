# ruff: noqa: F811
import shutil
import weakref
from dataclasses import replace

import numpy as np
import pytest
from box_world import Block, Scanner, at, car, floor, frame_of, planar
from hypothesis import given
from hypothesis import strategies as st
from label_sets import fbocc  # noqa: F401
from moving_things import kept_percent, voxel_sets
from recordings import drive, messages_of, write_bag

from fbocc_core.classes import FREE, UNLABELLED, Label
from fbocc_core.config import Config
from fbocc_core.config.loading import load_config
from fbocc_core.errors import InputError
from fbocc_core.evaluation.voxel import Confusion
from fbocc_core.frame import Box, Camera
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler
from fbocc_core.labels.files import label_path, read_labels
from fbocc_core.labels.folder import LabelFolder
from fbocc_core.labels.gathering import gather
from fbocc_core.labels.labelling import Labeller
from fbocc_core.labels.motion import find_moving
from fbocc_core.labels.sweeps import GUESSED, make_sweep
from fbocc_core.labels.tally import Tally
from fbocc_core.labels.windows import Window, windows
from fbocc_core.mapping.rays import cast_rays
from fbocc_core.sim.drive import Drive, random_plan
from fbocc_core.sources.base import Source
from fbocc_core.sources.opening import open_source

CONFIG = load_config(None, {"grid.range": 16.0, "model.weights": "none"})
GRID = CONFIG.grid.build()
WALL = Block((-30, 30), (-8.6, -8.2), (0, 4))
COARSE = Scanner(columns=450)


class Frames(Source):
    def __init__(self, frames):
        self._frames, self.starts = frames, []

    sequences = ("drive",)

    def frame_names(self, sequence):
        return [frame.name for frame in self._frames]

    def frames(self, sequence, start=0):
        self.starts.append(start)
        return iter(self._frames[start:])


def street(count=9, scanner=COARSE):
    """At 2 Hz along a wall, past a parked car. Another comes the other way, and is at x = 6 in frame 4."""
    return [
        frame_of([floor(), WALL, car(5, -5), car(22 - 4 * n, 4)], 5 * n, at(n - 4.0), scanner)
        for n in range(count)
    ]


def with_boxes(frames):
    def box(frame, track, x, y):
        pose = np.linalg.solve(frame.world_from_ego, from_euler((x + 2.2, y, 1.05)))
        return Box(track, Label.CAR, pose, (4.4, 1.8, 1.7))

    return [
        replace(frame, boxes=(box(frame, "parked", 5, -5), box(frame, "oncoming", 22 - 4 * n, 4)))
        for n, frame in enumerate(frames)
    ]


def label(frames, folder, config=CONFIG):
    list(Labeller(Frames(frames), config, LabelFolder(folder, config, False)).run())
    return [read_labels(label_path(folder, "drive", frame.name)) for frame in frames]


def region(array, x, y, z):
    first, last = np.floor((np.array([x, y, z]).T - GRID.origin) / GRID.voxel_size).astype(int)
    return array[tuple(slice(low, high + 1) for low, high in zip(first, last, strict=True))]


def test_ends_are_occupied_paths_are_free_and_the_rest_is_unknown(tmp_path):
    labels = label(street(), tmp_path)[4]
    semantics, mask = labels.semantics, labels.mask_lidar
    assert (region(semantics, (-5, 2), (-8.3, -8.1), (0.5, 2.5)) == UNLABELLED).all()
    assert not region(mask, (-15, 15), (-15, -9), (-0.9, 5)).any()
    assert region(mask & (semantics == FREE), (-10, -4), (-6, 1), (0.7, 1.7)).all()
    # Rays graze the ground everywhere between the beams, and none of it may become free.
    assert not region(mask & (semantics == FREE), (-15, 15), (-8, 15), (-0.9, 0.1)).any()
    assert not region(mask, (-15, 15), (-8, 15), (0, 0.1)).all()
    assert labels.provenance["labels"] == "no classes"


@pytest.mark.parametrize("boxes", [False, True])
def test_a_moving_car_is_only_where_it_is_now(tmp_path, boxes):
    frames = with_boxes(street()) if boxes else street()
    labels = label(frames, tmp_path)[4]
    solid, lane = labels.semantics != FREE, ((3, 5), (0.5, 1.9))
    assert not region(solid, (-15, 5.5), *lane).any()
    assert not region(solid, (11, 15), *lane).any()
    assert region(solid, (6, 10.4), *lane).sum() > 40
    # Rays passed there before it came, and that must not hollow it out.
    assert not region(labels.mask_lidar & ~solid, (6.5, 9), (3.5, 4.3), (0.7, 1.3)).any()
    # Its far end is known from later scans, if a box says where they belong.
    assert region(solid, (10.3, 10.5), (3.7, 4.7), (0.7, 1.7)).any() == boxes
    parked = region(labels.semantics, (5, 9.4), (-5.9, -4.1), (0.5, 1.9))
    assert (parked == (Label.CAR if boxes else UNLABELLED)).sum() > 50


def test_a_parked_car_outlasts_a_pose_that_drifts_in_height(tmp_path):
    frames = street()
    drifting = [replace(f, world_from_ego=at(n - 4.0, z=0.05 * n)) for n, f in enumerate(frames)]
    drifting = [replace(f, lidars=(replace(f.lidars[0], world_from_ego=f.world_from_ego),)) for f in drifting]
    sweep = find_moving(list(windows(make_sweep(frame, 0, CONFIG, None) for frame in drifting))[6])
    on_lane = np.abs(sweep.points[:, 1] - 4) < 1.6
    assert sweep.moving[~on_lane].mean() < 0.01
    assert sweep.moving[on_lane & (sweep.points[:, 2] > 0.3)].mean() > 0.99


@pytest.mark.parametrize(
    ("votes", "winner"),
    [
        ([15 + GUESSED], UNLABELLED),
        ([15 + GUESSED, 15 + GUESSED, 16 + GUESSED], 15),
        ([15 + GUESSED, 15 + GUESSED, 16 + GUESSED, 16 + GUESSED], UNLABELLED),
        ([15 + GUESSED, 15 + GUESSED, 1], 1),
        ([UNLABELLED, 1, 15, 15], 15),
    ],
)
def test_a_model_needs_a_clear_majority_and_a_given_label_outranks_it(votes, winner):
    sweep = make_sweep(frame_of([WALL], scanner=COARSE), 0, CONFIG, None)
    first, *others = (replace(sweep, classes=np.full_like(sweep.classes, vote)) for vote in votes)
    semantics, _ = gather(Window(first, tuple(others)), GRID)
    assert set(np.unique(semantics)) == {FREE, winner}


def test_labelled_leaves_of_other_times_need_three_scans():
    sweep = make_sweep(frame_of([WALL], scanner=COARSE), 0, CONFIG, None)
    hedge = replace(sweep, classes=np.full_like(sweep.classes, Label.VEGETATION))
    bare = make_sweep(frame_of([floor()], scanner=COARSE), 0, CONFIG, None)
    for window, kept in (((bare, hedge, hedge), False), ((bare, *[hedge] * 3), True), ((hedge, bare), True)):
        semantics, mask = gather(Window(window[0], window[1:]), GRID)
        assert (semantics[:, :, 3:] == Label.VEGETATION).any() == kept
        assert region(mask, (-3, 3), (-8.3, -8.1), (0.7, 1.3)).any() == kept


def test_the_camera_mask_ends_at_the_first_surface_and_at_the_images_edge(tmp_path):
    lens, mount = Lens(64, 48, 32, 32, 31.5, 23.5), from_euler((0, 0, 1.5)) @ BODY_FROM_OPTICAL
    world = [floor(), Block((8.1, 8.3), (-3, 3), (0, 3))]
    frames = [frame_of(world, 5 * n, at(y=3.0 * (n - 3)), COARSE) for n in range(7)]
    frames = [
        replace(f, cameras=(Camera("c", f.stamp_ns, f.world_from_ego, mount, lens, None),)) for f in frames
    ]
    labels = label(frames, tmp_path)[3]
    lidar, camera = labels.mask_lidar, labels.mask_camera
    assert not (camera & ~lidar).any()
    for hidden in (
        ((-15, -1), (-15, 15), (-1, 5)),
        ((12, 15), (-3, 3), (-1, 2.5)),
        ((0, 3), (5, 9), (-1, 5)),
    ):
        assert region(lidar, *hidden).any()
        assert not region(camera, *hidden).any()
    for plain in (((4, 8.3), (-2, 2), (0, 2.5)), ((12, 15), (8, 11), (0, 2))):
        assert region(camera, *plain).sum() > 0.98 * region(lidar, *plain).sum() > 0


def test_scans_are_not_gathered_across_a_pose_jump(tmp_path):
    frames = [frame_of([floor(), WALL], n, at(), COARSE) for n in range(6)]
    for frame in frames[3:]:
        frame.world_from_ego[1, 3] = 12.0
    for labels in label(frames, tmp_path):
        assert not region(labels.semantics != FREE, (-15, 15), (-7, 15), (0.7, 5)).any()


def test_a_frame_whose_scan_is_missing_calls_nothing_free(tmp_path):
    frames = street(5)
    frames[2] = replace(frames[2], lidars=())
    labels = label(frames, tmp_path)[2]
    assert labels.mask_lidar.any()
    assert (labels.semantics[labels.mask_lidar] != FREE).all()


def test_a_frame_with_a_broken_pose_costs_that_frame_only(tmp_path, caplog):
    frames = street(3)
    frames[1].world_from_ego[0, 3] = np.nan
    done = list(Labeller(Frames(frames), CONFIG, LabelFolder(tmp_path, CONFIG, False)).run())
    assert done == [frames[0].name, frames[2].name]
    assert "no finite rigid transform" in caplog.text


def test_a_recording_without_a_lidar_is_refused(tmp_path):
    with pytest.raises(InputError, match="has none"):
        label([replace(frame, lidars=()) for frame in drive(3)], tmp_path)


def long_drive(count):
    sparse = Scanner(16, (-15, 15), 120)
    return [frame_of([floor(), WALL, car(30 - n, 4)], 5 * n, at(0.3 * n), sparse) for n in range(count)]


def test_planar_poses_give_the_labels_of_true_ones_as_the_body_sways(tmp_path):
    frames = [frame_of([floor(), WALL], 5 * n, at(n - 4.0, pitch=0.03 * np.sin(n)), COARSE) for n in range(9)]
    grids = []
    for name, drive_frames in (("true", frames), ("planar", list(map(planar, frames)))):
        label(drive_frames, tmp_path / name, CONFIG)
        grids.append(read_labels(label_path(tmp_path / name, "drive", frames[4].name)))
    true, ours = (each.semantics != FREE for each in grids)
    assert (true & ours).sum() / (true | ours).sum() > 0.95
    assert np.array_equal(grids[1].pose, planar(frames[4]).world_from_ego)


def test_a_resumed_run_reads_little_and_writes_the_same_bytes(tmp_path):
    frames, config = long_drive(32), load_config(None, {"grid.range": 9.6, "model.weights": "none"})
    label(frames, tmp_path, config)
    files = sorted(tmp_path.rglob("labels.npz"))
    whole = [file.read_bytes() for file in files]
    for file in (files[26], *files[29:]):
        file.unlink()
    source = Frames(frames)
    assert len(list(Labeller(source, config, LabelFolder(tmp_path, config, False)).run())) == 4
    assert source.starts[-1] == 4
    assert [file.read_bytes() for file in files] == whole


def test_memory_does_not_grow_with_the_recording(tmp_path, monkeypatch):
    clouds = []

    def watched(*arguments):
        sweep = make_sweep(*arguments)
        clouds.append(weakref.ref(sweep.points))
        return sweep

    monkeypatch.setattr("fbocc_core.labels.labelling.make_sweep", watched)
    config = load_config(None, {"grid.range": 4.0, "model.weights": "none"})
    labeller = Labeller(Frames(long_drive(90)), config, LabelFolder(tmp_path, config, False), cores=2)
    alive = [sum(cloud() is not None for cloud in clouds) for _ in labeller.run()]
    assert len(clouds) == 90
    assert 30 <= max(alive) <= 45  # 15 s at 2 Hz, and those that the cores are working on


@pytest.mark.parametrize(("speed", "rate"), [(0, 20), (1, 10), (8, 10), (40, 20), (15, 2)])
def test_windows_span_five_seconds_and_are_thinned(speed, rate):
    blank = make_sweep(frame_of([WALL], scanner=Scanner(2, columns=8)), 0, CONFIG, None)
    sweeps = [
        replace(
            blank, stamp_ns=n * 10**9 // rate, world_from_ego=np.eye(4) + np.eye(4, k=3) * speed * n / rate
        )
        for n in range(12 * rate)
    ]
    found = list(windows(sweeps))
    assert [window.present for window in found] == sweeps
    ages = [other.stamp_ns / 1e9 - 6 for other in found[6 * rate].others]
    assert -5.1 < min(ages) < -4.5 and 4.5 < max(ages) < 5.1
    assert 20 <= len(ages) <= 34


@given(st.integers(0, 2**32 - 1))
def test_sampled_rays_stay_on_the_exact_ones(seed):
    rng, grid = np.random.default_rng(seed), Grid((-2.0, -3.0, -1.0), 0.4, (9, 14, 6))
    origin, ends = rng.uniform(-5, 5, 3), rng.uniform(-6, 6, (40, 3)).astype(np.float32)
    ends[0], ends[1, :2] = origin, origin[:2]
    tally, crossed = Tally(grid), np.zeros(grid.shape, np.uint8)
    tally.cast(np.eye(4), origin, ends)
    cast_rays(grid, origin, ends, crossed)
    assert not (tally.search.astype(bool) & (crossed == 0)).any()
    assert np.count_nonzero(tally.search) >= 0.4 * crossed.sum() - 3


def test_the_command_labels_a_bag_with_the_model_and_keeps_what_is_not_its_own(fbocc, tmp_path):
    bag, out = write_bag(tmp_path / "my bag", messages_of(street(4))), tmp_path / "labels"
    (config := tmp_path / "small.yaml").write_text("grid: {range: 16.0}")
    command = "label", bag, "--config", config, "--out"
    assert "model-labelled by bundled" in fbocc(*command, out).text
    files = sorted(out.rglob("labels.npz"))
    labels = read_labels(files[1])
    assert labels.provenance["labels"].startswith("model-labelled")
    assert np.isin(region(labels.semantics, (-6, 6), (-2, 2), (0, 0.1)), (11, 12, 13, 14)).sum() > 50

    first = files[1].read_bytes()
    files[1].unlink()
    assert "Wrote 1 frames" in fbocc(*command, out).text
    assert files[1].read_bytes() == first
    assert "other settings" in fbocc(*command, out, "--weights", "none").text
    assert fbocc(*command, out, "--weights", "absent", "--overwrite").status == 2
    assert files[1].read_bytes() == first
    assert "Wrote 4 frames" in fbocc(*command, out, "--weights", "none", "--overwrite").text

    fbocc("run", bag, "--config", config, "--weights", "none", "--out", tmp_path / "run")
    assert "so it is kept" in fbocc(*command, tmp_path / "run", "--overwrite").text


def test_simulated_drives_come_close_to_their_exact_labels(tmp_path):
    plan = replace(random_plan((11, 0), 15, (64, 32)), cameras=[], rate=2, speed=6.0)
    steps = list(Drive(plan, "drive").labelled())
    made = label([step.frame for step, _ in steps], tmp_path, Config())[7]
    score = Confusion()
    score.add(steps[7][1].voxelise(Grid(), np.eye(4))[0], made.semantics, made.mask_lidar)
    assert score.occupied_iou > 90
    assert score.miou > 70
    assert made.provenance["labels"] == "boxes, point labels"


def test_a_real_bag_keeps_what_is_static_and_loses_trails(shared, fbocc, tmp_path):
    scene = shared / "data/nuscenes"
    fbocc("convert", scene, "--out", tmp_path / "bag")
    assert fbocc("label", tmp_path / "bag", "--out", tmp_path / "labels", "--weights", "none").status == 0
    shutil.rmtree(tmp_path / "bag")
    files, numbers = sorted((tmp_path / "labels").rglob("labels.npz")), range(0, 41, 4)
    kept = kept_percent(
        voxel_sets(list(open_source(scene, Config())), numbers),
        (read_labels(files[number]).semantics != FREE for number in numbers),
    )
    assert kept["trail"] <= 15 and kept["static"] >= 85 and kept["present"] >= 98
