"""How a rig compares with nuScenes', the only one that the published weights have seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fbocc_core.frame import Camera


class _Mount(NamedTuple):
    yaw: float  # degrees
    position: tuple[float, float, float]
    field_of_view: float  # degrees across


NUSCENES = (
    _Mount(0, (1.7, 0.0, 1.5), 65),
    _Mount(55, (1.5, 0.5, 1.5), 65),
    _Mount(-55, (1.5, -0.5, 1.5), 65),
    _Mount(110, (1.0, 0.5, 1.55), 65),
    _Mount(-110, (1.0, -0.5, 1.55), 65),
    _Mount(180, (0.0, 0.0, 1.55), 90),
)


def front_camera(cameras: Sequence[Camera]) -> Camera:
    return max(cameras, key=lambda camera: camera.ego_from_camera[0, 2])


def difference(camera: Camera) -> str | None:
    """The first way in which a camera is far from the nuScenes camera that looks most nearly its way."""
    mount, lens = camera.ego_from_camera, camera.lens
    yaw = np.degrees(np.arctan2(mount[1, 2], mount[0, 2]))
    turn, like = min((abs((yaw - other.yaw + 180) % 360 - 180), other) for other in NUSCENES)
    half = lens.width / 2 / lens.fx
    field = np.degrees(2 * (half if lens.model == "equidistant" else np.arctan(half)))
    gaps = (
        ("heading", turn, 15, "°"),
        ("tilt", np.degrees(np.arccos(np.clip(-mount[2, 1], -1, 1))), 5, "°"),
        ("height", abs(mount[2, 3] - like.position[2]), 0.3, " m"),
        ("place", np.hypot(*(mount[:2, 3] - like.position[:2])), 2, " m"),
        ("field of view", abs(field - like.field_of_view), 12, "°"),
    )
    return next(
        (
            f"the {what} of '{camera.name}' is {gap:.1f}{unit} off"
            for what, gap, most, unit in gaps
            if gap > most
        ),
        None,
    )
