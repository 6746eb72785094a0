"""The shells of cars, vans and pickups, with windows that beams pass and the seats behind them."""

from typing import NamedTuple

import numpy as np

from fbocc_core.classes import Label
from fbocc_core.sim.mesh import Finish, Mesh, Rng, box, join, loft, painted, pick, rod, tint

BLACK, GLASS = (22, 22, 24), (35, 45, 55)
PAINTS = (
    (225, 225, 225), (225, 225, 225), (160, 163, 168), (160, 163, 168), (25, 25, 28), (25, 25, 28),
    (70, 73, 78), (30, 50, 110), (160, 30, 30), (60, 110, 170), (200, 170, 40), (40, 80, 55),
)  # fmt: skip
_SIDE_WINDOWS, _TOP, _CABIN = [3, 8], [5, 6], [3, 4, 5, 6, 7, 8]  # faces of a cross-section


class Build(NamedTuple):
    """In metres. The last four are lengths along the car, from its nose and then from its tail."""

    length: float
    width: float
    height: float
    bonnet: float
    windscreen: float
    boot: float
    rear_window: float


_CARS = (
    Build(2.9, 1.58, 1.55, 0.5, 0.55, 0.03, 0.2),  # two-seater
    Build(3.5, 1.5, 1.7, 0.55, 0.45, 0.03, 0.1),  # tall city car
    Build(3.7, 1.64, 1.47, 0.75, 0.75, 0.05, 0.35),  # small hatchback
    Build(4.2, 1.77, 1.47, 0.95, 0.85, 0.08, 0.45),  # hatchback
    Build(4.3, 1.8, 1.3, 1.25, 0.75, 0.45, 0.9),  # coupé
    Build(4.5, 1.76, 1.46, 1.05, 0.8, 0.5, 0.7),  # saloon
    Build(4.85, 1.85, 1.46, 1.3, 0.75, 0.6, 0.7),  # large saloon
    Build(4.65, 1.8, 1.5, 1.15, 0.8, 0.06, 0.45),  # estate
    Build(4.4, 1.8, 1.65, 0.8, 0.95, 0.05, 0.25),  # people carrier
    Build(4.6, 1.88, 1.72, 1.15, 0.65, 0.06, 0.35),  # SUV
    Build(4.9, 1.9, 1.93, 0.7, 0.7, 0.03, 0.12),  # minibus
)


def car(rng: Rng) -> Mesh:
    return body(rng, Label.CAR, pick(rng, _CARS))


def wheels(label: int, axles: list[float], width: float, radius: float) -> list[Mesh]:
    return [
        painted(rod((x, y - 0.12, radius), (x, y + 0.12, radius), radius, sides=8), label, BLACK)
        for x in axles
        for y in (0.11 - width / 2, width / 2 - 0.11)
    ]


def body(rng: Rng, label: int, usual: Build) -> Mesh:
    build = Build(*(usual * (1 + rng.uniform(-1, 1, 7) * (0.06, 0.04, 0.05, 0.15, 0.2, 0.2, 0.3))))
    length, width, height = build[:3]
    belt, radius = min(height * rng.uniform(0.6, 0.7), 1.25), rng.uniform(0.28, 0.37)
    axles = [(rng.uniform(0.16, 0.21) - 0.5) * length, (0.5 - rng.uniform(0.17, 0.21)) * length]
    cowl, deck = length / 2 - build.bonnet, build.boot + 0.09 - length / 2
    roof = (deck + build.rear_window, cowl - build.windscreen)
    nose = belt * rng.uniform(0.68, 0.92)
    knots, tops = np.array(
        [
            (-length / 2, 0.55), (0.08 - length / 2, belt * 0.92), (deck, belt * 1.05),
            (roof[0], height - rng.uniform(0.04, 0.16)), (sum(roof) / 2, height - 0.03),
            (roof[1], height - rng.uniform(0.04, 0.13)), (cowl, belt * 1.02),
            (length / 2 - 0.3, nose), (length / 2 - 0.08, nose * 0.85), (length / 2, 0.48),
        ]
    ).T  # fmt: skip
    pillars = np.linspace(roof[1] - rng.uniform(0.45, 0.75), roof[0] + 0.05, 2 + (roof[1] - roof[0] > 2.1))
    details = (
        np.outer((-1, 1), length / 2 - np.array([0.02, 0.18, 0.45])),
        np.add.outer(axles, radius * np.array([-1.2, -0.7, 0.7, 1.2])),
        np.add.outer(pillars, (-0.08, 0.08)),
    )
    x = np.sort(np.concatenate([knots, *(each.ravel() for each in details)]))
    in_arch = np.abs(np.subtract.outer(x, axles)).min(1) < radius
    sill = np.where(in_arch, 1.8 * radius, rng.uniform(0.16, 0.32))
    sections = _sections(rng, build, x, np.interp(x, knots, tops), belt, sill)
    colour = tint(rng, *PAINTS)
    shell = painted(loft(sections), label, colour, Finish.GLOSS)

    faces, middle = shell.paint.reshape(len(x) - 1, -1, 2, 5), (x[1:] + x[:-1]) / 2
    glazed_from = pillars[0] if height > 1.8 and rng.random() < 0.5 else deck  # a van has no rear windows
    cabin, glass = (middle > glazed_from) & (middle < cowl), (Finish.GLASS, *tint(rng, GLASS, spread=0.5))
    sides = cabin & (np.abs(np.subtract.outer(middle, pillars)).min(1) > 0.08) & (middle > roof[0])
    screens = cabin & ((middle < roof[0]) | (middle > roof[1]))
    panes = [(sides, _SIDE_WINDOWS), (screens, _TOP)]
    if rng.random() < 0.15:  # black pillars and a glass roof, which leave little but the lower body
        panes.append((cabin, _CABIN))
    for rows, columns in panes:
        faces[np.flatnonzero(rows)[:, None], columns, :, 1:] = glass
    mirrors = [box((cowl - 0.45, side * (width / 2 + 0.04), belt), (0.1, 0.2, 0.13)) for side in (-1, 1)]
    return join(
        [
            shell,
            painted(np.concatenate(mirrors), label, colour),
            painted(_interior(rng, build, roof, belt), label, tint(rng, BLACK, (90, 85, 80))),
            *wheels(label, axles, width, radius),
        ]
    )


def _sections(
    rng: Rng, build: Build, x: np.ndarray, top: np.ndarray, belt: float, sill: np.ndarray
) -> np.ndarray:
    """Twelve corners around the body at each x, from the middle of its floor."""
    rounding = np.where(x > 0, rng.uniform(0.45, 1.0), rng.uniform(0.25, 0.7))
    inward = np.clip((build.length / 2 - np.abs(x)) / rounding, 0, 1)
    half = build.width / 2 * (1 - (1 - inward) ** 2.5) ** 0.4
    shoulder = np.maximum(np.minimum(belt, top - 0.07), sill)
    upper = half * (0.93 - rng.uniform(0.1, 0.3) * (top - shoulder) / (build.height - belt))
    y = np.stack([0 * x, 0.93 * half, half, 0.96 * half, upper, 0.87 * upper, 0 * x], 1)
    z = np.stack([sill, sill, (sill + shoulder) / 2, shoulder, top - 0.06, top, top + 0.035], 1)
    y, z = np.hstack([y, -y[:, 5:0:-1]]), np.hstack([z, z[:, 5:0:-1]])
    # Screens and bumpers bow outward.
    return np.stack([x[:, None] * (1 - rng.uniform(0, 0.07) * (2 * y / build.width) ** 2), y, z], -1)


def _interior(rng: Rng, build: Build, roof: tuple[float, float], belt: float) -> np.ndarray:
    parts = [box((0, 0, 0.2), (0.85 * build.length, 0.7 * build.width, 0.35))]
    for x in np.arange(roof[1] - rng.uniform(0.35, 0.6), roof[0] - 0.3, -0.9)[:3]:
        for y in (-0.21 * build.width, 0.21 * build.width):
            parts.append(box((x, y, 0.5), (0.25, 0.5, belt - 0.42), (0.5, 0.85)))
            parts.append(box((x - 0.05, y, belt + 0.1), (0.12, 0.25, 0.2)))
    return np.concatenate(parts)
