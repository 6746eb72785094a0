"""Scans from along a recording, and what they say of the vehicle."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from fbocc_core.frame import Frame
from fbocc_core.geometry.poses import transform
from fbocc_core.inspection.body import find_body
from fbocc_core.inspection.ground import Ground, find_ground
from fbocc_core.inspection.report import Report

_MOST, _LEAST = 40, 6  # frames from different places
_APART = 0.7  # metres
_MOST_POINTS = 150_000


def sample_frames(frames: Iterable[Frame]) -> list[Frame]:
    """The first frames with a scan that lie apart. Just one if the vehicle stands still."""
    kept: list[Frame] = []
    for frame in frames:
        if not any(len(lidar.points) for lidar in frame.lidars) or frame.pose_sigma:
            continue
        places = np.array([earlier.world_from_ego[:3, 3] for earlier in kept]).reshape(-1, 3)
        if (np.linalg.norm(places - frame.world_from_ego[:3, 3], axis=1) > _APART).all():
            thinned = tuple(
                replace(lidar, points=lidar.points[:: len(lidar.points) // _MOST_POINTS + 1].copy())
                for lidar in frame.lidars
            )
            kept.append(replace(frame, cameras=(), lidars=thinned))
        if len(kept) == _MOST:
            break
    return kept


def ground_of(frames: Sequence[Frame]) -> Ground | None:
    """In the frames' ego frame."""
    return find_ground([(frame.lidars[0].ego_from_lidar[:3, 3], _points(frame)) for frame in frames])


def report_body(
    report: Report, frames: Sequence[Frame], new_from_ego: np.ndarray, cameras: np.ndarray
) -> None:
    """`new_from_ego` leads to the true ego frame, in which the cameras' positions (n, 3) are."""
    if len(frames) < _LEAST:
        report.gaps.append(
            "The self mask is not estimated: that needs poses, and 5 m of driving to tell the body from the "
            "world. The defaults are a car's. Set vehicle.front, rear, width and height."
        )
        return
    lidars = np.array([lidar.ego_from_lidar[:3, 3] for frame in frames for lidar in frame.lidars])
    scans = [transform(new_from_ego, _points(frame)) for frame in frames]
    body = find_body(scans, transform(new_from_ego, lidars), cameras)
    report.settings |= {f"vehicle.{name}": value for name, value in body.settings.items()}
    outline = "{front:g} m ahead, {rear:g} m behind, {width:g} m wide and {height:g} m high"
    size = outline.format(**body.settings)
    basis = "at least a car's usual size" if body.car_sized else "only what the lidar sees of the body"
    report.notes.append(
        f"The self mask is {size}, and {body.share:.0%} of the returns are the vehicle's own. That is "
        f"{basis}: set `vehicle` to the true outline, as the costmap's clearance comes from it."
    )
    if step := body.settings.get("max_step"):
        report.notes.append(
            f"So low a vehicle is taken to climb steps of {step:g} m. Set vehicle.max_step to what it can."
        )


def _points(frame: Frame) -> np.ndarray:
    """Not deskewed, since the body moves with the lidar."""
    return np.vstack([transform(lidar.ego_from_lidar, lidar.points) for lidar in frame.lidars])
