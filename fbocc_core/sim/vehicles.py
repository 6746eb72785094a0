"""Vehicles, facing +x, standing on z = 0 about their centre."""

import numpy as np

from fbocc_core.classes import Label
from fbocc_core.sim.mesh import Finish, Mesh, Rng, blob, box, join, loft, moved, painted, pick, rod, tint

BLACK, GLASS = (22, 22, 24), (35, 45, 55)
PAINTS = (
    (225, 225, 225), (225, 225, 225), (160, 163, 168), (160, 163, 168), (25, 25, 28), (25, 25, 28),
    (70, 73, 78), (30, 50, 110), (160, 30, 30), (60, 110, 170), (200, 170, 40), (40, 80, 55),
)  # fmt: skip


def _wheels(label: int, axles: list[float], width: float, radius: float) -> list[Mesh]:
    return [
        painted(rod((x, y - 0.12, radius), (x, y + 0.12, radius), radius, sides=8), label, BLACK)
        for x in axles
        for y in (0.11 - width / 2, width / 2 - 0.11)
    ]


def _outline(rear: float, front: float, width: float, z: float, rounding: float) -> np.ndarray:
    """A rectangle seen from above, with its corners cut."""
    y, inner = width / 2, width / 2 - rounding
    left = [(rear, inner), (rear + rounding, y), (front - 1.4 * rounding, y), (front, inner)]
    return np.array([(x, y, z) for x, y in left] + [(x, -y, z) for x, y in reversed(left)])


def _body(rng: Rng, label: int, size: tuple[float, float, float], bonnet: float, boot: float) -> Mesh:
    """A car's or a van's shell."""
    length, width, height = size
    rear, front, colour = -length / 2, length / 2, tint(rng, *PAINTS)
    sill, belt, rounding = rng.uniform(0.17, 0.3), min(height * 0.62, 1.2), rng.uniform(0.2, 0.4)
    roof_rear, roof_front = rear + boot + rng.uniform(0.2, 0.7), front - bonnet - rng.uniform(0.55, 0.9)
    rings = np.array(
        [
            _outline(rear + 0.1, front - 0.1, 0.01, sill, 0),
            _outline(rear + 0.1, front - 0.08, width * 0.96, sill, rounding),
            _outline(rear, front, width, belt * 0.58, rounding),
            _outline(rear + 0.08, front - 0.18, width * 0.97, belt * 0.88, rounding),
            _outline(rear + 0.12 + boot, front - bonnet, width * 0.93, belt * 1.04, 0.15),
            _outline(roof_rear, roof_front, width * 0.74, height - 0.06, 0.1),
            _outline(roof_rear + 0.3, roof_front - 0.3, 0.01, height, 0),
        ]
    )
    shell = painted(loft(rings), label, colour, Finish.GLOSS)
    windows = shell.paint.reshape(6, 8, 2, 5)[4]
    windows[[3] if height > 1.85 and rng.random() < 0.6 else [1, 3, 5, 7], :, 1:] = (Finish.GLASS, *GLASS)
    seats = box(((roof_rear + roof_front) / 2, 0, sill), (0.9, width * 0.7, belt + 0.2 - sill), (0.4, 0.9))
    wheels = _wheels(label, [rear + 0.19 * length, front - 0.19 * length], width, rng.uniform(0.29, 0.37))
    return join([shell, painted(seats, label, BLACK), *wheels])


def car(rng: Rng) -> Mesh:
    # Length, width, height, bonnet and boot of a city car, hatchback, saloon, estate, SUV and minivan.
    kinds = (
        (3.5, 1.62, 1.5, 0.7, 0), (4.1, 1.76, 1.47, 0.95, 0), (4.65, 1.82, 1.45, 1.15, 0.55),
        (4.65, 1.8, 1.5, 1.1, 0), (4.6, 1.9, 1.72, 1.1, 0), (4.9, 1.92, 1.92, 0.7, 0),
    )  # fmt: skip
    length, width, height, bonnet, boot = np.array(pick(rng, kinds)) * rng.uniform(0.95, 1.06, 5)
    return _body(rng, Label.CAR, (length, width, height), bonnet, boot)


def _cab(rng: Rng, label: int, x: float, width: float, height: float) -> list[Mesh]:
    colour = tint(rng, *PAINTS)
    return [
        painted(box((x, 0, 0.4), (1.8, width, height * 0.6 - 0.4)), label, colour, Finish.GLOSS),
        painted(
            box((x, 0, height * 0.6), (1.8, width, height * 0.3), (0.85, 0.95)), label, GLASS, Finish.GLASS
        ),
        painted(box((x, 0, height * 0.9), (1.55, width * 0.95, height * 0.1)), label, colour, Finish.GLOSS),
    ]


def truck(rng: Rng) -> Mesh:
    label, kind = Label.TRUCK, rng.random()
    if kind < 0.15:
        return _body(rng, label, (rng.uniform(5.3, 6.8), 2.05, rng.uniform(2.3, 2.7)), 0.8, 0)
    if kind < 0.3:  # a pickup
        return _body(rng, label, (rng.uniform(5.3, 6.0), 2.0, 1.84), 1.3, 1.8)
    length, width = rng.uniform(4.8, 10), rng.uniform(1.9, 2.5)
    load = rng.uniform(0.4, 1.0) if rng.random() < 0.35 else rng.uniform(1.7, 2.8)
    return join(
        [
            *_cab(rng, label, length / 2 - 0.9, width * 0.95, width * rng.uniform(1.0, 1.25)),
            painted(box((-1, 0, 0.9), (length - 2, width, load)), label, tint(rng, *PAINTS[:3], *PAINTS)),
            painted(box((0, 0, 0.45), (length - 0.4, width * 0.6, 0.45)), label, BLACK),
            *_wheels(label, [length / 2 - 1.1, 1.4 - length / 2], width, 0.45),
        ]
    )


def bus(rng: Rng) -> Mesh:
    label, colour = Label.BUS, tint(rng, *PAINTS[:2], *PAINTS[7:])
    length, height = rng.uniform(8, 13), pick(rng, (3.0, 3.2, 3.5, 4.3))
    pillars = np.linspace(0.1 - length / 2, length / 2 - 0.3, 8)
    return join(
        [
            painted(box((0, 0, 0.3), (length, 2.55, 1.1)), label, colour, Finish.GLOSS),
            painted(box((0, 0, 1.4), (length - 0.1, 2.5, 1.1)), label, GLASS, Finish.GLASS),
            painted(box((0, 0, 2.5), (length - 0.1, 2.5, height - 2.5), (0.98, 0.9)), label, colour),
            *(painted(box((x, 0, 1.4), (0.2, 2.55, 1.1)), label, colour) for x in pillars),
            *_wheels(label, [length / 2 - 2.4, 3 - length / 2], 2.6, 0.48),
        ]
    )


def trailer(rng: Rng) -> Mesh:
    label, length = Label.TRAILER, rng.uniform(7, 13.6)
    return join(
        [
            painted(box((0, 0, 1.15), (length, 2.55, rng.uniform(2.3, 2.85))), label, tint(rng, *PAINTS)),
            *(painted(box((length / 2 - 2, y, 0), (0.15, 0.15, 1.15)), label, BLACK) for y in (-0.7, 0.7)),
            *_wheels(label, [1.2 - length / 2, 2.5 - length / 2], 2.5, 0.52),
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
    body = painted(blob((-0.05, 0, 0.6), (0.8, 0.27, 0.3)), label, tint(rng, *PAINTS), Finish.GLOSS)
    return moved(join([*_two_wheeler(rng, label, 0.07), body]), (0, 0, 0), scale=1.15)
