"""Random camera rigs, light, and the pictures they take."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler
from fbocc_core.sim.mesh import Rng, pick, tint
from fbocc_core.sim.shading import shade
from fbocc_core.sim.world import NO_HIT, Moment


@dataclass(frozen=True, eq=False)
class Light:
    sun: np.ndarray  # a unit vector towards it
    sunshine: float  # 0 under cloud, which casts no shadows
    ambient: float
    sky: np.ndarray  # RGB
    visibility: float  # metres


def random_light(rng: Rng) -> Light:
    elevation, azimuth = rng.uniform(0.3, 1.3), rng.uniform(0, 2 * np.pi)
    sun = np.array(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    )
    weathers = (
        Light(
            sun,
            rng.uniform(0.5, 1.2),
            rng.uniform(0.35, 0.7),
            tint(rng, (130, 175, 235), (215, 228, 245)),
            900,
        ),
        Light(sun, 0.0, rng.uniform(0.8, 1.3), tint(rng, (215, 218, 225)), rng.uniform(120, 900)),
        Light(sun, 0.0, rng.uniform(0.15, 0.45), tint(rng, (25, 28, 45)), 300),
    )
    return pick(rng, weathers, (5, 4.5, 0.5))


@dataclass(frozen=True, eq=False)
class CameraModel:
    name: str
    ego_from_camera: np.ndarray
    lens: Lens
    delay_ns: int = 0  # from the lidar's stamp

    @cached_property
    def _rays(self) -> np.ndarray:
        return self.lens.pixel_rays().reshape(-1, 3).astype(np.float32)

    def render(
        self, moment: Moment, world_from_ego: np.ndarray, light: Light
    ) -> tuple[np.ndarray, np.ndarray]:
        """The RGB picture, and the world points (n, 3) at which its rays end."""
        pose = (world_from_ego @ self.ego_from_camera).astype(np.float32)
        imaged = np.isfinite(self._rays[:, 0])
        rays = np.nan_to_num(self._rays, nan=1.0) @ pose[:3, :3].T
        hits = moment.cast(pose[:3, 3], rays)
        ends = pose[:3, 3] + rays * (hits.distance[:, None] - np.float32(0.02))
        lit = np.ones(len(rays), bool)
        if light.sunshine:
            solid = np.flatnonzero(hits.distance < 60)
            lit[solid] = moment.cast(ends[solid], np.tile(light.sun, (len(solid), 1))).distance == NO_HIT
        sunshine = lit * np.float32(light.sunshine)
        colours = shade(ends, rays, *hits, sunshine, light.sun, light.ambient, light.sky, light.visibility)
        colours[~imaged] = 0
        picture = cv2.GaussianBlur(colours.reshape(self.lens.height, self.lens.width, 3), (3, 3), 0.55)
        return picture, ends[imaged]


def ring_of_cameras(count: int, lens: Lens, height: float = 1.55, pitch: float = 0.0) -> list[CameraModel]:
    """Cameras that look outward, the first of them ahead."""
    yaws = np.arange(count) * 2 * np.pi / max(count, 1)
    mounts = [from_euler((0.7 + 0.8 * np.cos(yaw), 0.5 * np.sin(yaw), height), 0, pitch, yaw) for yaw in yaws]
    return [CameraModel(f"camera_{i}", mount @ BODY_FROM_OPTICAL, lens) for i, mount in enumerate(mounts)]


def random_cameras(rng: Rng, width: int, height: int) -> list[CameraModel]:
    count = pick(rng, range(9), (1, 2.5, 1, 0.7, 1.5, 0.5, 3, 0.2, 0.3))
    lens = _random_lens(rng, width, height, wide=2 <= count <= 4 and rng.random() < 0.6)
    mounted_at = rng.uniform(1.35, 1.9) if rng.random() < 0.8 else rng.uniform(0.5, 2.4)
    cameras = []
    for camera in ring_of_cameras(count, lens, mounted_at, rng.normal(0.02, 0.04)):
        askew = from_euler(rng.normal(0, 0.05, 3), *rng.normal(0, (0.02, 0.08, 0.015)))
        own_lens = lens if rng.random() < 0.8 else _random_lens(rng, width, height, wide=rng.random() < 0.3)
        cameras.append(
            CameraModel(camera.name, camera.ego_from_camera @ askew, own_lens, int(rng.uniform(-4e7, 1e7)))
        )
    return cameras


def _random_lens(rng: Rng, width: int, height: int, wide: bool) -> Lens:
    # Networks squeeze every picture to one size, so the sensor's shape shows as fy against fx.
    squeeze = pick(rng, (4 / 3, 16 / 9, 16 / 9, 16 / 9, 2.0, 3.3)) * height / width
    cx, cy = rng.normal(0.5, 0.02, 2) * (width, height)
    if wide:
        fx = width / np.radians(rng.uniform(120, 190))
        return Lens(width, height, fx, fx * squeeze, cx, cy, "equidistant", (rng.normal(0, 0.01), 0, 0, 0))
    fx = width / 2 / np.tan(np.radians(rng.uniform(55, 100)) / 2)
    barrel = rng.uniform(0, 0.25) * (rng.random() < 0.3)
    return Lens(width, height, fx, fx * squeeze, cx, cy, "plumb_bob", (-barrel, barrel / 2, 0, 0, 0))
