"""Large vehicles and two-wheelers, facing +x, standing on z = 0 about their centre."""

import numpy as np

from fbocc_core.classes import Label
from fbocc_core.sim.cars import BLACK, GLASS, PAINTS, Build, body, wheels
from fbocc_core.sim.mesh import Finish, Mesh, Rng, blob, box, join, moved, painted, pick, rod, tint


def _cab(rng: Rng, label: int, x: float, width: float, height: float) -> list[Mesh]:
    colour = tint(rng, *PAINTS)
    return [
        painted(box((x, 0, 0.4), (1.8, width, height * 0.6 - 0.4)), label, colour, Finish.GLOSS),
        painted(
            box((x, 0, height * 0.6), (1.8, width, height * 0.3), (0.85, 0.95)),
            label,
            tint(rng, GLASS),
            Finish.GLASS,
        ),
        painted(
            box((x - 0.45, 0, height * 0.6), (0.9, width + 0.02, height * 0.3)), label, colour, Finish.GLOSS
        ),
        painted(box((x, 0, height * 0.9), (1.55, width * 0.95, height * 0.1)), label, colour, Finish.GLOSS),
    ]


def truck(rng: Rng) -> Mesh:
    label, kind = Label.TRUCK, rng.random()
    if kind < 0.15:
        return body(
            rng, label, Build(rng.uniform(5.5, 6.6), 2.05, rng.uniform(2.3, 2.7), 0.75, 0.9, 0.02, 0.05)
        )
    if kind < 0.3:  # a pickup
        return body(rng, label, Build(5.5, 1.95, 1.82, 1.3, 0.6, 1.7, 0.12))
    length, width = rng.uniform(4.8, 10), rng.uniform(1.9, 2.5)
    load = rng.uniform(0.4, 1.0) if rng.random() < 0.35 else rng.uniform(1.7, 2.8)
    return join(
        [
            *_cab(rng, label, length / 2 - 0.9, width * 0.95, width * rng.uniform(1.0, 1.25)),
            painted(box((-1, 0, 0.9), (length - 2, width, load)), label, tint(rng, *PAINTS[:3], *PAINTS)),
            painted(box((0, 0, 0.45), (length - 0.4, width * 0.6, 0.45)), label, BLACK),
            *wheels(label, [length / 2 - 1.1, 1.4 - length / 2], width, 0.45),
        ]
    )


def bus(rng: Rng) -> Mesh:
    label, colour = Label.BUS, tint(rng, *PAINTS[:2], *PAINTS[7:])
    length, height = rng.uniform(8, 13), pick(rng, (3.0, 3.2, 3.5, 4.3))
    pillars = np.linspace(0.1 - length / 2, length / 2 - 0.3, 8)
    return join(
        [
            painted(box((0, 0, 0.3), (length, 2.55, 1.1)), label, colour, Finish.GLOSS),
            painted(box((0, 0, 1.4), (length - 0.1, 2.5, 1.1)), label, tint(rng, GLASS), Finish.GLASS),
            *(painted(box((x + 0.5, 0, 1.4), (0.15, 2.3, 0.35)), label, BLACK) for x in pillars[:-1]),
            painted(box((0, 0, 2.5), (length - 0.1, 2.5, height - 2.5), (0.98, 0.9)), label, colour),
            *(painted(box((x, 0, 1.4), (0.2, 2.55, 1.1)), label, colour) for x in pillars),
            *wheels(label, [length / 2 - 2.4, 3 - length / 2], 2.6, 0.48),
        ]
    )


def trailer(rng: Rng) -> Mesh:
    label, length = Label.TRAILER, rng.uniform(7, 13.6)
    return join(
        [
            painted(box((0, 0, 1.15), (length, 2.55, rng.uniform(2.3, 2.85))), label, tint(rng, *PAINTS)),
            *(painted(box((length / 2 - 2, y, 0), (0.15, 0.15, 1.15)), label, BLACK) for y in (-0.7, 0.7)),
            *wheels(label, [1.2 - length / 2, 2.5 - length / 2], 2.5, 0.52),
        ]
    )


def excavator(rng: Rng) -> Mesh:
    label, colour = Label.CONSTRUCTION_VEHICLE, tint(rng, (230, 180, 20), (225, 110, 25))
    elbow, bucket = (rng.uniform(1.5, 2.5), -0.3, rng.uniform(3, 4.5)), (3.2, -0.3, rng.uniform(0.4, 1.2))
    parts = [
        *(painted(box((-1, y, 0), (3.6, 0.55, 0.85)), label, BLACK) for y in (-1, 1)),
        painted(box((-1.5, 0, 0.95), (3.2, 2.4, 1.0)), label, colour),
        painted(box((-0.7, 0.6, 1.9), (1.4, 1.0, 1.0)), label, GLASS, Finish.GLASS),
        painted(box((-0.7, 0.6, 2.9), (1.4, 1.0, 0.1)), label, colour),
        painted(rod((-0.4, -0.3, 1.5), elbow, 0.3, sides=4), label, colour),
        painted(rod(elbow, bucket, 0.22, sides=4), label, colour),
        painted(blob(bucket, (0.5, 0.5, 0.4)), label, BLACK),
    ]
    return moved(join(parts), (0, 0, 0), scale=rng.uniform(0.7, 1.15))


def _two_wheeler(rng: Rng, label: int, bulk: float) -> list[Mesh]:
    colour, parts = tint(rng, *PAINTS), []
    rim = np.array([(np.cos(a), 0, np.sin(a)) for a in np.linspace(0, 2 * np.pi, 7)])
    for x in (-0.55, 0.55):
        points = rim * (0.33 - bulk) + (x, 0, 0.33)
        parts += [
            painted(rod(points[i], points[i + 1], 0.03 + bulk, sides=3), label, BLACK) for i in range(6)
        ]
    joints = [(-0.55, 0, 0.33), (-0.2, 0, 0.95), (-0.1, 0, 0.3), (0.4, 0, 1.0), (0.55, 0, 0.33)]
    parts += [painted(rod(joints[i], joints[i + 1], 0.03 + bulk, sides=3), label, colour) for i in range(4)]
    return [*parts, painted(rod((0.4, -0.3, 1.03), (0.4, 0.3, 1.03), 0.03, sides=3), label, BLACK)]


def bicycle(rng: Rng) -> Mesh:
    return join(_two_wheeler(rng, Label.BICYCLE, 0.0))


def motorcycle(rng: Rng) -> Mesh:
    label = Label.MOTORCYCLE
    tank = painted(blob((-0.05, 0, 0.6), (0.8, 0.27, 0.3)), label, tint(rng, *PAINTS), Finish.GLOSS)
    return moved(join([*_two_wheeler(rng, label, 0.07), tank]), (0, 0, 0), scale=1.15)
