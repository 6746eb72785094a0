import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from label_sets import GRID, pose_of, result_of, stamp_of, street

from fbocc_core.classes import FREE, UNLABELLED
from fbocc_core.errors import InputError
from fbocc_core.frame import Frame, Lidar
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import from_euler
from fbocc_core.labels.archive import npz_bytes, whole_file
from fbocc_core.labels.files import header, read_labels, write_arrays, write_result

EMPTY = np.full(Grid().shape, FREE, np.uint8)


@given(
    st.dictionaries(
        st.text("aé_0", min_size=1),
        arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)),
        min_size=1,
    )
)
def test_numpy_reads_what_was_written(values):
    data = npz_bytes(values)
    assert zipfile.ZipFile(io.BytesIO(data)).testzip() is None
    loaded = np.load(io.BytesIO(data))
    assert list(loaded) == list(values)
    for key, value in values.items():
        assert (loaded[key].dtype, loaded[key].shape) == (value.dtype, value.shape)
        assert loaded[key].tobytes() == value.tobytes()


def test_a_result_comes_back(tmp_path):
    result = result_of(street(0), 3)
    probability = np.random.default_rng(0).random(GRID.shape, np.float32)
    probability.flat[:3] = 0, 1, 0.4999
    result = replace(result, voxels=replace(result.voxels, probability=probability), fine=result.voxels)
    lidar = Lidar("top", stamp_of(3), pose_of(3), from_euler((1, 0, 2)), np.ones((1, 3), np.float32))
    frame = Frame("drive", "7", stamp_of(3), pose_of(3), lidars=(lidar,))
    path = write_result(tmp_path, frame, result, {"weights": "größe"})
    labels, raw = read_labels(path), np.load(path)
    assert path == tmp_path / "drive/7/labels.npz"
    assert (labels.grid, labels.stamp_ns, labels.provenance) == (GRID, stamp_of(3), {"weights": "größe"})
    assert np.array_equal(labels.semantics, street(0)) and np.array_equal(labels.state, result.voxels.state)
    assert np.allclose(labels.pose, pose_of(3)) and np.allclose(labels.lidar_position, (1, 0, 2))
    assert np.abs(raw["probability"] - probability).max() < 1 / 64
    assert np.array_equal(raw["probability"] >= 0.5, probability >= 0.5)
    assert raw["costmap"].dtype == np.int8 and np.array_equal(raw["fine_semantics"], street(0))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_occ3d_files_have_the_default_grid(tmp_path, dtype):
    semantics = street(0, Grid())
    semantics[0, 0, 0] = UNLABELLED
    np.savez(
        tmp_path / "a.npz",
        semantics=np.asfortranarray(semantics, dtype),
        mask_lidar=semantics.astype(dtype) % 2,
    )
    labels = read_labels(tmp_path / "a.npz")
    assert labels.grid == Grid() and labels.pose is None and labels.mask_camera is None
    assert labels.semantics.dtype == np.uint8 and np.array_equal(labels.semantics, semantics)
    assert labels.mask_lidar.dtype == bool and np.array_equal(labels.mask_lidar, semantics % 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"pred": EMPTY}, "no 'semantics' key, only pred"),
        ({"semantics": EMPTY[:9]}, "not Occ3D's"),
        ({"semantics": EMPTY[0]}, "class ids as"),
        ({"semantics": EMPTY + 6}, "ids other than"),
        ({"semantics": EMPTY.astype(int) + 256}, "ids other than"),
        ({"semantics": EMPTY, "mask_camera": EMPTY[0]}, "mask_camera"),
        ({"semantics": EMPTY, "origin": np.zeros(3)}, "voxel_size"),
        ({"semantics": EMPTY, "pose": np.full((4, 4), np.nan)}, "not finite"),
        ({"semantics": EMPTY, "format_version": 2}, "newer fbocc"),
        ({"semantics": np.array([{}])}, "allow_pickle"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, cause):
    np.savez(tmp_path / "a.npz", **content)
    with pytest.raises(InputError, match=cause):
        read_labels(tmp_path / "a.npz")


def test_damage_is_refused_or_harmless(tmp_path):
    data = npz_bytes(header(GRID, 1, np.eye(4)) | {"semantics": street(0)})
    random, path = np.random.default_rng(1), tmp_path / "a.npz"
    for at in range(0, len(data), 3):
        for damaged in (data[:at], data[:at] + random.bytes(1) + data[at + 1 :]):
            path.write_bytes(damaged)
            try:
                labels = read_labels(path)
            except InputError:
                continue
            assert np.array_equal(labels.semantics, street(0))


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "labels.npz"
    write_arrays(path, {"semantics": EMPTY})
    with pytest.raises(KeyboardInterrupt), whole_file(path) as draft:
        draft.write_bytes(b"half")
        raise KeyboardInterrupt
    with pytest.raises(ValueError, match="pickle"):
        write_arrays(path, {"semantics": np.array([{}])})
    assert list(tmp_path.iterdir()) == [path] and read_labels(path).grid == Grid()
