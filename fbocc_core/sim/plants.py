"""Vegetation. Foliage is loose leaves, so that rays enter it as they do in life."""

import numpy as np

from fbocc_core.classes import Label
from fbocc_core.sim.mesh import Finish, Mesh, Point, Rng, blob, box, join, moved, painted, pick, rod, tint

GREENS = ((55, 85, 35), (40, 65, 35), (85, 110, 45), (60, 80, 50), (70, 95, 40), (105, 105, 50), (30, 45, 30))
SHADE = (22, 32, 20)


def _leaves(rng: Rng, centres: np.ndarray, size: float) -> Mesh:
    shades = tint(rng, *GREENS) * rng.uniform(0.55, 1.4, (len(centres), 1))
    triangles = centres[:, None] + rng.normal(0, size, (len(centres), 3, 3))
    return painted(triangles, Label.VEGETATION, shades, Finish.LEAF)


def _lobe(rng: Rng, centre: Point, radii: Point, density: float) -> np.ndarray:
    """Leaf positions in an ellipsoid, most of them near its surface."""
    count = int(12 + density * 4 * (radii[0] * radii[1] + radii[0] * radii[2] + radii[1] * radii[2]))
    directions = rng.normal(size=(count, 3))
    reach = (1.08 - np.abs(rng.normal(0, 0.25, count))) / np.linalg.norm(directions, axis=1)
    return directions * reach[:, None] * radii + centre


def tree(rng: Rng) -> Mesh:
    radius, clearance = rng.uniform(0.9, 4.6), rng.uniform(1.0, 4.0)
    depth, density = min(radius * rng.uniform(0.5, 1.3), 3.5), rng.uniform(3, 14)
    fork = (*rng.normal(0, 0.15, 2), clearance)
    bark, girth = tint(rng, (75, 62, 50), (110, 105, 95)), 0.04 + radius * rng.uniform(0.03, 0.08)
    wood, lobes = [rod((0, 0, -0.4), fork, girth, 0.8 * girth)], []
    for _ in range(rng.integers(3, 7)):
        centre = rng.uniform(-0.6, 0.6, 3) * (radius, radius, depth) + (0, 0, clearance + depth)
        wood.append(rod(fork, centre, 0.55 * girth, 0.03, sides=4))
        lobes.append(_lobe(rng, centre, rng.uniform(0.4, 0.7, 3) * (radius, radius, depth), density))
    return join(
        [painted(np.concatenate(wood), Label.VEGETATION, bark), _leaves(rng, np.concatenate(lobes), 0.15)]
    )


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
    radii = np.exp(rng.uniform(-0.9, 0.6)) * rng.uniform(0.75, 1.25, 3)
    centres = [
        np.array([*rng.normal(0, 0.4, 2), rng.uniform(0.4, 0.9)]) * radii for _ in range(rng.integers(1, 4))
    ]
    leaves = np.concatenate([_lobe(rng, centre, radii, rng.uniform(12, 30)) for centre in centres])
    core = painted(blob(centres[0], radii * rng.uniform(0.3, 0.75)), Label.VEGETATION, SHADE, Finish.LEAF)
    return join([_leaves(rng, leaves[leaves[:, 2] > -0.1], 0.085), core])


def shrub(rng: Rng) -> Mesh:
    """A clipped column or ball, or a sapling: plants of a person's size."""
    radius, height, stem = (
        rng.uniform(0.2, 0.55),
        rng.uniform(0.4, 1.2),
        pick(rng, (0, rng.uniform(0.3, 1.7))),
    )
    centre, radii = (0, 0, stem + height * 0.9), (radius, radius, height)
    core = np.concatenate([blob(centre, np.multiply(radii, 0.75)), rod((0, 0, -0.2), centre, 0.05)])
    return join(
        [
            _leaves(rng, _lobe(rng, centre, radii, 40), 0.06),
            painted(core, Label.VEGETATION, SHADE, Finish.LEAF),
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
    """A clipped block, up to a van's size, so dense that rays hardly enter it."""
    size = rng.uniform((0.8, 0.8, 0.7), (5.5, 2.4, 2.8))
    core = box((0, 0, -0.2), size + np.array([0, 0, 0.2]), rng.uniform(0.55, 1, 2))
    corners = core[rng.integers(len(core), size=int(45 * size.sum() ** 1.3))]
    centres = np.einsum("nij,ni->nj", corners, rng.dirichlet((1, 1, 1), len(corners)))
    green = painted(core, Label.VEGETATION, tint(rng, *GREENS), Finish.LEAF)
    return join([_leaves(rng, centres + rng.normal(0, rng.uniform(0.02, 0.1), centres.shape), 0.06), green])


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
    """Runs along x. It may be clipped or wild."""
    width, height, wildness = rng.uniform(0.5, 2.0), rng.uniform(0.6, 3.4), rng.uniform(0.015, 0.2)
    count = int(length * (2 * height + width) * rng.uniform(18, 32))
    along, around = rng.uniform(-0.5, 0.5, count) * length, rng.uniform(0, np.pi, count)
    squareness = rng.uniform(1.1, 1.8)
    swell = 1 + wildness * np.sin(along * rng.uniform(0.8, 3) + rng.uniform(0, 6))
    y = np.clip(squareness * 1.5 * np.cos(around), -1, 1) * width / 2 * swell
    z = np.minimum(squareness * np.minimum(around, np.pi - around) * 0.62, 1) * height * swell
    centres = np.column_stack([along, y, z]) + rng.normal(0, wildness, (count, 3))
    inset = rng.uniform(0.1, 0.8) ** 2  # a dense hedge is nearly a wall
    core = box((0, 0, -0.3), (length - inset, max(width - inset, 0.05), height * (1 - inset / 3) + 0.25))
    return join([_leaves(rng, centres, 0.075), painted(core, Label.VEGETATION, SHADE, Finish.LEAF)])
