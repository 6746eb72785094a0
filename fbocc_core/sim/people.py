"""People on foot and on two wheels, facing +x."""

import numpy as np

from fbocc_core.classes import Label
from fbocc_core.sim import vehicles
from fbocc_core.sim.mesh import Mesh, Rng, blob, join, moved, painted, rod, tint

CLOTHES = ((30, 30, 35), (40, 55, 95), (200, 200, 200), (110, 110, 110), (170, 50, 45), (190, 170, 120))
SKINS = ((200, 155, 130), (90, 60, 45))


def _figure(rng: Rng, label: int, stride: float, lean: float) -> Mesh:
    shirt, trousers = tint(rng, *CLOTHES), tint(rng, *CLOTHES)
    girth = rng.uniform(0.9, 1.45)
    parts = [
        painted(blob((lean / 2, 0, 1.15), (0.15 * girth, 0.2 * girth, 0.4)), label, shirt),
        painted(blob((lean, 0, 1.62), (0.1, 0.09, 0.13)), label, tint(rng, *SKINS)),
    ]
    for side in (-1, 1):
        leg = rod((side * stride, side * 0.11, 0), (0, side * 0.09, 0.95), 0.07, 0.105 * girth, sides=5)
        hand = (2 * lean - side * stride * 0.7, side * 0.28, 0.85 + lean)
        if rng.random() < 0.25:  # it holds something
            hand = (rng.uniform(0.1, 0.45), side * rng.uniform(0, 0.35), rng.uniform(0.9, 1.45))
        arm = rod((lean, side * 0.21, 1.42), hand, 0.055, sides=4)
        parts += [painted(leg, label, trousers), painted(arm, label, shirt)]
    if rng.random() < 0.3:
        parts.append(painted(blob((-0.2, 0, 1.2), (0.13, 0.17, 0.24)), label, tint(rng, *CLOTHES)))
    if rng.random() < 0.25:  # a coat or a skirt
        parts.append(
            painted(rod((0, 0, rng.uniform(0.3, 0.7)), (0, 0, 1.3), 0.2 * girth, 0.17), label, shirt)
        )
    if rng.random() < 0.25:  # a bag
        parts.append(painted(blob((0, 0.33, rng.uniform(0.4, 0.9)), (0.2, 0.1, 0.2)), label, trousers))
    return join(parts)


def _crouching(rng: Rng, hips: float) -> Mesh:
    """Sitting on the ground or on something low, squatting, or bent over some work."""
    lean, label = rng.uniform(0, 1.1), Label.PEDESTRIAN
    shirt, trousers, girth = tint(rng, *CLOTHES), tint(rng, *CLOTHES), rng.uniform(0.17, 0.25)
    neck = np.array([0.58 * np.sin(lean), 0, hips + 0.58 * np.cos(lean)])
    parts = [
        painted(blob((0, 0, hips + 0.05), (girth, girth, 0.2)), label, trousers),
        painted(rod((0, 0, hips), neck, girth, 0.85 * girth, sides=7), label, shirt),
        painted(blob(neck + np.array([0.04, 0, 0.12]), (0.11, 0.1, 0.13)), label, tint(rng, *SKINS)),
    ]
    for side in (-1, 1):
        knee = (rng.uniform(0.25, 0.45), side * rng.uniform(0.1, 0.3), rng.uniform(0.25, 0.5))
        foot = (rng.uniform(0, 0.7), side * 0.15, 0)
        leg = [rod((0, side * 0.1, hips), knee, 0.1, 0.08, sides=5), rod(knee, foot, 0.07, sides=5)]
        arm = rod(neck + np.array([0, side * 0.21, -0.08]), knee, 0.055, sides=4)
        parts += [painted(np.concatenate(leg), label, trousers), painted(arm, label, shirt)]
    return join(parts)


def pedestrian(rng: Rng) -> Mesh:
    if rng.random() < 0.15:
        return _crouching(rng, rng.uniform(0.15, 0.75))
    figure = _figure(rng, Label.PEDESTRIAN, rng.uniform(0, 0.4), rng.uniform(0, 0.4) ** 2)
    return moved(figure, (0, 0, 0), scale=rng.uniform(0.88, 1.1) if rng.random() < 0.93 else 0.7)


def sitter(rng: Rng) -> Mesh:
    """On a kerb or on the grass, no taller than a bin."""
    return _crouching(rng, rng.uniform(0.05, 0.25))


def cyclist(rng: Rng) -> Mesh:
    return join([vehicles.bicycle(rng), moved(_figure(rng, Label.BICYCLE, 0.15, 0.25), (-0.2, 0, 0.1))])


def motorcyclist(rng: Rng) -> Mesh:
    return join([vehicles.motorcycle(rng), moved(_figure(rng, Label.MOTORCYCLE, 0.1, 0.2), (-0.2, 0, 0))])
