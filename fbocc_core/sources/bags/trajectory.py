"""Poses from a file, for a bag that has none: lines of `seconds x y z qx qy qz qw`, as in the TUM format."""

from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.geometry.poses import quaternion_of
from fbocc_core.sensors.headers import SECOND

FORM = "seconds x y z qx qy qz qw"


class Trajectory(NamedTuple):
    stamps: list[int]  # rising
    rows: np.ndarray  # (n, 7): the base frame's position and quaternion in the world


def trajectory_text(poses: dict[int, np.ndarray]) -> str:
    lines = [f"# {FORM}"]
    for stamp_ns, pose in sorted(poses.items()):
        numbers = " ".join(f"{value:.8f}" for value in (*pose[:3, 3], *quaternion_of(pose)))
        lines.append(f"{Decimal(stamp_ns) / SECOND:.9f} {numbers}")
    return "\n".join(lines) + "\n"


def read_trajectory(path: Path) -> Trajectory:
    try:
        lines = path.expanduser().read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise InputError(f"sensors.pose_file: cannot read {path}: {error.strerror}.") from None
    rows: dict[int, list[float]] = {}
    for number, line in enumerate(lines, 1):
        if not (words := line.partition("#")[0].replace(",", " ").split()):
            continue
        try:
            row = [float(word) for word in words]
            if len(row) != 8 or not np.isfinite(row).all() or not 0.9 < np.linalg.norm(row[4:]) < 1.1:
                raise ValueError(line)
        except ValueError:
            raise InputError(f"sensors.pose_file: line {number} of {path} must read '{FORM}'.") from None
        rows[round(Decimal(words[0]) * SECOND)] = row[1:]  # a float would lose the nanoseconds
    if not rows:
        raise InputError(f"sensors.pose_file: {path} holds no poses.")
    return Trajectory(sorted(rows), np.array([rows[stamp] for stamp in sorted(rows)]))
