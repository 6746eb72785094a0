"""What a lidar's beam makes of the surface that it meets.

Roughness and dropouts vary more from thing to thing than from class to class. Otherwise a network
would learn the simulator's materials, which real things do not have, and not their shapes.
"""

import math

import numpy as np

from fbocc_core.kernel import inlined, kernel
from fbocc_core.sim.mesh import Finish, Rng
from fbocc_core.sim.textures import is_window, mottle, speckle
from fbocc_core.sim.world import Hits, Moment

LEAF_DEPTH = 0.075  # metres by which a beam enters foliage, on average


def cast_through_glass(rng: Rng, moment: Moment, origins: np.ndarray, rays: np.ndarray) -> Hits:
    hits = moment.cast(origins, rays)
    for clearness in (1.0, 0.5):  # a second pane leaves less
        glass = np.flatnonzero(hits.paint[:, 1] == Finish.GLASS)
        passing = glass[rng.random(len(glass)) < clearness * (0.15 + hits.paint[glass, 4] % 8 / 10)]
        beyond = hits.distance[passing] + np.float32(0.02)
        behind = moment.cast(origins[passing] + beyond[:, None] * rays[passing], rays[passing])
        hits.distance[passing] = beyond + behind.distance
        hits.normal[passing], hits.paint[passing] = behind.normal, behind.paint
    return hits


@kernel
def respond(
    origins: np.ndarray,
    rays: np.ndarray,
    distances: np.ndarray,
    normals: np.ndarray,
    paint: np.ndarray,
    chance: np.ndarray,
    reach: float,
    dropout: float,
    grass_height: float,
) -> np.ndarray:
    """The range that each beam reports, or 0 for none."""
    ranges = np.zeros(len(rays), np.float32)
    for i, distance in enumerate(distances):
        if distance > reach:
            continue
        dx, dy, dz, finish = rays[i, 0], rays[i, 1], rays[i, 2], paint[i, 1]
        x, y, z = origins[i, 0] + distance * dx, origins[i, 1] + distance * dy, origins[i, 2] + distance * dz
        nx, ny, nz = normals[i, 0], normals[i, 1], normals[i, 2]
        facing = abs(nx * dx + ny * dy + nz * dz) / math.sqrt(nx * nx + ny * ny + nz * nz)
        albedo, lost, depth = 0.5, dropout, chance[i, 1]
        # Each part of a thing has its own colour, which stands for its material.
        red, green, blue = float(paint[i, 2]), float(paint[i, 3]), float(paint[i, 4])
        patchy, coarse = speckle(red, green, blue), speckle(blue, red, green)
        if finish == Finish.GLASS.value:
            lost = 1 - (0.55 + 0.45 * patchy) * min(1.6 * facing, 1.0)
        elif finish == Finish.FACADE.value and is_window(x, y, z):
            lost, distance = 0.5 + 0.5 * speckle(x / 3, y / 3, z / 3), distance + 0.15
        elif finish in (Finish.GLOSS.value, Finish.FACADE.value, Finish.MATTE.value):
            if finish == Finish.GLOSS.value:
                albedo, patchy = green / 255 * (0.2 + 0.8 * facing) + 0.02, patchy + 0.2 + 0.4 * (green < 45)
            lost += 0.85 * (mottle(x * 1.5 + z, y * 1.5 + 3 * z) < 1.3 * patchy - 1.7)
            distance += _relief(x, y, z, coarse, depth) * min(0.3 + distance / 20, 1.3)
        elif finish in (Finish.ASPHALT.value, Finish.PAVING.value):  # joints, cobbles and gravel
            albedo = 0.3 if finish == Finish.ASPHALT.value else albedo
            distance += 0.002 * math.exp(1.6 * coarse) * speckle(x * 6, y * 6, 0) / max(facing, 0.12)
        elif finish == Finish.LEAF.value:
            entered = min(-math.log(1 - depth), 4.0) - 0.5
            looseness = math.exp(1.2 * mottle(x / 5, y / 5) + 1.2 * mottle(y / 17, x / 17))
            facing, distance = 0.7, distance + entered * LEAF_DEPTH * min(looseness, 4.0)
        elif finish == Finish.GRASS.value:
            tufts, share = 0.5 + 0.5 * mottle(x * 4, y * 4), 0.5 + 0.45 * patchy
            blades = (
                grass_height
                * math.exp(1.4 * mottle(x / 3, y / 3))
                * (0.3 + 0.7 * (share * tufts + (1 - share) * depth * depth))
            )
            facing, distance = 0.5, distance - min(blades / max(facing, 0.12), 0.2 * distance)
        # A beam that clips an edge reports a range between the two surfaces.
        if i and depth < 0.3 and 0.25 < distances[i - 1] - distances[i] < 1.5:
            distance += depth * 2 * (distances[i - 1] - distances[i])
        signal = albedo * facing * (reach / distance) ** 2
        if chance[i, 0] > lost and signal > 0.1 + 0.3 * chance[i, 0]:
            ranges[i] = distance
    return ranges


@inlined
def _relief(x: float, y: float, z: float, coarse: float, chance: float) -> float:
    """Ledges, pipes, lamps, grilles and folds, which no mesh has. `coarse` runs from -1 to 1."""
    feature = speckle(x * 3.3, y * 3.3, z * 4.9)
    ledge = (abs(feature) > 0.78) * (feature - math.copysign(0.7, feature))
    grain = mottle(4 * x + 5 * z, 4 * y - 7 * z) + chance - 0.5
    return math.exp(1.2 * coarse) * (0.22 * ledge + 0.025 * grain)
