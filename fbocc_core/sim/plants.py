"""Vegetation. Foliage is loose leaves around dense masses, so that rays enter it as they do in life."""

import numpy as np

from fbocc_core.classes import Label
from fbocc_core.sim.mesh import (
    Finish,
    Mesh,
    Point,
    Rng,
    box,
    join,
    loft,
    lump,
    moved,
    painted,
    pick,
    rod,
    rumpled,
    tint,
)

GREENS = ((55, 85, 35), (40, 65, 35), (85, 110, 45), (60, 80, 50), (70, 95, 40), (105, 105, 50), (30, 45, 30))


def _leaves(rng: Rng, centres: np.ndarray, size: float) -> Mesh:
    shades = tint(rng, *GREENS) * rng.uniform(0.55, 1.4, (len(centres), 1))
    triangles = centres[:, None] + rng.normal(0, size, (len(centres), 3, 3))
    return painted(triangles, Label.VEGETATION, shades, Finish.LEAF)


def _mass(rng: Rng, triangles: np.ndarray) -> Mesh:
    shades = tint(rng, *GREENS) * rng.uniform(0.5, 1.2, (len(triangles), 1))
    return painted(triangles, Label.VEGETATION, shades, Finish.LEAF)


def _lobe(rng: Rng, centre: Point, radii: Point, density: float) -> np.ndarray:
    """Leaf positions in an ellipsoid, most of them near its surface."""
    count = int(12 + density * 4 * (radii[0] * radii[1] + radii[0] * radii[2] + radii[1] * radii[2]))
    directions = rng.normal(size=(count, 3))
    reach = (1.08 - np.abs(rng.normal(0, 0.25, count))) / np.linalg.norm(directions, axis=1)
    return directions * reach[:, None] * radii + centre


def tree(rng: Rng) -> Mesh:
    radius = rng.uniform(0.9, 4.6) if rng.random() < 0.85 else rng.uniform(4.5, 7)
    clearance, density, fullness = (
        rng.uniform(1.0, 4.0),
        rng.uniform(3, 14) * min(3.5 / radius, 1),
        rng.uniform(-0.6, 0.95),
    )
    spread = np.array([radius, radius, min(radius * rng.uniform(0.5, 1.3), 3.5)])
    fork = (*rng.normal(0, 0.2, 2), clearance)
    bark, girth = tint(rng, (75, 62, 50), (110, 105, 95)), 0.03 + radius * rng.uniform(0.02, 0.08)
    wood, crown, masses = [rod((0, 0, -0.4), fork, girth, 0.8 * girth)], [], []
    for _ in range(rng.integers(3, 7)):
        centre = rng.uniform(-0.6, 0.6, 3) * spread + (0, 0, clearance + spread[2])
        radii = rng.uniform(0.4, 0.7, 3) * spread
        wood.append(rod(fork, centre, 0.55 * girth, 0.03, sides=4))
        crown.append(_lobe(rng, centre, radii, density * min(1.3 - fullness, 1)))
        if fullness > 0.4:
            masses.append(_mass(rng, lump(rng, centre, fullness * radii)))
    trunk = painted(np.concatenate(wood), Label.VEGETATION, bark)
    return join([trunk, _leaves(rng, np.concatenate(crown), 0.15), *masses])


def forked_tree(rng: Rng) -> Mesh:
    """A few heavy limbs from a short trunk, with the crown high above."""
    fork, girth = (0, 0, rng.uniform(0.2, 2.2)), rng.uniform(0.15, 0.45)
    tips = rng.normal(0, 1.8, (rng.integers(2, 5), 3)) * (1, 1, 0.4) + (0, 0, rng.uniform(4.5, 7))
    wood = [rod((0, 0, -0.4), fork, 1.2 * girth, girth), *(rod(fork, tip, 0.7 * girth, 0.1) for tip in tips)]
    lobes = [_lobe(rng, tip, rng.uniform(1, 2.2, 3), rng.uniform(3, 10)) for tip in tips]
    return join(
        [
            painted(np.concatenate(wood), Label.VEGETATION, (75, 62, 50)),
            _leaves(rng, np.concatenate(lobes), 0.15),
        ]
    )


def conifer(rng: Rng) -> Mesh:
    height, radius, skirt = rng.uniform(2.5, 12), rng.uniform(0.6, 2.4), rng.uniform(0.1, 1.6)
    count = int(height * radius * rng.uniform(35, 70))
    up, angle = 1 - np.sqrt(rng.random(count)), rng.uniform(0, 2 * np.pi, count)
    out = radius * (1 - up) * rng.uniform(0.55, 1.1, count)
    centres = np.column_stack([out * np.cos(angle), out * np.sin(angle), skirt + up * height])
    trunk = painted(rod((0, 0, -0.4), (0, 0, height), 0.18, 0.04), Label.VEGETATION, (60, 48, 40))
    return join([trunk, _leaves(rng, centres, 0.13)])


def bush(rng: Rng) -> Mesh:
    radii, fullness = np.exp(rng.uniform(-0.9, 0.8)) * rng.uniform(0.7, 1.3, 3), min(rng.uniform(0.4, 1.3), 1)
    centres = [
        np.array([*rng.normal(0, 0.5, 2), rng.uniform(0.3, 0.9)]) * radii for _ in range(rng.integers(1, 4))
    ]
    density = rng.uniform(12, 30) * (1.3 - fullness)
    leaves = np.concatenate([_lobe(rng, centre, radii, density) for centre in centres])
    mass = np.concatenate([lump(rng, centre, radii * fullness) for centre in centres])
    return join([_leaves(rng, leaves[leaves[:, 2] > -0.1], 0.085), _mass(rng, mass)])


def shrub(rng: Rng) -> Mesh:
    """A clipped column or ball, or a sapling with its stakes: plants of a person's size."""
    radius, height, stem = (
        rng.uniform(0.15, 0.55),
        rng.uniform(0.3, 1.2),
        pick(rng, (0, rng.uniform(0.3, 2.2))),
    )
    centre, radii = (*rng.normal(0, 0.1 * stem, 2), stem + height * 0.9), np.array([radius, radius, height])
    wood = [rod((0, 0, -0.2), centre, rng.uniform(0.025, 0.09))]
    if stem > 1 and rng.random() < 0.4:
        wood += [rod((x, y, -0.2), (x, y, stem), 0.035, sides=4) for x, y in rng.normal(0, 0.25, (3, 2))]
    return join(
        [
            _leaves(rng, _lobe(rng, centre, radii, rng.uniform(10, 40)), 0.06),
            _mass(rng, lump(rng, centre, radii * rng.uniform(0.3, 1))),
            painted(np.concatenate(wood), Label.VEGETATION, tint(rng, (75, 62, 50))),
        ]
    )


def undergrowth(rng: Rng) -> Mesh:
    """A patch of weeds or a planted bed."""
    spread, height = rng.uniform(0.6, 1.6, 2), rng.uniform(0.35, 1.0)
    count = int(spread.prod() * 300)
    places = rng.normal(0, 0.6, (count, 2))
    up = height * rng.uniform(0.3, 1, count) * np.exp(-0.3 * (places**2).sum(1))
    return _leaves(rng, np.column_stack([places * spread, up]), 0.08)


def thicket(rng: Rng) -> Mesh:
    """Stems that fan out in any way, bare or leafy: a plant of no regular shape."""
    size, leafiness = np.exp(rng.uniform((-0.9, -0.9, -0.2), (0.7, 0.7, 1.5))), rng.uniform(3, 28)
    wood, lobes = [], []
    for _ in range(rng.integers(3, 10)):
        foot, tip = (
            (*rng.normal(0, 0.25, 2) * size[:2], -0.2),
            (*rng.normal(0, 0.7, 2), rng.uniform(0.3, 1)) * size,
        )
        wood.append(rod(foot, tip, rng.uniform(0.02, 0.07), 0.015, sides=3))
        lobes.append(_lobe(rng, tip, np.exp(rng.uniform(-1.6, -0.1, 3)), leafiness))
    stems = painted(np.concatenate(wood), Label.VEGETATION, (75, 62, 50))
    return join([stems, _leaves(rng, np.concatenate(lobes), rng.uniform(0.05, 0.1))])


def topiary(rng: Rng) -> Mesh:
    """A clipped block or dome, up to a van's size, so dense that rays hardly enter it."""
    radii = rng.uniform((0.4, 0.4, 0.5), (2.8, 1.3, 1.7))
    mass = lump(rng, (0, 0, radii[2] * rng.uniform(0.3, 0.8)), radii, rng.uniform(0.2, 0.9))
    corners = mass[rng.integers(len(mass), size=int(40 * radii.sum() ** 1.3))]
    centres = np.einsum("nij,ni->nj", corners, rng.dirichlet((1, 1, 1), len(corners)))
    shoots = centres + rng.normal(0, rng.uniform(0.02, 0.15), centres.shape)
    return join([_leaves(rng, shoots, 0.06), _mass(rng, mass)])


def raised_bed(rng: Rng, length: float) -> Mesh:
    """A smooth face of a car's height along x, of stone or clipped flat, with bushes close behind."""
    height, depth, clipped = rng.uniform(0.5, 1.6), rng.uniform(0.2, 1.0), rng.random() < 0.6
    face = box((0, depth / 2, -0.4), (length, depth, height + 0.4), (rng.uniform(0.7, 1), 1))
    label, colour = (Label.VEGETATION, tint(rng, *GREENS)) if clipped else (Label.MANMADE, (150, 148, 140))
    places = rng.uniform(
        (-length / 2, depth + 0.5, 0), (length / 2, depth + 1.5, 0.6 * height), (rng.integers(1, 4), 3)
    )
    return join(
        [
            painted(face, label, colour, Finish.LEAF if clipped else Finish.MATTE),
            *(moved(bush(rng), place) for place in places),
        ]
    )


def hedge(rng: Rng, length: float) -> Mesh:
    """Runs along x. It may be clipped or wild, and a wall of leaves or so thin that beams pass."""
    width, height = rng.uniform(0.5, 2.0), pick(rng, (rng.uniform(0.5, 1.6), rng.uniform(1.2, 3.6)))
    wildness, fullness = rng.uniform(0.12, 0.5) ** 2, min(rng.uniform(0.3, 2), 1)
    around, roundness = np.linspace(0, np.pi, 9), rng.uniform(0.25, 0.95) ** 2
    y, z = (np.sign(wave) * np.abs(wave.round(6)) ** roundness for wave in (np.cos(around), np.sin(around)))
    x = np.linspace(-0.5, 0.5, 2 + int(length / 0.6))[[0, *range(2 + int(length / 0.6)), -1], None] * (
        length + 0.2
    )
    closed = np.pad(np.ones(len(x) - 2), 1)[:, None]
    rings = np.stack(np.broadcast_arrays(x, closed * y * width / 2, z * (height + 0.3) - 0.3), -1)
    surface = rumpled(rng, loft(rings), wildness, rng.uniform(0.5, 1.5))
    count = int(length * (2 * height + width) * rng.uniform(18, 32) * (1.25 - fullness))
    corners = surface[rng.integers(len(surface), size=count)]
    centres = np.einsum("nij,ni->nj", corners, rng.dirichlet((1, 1, 1), count))
    leaves = _leaves(rng, centres + rng.normal(0, wildness, centres.shape), 0.075)
    return join([leaves, _mass(rng, surface * (1, fullness, fullness))])
