from dataclasses import replace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_sets import GRID, result_of, street

from fbocc_core.classes import COLOURS, FREE, STATE_UNKNOWN, UNLABELLED, Label
from fbocc_core.frame import Camera, Frame
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler, transform
from fbocc_core.sensors.images import ArrayImage, EncodedImage
from fbocc_core.viz import panels
from fbocc_core.viz.chase import ChaseView
from fbocc_core.viz.dashboard import HEIGHT, WIDTH, Dashboard
from fbocc_core.viz.ego import Body
from fbocc_core.viz.raster import EMPTY, draw_cubes
from fbocc_core.viz.slices import BACKGROUND, ERROR_COLOURS, error_view, height_slice, top_view
from fbocc_core.viz.video import video_file

MAGENTA = (255, 0, 255)


def camera(index: int, count: int) -> Camera:
    mount = from_euler((0, 0, 1), yaw=2 * np.pi * index / count) @ BODY_FROM_OPTICAL
    width, height = ((64, 36), (20, 50), (120, 20))[index % 3]
    image = ArrayImage(np.full((height, width, 3), MAGENTA, np.uint8))
    return Camera(f"камера {index}", 0, np.eye(4), mount, Lens(width, height, 50, 50, 9, 9), image)


def test_flat_pictures_have_forward_up_and_left_to_the_left():
    truth = np.full((4, 6, 3), FREE, np.uint8)
    truth[3, 5] = Label.TERRAIN, FREE, Label.CAR
    truth[0, 0, 0] = UNLABELLED
    assert top_view(truth).shape == (4, 6, 3) and top_view(truth).dtype == np.uint8
    assert np.allclose(top_view(truth)[0, :2], [COLOURS[Label.CAR], BACKGROUND], atol=1)
    assert np.array_equal(height_slice(truth, 0)[[0, 3], [0, 5]], COLOURS[[Label.TERRAIN, Label.OTHERS]])
    prediction = truth.copy()
    prediction[3, 5, 2], prediction[3, 4, 0], prediction[0, 0, 0] = FREE, Label.BUS, Label.BUS
    errors = error_view(truth, prediction)[[0, 0, 3], [0, 1, 5]]
    assert np.array_equal(errors, [ERROR_COLOURS[kind] for kind in ("missed", "invented", "right")])


@given(st.integers(0, 2**32 - 1), st.floats(-np.pi, np.pi), st.floats(-1.2, 1.2))
def test_cubes_are_where_rays_find_them(seed, yaw, pitch):
    paints = np.where(np.random.default_rng(seed).random((5, 5, 4)) < 0.3, 0, EMPTY).astype(np.uint8)
    pose = from_euler((2.5, 2.5, 2), pitch=pitch, yaw=yaw) @ from_euler((-9, 0.01, 0.02)) @ BODY_FROM_OPTICAL
    matrix = np.array([[50, 0, 23.3], [0, 50, 23.6], [0, 0, 1]]) @ np.linalg.inv(pose)[:3]
    image, nearness = np.zeros((48, 48), np.uint32), np.zeros((48, 48), np.float32)
    palette, haze = np.full((1, 6), 200, np.float32), np.zeros(4, np.float32)
    draw_cubes(paints, palette, matrix, pose[:3, 3].copy(), haze, image, nearness)
    rows, columns = np.indices((48, 48)).reshape(2, -1)
    rays = np.c_[columns, rows, np.ones(48 * 48)] @ np.linalg.inv(matrix[:, :3]).T
    faces = np.argwhere(paints != EMPTY)[:, None] + np.array([[0], [1]]) - pose[:3, 3]
    crossings = faces / rays[:, None, None]
    enters, leaves = crossings.min(axis=2).max(axis=2), crossings.max(axis=2).min(axis=2)
    expected = 1 / np.where(enters < leaves, enters, np.inf).min(axis=1)
    assert np.isclose(nearness.ravel(), expected, rtol=1e-3).mean() > 0.99
    assert np.array_equal(image > 0, nearness > 0)


def test_a_car_on_the_left_is_drawn_there_and_dimmer_if_only_predicted():
    view, voxels = ChaseView(GRID, Body(), (320, 180), (160, 90)), result_of(street(0)).voxels
    measured = view.render(voxels).astype(int)
    predicted = view.render(replace(voxels, state=np.full(GRID.shape, STATE_UNKNOWN, np.uint8)))
    blue = measured[..., 2] > measured[..., 1] + 50
    assert blue[:, :160].sum() > 300 and not blue[:, 160:].any()
    assert 0.5 < predicted[blue].mean() / measured[blue].mean() < 0.85


def test_the_costmap_turns_with_the_vehicle():
    result = result_of(street(0))
    ahead_left = transform(result.world_from_ego, np.array([6.0, 3.0, 0.0]))[:2]
    x, y = ((ahead_left - result.costmap.origin) / 0.2).astype(int)
    result.costmap.cost[y - 1 : y + 2, x - 1 : x + 2] = 100
    panel = panels.costmap_panel(result, Body(), 240)[34:274]  # 10 pixels a metre
    blocked = np.argwhere((panel == panels.COST_KEY["blocked"]).all(axis=2))
    assert blocked.mean(axis=0) == pytest.approx((60, 90), abs=2)


@pytest.mark.parametrize("count", [0, 1, 6, 16])
def test_any_number_of_cameras(count):
    frame = Frame("drive\udcff", "0", 0, np.eye(4), tuple(camera(index, count) for index in range(count)))
    picture = Dashboard(Body()).draw(frame, replace(result_of(street(0)), warnings=("long " * 500,)))
    shown = (picture[17] == MAGENTA).all(axis=1)
    assert picture.shape == (HEIGHT, WIDTH, 3) and (np.diff(shown.astype(int)) == 1).sum() == count


def test_a_dead_or_corrupt_camera_keeps_its_place_and_shows_no_old_image():
    dashboard, cameras, result = (
        Dashboard(Body()),
        tuple(camera(i, 3) for i in range(3)),
        result_of(street(0)),
    )
    corrupt = replace(cameras[1], image=EncodedImage(b"no jpeg", 20, 50))
    before, after = (
        (dashboard.draw(Frame("drive", "0", 0, np.eye(4), rig), result)[17] == MAGENTA).all(axis=1)
        for rig in (cameras, (cameras[0], corrupt))
    )
    assert before[after].all() and after.sum() == int(190 * 64 / 36)


def test_the_video_suits_browsers_and_keeps_colours_and_pace(tmp_path):
    with video_file(tmp_path / "a.mp4", 64, 48) as add:
        for seconds in (100, 100.5, 101, 5, 5, 900):
            add(np.full((48, 64, 3), COLOURS[Label.CAR], np.uint8), int(seconds * 1e9))
    data = (tmp_path / "a.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(str(tmp_path / "a.mp4")) as container:
        codec, frames = container.streams.video[0].codec_context, list(container.decode(video=0))
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert [frame.time for frame in frames] == pytest.approx([0, 0.5, 1, 1.1, 1.2, 1.3])
    assert np.allclose(frames[0].to_ndarray(format="rgb24"), COLOURS[Label.CAR], atol=5)
