from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from simulated import frames, steps

from fbocc_core.classes import CLASS_COUNT, FREE, UNLABELLED, Label
from fbocc_core.config import Config
from fbocc_core.errors import InputError
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import transform
from fbocc_core.labels.files import read_labels
from fbocc_core.labels.simulated import IMAGE_SIZE, write_drives
from fbocc_core.sim.cars import car
from fbocc_core.sim.drive import Drive, random_plan
from fbocc_core.sim.returns import cast_through_glass
from fbocc_core.sim.styles import STYLES
from fbocc_core.sim.truth import Seen
from fbocc_core.sim.world import Caster, Moment, World
from fbocc_core.sources.opening import open_source


def test_deskewed_returns_lie_on_the_labelled_surfaces():
    step, truth = steps()[1]
    surfaces = np.concatenate([each.points for each in truth.surfaces])
    points = transform(step.frame.world_from_ego, truth.scans[0].points[::20])
    points = points[np.linalg.norm(truth.scans[0].points[::20], axis=1) < 40]
    assert np.percentile(KDTree(surfaces, balanced_tree=False).query(points)[0], 97) < 0.25


def test_cameras_and_labels_show_one_world():
    step, truth = steps()[1]
    semantics, observable = replace(truth, scans=()).voxelise(Grid(), np.eye(4))
    assert 0.05 < observable.mean() < 0.95
    for camera, ends in zip(step.frame.cameras, step.camera_ray_ends, strict=True):
        voxels, inside = Grid().locate(transform(np.linalg.inv(step.frame.world_from_ego), ends))
        assert (semantics.flat[voxels] != FREE).mean() > 0.8
        pixels, _ = camera.lens.project(
            transform(np.linalg.inv(camera.world_from_ego @ camera.ego_from_camera), ends)
        )
        np.testing.assert_allclose(pixels[inside, 0], (np.arange(len(ends)) % 192)[inside], atol=0.02)


def test_boxes_hold_their_objects_returns():
    frame, (scan,) = frames()[0], steps()[0][1].scans
    cars = scan.points[scan.labels == 4]
    cars = cars[np.linalg.norm(cars, axis=1) < 40]
    inside = np.zeros(len(cars), bool)
    for box in frame.boxes:
        inside |= (
            np.abs(transform(np.linalg.inv(box.ego_from_box), cars)) < np.array(box.size) / 2 + 0.3
        ).all(1)
    assert len(cars) > 50
    assert inside.mean() > 0.97


def test_every_style_builds_and_every_class_occurs():
    seen = set()
    for seed, style in enumerate(STYLES.values()):
        seen |= set(np.unique(World(np.random.default_rng(seed), style, 10.0, 4.0).surfaces.labels).tolist())
    assert seen == set(range(CLASS_COUNT))


def test_written_drives_read_back_as_the_same_seed_makes_them(tmp_path):
    paths = list(write_drives(tmp_path, Grid(), drives=1, frames=2, seed=1))
    stored = list(open_source(tmp_path, Config()))[1]
    fresh = Drive(random_plan((1, 0), 2, IMAGE_SIZE), "again").step(1).frame
    np.testing.assert_array_equal(stored.lidars[0].points, fresh.lidars[0].points)
    assert set(stored.lidars[0].labels.tolist()) <= {*range(CLASS_COUNT), UNLABELLED}
    assert stored.cameras
    for ours, theirs in zip(stored.cameras, fresh.cameras, strict=True):
        assert ours.lens == theirs.lens
        assert np.abs(ours.image.rgb(*IMAGE_SIZE).astype(int) - theirs.image.rgb(*IMAGE_SIZE)).mean() < 4
    labels = read_labels(paths[1])
    assert labels.stamp_ns == stored.stamp_ns
    assert 0 < labels.mask_camera.sum() < labels.mask_lidar.sum()

    sensors = paths[1].with_name("sensors.npz")
    sensors.write_bytes(sensors.read_bytes()[:999])
    with pytest.raises(InputError, match=r"sensors\.npz"):
        list(open_source(tmp_path, Config()))


def beams_at(mesh, heights, along):
    """Level beams along y, at a thing that stands at the origin."""
    x, z = np.meshgrid(along, heights)
    origins = np.column_stack([x.ravel(), np.full(x.size, -10), z.ravel()]).astype(np.float32)
    return Moment(Caster(mesh), None), origins, np.tile(np.float32([0, 1, 0]), (x.size, 1))


@pytest.mark.parametrize("seed", range(8))
def test_beams_pass_a_cars_windows_and_never_its_doors(seed):
    rng = np.random.default_rng(seed)
    mesh = car(rng)
    top = mesh.triangles[..., 2].max()
    doors, windows = (
        cast_through_glass(rng, *beams_at(mesh, top * np.linspace(*span, 12), np.linspace(-0.6, 0.6, 40)))
        for span in ((0.45, 0.52), (0.75, 0.88))
    )
    assert doors.distance.max() < 9.5
    assert 0.02 < (windows.distance > 9.6).mean() < 1


def test_a_wall_is_seen_and_the_free_voxel_behind_it_is_not():
    grid = Grid((0, 0, 0), 1.0, (8, 1, 1))
    semantics, seen = np.full(grid.shape, FREE, np.uint8), Seen(grid)
    semantics[4] = Label.MANMADE
    seen.add(np.array([0.5, 0.5, 0.5]), np.array([[4.9, 0.5, 0.5]]))
    assert seen.mask(semantics, grid, np.eye(4)).ravel().tolist() == [True] * 5 + [False] * 3


def test_there_is_earth_under_the_ground_and_nothing_sees_it():
    semantics, observable = steps()[1][1].voxelise(Grid(), np.eye(4))
    road = (semantics[..., 1:] == Label.DRIVEABLE_SURFACE) & observable[..., 1:]
    assert road.sum() > 1000 and (semantics[..., :-1][road] != FREE).mean() > 0.99
    assert observable[..., :-1][road].mean() < 0.3  # where it slopes through two layers
