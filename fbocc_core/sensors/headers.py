"""Messages are duck-typed, so rclpy's and those read from ROS 1 and ROS 2 bags all serve."""

from typing import Any

Message = Any
SECOND = 1_000_000_000


def stamp_of(message: Message) -> int:
    return int(message.header.stamp.sec) * SECOND + int(message.header.stamp.nanosec)


def frame_of(message: Message) -> str:
    """The frame id, without the leading slash that ROS 1 allowed and tf2 refuses."""
    return message.header.frame_id.lstrip("/")
