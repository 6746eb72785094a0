"""Deskewing, each lidar's own pose, and the self mask."""

from dataclasses import replace

import numpy as np
import pytest
from box_world import DENSE, at, floor, frame_of, upright
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from fbocc_core.config import Config
from fbocc_core.frame import Frame, Lidar
from fbocc_core.geometry.poses import from_euler, transform
from fbocc_core.mapping.prepare import prepare
from fbocc_core.sources.opening import open_source


def only_scan(points, **more):
    lidar = Lidar("lidar", 0, at(), at(z=1.8), np.array(points, np.float32), **more)
    return prepare(Frame("drive", "0", 0, at(), lidars=(lidar,)), Config())


@given(st.integers(0, 2**32 - 1))
def test_points_taken_on_the_move_land_where_they_are_in_the_world(seed):
    rng = np.random.default_rng(seed)
    twist = rng.uniform(-1, 1, 6) * (30, 2, 1, 0.3, 0.3, 1)
    generator = np.block([[np.cross(np.eye(3), twist[3:]), twist[:3, None]], [np.zeros((1, 4))]])
    now, mount = at(5e5, 4e6, yaw=2), from_euler(rng.uniform(0, 2, 3), *rng.uniform(-3, 3, 3))
    truth, times = rng.uniform((15, -40, -2), (60, 40, 5), (20, 3)), rng.uniform(-0.1, 0.1, 20)
    earlier = -0.04  # the lidar's stamp is not the frame's
    poses = [expm(generator * (earlier + time)) @ mount for time in times]
    points = np.array([transform(np.linalg.inv(pose), p) for pose, p in zip(poses, truth, strict=True)], "f4")
    lidar = Lidar("lidar", 0, now @ expm(generator * earlier), mount, points, times.astype("f4"))
    (scan,) = prepare(Frame("drive", "0", 40_000_000, now, lidars=(lidar,), twist=twist), Config())
    np.testing.assert_allclose(scan.points, truth, atol=2e-3)
    np.testing.assert_allclose(scan.origin, (expm(generator * earlier) @ mount)[:3, 3], atol=1e-6)


def test_useless_points_go_with_their_labels_and_a_cloud_of_them_is_no_scan():
    useless = [(0, 0, 0), (np.inf, 0, 0), (np.nan, 1, 1), (1e30, 0, 0), (0.5, 0, -0.4)]
    (scan,) = only_scan([*useless, (9, 0, 0)], labels=np.arange(6, dtype=np.uint8), intensity=np.arange(6.0))
    assert scan.labels.tolist() == scan.intensity.tolist() == [5]
    assert only_scan(useless) == only_scan(np.zeros((0, 3))) == ()


def test_specks_beside_the_body_go_and_a_broomstick_there_stays():
    frame = frame_of([floor(), upright(0, 1.3, 0.025, 1.3)], scanner=DENSE)
    specks = np.random.default_rng(0).normal((-0.5, -1.3, -0.6), 0.05, (10, 3)).astype(np.float32)
    lidar = replace(frame.lidars[0], points=np.r_[frame.lidars[0].points, specks])
    (scan,) = prepare(replace(frame, lidars=(lidar,)), Config())
    assert len(scan.points) == len(frame.lidars[0].points) and (scan.points[:, 2] > 0.5).sum() > 20


@pytest.mark.parametrize("recording", ["nuscenes", "semantickitti/sequences/00"])
def test_real_cars_do_not_see_themselves(shared, recording):
    frame = next(iter(open_source(shared / "data" / recording, Config())))
    (scan,) = prepare(frame, Config())
    assert np.hypot(*(scan.points - scan.origin)[:, :2].T).min() > 2.2
    assert len(scan.points) >= (np.hypot(*frame.lidars[0].points[:, :2].T) > 2.9).sum()
