"""The scan, label and image files of data sets."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.sensors.clouds import MAX_POINTS, valid_returns
from fbocc_core.sensors.images import EncodedImage

log = logging.getLogger(__name__)


@contextmanager
def skipping_damage() -> Iterator[None]:
    """A missing or damaged file costs its frame that one sensor."""
    try:
        yield
    except (InputError, OSError) as error:
        log.warning("%s. The frame goes on without it.", str(error).rstrip("."))


def read_picture(path: Path) -> EncodedImage:
    try:
        return EncodedImage.from_bytes(path.read_bytes())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_scan(path: Path, columns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points and intensities in a file of float32 rows, and the mask of the rows that are returns."""
    count, rest = divmod(path.stat().st_size, 4 * columns)
    if rest or not count:
        raise InputError(f"{path} is cut short, or is no scan of {columns} floats a point.")
    if count > MAX_POINTS:
        raise InputError(f"{path} has {count:,} points, over the limit of {MAX_POINTS:,}.")
    rows = np.fromfile(path, "<f4").reshape(count, columns)
    valid = valid_returns(rows[:, 0], rows[:, 1], rows[:, 2])
    if not valid.any():
        raise InputError(f"{path} holds no returns.")
    rows = rows if valid.all() else rows[valid]
    return np.stack([rows[:, 0], rows[:, 1], rows[:, 2]], axis=1), rows[:, 3].copy(), valid


def read_point_labels(
    path: Path, dtype: str, valid: np.ndarray, label_of_id: np.ndarray
) -> np.ndarray | None:
    """Occ3D ids of the valid points. Bits above the table's size are an instance number."""
    ids = np.fromfile(path, dtype)
    if len(ids) != len(valid):
        log.warning("%s has %d labels for %d points, so they are not used.", path, len(ids), len(valid))
        return None
    return label_of_id[ids[valid] & (len(label_of_id) - 1)]
