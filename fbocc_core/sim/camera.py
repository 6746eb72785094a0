"""Random camera rigs, light, and the pictures they take."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler
from fbocc_core.kernel import kernel
from fbocc_core.sim.mesh import Finish, Rng, pick, tint
from fbocc_core.sim.textures import is_window, mottle, speckle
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
        colours = _shade(ends, rays, *hits, sunshine, light.sun, light.ambient, light.sky, light.visibility)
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


@kernel
def _shade(
    ends: np.ndarray,
    rays: np.ndarray,
    distances: np.ndarray,
    normals: np.ndarray,
    paint: np.ndarray,
    sunshine: np.ndarray,
    sun: np.ndarray,
    ambient: float,
    sky: np.ndarray,
    visibility: float,
) -> np.ndarray:
    colours = np.empty((len(rays), 3), np.uint8)
    for i, distance in enumerate(distances):
        dx, dy, dz = rays[i, 0], rays[i, 1], rays[i, 2]
        if distance >= NO_HIT and _backdrop(dx, dy, dz, sun[0] * 1000, ambient, sky, colours[i]):
            continue
        if distance >= NO_HIT:
            overhead = max(dz, 0.0) + 0.15
            cloud = max(mottle(dx / overhead, dy / overhead), 0.0) * 0.6 + 0.06 / overhead
            for channel in range(3):
                colours[i, channel] = min(sky[channel] + cloud * (sky[2] - sky[channel]), 255)
            continue
        x, y, z, finish = ends[i, 0], ends[i, 1], ends[i, 2], paint[i, 1]
        nx, ny, nz = normals[i, 0], normals[i, 1], normals[i, 2]
        outward = -math.copysign(1 / math.sqrt(nx * nx + ny * ny + nz * nz), nx * dx + ny * dy + nz * dz)
        direct = max((nx * sun[0] + ny * sun[1] + nz * sun[2]) * outward, 0.0)
        light = ambient * (0.78 + outward * (0.22 * nz + 0.08 * nx)) + sunshine[i] * direct
        grain, mirror = speckle(x * 9, y * 9, z * 9) / (1 + distance / 12), 0.0
        if finish == Finish.GRASS.value:
            light *= 1 + 0.3 * grain + 0.25 * mottle(x / 1.3, y / 1.3)
        elif finish == Finish.ASPHALT.value:
            light *= 1 + 0.05 * grain + 0.1 * mottle(x / 6, y / 1.2) + 0.06 * speckle(x / 9, y / 3, 0)
        elif finish == Finish.PAVING.value:
            light *= 1 + 0.05 * grain + 0.08 * speckle(x * 2, y * 2, 0) + 0.08 * mottle(x / 3, y / 3)
        elif finish == Finish.LEAF.value:
            light = (light + 0.3 * ambient) * (0.85 + 0.45 * grain)
        elif finish == Finish.FACADE.value and is_window(x, y, z):
            light, mirror = light * 0.2, 0.15 + 0.12 * speckle(x / 2, y / 2, z / 3)
        elif finish in (Finish.GLOSS.value, Finish.GLASS.value):
            # What it mirrors, and its lamps, plates and trim.
            glint = mottle(1.5 * (x + y), z * 5) * (1 + speckle(x / 6, y / 6, 0))
            mirror = max(0.05 + 0.3 * max(nz * outward, 0.0) + 0.15 * glint, 0.0)
            light *= 1 + 0.35 * mottle(2.5 * (x - y), z * 6)
        else:
            light *= 1 + 0.06 * grain + 0.1 * mottle((x + y) / 2, z)
        mirror += (1 - mirror) * (1 - math.exp(-distance / visibility))
        for channel in range(3):
            colours[i, channel] = min(
                paint[i, 2 + channel] * light * (1 - mirror) + sky[channel] * mirror, 255
            )
    return colours


@kernel
def _backdrop(
    dx: float, dy: float, dz: float, seed: float, light: float, sky: np.ndarray, colour: np.ndarray
) -> bool:
    """Paint the woods and buildings beyond the world's edge, if a ray meets them."""
    around, tall = math.atan2(dy, dx), 0.16 + 0.14 * speckle(seed, 0, 0)
    block = speckle(around * 4, seed, 1)
    built = block > 0.1 + 0.9 * speckle(seed, 1, 0)
    skyline = (
        0.6 + 0.6 * mottle(around * 2, seed) + (0.4 * block if built else 0.25 * mottle(around * 17, seed))
    )
    if dz > tall * skyline:
        return False
    if built and dz > 0:
        shade = (
            light
            * (150 + 70 * speckle(around * 4, seed, 2))
            * (1 - 0.5 * (mottle(around * 70, dz * 60) > 0.2))
        )
        own = (shade, shade, shade)
    else:
        shade = light * (55 + 25 * mottle(around * 40, dz * 50) + 20 * mottle(around * 9, dz * 14))
        own = (0.85 * shade, 1.05 * shade, 0.65 * shade)
    for channel in range(3):
        colour[channel] = min(0.88 * own[channel] + 0.12 * sky[channel], 255)
    return True
