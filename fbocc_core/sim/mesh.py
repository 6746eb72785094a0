"""Painted triangles, and the primitives that every shape is made of."""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np

Rng = np.random.Generator
Point = Sequence[float] | np.ndarray
T = TypeVar("T")


class Finish(IntEnum):
    """How a surface looks to a camera and answers a lidar."""

    MATTE = 0
    GLOSS = 1
    GLASS = 2
    LEAF = 3
    FACADE = 4  # a wall with rows of windows
    ASPHALT = 5
    PAVING = 6
    GRASS = 7


class Mesh(NamedTuple):
    triangles: np.ndarray  # float32 (n, 3, 3); the first corner is the right angle, where there is one
    paint: np.ndarray  # uint8 (n, 5): label, finish, red, green, blue


def pick(rng: Rng, options: Sequence[T], weights: Sequence[float] | None = None) -> T:
    if weights is None:
        return options[int(rng.integers(len(options)))]
    totals = np.cumsum(weights)
    return options[int(np.searchsorted(totals, rng.random() * totals[-1], side="right"))]


def tint(rng: Rng, *palette: Point, spread: float = 0.2) -> np.ndarray:
    """One of the colours, a little changed."""
    base = np.array(pick(rng, palette))
    return np.clip(base * rng.uniform(1 - spread, 1 + spread) + rng.normal(0, 0.02, 3) * base, 0, 255)


def painted(triangles: np.ndarray, label: int, colour: Point, finish: Finish = Finish.MATTE) -> Mesh:
    paint = np.empty((len(triangles), 5), np.uint8)
    paint[:, 0], paint[:, 1], paint[:, 2:] = label, finish, colour
    return Mesh(triangles.astype(np.float32), paint)


def join(meshes: Iterable[Mesh]) -> Mesh:
    triangles, paint = zip(*meshes, strict=True)
    return Mesh(np.concatenate(triangles), np.concatenate(paint))


def moved(mesh: Mesh, position: Point, yaw: float = 0.0, scale: float = 1.0) -> Mesh:
    cos, sin = scale * math.cos(yaw), scale * math.sin(yaw)
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, scale]], np.float32)
    corners = mesh.triangles.reshape(-1, 3) @ turn + np.array(position, np.float32)
    return Mesh(corners.reshape(-1, 3, 3), mesh.paint)


def stretched(mesh: Mesh, factors: Point) -> Mesh:
    return Mesh(mesh.triangles * np.array(factors, np.float32), mesh.paint)


def sheet(corners: np.ndarray) -> np.ndarray:
    """Triangles (rows - 1, columns - 1, 2, 3, 3) over a lattice of corners (rows, columns, 3)."""
    a, b, c, d = corners[:-1, :-1], corners[1:, :-1], corners[1:, 1:], corners[:-1, 1:]
    return np.concatenate([a, b, d, c, d, b], axis=-1).reshape(*a.shape[:2], 2, 3, 3)


def loft(rings: np.ndarray) -> np.ndarray:
    """A tube through closed rings of corners (rings, corners, 3)."""
    return sheet(np.concatenate([rings, rings[:, :1]], axis=1)).reshape(-1, 3, 3)


_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
_CUBE_RINGS = np.array([[(x, y, z) for x, y in _SQUARE] for z in (0.0, 1.0)])
_CUBE = np.concatenate([loft(_CUBE_RINGS), *(ring[[[0, 1, 3], [2, 3, 1]]] for ring in _CUBE_RINGS)])


def box(base: Point, size: Point, taper: Point = (1.0, 1.0)) -> np.ndarray:
    """A box standing on `base`, whose top is `taper` times its bottom along x and y."""
    narrowing = 1 + _CUBE[..., 2:] * np.array([taper[0] - 1, taper[1] - 1, 0])
    return _CUBE * narrowing * size + base


def rod(
    start: Point, end: Point, radius: float, end_radius: float | None = None, sides: int = 6
) -> np.ndarray:
    """A closed cylinder or cone."""
    x, y, z = axis = np.subtract(end, start) / math.dist(start, end)
    across = np.array([1.0, 0, 0]) if abs(z) > 0.999 else np.array([-y, x, 0]) / math.hypot(x, y)
    angles = np.arange(sides)[:, None] * (2 * math.pi / sides)
    circle = np.cos(angles) * across + np.sin(angles) * np.cross(axis, across)
    radii = np.array([0, radius, radius if end_radius is None else end_radius, 0])
    return loft(circle * radii[:, None, None] + np.array([start, start, end, end])[:, None])


def _sphere(rings: int, sides: int) -> np.ndarray:
    up, around = np.meshgrid(
        np.linspace(-1, 1, rings) * np.pi / 2, np.arange(sides) * 2 * np.pi / sides, indexing="ij"
    )
    return loft(np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1))


_SPHERE, _FINE_SPHERE = _sphere(6, 8), _sphere(8, 12)


def blob(centre: Point, radii: Point) -> np.ndarray:
    return _SPHERE * radii + centre


def lump(rng: Rng, centre: Point, radii: Point, roundness: float = 1.0) -> np.ndarray:
    """An uneven blob. With a roundness near 0 it is a block."""
    unit = np.sign(_FINE_SPHERE) * np.abs(_FINE_SPHERE.round(6)) ** roundness
    return rumpled(rng, unit, rng.uniform(0.03, 0.2) * roundness, 0.5) * radii + centre


def rumpled(rng: Rng, triangles: np.ndarray, height: float, size: float) -> np.ndarray:
    """With bumps of about that height and size. Corners that met still do."""
    waves = np.sin(triangles @ rng.normal(0, 1.5 / size, (3, 8)) + rng.uniform(0, 6.3, 8))
    return triangles + waves @ rng.normal(0, height / 2, (8, 3))
