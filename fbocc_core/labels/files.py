"""`labels.npz`: Occ3D's file, with the extra keys that docs/formats.md lists."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fbocc_core.classes import FREE, UNLABELLED
from fbocc_core.errors import InputError
from fbocc_core.frame import Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative
from fbocc_core.labels.archive import DAMAGE, NpzReader, npz_bytes, write_whole
from fbocc_core.result import Result, Voxels

FORMAT_VERSION = 1
FILE_NAME = "labels.npz"
PROBABILITY_STEPS = 64  # finer steps would store the network's noise, at several times the size
_PROBABILITIES = (np.arange(256) / PROBABILITY_STEPS).clip(max=1).astype(np.float16)


@dataclass(frozen=True, eq=False, kw_only=True)
class Header:
    """Occ3D's own files hold none of this."""

    stamp_ns: int | None = None
    pose: np.ndarray | None = None  # world_from_ego
    lidar_position: np.ndarray | None = None  # (3,) in the ego frame
    provenance: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Labels(Header):
    """What a file says of its voxels. Whatever it does not hold is None."""

    grid: Grid
    semantics: np.ndarray  # uint8: a class, FREE, or UNLABELLED for occupied by no known class
    mask_lidar: np.ndarray | None = None  # bool
    mask_camera: np.ndarray | None = None  # bool
    state: np.ndarray | None = None  # uint8 STATE_*


def label_path(folder: Path, sequence: str, frame: str) -> Path:
    return folder / sequence / frame / FILE_NAME


def header(
    grid: Grid,
    stamp_ns: int,
    world_from_ego: np.ndarray,
    lidar_position: np.ndarray | None = None,
    provenance: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """The keys that every file of ours holds besides its voxels."""
    return {
        "format_version": np.int64(FORMAT_VERSION),
        "origin": np.array(grid.origin, np.float64),
        "voxel_size": np.float64(grid.voxel_size),
        "stamp_ns": np.int64(stamp_ns),
        "pose": world_from_ego,
        "provenance": np.bytes_(json.dumps(dict(provenance or {}))),
    } | ({} if lidar_position is None else {"lidar_position": lidar_position})


def lidar_position(frame: Frame, world_from_grid: np.ndarray) -> np.ndarray | None:
    """Where the frame's first lidar was."""
    if not frame.lidars:
        return None
    return relative(world_from_grid, frame.lidars[0].world_from_ego @ frame.lidars[0].ego_from_lidar)[:3, 3]


def write_result(
    folder: Path, frame: Frame, result: Result, provenance: Mapping[str, str] | None = None
) -> Path:
    pose, costmap = result.world_from_ego, result.costmap
    arrays = header(result.voxels.grid, result.stamp_ns, pose, lidar_position(frame, pose), provenance)
    arrays |= _voxel_arrays(result.voxels)
    arrays |= {
        "costmap": costmap.cost,
        "costmap_origin": np.array(costmap.origin, np.float64),
        "costmap_resolution": np.float64(costmap.resolution),
    }
    if fine := result.fine:
        arrays |= {f"fine_{key}": value for key, value in _voxel_arrays(fine).items()}
        arrays |= {"fine_origin": np.array(fine.grid.origin), "fine_voxel_size": fine.grid.voxel_size}
    path = label_path(folder, frame.sequence, frame.name)
    write_arrays(path, arrays)
    return path


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an npz file, whole or not at all."""
    write_whole(path, npz_bytes(arrays))


def read_labels(path: Path) -> Labels:
    """Read a file of ours, or one of Occ3D's, which has the default grid."""
    with _opened(path) as file:
        return _labels(file)


def read_header(path: Path) -> Header:
    """When, where and how a file was made, without reading its voxels."""
    with _opened(path) as file:
        return _header(file)


def _voxel_arrays(voxels: Voxels) -> dict[str, np.ndarray]:
    # Rounded down, so that a threshold of one half selects the same voxels as before.
    steps = (voxels.probability * PROBABILITY_STEPS).astype(np.uint8)
    bits = cv2.LUT(steps.reshape(1, -1), _PROBABILITIES.view(np.int16))  # NumPy converts far more slowly
    probability = bits.view(np.float16).reshape(steps.shape)
    return {"semantics": voxels.semantics, "state": voxels.state, "probability": probability}


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    try:
        with path.open("rb") as stream:
            file = NpzReader(stream)
            if (version := int(file.get("format_version", 0))) > FORMAT_VERSION:
                raise ValueError(f"its format version is {version}, so it needs a newer fbocc")
            yield file
    except DAMAGE as error:
        raise InputError(f"{path} is not a whole npz file ({error}). Write or download it again.") from None
    except (ValueError, TypeError, OSError, MemoryError) as error:
        raise InputError(f"Cannot read the labels {path}: {error}.") from None


def _labels(file: Mapping[str, np.ndarray]) -> Labels:
    semantics = _semantics(file)
    shape = semantics.shape
    if "origin" in file or "voxel_size" in file:
        origin, size = _array(file, "origin", (3,)), _array(file, "voxel_size", ())
        if origin is None or size is None or size <= 0:
            raise ValueError("a grid needs both 'origin' and a positive 'voxel_size'")
        grid = Grid(tuple(origin.astype(float).tolist()), float(size), shape)
    elif shape != (grid := Grid()).shape:
        raise ValueError(f"'semantics' is {shape}, not Occ3D's {grid.shape}: add 'origin' and 'voxel_size'")
    return Labels(
        grid,
        semantics,
        _array(file, "mask_lidar", shape, bool),
        _array(file, "mask_camera", shape, bool),
        _array(file, "state", shape, np.uint8),
        **vars(_header(file)),
    )


def _semantics(file: Mapping[str, np.ndarray]) -> np.ndarray:
    if "semantics" not in file:
        raise ValueError(f"it has no 'semantics' key, only {', '.join(file) or 'nothing'}")
    stored = np.asarray(file["semantics"])
    if stored.ndim != 3 or not stored.size or stored.dtype.kind not in "iuf":
        raise ValueError(f"'semantics' must be class ids as [x, y, z], but is {stored.dtype} {stored.shape}")
    with np.errstate(invalid="ignore"):
        ids = np.ascontiguousarray(stored, np.uint8)
    exact = stored.dtype == np.uint8 or np.array_equal(ids, stored)
    if not exact or (ids.max() > FREE and ((ids > FREE) & (ids != UNLABELLED)).any()):
        raise ValueError(f"'semantics' holds ids other than Occ3D's 0 to {FREE}, and {UNLABELLED}")
    return ids


def _array(
    file: Mapping[str, np.ndarray], key: str, shape: tuple[int, ...], dtype: type | None = None
) -> np.ndarray | None:
    if key not in file:
        return None
    array = np.asarray(file[key])
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise ValueError(f"'{key}' must be numbers of shape {shape}, but is {array.dtype} {array.shape}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"'{key}' is not finite")
    return np.asarray(array, dtype, order="C")


def _header(file: Mapping[str, np.ndarray]) -> Header:
    stamp = _array(file, "stamp_ns", ())
    provenance = json.loads(np.asarray(file["provenance"]).item()) if "provenance" in file else {}
    return Header(
        stamp_ns=None if stamp is None else int(stamp),
        pose=_array(file, "pose", (4, 4), np.float64),
        lidar_position=_array(file, "lidar_position", (3,), np.float64),
        provenance={str(key): str(value) for key, value in dict(provenance).items()},
    )
