"""PointCloud2 messages of any layout, as plain arrays."""

from typing import NamedTuple

import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.sensors.headers import SECOND, Message, stamp_of

MAX_POINTS = 8_000_000
MAX_RANGE = 10_000.0  # metres; some drivers mark a missing return with a huge number
MAX_SWEEP = 1.0  # seconds; a time field that spans more is something else
DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8", 9: "i8", 10: "u8"}
TIME_FIELDS = ("time", "t", "timestamp", "time_stamp", "offset_time", "timestamps")
LABEL_FIELD = "occ3d_label"


class Cloud(NamedTuple):
    """The fields of `Lidar` that a scan itself holds."""

    points: np.ndarray
    times: np.ndarray | None = None
    intensity: np.ndarray | None = None
    labels: np.ndarray | None = None


def valid_returns(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Which points are returns. Drivers fill the other slots with zeros, NaN or infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        squared = x * x + y * y + z * z
        return (squared > 0) & (squared < MAX_RANGE**2)


def decode_cloud(message: Message) -> Cloud:
    count = message.height * message.width
    if count > MAX_POINTS:
        raise InputError(f"A cloud of {count:,} points is over the limit of {MAX_POINTS:,}. Thin it first.")
    if count == 0:
        return Cloud(np.empty((0, 3), np.float32))
    fields = {field.name: field for field in message.fields}
    if not {"x", "y", "z"} <= fields.keys():
        raise InputError(f"A cloud needs the fields x, y and z, but has only: {', '.join(fields)}.")
    with np.errstate(over="ignore", invalid="ignore"):
        axes = [_column(message, fields[name]).astype(np.float32).ravel() for name in "xyz"]
    valid = valid_returns(*axes)
    keep = slice(None) if valid.all() else np.flatnonzero(valid)

    def optional(*names: str) -> np.ndarray | None:
        name = next((name for name in names if name in fields), None)
        return None if name is None else _column(message, fields[name]).flatten()[keep]

    times, intensity, labels = optional(*TIME_FIELDS), optional("intensity"), optional(LABEL_FIELD)
    return Cloud(
        np.stack([axis[keep] for axis in axes], axis=1),
        None if times is None else _seconds_after(times, stamp_of(message)),
        None if intensity is None else intensity.astype(np.float32, copy=False),
        None if labels is None else labels.astype(np.uint8, copy=False),
    )


def _column(message: Message, field: Message) -> np.ndarray:
    """A view (height, width) of one field."""
    if field.datatype not in DATATYPES:
        raise InputError(f"The cloud's field '{field.name}' has the unknown datatype {field.datatype}.")
    dtype = np.dtype((">" if message.is_bigendian else "<") + DATATYPES[field.datatype])
    if field.offset + dtype.itemsize > message.point_step:
        raise InputError(f"The cloud's field '{field.name}' lies outside its point_step. Fix the driver.")
    data, row_bytes = np.frombuffer(message.data, np.uint8), message.width * message.point_step
    # Drivers often leave row_step wrong where the rows are not padded.
    row_step = row_bytes if len(data) == row_bytes * message.height else max(message.row_step, row_bytes)
    if len(data) < (needed := row_step * (message.height - 1) + row_bytes):
        raise InputError(f"A cloud is cut short: it holds {len(data):,} of {needed:,} bytes.")
    shape = (message.height, message.width)
    return np.ndarray(shape, dtype, data, field.offset, (row_step, message.point_step))


def _seconds_after(raw: np.ndarray, stamp_ns: int) -> np.ndarray | None:
    """Drivers use one name for different units and epochs, so the values have to tell which."""
    times = raw.astype(np.float64)
    known = np.isfinite(times)
    if not known.any():
        return None
    if not known.all():
        times[~known] = np.median(times[known])
    first, last = times.min(), times.max()
    nanoseconds = raw.dtype.kind in "iu" or last - first > 1e4 or first > 1e14
    scale = 1 / SECOND if nanoseconds else 1.0
    first, last, stamp = first * scale, last * scale, stamp_ns / SECOND
    if last - first > MAX_SWEEP:
        return None
    middle = (first + last) / 2
    # Relative to the header or absolute, whichever puts the sweep nearer to the header.
    epoch = 0.0 if raw.dtype.itemsize < 8 or abs(middle) <= abs(middle - stamp) else stamp
    if abs(middle - epoch) > MAX_SWEEP:
        epoch = first  # the lidar's own clock, under a header stamped by the host
    times *= scale
    times -= epoch
    return times.astype(np.float32)
