"""Buildings, fences and street furniture. Long things run along x, and all reach below z = 0 for slopes."""

from itertools import pairwise

import numpy as np

from fbocc_core.classes import Label
from fbocc_core.sim.mesh import Finish, Mesh, Rng, blob, box, join, moved, painted, pick, rod, stretched, tint

WALLS = ((215, 210, 195), (225, 225, 220), (150, 85, 65), (150, 150, 148), (200, 180, 135), (95, 95, 100))
METALS = ((140, 143, 148), (60, 62, 65), (200, 200, 200), (50, 75, 60))
SIGNAL = ((200, 40, 35), (30, 70, 170), (230, 200, 40), (230, 230, 230), (30, 110, 70))
ORANGE = (235, 100, 30)


def _manmade(rng: Rng, parts: list[np.ndarray], palette: tuple = METALS) -> Mesh:
    return painted(np.concatenate(parts), Label.MANMADE, tint(rng, *palette))


def building(rng: Rng, length: float, depth: float, height: float) -> Mesh:
    finish = pick(rng, (Finish.FACADE, Finish.MATTE), (5, 1))
    walls, trim = [box((0, 0, -2), (length, depth, height + 2))], []
    for _ in range(rng.integers(4)):  # wings and bays
        size = (
            rng.uniform(0.15, 0.5) * length,
            depth + rng.uniform(0.6, 3),
            rng.uniform(0.5, 1) * height + 2,
        )
        walls.append(box((rng.uniform(-0.3, 0.3) * length, 0, -2), size))
    ridge = rng.uniform(1.5, 4.5) if height < 10 and rng.random() < 0.7 else 0.25
    pitch = pick(rng, ((1, 0.02), (0.02, 1), (0.5, 0.02))) if ridge > 1 else (1, 1)
    roof = box((0, 0, height), (length + 0.9, depth + 0.9, ridge), pitch)
    if rng.random() < 0.35:  # balconies
        x, width = rng.uniform(-0.3, 0.3) * length, rng.uniform(2, 0.3 * length + 2)
        trim += [box((x, 0, z), (width, depth + 2.6, 1.0)) for z in np.arange(2.8, min(height - 1, 9), 2.9)]
    for _ in range(rng.integers(7)):  # porches, sills, awnings and pipes
        place = (rng.uniform(-0.45, 0.45) * length, 0, pick(rng, (-0.5, rng.uniform(0.7, 3))))
        trim.append(
            box(place, np.exp(rng.uniform((-2, -1.5, -1.5), (1.2, 1, 1.2))) + np.array([0, depth, 0]))
        )
    if rng.random() < 0.2:  # an arcade
        trim.append(box((0, 0, 3), (length, depth + 4, 0.3)))
        for x in np.arange(0.3 - length / 2, length / 2, rng.uniform(3, 6)):
            trim += [box((x, side * (depth / 2 + 1.7), -1), (0.4, 0.4, 4)) for side in (-1, 1)]
    parts = [
        painted(np.concatenate(walls), Label.MANMADE, tint(rng, *WALLS), finish),
        _manmade(rng, [roof], ((130, 65, 50), (65, 65, 70))),
    ]
    return join([*parts, _manmade(rng, trim, WALLS)] if trim else parts)


def outbuilding(rng: Rng) -> Mesh:
    """A shed, carport, container, stair or enclosure: built things of a vehicle's size."""
    length, width, height = rng.uniform((1.5, 1.2, 1.2), (8, 4.5, 3.2))
    roof = box((0, 0, height), (length + 0.4, width + 0.4, rng.uniform(0.1, 0.8)), (1, rng.uniform(0, 1)))
    sides = [box((0, y, -0.5), (length, 0.2, height * 0.7 + 0.5)) for y in (-width / 2, width / 2)]
    posts = [
        box((x * length, y * width, -0.5), (0.15, 0.15, height + 0.5))
        for x in (-0.5, 0, 0.5)
        for y in (-0.5, 0.5)
    ]
    kinds = (
        [box((0, 0, -0.5), (length, width, height + 0.5)), roof],
        [box((0, 0, -0.5), (length, width * 0.6, height * 0.8 + 0.5))],
        [box((0, 0, -0.5), (length / 2 + 1, width * 0.6, rng.uniform(1.3, 2.1)))],
        [roof, *posts],
        [*sides, box((length / 2, 0, -0.5), (0.2, width, height * 0.7 + 0.5))],
        [box((0.15 * step, 0, 0.17 * step - 0.3), (2.6 - 0.3 * step, width / 2, 0.47)) for step in range(6)],
    )
    return _manmade(rng, pick(rng, kinds), WALLS + METALS)


def wall(rng: Rng, length: float) -> Mesh:
    height = pick(rng, (rng.uniform(0.35, 1.0), rng.uniform(1.0, 2.4)))
    parts = [box((0, 0, -0.6), (length, rng.uniform(0.08, 0.4), height + 0.6))]
    if rng.random() < 0.2:  # beside steps or a ramp
        parts[0][..., 2] *= 1 - rng.uniform(0.3, 0.9) * (parts[0][..., 0] > 0)
    if rng.random() < 0.4:
        pillar = (0.4, 0.45, height + rng.uniform(0.7, 1.4))
        parts += [box((x, 0, -0.6), pillar) for x in (-length / 2, 0)]
    return _manmade(rng, parts, WALLS)


def fence(rng: Rng, length: float) -> Mesh:
    height, gap, slat = rng.uniform(0.8, 2.0), rng.uniform(0.12, 0.3), rng.uniform(0.015, 0.09)
    parts = [box((x, 0, -0.4), (0.08, 0.08, height + 0.45)) for x in np.arange(-length / 2, length / 2, 2.2)]
    parts += [
        box((0, 0, z), (length, 0.04, 0.06)) for z in np.linspace(0.25, height - 0.1, rng.integers(2, 5))
    ]
    if rng.random() < 0.75:
        picket = np.array(
            [[(0, 0, 0), (slat, 0, 0), (0, 0, height)], [(slat, 0, height), (0, 0, height), (slat, 0, 0)]]
        )
        steps = np.arange(-length / 2, length / 2, gap)[:, None, None, None] * (1, 0, 0)
        parts.append((picket + steps).reshape(-1, 3, 3))
    if rng.random() < 0.4:
        parts.append(box((0, 0, -0.5), (length, 0.25, rng.uniform(0.7, 1.1))))
    return _manmade(rng, parts, (*METALS, (110, 80, 55)))


def netting(rng: Rng, length: float) -> Mesh:
    """A wire fence, which returns a beam here and there."""
    height = rng.uniform(1.0, 2.6)
    posts = [box((x, 0, -0.4), (0.07, 0.07, height + 0.5)) for x in np.arange(-length / 2, length / 2, 2.5)]
    count = int(length * height * rng.uniform(25, 130))
    wires = rng.uniform((-length / 2, 0, 0), (length / 2, 0, height), (count, 1, 3))
    return _manmade(rng, [*posts, wires + rng.normal(0, (0.055, 0.004, 0.055), (count, 3, 3))])


def clutter(rng: Rng) -> Mesh:
    """A heap of panels, beams, tanks and boxes, so that a built thing of an unheard-of shape is man-made."""
    size, parts, askew = np.exp(rng.uniform((-0.8, -1.0, -0.2), (1.8, 1.1, 1.3))), [], rng.random() < 0.4
    for number in range(rng.integers(2, 10)):
        place = size * (*rng.uniform(-0.5, 0.5, 2), rng.uniform(0, 0.7) * (number > 1)) - (0, 0, 0.1)
        sides, top = size * rng.uniform(0.15, 0.9, 3), size * (0, 0, 0.3) + rng.normal(0, 0.1, 3)
        sides[rng.integers(3)] *= pick(rng, (1, 0.08))
        kinds = (
            box((0, 0, 0), sides, np.minimum(rng.uniform(0, 3, 2), 1)),
            rod((0, 0, -0.2 - place[2]), top, rng.uniform(0.03, 0.15)),
            rod((0, 0, 0), np.diag(sides)[rng.integers(3)], min(sides) / 2 + 0.05, sides=10),
        )
        part = _manmade(rng, [pick(rng, kinds, (5, 2, 1))], WALLS + METALS + SIGNAL)
        parts.append(moved(part, place, askew * rng.uniform(0, 3)))
    return join(parts)


def post(rng: Rng) -> Mesh:
    """Built things of a person's size: meters, hydrants, boards, bins and lamps."""
    levels = np.sort([-0.2, *rng.uniform(0.2, 2.4, rng.integers(1, 4))])
    parts = []
    for low, high in pairwise(levels):
        depth, width = np.exp(rng.uniform((-3, -2.5), (-0.4, 0)))
        legs = [box((0, side * width / 2, low), (0.05, 0.05, high - low)) for side in (-1, 1)]
        kinds = (
            box((0, 0, low), (depth, width, high - low), np.minimum(rng.uniform(0.2, 2.5, 2), 1)),
            rod((0, 0, low), (0, 0, high + 0.01), depth / 2 + 0.02, sides=8),
            np.concatenate(legs),
        )
        parts.append(pick(rng, kinds, (3, 3, 1)))
    return _manmade(rng, parts, METALS + SIGNAL)


def guard_rail(rng: Rng, length: float) -> Mesh:
    posts = [box((x, 0.08, -0.4), (0.1, 0.1, 1.1)) for x in np.arange(-length / 2, length / 2, 2.0)]
    return _manmade(rng, [box((0, 0, 0.42), (length, 0.08, 0.32)), *posts], METALS[:1])


def lamp(rng: Rng) -> Mesh:
    height, reach = rng.uniform(3.5, 9), rng.uniform(0.3, 2)
    pole = rod((0, 0, -0.3), (0, 0, height), rng.uniform(0.06, 0.14), 0.05)
    return _manmade(rng, [pole, rod((0, 0, height), (0, reach, height + 0.3), 0.05, 0.15)])


def sign(rng: Rng) -> Mesh:
    height, width = rng.uniform(0.9, 3.2), rng.uniform(0.35, 1.2)
    plate = box((0.06, 0, height - 0.4), (pick(rng, (0.03, 0.03, 0.3)), width, rng.uniform(0.4, 1.0)))
    posts = [rod((0, y, -0.3), (0, y, height), 0.04) for y in pick(rng, ((0,), (-width / 2, width / 2)))]
    return join([_manmade(rng, posts), _manmade(rng, [plate], SIGNAL)])


def fixture(rng: Rng) -> Mesh:
    """A post, bollard, cabinet, pillar, bench or shelter."""
    if rng.random() < 0.5:
        return post(rng)
    shelter = [box((0, 0, 2.3), (4, 1.6, 0.12)), box((0, 0.7, 0.2), (3.8, 0.05, rng.uniform(0.6, 2)))]
    kinds = (
        [rod((0, 0, -0.2), (0, 0, rng.uniform(0.6, 1.2)), rng.uniform(0.05, 0.16))],
        [box((0, 0, -0.2), rng.uniform((0.4, 0.3, 0.9), (1.6, 0.7, 1.9)))],
        [box((0, 0, -0.2), rng.uniform((0.25, 0.25, 1.4), (0.55, 0.55, 2.3)))],
        [box((0, 0, 0.35), (1.8, 0.5, 0.1)), box((0, 0.25, 0), (1.8, 0.06, 0.9))],
        shelter + [box((x, 0.7, -0.2), (0.1, 0.1, 2.5)) for x in (-1.9, 1.9)],
    )
    return _manmade(rng, pick(rng, kinds, (4, 3, 2, 1, 0.7)), METALS + SIGNAL[:1])


def overpass(rng: Rng, span: float) -> Mesh:
    """A bridge, a gantry or a height bar, across y."""
    clearance, length, thickness = pick(
        rng, ((rng.uniform(4.2, 6), rng.uniform(3, 14), 1.2), (rng.uniform(2.8, 5), 0.25, 0.3))
    )
    piers = [box((0, y, -2), (length * 0.7, thickness, clearance + 2)) for y in (-span / 2, span / 2)]
    return _manmade(rng, [box((0, 0, clearance), (length, span + 2 * length, thickness)), *piers], WALLS)


def barrier(rng: Rng) -> Mesh:
    length, height = rng.uniform(1.6, 2.4), rng.uniform(0.8, 1.15)
    colour = tint(rng, ORANGE, (200, 45, 35), (225, 225, 220), (165, 165, 160))
    if rng.random() < 0.7:
        return painted(box((0, 0, -0.05), (length, 0.55, height), (1, 0.3)), Label.BARRIER, colour)
    boards = [box((0, 0, z), (length, 0.05, 0.22)) for z in (0.35, height - 0.2)]
    legs = [box((x, 0, 0), (0.06, 0.5, height), (1, 0.1)) for x in (-length / 2, length / 2)]
    return painted(np.concatenate(boards + legs), Label.BARRIER, colour)


def barrier_row(rng: Rng, length: float) -> Mesh:
    block = barrier(rng)
    own = float(np.ptp(block.triangles[..., 0]))
    count = max(1, round(length / own))
    block = stretched(block, (length / count / own * rng.uniform(0.9, 1), 1, 1))
    return join(moved(block, ((index + 0.5) * length / count - length / 2, 0, 0)) for index in range(count))


def cone(rng: Rng) -> Mesh:
    height = rng.uniform(0.5, 1.0)
    parts = [rod((0, 0, 0), (0, 0, height), 0.17, 0.04), box((0, 0, 0), (0.4, 0.4, 0.05))]
    return painted(np.concatenate(parts), Label.TRAFFIC_CONE, tint(rng, ORANGE))


def debris(rng: Rng) -> Mesh:
    """Things of no known class: crates, bags, bins, lost loads."""
    parts = []
    for _ in range(rng.integers(1, 4)):
        size, place = rng.uniform(0.3, (1.0, 0.8, 1.1)), (*rng.normal(0, 0.3, 2), 0)
        shape = box((0, 0, 0), size) if rng.random() < 0.65 else blob((0, 0, size[2] / 3), size * 0.55)
        colour = tint(rng, (150, 115, 75), (30, 30, 30), *SIGNAL)
        parts.append(moved(painted(shape, Label.OTHERS, colour), place, rng.uniform(0, 3)))
    return join(parts)
