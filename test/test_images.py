from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import JPEG, LENS, START, camera_at

from fbocc_core.errors import InputError
from fbocc_core.geometry.poses import from_euler
from fbocc_core.sensors.calibration import Calibration, fit_lens
from fbocc_core.sensors.images import EncodedImage, is_depth, read_image
from fbocc_core.sources.bags.reader import BagReader
from fbocc_core.sources.messages import camera_info_message

ORANGE = {"r": 200, "g": 120, "b": 40, "a": 255, "y": 132, "u": 81, "v": 168}


def pixels_of(encoding, height=8, width=12):
    """An orange picture, written from the encodings' definitions."""
    name = encoding.removesuffix("8").removesuffix("16")
    if name.startswith("bayer"):
        return np.tile(np.reshape([ORANGE[c] for c in name[-4:]], (2, 2)), (height // 2, width // 2))
    pair = {"yuv422": "uyvy", "yuv422_yuy2": "yuyv", "mono": "gg", "8UC3": "bgrbgr"}.get(name, name * 2)
    return np.tile([ORANGE[c] for c in pair], (height, width // 2))


def raw(rows, encoding, padding=0, width=12):
    data = b"".join(row.tobytes() + b"\x07" * padding for row in rows)
    big = rows.dtype.byteorder == ">"
    step = len(data) // len(rows)
    return SimpleNamespace(
        height=len(rows), width=width, encoding=encoding, is_bigendian=big, step=step, data=data
    )


def compressed(pixels, suffix, text):
    return SimpleNamespace(format=text, data=cv2.imencode(suffix, pixels)[1])


NAMES = ["mono", "rgb", "bgr", "rgba", "bgra", "bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg"]


@pytest.mark.parametrize(
    "encoding", [n + b for n in NAMES for b in ("8", "16")] + ["yuv422", "yuv422_yuy2", "8UC3"]
)
def test_every_encoding_gives_the_same_colour(encoding):
    expected = [120] * 3 if "mono" in encoding else [200, 120, 40]
    forms = [(">u2", 8), ("<u2", 8), ("<u2", 4)] if encoding.endswith("16") else [("u1", 0)]
    for dtype, shift in forms:
        for padding in (0, 1, 6):
            image = read_image(raw((pixels_of(encoding) << shift).astype(dtype), encoding, padding))
            for width, height in ((12, 8), (6, 4)):
                rgb = image.rgb(width, height)
                assert rgb.dtype == np.uint8 and rgb.shape == (height, width, 3)
                assert np.abs(rgb - np.array(expected)).max() <= 2


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 9))
def test_padding_never_shows(width, height, padding):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    np.testing.assert_array_equal(read_image(raw(pixels, "rgb8", padding, width)).rgb(width, height), pixels)


@pytest.mark.parametrize(
    "text", ["jpg", "JPEG", "", "rgb8; jpeg compressed bgr8", "bayer_rggb8; jpeg compressed bgr8"]
)
@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_the_data_tells_the_codec(text, suffix):
    image = read_image(compressed(np.full((96, 160, 3), (40, 120, 200), np.uint8), suffix, text))
    assert (image.width, image.height) == (160, 96)
    assert np.abs(image.rgb(20, 12) - np.array([200, 120, 40])).max() <= 2


def test_compressed_mosaics_and_deep_pictures():
    mosaic = compressed(pixels_of("bayer_grbg8").astype(np.uint8), ".png", "bayer_grbg8; png compressed ")
    assert read_image(mosaic).rgb(3, 2)[0, 0].tolist() == [200, 120, 40]
    twelve_bits = compressed(np.full((8, 8), 120 << 4, np.uint16), ".png", "mono16; png compressed ")
    assert read_image(twelve_bits).rgb(2, 2)[0, 0].tolist() == [120] * 3


@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 1))
def test_the_size_comes_from_the_header_not_from_a_thumbnail(width, height, progressive):
    data = cv2.imencode(
        ".jpg", np.zeros((height, width), np.uint8), [cv2.IMWRITE_JPEG_PROGRESSIVE, progressive]
    )[1]
    thumbnail = b"\xff\xe1" + (len(JPEG.data) + 2).to_bytes(2, "big") + JPEG.data
    image = EncodedImage.from_bytes(b"\xff\xd8" + thumbnail + data.tobytes()[2:])
    assert (image.width, image.height) == (width, height)


@given(st.integers(0, len(JPEG.data) - 1), st.integers(0, 255))
def test_a_damaged_jpeg_raises_nothing_but_input_errors(position, byte):
    with pytest.raises(InputError):
        EncodedImage.from_bytes(JPEG.data[:position])
    with suppress(InputError):
        damaged = JPEG.data[:position] + bytes([byte]) + JPEG.data[position + 1 :]
        assert EncodedImage.from_bytes(damaged).rgb(8, 4).shape == (4, 8, 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"height": 9}, "cut short"),
        ({"height": 10**5, "width": 10**5}, "limit"),
        ({"encoding": "32FC1"}, "depth"),
        ({"encoding": "nv24"}, "not one of"),
    ],
)
def test_bad_images_are_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        read_image(SimpleNamespace(**vars(raw(pixels_of("rgb8").astype(np.uint8), "rgb8")) | change))


def test_real_raw_and_compressed_twins_agree(shared):
    bag = BagReader(sorted((shared / "data/bags/spot_cameras_ros1").glob("*.bag")))
    assert {topic for topic in bag.types if is_depth(bag.first(topic)[1])} == {
        t for t in bag.types if "/depth/" in t
    }
    for camera in ("hand_mono", "frontleft", "hand_color"):
        plain, packed = (
            read_image(bag.first(f"/spot/camera/{camera}/image{s}")[1]) for s in ("", "/compressed")
        )
        assert (plain.width, plain.height) == (packed.width, packed.height)
        assert np.abs(plain.rgb(40, 30).astype(int) - packed.rgb(40, 30)).mean() < 2


def test_raw_and_rectified_lenses_agree_with_opencv():
    info = camera_info_message(camera_at(START))
    info.r = from_euler((0, 0, 0), 0.01, -0.03, 0.02)[:3, :3].ravel()
    info.p = np.array([35.0, 0, 30, 0, 0, 35, 16, 0, 0, 0, 1, 0])
    points = np.random.default_rng(0).uniform((-1, -0.5, 3), (1, 0.5, 6), (20, 3))
    plain, rectified = (Calibration.from_message(info, flag) for flag in (False, True))
    assert plain.lens == LENS and (plain.frame_from_camera() == np.eye(4)).all()
    expected = cv2.undistortPoints(
        plain.lens.project(points)[0][:, None],
        info.k.reshape(3, 3),
        info.d,
        R=info.r.reshape(3, 3),
        P=info.p.reshape(3, 4),
    )
    in_rectified = points @ rectified.frame_from_camera()[:3, :3]
    np.testing.assert_allclose(rectified.lens.project(in_rectified)[0], expected[:, 0], atol=1e-3)


def test_region_of_interest_binning_and_another_resolution():
    info = camera_info_message(camera_at(START))
    info = replace(
        info, binning_x=2, binning_y=2, roi=replace(info.roi, x_offset=8, y_offset=4, width=40, height=20)
    )
    lens, point = Calibration.from_message(info, False).lens, np.array([[0.1, 0.05, 1.0]])
    assert (lens.width, lens.height) == (20, 10)
    np.testing.assert_allclose(lens.project(point)[0], (LENS.project(point)[0] - (8, 4) + 0.5) / 2 - 0.5)
    assert fit_lens(LENS, 128, 64).fx == 2 * LENS.fx
    with pytest.raises(InputError, match="another shape"):
        fit_lens(LENS, 64, 48)
    with pytest.raises(InputError, match="Calibrate"):
        Calibration.from_message(replace(info, k=np.zeros(9), p=np.zeros(12)), False)
