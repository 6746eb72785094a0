"""CameraInfo as a lens, for raw and for rectified images."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.geometry.lens import Lens
from fbocc_core.sensors.headers import Message, frame_of

_MODEL_ALIASES = {
    "": "plumb_bob",
    "none": "plumb_bob",
    "radtan": "plumb_bob",
    "fisheye": "equidistant",
    "kannala_brandt": "equidistant",
}


@dataclass(frozen=True)
class Calibration:
    frame: str
    lens: Lens  # of the published image: after any region of interest and binning
    rectified: bool
    rotation: tuple[float, ...]  # R, rectified_from_raw, by rows
    baseline: tuple[float, float, float]  # this camera's position in the first of a stereo pair, by P

    @classmethod
    def from_message(cls, info: Message, rectified: bool) -> "Calibration":
        d, k, r, p = (_matrix(info, name) for name in "dkrp")
        baseline = _baseline(p.tobytes())
        matrix = p.reshape(3, 4) if baseline and (rectified or not k.any()) else k.reshape(3, 3)
        fx, fy, cx, cy = (float(matrix[index]) for index in ((0, 0), (1, 1), (0, 2), (1, 2)))
        lens = Lens(info.width, info.height, fx, fy, cx, cy) if rectified else None
        if lens is None:
            model = _MODEL_ALIASES.get(info.distortion_model.lower(), info.distortion_model.lower())
            lens = Lens(info.width, info.height, fx, fy, cx, cy, model, tuple(d.tolist()))
        if info.roi.width and info.roi.height:
            lens = lens.cropped(info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height)
        if max(info.binning_x, info.binning_y) > 1:
            across, down = max(info.binning_x, 1), max(info.binning_y, 1)
            width, height = max(lens.width // across, 1), max(lens.height // down, 1)
            lens = lens.cropped(0, 0, width * across, height * down).resized(width, height)
        return cls(frame_of(info), lens, rectified, _rotation(r.tobytes()), baseline or (0.0, 0.0, 0.0))

    def frame_from_camera(self, first_of_pair: "Calibration | None" = None) -> np.ndarray:
        """Where the image was taken from, in its frame id, which may be a stereo partner's."""
        pose = np.eye(4)
        if first_of_pair is None and not self.rectified:
            return pose
        frame_from_rectified = np.reshape((first_of_pair or self).rotation, (3, 3)).T
        rectified_from_camera = np.eye(3) if self.rectified else np.reshape(self.rotation, (3, 3))
        pose[:3, :3] = frame_from_rectified @ rectified_from_camera
        if first_of_pair is not None:
            pose[:3, 3] = frame_from_rectified @ self.baseline
        return pose


def fit_lens(lens: Lens, width: int, height: int) -> Lens:
    """The lens of an image that may have been scaled since it was calibrated."""
    if (width, height) == (lens.width, lens.height):
        return lens
    if abs(width * lens.height / (height * lens.width) - 1) > 0.02:
        raise InputError(
            f"The image is {width} x {height}, but its CameraInfo is for {lens.width} x {lens.height}, "
            "another shape. Calibrate at this resolution, or set the CameraInfo's roi."
        )
    return lens.resized(width, height)


@lru_cache  # as every image brings the same matrices again
def _baseline(p: bytes) -> tuple[float, float, float] | None:
    """None if P is no projection."""
    projection = np.frombuffer(p).reshape(3, 4)
    if not (np.isfinite(projection).all() and projection[0, 0] > 0 and np.linalg.det(projection[:, :3]) > 0):
        return None
    x, y, z = (-np.linalg.solve(projection[:, :3], projection[:, 3])).tolist()
    return x, y, z


@lru_cache
def _rotation(r: bytes) -> tuple[float, ...]:
    rotation = np.frombuffer(r).reshape(3, 3)
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3):
        rotation = np.eye(3)  # drivers of single cameras leave it zero
    return tuple(rotation.ravel().tolist())


def _matrix(info: Message, name: str) -> np.ndarray:
    """ROS 1 spells these fields in capitals."""
    return np.asarray(getattr(info, name if hasattr(info, name) else name.upper()), np.float64)
