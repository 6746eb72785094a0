"""rclpy's messages by the name of their type."""

import array
import importlib
from functools import cache
from typing import Any

import numpy as np


@cache
def message_class(kind: str) -> type:
    """The class of a type such as "sensor_msgs/msg/Image"."""
    module, _, name = kind.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), name)


def make(kind: str, **fields: Any) -> Any:
    return message_class(kind)(**{name: _field(value) for name, value in fields.items()})


def _field(value: Any) -> Any:
    # rclpy takes an array.array as it is, and checks any other sequence element by element.
    return array.array(value.dtype.char, value.tobytes()) if isinstance(value, np.ndarray) else value
