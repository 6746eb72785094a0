"""Camera models. Pixel (0, 0) is the centre of the first pixel, as in OpenCV and ROS."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numba
import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.kernel import apply, kernel

MODELS = ("plumb_bob", "rational_polynomial", "equidistant")


@dataclass(frozen=True)
class Lens:
    """A rectified image is one with no distortion. Coefficients come in CameraInfo's order."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise InputError(f"The distortion model '{self.model}' is not one of {', '.join(MODELS)}.")
        finite = all(map(math.isfinite, (self.fx, self.fy, self.cx, self.cy, *self.distortion)))
        if not finite or min(self.width, self.height, self.fx, self.fy) <= 0:
            raise InputError("The camera has no valid size and focal length. Calibrate it first.")
        if any(self.distortion[4 if self._fisheye else 8 :]):
            raise InputError("Thin-prism and tilt distortion are not supported. Use the rectified image.")

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pixels (n, 2) of optical-frame points (n, 3), and which of them (n,) are in the image."""
        return _project(np.ascontiguousarray(points), *self._optics)

    def sight(
        self, points: np.ndarray, camera_from_points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The indices of the points (n, 3) that are in the image, their pixels and their distances."""
        pose = camera_from_points.astype(points.dtype)
        indices, local = _within_cone(np.ascontiguousarray(points), pose, self._cone)
        return _visible(indices, local, *self._optics)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Unit optical-frame directions (n, 3) of pixels (n, 2). NaN where the lens forms no image."""
        angles, radii = self._radial_table
        distorted = (pixels - np.array([self.cx, self.cy])) / (self.fx, self.fy)
        tangential = not self._fisheye and self._coefficients[2:4].any()
        radial = distorted
        for _ in range(12 if tangential else 1):
            radius = np.maximum(np.hypot(*radial.T), 1e-12)
            angle = np.interp(radius, radii, angles, right=np.nan)
            bearing = radial / radius[:, None]
            if tangential:
                x, y = bearing.T * np.tan(angle)
                radial = distorted - np.stack(_tangential(x, y, self._coefficients), axis=1)
        return np.column_stack([bearing * np.sin(angle)[:, None], np.cos(angle)])

    def pixel_rays(self) -> np.ndarray:
        """The ray of every pixel, (height, width, 3)."""
        rows, columns = np.mgrid[: self.height, : self.width]
        return self.rays(np.column_stack([columns.ravel(), rows.ravel()])).reshape(*rows.shape, 3)

    def resized(self, width: int, height: int) -> "Lens":
        across, down = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return replace(self, width=width, height=height, fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy)

    def cropped(self, left: int, top: int, width: int, height: int) -> "Lens":
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def mirrored(self) -> "Lens":
        """The lens of the image flipped left to right."""
        distortion = tuple(-k if i == 3 and not self._fisheye else k for i, k in enumerate(self.distortion))
        return replace(self, cx=self.width - 1 - self.cx, distortion=distortion)

    @property
    def _fisheye(self) -> bool:
        return self.model == "equidistant"

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return np.array((*self.distortion, *[0.0] * 8)[:8], np.float64)

    @property
    def _radial_table(self) -> tuple[np.ndarray, np.ndarray]:
        return _radial_table(self._fisheye, tuple(self._coefficients))

    @cached_property
    def _optics(self) -> tuple[np.ndarray, np.ndarray, bool, float]:
        intrinsics = np.array([self.fx, self.fy, self.cx, self.cy, self.width, self.height], np.float64)
        return intrinsics, self._coefficients, self._fisheye, math.cos(self._radial_table[0][-1])

    @cached_property
    def _cone(self) -> float:
        """The cosine of an angle off the axis that holds the image, with room for tangential distortion."""
        across = max(self.cx + 1, self.width - self.cx) / self.fx
        down = max(self.cy + 1, self.height - self.cy) / self.fy
        angles, radii = self._radial_table
        room = 1.2 if any(self.distortion) else 1.0
        return math.cos(
            angles[min(int(radii.searchsorted(room * math.hypot(across, down))), len(angles) - 1)]
        )


@lru_cache(maxsize=64)
def _radial_table(fisheye: bool, coefficients: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Angle off the axis against image radius, up to where the polynomial folds back on itself."""
    angles, k = np.linspace(0, math.radians(130 if fisheye else 85), 8192), np.array(coefficients)
    radii = _fisheye_radius(angles, k) if fisheye else np.tan(angles) * _radial_gain(np.tan(angles) ** 2, k)
    folds = np.flatnonzero(~(np.diff(radii) > 0))
    end = folds[0] + 1 if len(folds) else len(angles)
    return angles[:end], radii[:end]


@numba.extending.register_jitable
def _fisheye_radius(angle: np.ndarray, k: np.ndarray) -> np.ndarray:
    square = angle * angle
    return angle * (1 + square * (k[0] + square * (k[1] + square * (k[2] + square * k[3]))))


@numba.extending.register_jitable
def _radial_gain(r2: np.ndarray, k: np.ndarray) -> np.ndarray:
    return (1 + r2 * (k[0] + r2 * (k[1] + r2 * k[4]))) / (1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7])))


@numba.extending.register_jitable
def _tangential(x: np.ndarray, y: np.ndarray, k: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    r2 = x * x + y * y
    return 2 * k[2] * x * y + k[3] * (r2 + 2 * x * x), k[2] * (r2 + 2 * y * y) + 2 * k[3] * x * y


@kernel
def _project(
    points: np.ndarray, intrinsics: np.ndarray, k: np.ndarray, fisheye: bool, least_cosine: float
) -> tuple[np.ndarray, np.ndarray]:
    fx, fy, cx, cy, width, height = intrinsics
    pixels, visible = np.zeros((len(points), 2), points.dtype), np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        if not z > least_cosine * math.sqrt(x * x + y * y + z * z):
            continue
        if fisheye:
            off_axis = max(math.sqrt(x * x + y * y), 1e-12)
            gain = _fisheye_radius(np.arctan2(off_axis, z), k) / off_axis
            u, v = x * gain, y * gain
        else:
            a, b = x / z, y / z
            gain = _radial_gain(a * a + b * b, k)
            du, dv = _tangential(a, b, k)
            u, v = a * gain + du, b * gain + dv
        column, row = fx * u + cx, fy * v + cy
        pixels[i, 0], pixels[i, 1] = column, row
        visible[i] = -0.5 <= column < width - 0.5 and -0.5 <= row < height - 0.5
    return pixels, visible


@kernel
def _within_cone(points: np.ndarray, pose: np.ndarray, least_cosine: float) -> tuple[np.ndarray, np.ndarray]:
    """A quick first cut. Returns the indices that pass, and those points in the optical frame."""
    inside, flat, cosine = np.empty(len(points), np.bool_), points.reshape(-1), np.float32(least_cosine)
    for i in range(len(points)):
        x, y, z = apply(pose, flat[3 * i], flat[3 * i + 1], flat[3 * i + 2])
        inside[i] = z > cosine * np.sqrt(x * x + y * y + z * z)
    indices = np.flatnonzero(inside)
    local = np.empty((len(indices), 3), points.dtype)
    for n, k in enumerate(indices):
        local[n, 0], local[n, 1], local[n, 2] = apply(pose, points[k, 0], points[k, 1], points[k, 2])
    return indices, local


@kernel
def _visible(
    indices: np.ndarray,
    local: np.ndarray,
    intrinsics: np.ndarray,
    k: np.ndarray,
    fisheye: bool,
    cosine: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pixels, visible = _project(local, intrinsics, k, fisheye, cosine)
    distances, count = np.empty(len(local), local.dtype), 0
    for i in range(len(local)):
        indices[count], pixels[count, 0], pixels[count, 1] = indices[i], pixels[i, 0], pixels[i, 1]
        distances[count] = np.sqrt(local[i, 0] ** 2 + local[i, 1] ** 2 + local[i, 2] ** 2)
        count += visible[i]
    return indices[:count], pixels[:count], distances[:count]
