"""One small simulated drive, made once and shared by the tests that only read it."""

from dataclasses import replace
from functools import cache

import numpy as np

from fbocc_core.config.loading import load_config
from fbocc_core.geometry.lens import Lens
from fbocc_core.sim.camera import ring_of_cameras
from fbocc_core.sim.drive import Drive, random_plan
from fbocc_core.sim.lidar import random_lidar
from fbocc_core.sim.styles import STYLES
from fbocc_core.training.clips import Example

IMAGE_SIZE = (192, 96)
LENS = Lens(*IMAGE_SIZE, 110, 105, 101.0, 44.0, distortion=(-0.1, 0.02, 0.004, -0.006, 0))
FISHEYE = Lens(*IMAGE_SIZE, 65, 65, 93.0, 49.0, "equidistant", (0.01, 0, 0, 0))


def small_config(**training):
    return load_config(
        None, {"grid.range": 12.8} | {f"training.{key}": value for key, value in training.items()}
    )


@cache
def steps():
    cameras = ring_of_cameras(3, LENS)
    cameras[1] = replace(cameras[1], lens=FISHEYE, delay_ns=-30_000_000)
    lidar = random_lidar(np.random.default_rng(1), 32)
    plan = replace(
        random_plan((5,), 3, IMAGE_SIZE),
        style=STYLES["city"],
        speed=8.0,
        rate=5,
        cameras=cameras,
        lidar=lidar,
    )
    return list(Drive(plan, "drive").labelled())


def frames():
    return [step.frame for step, _ in steps()]


def clip():
    return [Example.of(step.frame, truth.scans, truth, IMAGE_SIZE) for step, truth in steps()]


def with_dropouts():
    """Enough frames to fill any history: all sensors, the lidar alone, one camera alone, and all again."""
    first, second, third = frames()
    drive = first, second, third.showing("lidar"), replace(third, lidars=(), cameras=third.cameras[:1]), third
    return [replace(frame, stamp_ns=first.stamp_ns + n * 450_000_000) for n, frame in enumerate(drive)]
