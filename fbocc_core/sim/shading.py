"""The colour that each of a camera's rays brings back."""

import math

import numpy as np

from fbocc_core.kernel import kernel
from fbocc_core.sim.mesh import Finish
from fbocc_core.sim.textures import is_window, mottle, speckle
from fbocc_core.sim.world import NO_HIT


@kernel
def shade(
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
        tone = (
            light
            * (150 + 70 * speckle(around * 4, seed, 2))
            * (1 - 0.5 * (mottle(around * 70, dz * 60) > 0.2))
        )
        own = (tone, tone, tone)
    else:
        tone = light * (55 + 25 * mottle(around * 40, dz * 50) + 20 * mottle(around * 9, dz * 14))
        own = (0.85 * tone, 1.05 * tone, 0.65 * tone)
    for channel in range(3):
        colour[channel] = min(0.88 * own[channel] + 0.12 * sky[channel], 255)
    return True
