"""Stand-in weights for FB-OCC R50, and the frames on which the original's outputs were recorded."""

import runpy
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from fbocc_core.config import Config
from fbocc_core.frame import Frame

CAMERAS = ("FRONT_LEFT", "FRONT", "FRONT_RIGHT", "BACK_LEFT", "BACK", "BACK_RIGHT")


@pytest.fixture(scope="session")
def stand_in(shared) -> dict:
    return runpy.run_path(str(shared / "reference/fbocc_r50/stand_in_weights.py"))["state_dict"](0)


@pytest.fixture(scope="session")
def r50_file(stand_in, tmp_path_factory):
    from fbocc_core.models.card import R50Card
    from fbocc_core.models.r50.checkpoint import convert
    from fbocc_core.models.weights import serialise

    path = tmp_path_factory.mktemp("r50") / "r50.safetensors"
    path.write_bytes(serialise(convert(stand_in, path), R50Card()))
    yield path
    path.unlink()


@pytest.fixture(scope="session")
def golden(shared) -> dict[str, np.ndarray]:
    return dict(np.load(shared / "reference/fbocc_r50/golden.npz"))


def key_frames(shared: Path, count: int) -> list[Frame]:
    """With their cameras in the golden order."""
    from fbocc_core.sources.opening import open_source

    frames = []
    for frame in islice(open_source(shared / "data/nuscenes", Config()), count):
        cameras = {camera.name: camera for camera in frame.cameras}
        frames.append(replace(frame, cameras=tuple(cameras[f"CAM_{name}"] for name in CAMERAS)))
    return frames


def with_mounts(frame: Frame, mounts: np.ndarray) -> Frame:
    cameras = (
        replace(camera, world_from_ego=np.eye(4), ego_from_camera=mount.astype(np.float64))
        for camera, mount in zip(frame.cameras, mounts, strict=True)
    )
    return replace(frame, cameras=tuple(cameras))
