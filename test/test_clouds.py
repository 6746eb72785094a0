from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import START

from fbocc_core.errors import InputError
from fbocc_core.sensors.clouds import decode_cloud
from fbocc_core.sources.messages import cloud_message, header, typestore

SWEEP = np.linspace(0, 0.1, 20)


def cloud(**columns):
    ones = np.ones(20, np.float32)
    return cloud_message(START, "lidar", {"x": ones, "y": ones, "z": ones} | columns)


@given(
    st.integers(1, 5), st.integers(1, 9), st.integers(0, 3), st.integers(0, 7), st.sampled_from("<>"),
    st.sampled_from([(7, "f4"), (8, "f8"), (3, "i2")]), st.permutations(["x", "y", "z", "intensity"]),
)  # fmt: skip
def test_any_layout_gives_the_same_points(height, width, gap, row_padding, order, datatype, names):
    values = np.random.default_rng(0).integers(1, 99, (height, width, 4))
    dtype = np.dtype(order + datatype[1])
    size = dtype.itemsize + gap
    rows = (b"".join(b"\xff" * gap + np.array(v, dtype).tobytes() for v in row.ravel()) for row in values)
    message = SimpleNamespace(
        header=header(START, "lidar"),
        height=height,
        width=width,
        fields=[
            SimpleNamespace(name=n, offset=i * size + gap, datatype=datatype[0]) for i, n in enumerate(names)
        ],
        is_bigendian=order == ">",
        point_step=4 * size,
        row_step=4 * size * width + row_padding,
        data=b"".join(row + b"\xff" * row_padding for row in rows),
    )
    decoded, flat = decode_cloud(message), values.reshape(-1, 4)
    assert decoded.points.dtype == np.float32 and decoded.points.flags.c_contiguous
    np.testing.assert_array_equal(decoded.points, flat[:, [names.index(axis) for axis in "xyz"]])
    np.testing.assert_array_equal(decoded.intensity, flat[:, names.index("intensity")])
    assert decoded.times is None


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("time", (SWEEP - 0.1).astype(np.float32), SWEEP - 0.1),  # Velodyne
        ("t", (SWEEP * 1e9).astype(np.uint32), SWEEP),  # Ouster
        ("timestamp", START / 1e9 + SWEEP - 0.05, SWEEP - 0.05),  # Hesai, Robosense
        ("timestamp", START + SWEEP * 1e9, SWEEP),  # Livox
        ("time_stamp", (SWEEP * 1e9).astype(np.uint32), SWEEP),  # Autoware
        ("time_stamp", START / 1e9 + SWEEP, SWEEP),
        ("timestamp", SWEEP - 0.1, SWEEP - 0.1),
        ("timestamp", 4321.0 + SWEEP, SWEEP),  # seconds since the lidar was switched on
    ],
)
def test_every_drivers_time_becomes_seconds_after_the_stamp(name, column, expected):
    np.testing.assert_allclose(decode_cloud(cloud(**{name: column})).times, expected, atol=1e-6)


def test_a_time_field_that_is_no_sweep_is_not_used():
    assert decode_cloud(cloud(time=np.arange(20, dtype=np.float32))).times is None


@pytest.mark.filterwarnings("error")
def test_slots_without_a_return_are_dropped_from_every_field():
    x, zeros = np.arange(20.0), np.zeros(20)
    x[[3, 4, 5, 6]] = np.nan, np.inf, -1e300, 1e30
    decoded = decode_cloud(cloud(x=x, y=zeros, z=zeros, intensity=np.arange(20, dtype=np.uint8), time=SWEEP))
    kept = [1, 2, *range(7, 20)]
    assert decoded.points[:, 0].tolist() == decoded.intensity.tolist() == kept
    np.testing.assert_allclose(decoded.times, SWEEP[kept], atol=1e-6)
    assert decode_cloud(cloud(x=zeros, y=zeros, z=zeros, time=SWEEP)).points.shape == (0, 3)


def test_an_empty_cloud_needs_no_fields():
    assert decode_cloud(SimpleNamespace(height=0, width=0, fields=[])).points.shape == (0, 3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"width": 21}, "cut short"),
        ({"width": 2**31, "height": 2**31}, "over the limit"),
        ({"fields": []}, "x, y and z"),
        ({"point_step": 10}, "outside its point_step"),
    ],
)
def test_bad_clouds_are_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        decode_cloud(SimpleNamespace(**vars(cloud()) | change))


def test_a_real_unaligned_cloud(shared):
    data = (shared / "data/bags/cdr_pointcloud2_cloudini/dds_message.bin").read_bytes()
    message = typestore().deserialize_cdr(data, "sensor_msgs/msg/PointCloud2")
    rows = message.data.view([("xyz", "3f4"), ("intensity", "f4"), ("ring", "u2"), ("timestamp", "f8")])
    rows = rows[np.isfinite(rows["xyz"]).all(axis=1) & rows["xyz"].any(axis=1)]
    decoded = decode_cloud(message)
    np.testing.assert_array_equal(decoded.points, rows["xyz"])
    np.testing.assert_allclose(np.diff(decoded.times), np.diff(rows["timestamp"]), atol=1e-6)
    assert 0.04 < np.ptp(decoded.times) < 0.06 and np.abs(decoded.times).max() < 0.2
