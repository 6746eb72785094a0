"""Which sensors there are, and how they are matched in time."""

import math
from typing import Literal

from pydantic import field_validator, model_validator

from fbocc_core.config.group import Group, setting


def numbers_by_name(lines: tuple[str, ...]) -> dict[str, list[float]]:
    """Lines of "name 1 2 3". They are text because a ROS parameter cannot hold a table."""
    rows = [line.replace(",", " ").split() for line in lines]
    return {name.lstrip("/"): [float(number) for number in numbers] for name, *numbers in rows}


def _check_lines(lines: tuple[str, ...], count: int, form: str) -> tuple[str, ...]:
    try:
        table = numbers_by_name(lines)
    except ValueError:
        table = {}
    rows_fit = all(len(row) == count and all(map(math.isfinite, row)) for row in table.values())
    if len(table) != len(lines) or not rows_fit:
        raise ValueError(f"each entry must read '{form}', and no name may come twice")
    return lines


class SensorsConfig(Group):
    lidars: tuple[str, ...] = setting(
        (), "PointCloud2 topics; the first leads. With no lidars and no cameras listed, both are found."
    )
    cameras: tuple[str, ...] = setting((), "Image or CompressedImage topics.")
    camera_infos: tuple[str, ...] = setting(
        (), "One CameraInfo topic for each camera. By default, the `camera_info` beside the image."
    )
    rectified: Literal["auto", "all", "none"] = setting(
        "auto", "Which images are rectified. `auto`: those with `rect` or `undistort` in their topic."
    )
    odom_frame: str = setting("odom", "The world frame. It must not jump, so not `map`.", min_length=1)
    base_frame: str = setting("base_link", "The vehicle's frame: x forward, y left, z up.", min_length=1)
    base_height: float = setting(
        0.0, "The base frame's height above the ground. At 0, its height above `base_footprint`, if any.",
        "m", ge=-5.0, le=10.0,
    )  # fmt: skip
    odometry: str = setting("", "An Odometry topic to take poses from, instead of tf.")
    pose_file: str = setting(
        "", "For a bag only: the base frame's poses, as lines of `seconds x y z qx qy qz qw`, instead of tf."
    )
    mountings: tuple[str, ...] = setting(
        (), "`frame x y z roll pitch yaw` in the base frame, in metres and radians. They override tf."
    )
    clock_offsets: tuple[str, ...] = setting((), "`topic seconds`, added to the stamps of that sensor.")
    sync: Literal["deadline", "strict"] = setting(
        "deadline", "`deadline` goes on with the sensors that came. `strict` needs every sensor."
    )
    deadline: float = setting(0.05, "How long a live frame waits for late sensors.", "s", ge=0.0, le=2.0)
    slop: float = setting(0.075, "How far a sensor's stamp may be from the frame's.", "s", gt=0.0, le=2.0)
    timeout: float = setting(1.0, "A sensor or pose source is dead after this silence.", "s", ge=0.1, le=60.0)

    @field_validator("odom_frame", "base_frame")
    @classmethod
    def _without_slash(cls, frame: str) -> str:
        return frame.lstrip("/")

    @field_validator("mountings")
    @classmethod
    def _mountings_parse(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        return _check_lines(lines, 6, "frame x y z roll pitch yaw")

    @field_validator("clock_offsets")
    @classmethod
    def _offsets_parse(cls, lines: tuple[str, ...]) -> tuple[str, ...]:
        return _check_lines(lines, 1, "topic seconds")

    @model_validator(mode="after")
    def _topics_fit(self) -> "SensorsConfig":
        if self.camera_infos and len(self.camera_infos) != len(self.cameras):
            raise ValueError("camera_infos must list one topic for each of cameras, or none")
        if len({*self.lidars, *self.cameras}) != len(self.lidars) + len(self.cameras):
            raise ValueError("a topic is listed twice in lidars and cameras")
        return self
