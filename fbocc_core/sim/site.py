"""The building site of a world: a raster of ground, and the things placed on it.

Plans are drawn in (s, t): along the main road and across it. A shear then bends the road.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from fbocc_core.classes import MOVABLE_CLASSES, Label
from fbocc_core.sim.mesh import Finish, Mesh, Point, Rng, pick, stretched

CELL = 0.28  # metres; at any heading, every 0.4 m column holds a corner of the raster
MARGIN = 54.0  # metres of world on every side of the route
VARIANTS = 500  # of each shape, which are built once and then stretched
Shape = Callable[[Rng], Mesh]


@dataclass(frozen=True)
class Spot:
    """A place and a heading on the plan."""

    s: float
    t: float
    yaw: float = 0.0

    def shifted(self, forward: float, left: float, turn: float = 0.0) -> "Spot":
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return Spot(self.s + cos * forward - sin * left, self.t + sin * forward + cos * left, self.yaw + turn)


@dataclass(frozen=True)
class Surface:
    label: int
    finish: Finish
    colour: Point


@dataclass(frozen=True)
class Thing:
    mesh: Mesh
    spot: Spot  # at time 0
    speed: float = 0.0  # m/s along s


@lru_cache(maxsize=16384)
def prefab(shape: Shape, variant: int) -> Mesh:
    return shape(np.random.default_rng(variant))


class Site:
    def __init__(self, rng: Rng, route_length: float) -> None:
        self.rng = rng
        self.s = np.arange(-MARGIN, route_length + MARGIN, CELL, dtype=np.float32)
        self.t = np.arange(-MARGIN, MARGIN, CELL, dtype=np.float32)
        shape = (len(self.s), len(self.t))
        self.surfaces: list[Surface] = []
        self.cover = np.zeros(shape, np.uint8)  # indices into surfaces
        self.taken = np.zeros(shape, np.uint8)
        self.height = np.zeros(shape, np.float32)
        self.things: list[Thing] = []
        self._wavenumber, self._phase = rng.uniform(0.012, 0.035), rng.uniform(0, 2 * np.pi)
        self._swing = rng.uniform(0, 0.5) * (rng.random() < 0.5)

    def bend(self, s: np.ndarray | float) -> np.ndarray:
        """The y of the main road's centre line."""
        return self._swing / self._wavenumber * np.sin(self._wavenumber * s + self._phase)

    def in_world(self, spot: Spot) -> tuple[tuple[float, float, float], float]:
        """The position on the ground, and the yaw."""
        slope = self._swing * math.cos(self._wavenumber * spot.s + self._phase)
        yaw = math.atan2(math.sin(spot.yaw) + slope * math.cos(spot.yaw), math.cos(spot.yaw))
        return (spot.s, spot.t + float(self.bend(spot.s)), self.height_at(spot)), yaw

    def height_at(self, spot: Spot) -> float:
        place = ((spot.t + MARGIN) / CELL, (spot.s + MARGIN) / CELL)
        return float(cv2.getRectSubPix(self.height, (1, 1), place)[0, 0])

    def cell(self, spot: Spot) -> tuple[int, int]:
        row, column = round((spot.s + MARGIN) / CELL), round((spot.t + MARGIN) / CELL)
        return min(max(row, 0), len(self.s) - 1), min(max(column, 0), len(self.t) - 1)

    def holds(self, spot: Spot) -> bool:
        return bool(-MARGIN < spot.s < self.s[-1] and abs(spot.t) < MARGIN)

    def surface(self, label: int, finish: Finish, colour: Point) -> int:
        """Register a kind of ground, and return its index for `cover`."""
        self.surfaces.append(Surface(label, finish, colour))
        return len(self.surfaces) - 1

    def label_at(self, spot: Spot) -> int:
        return self.surfaces[self.cover[self.cell(spot)]].label

    def on_road(self, spot: Spot) -> bool:
        return self.label_at(spot) == Label.DRIVEABLE_SURFACE

    def noise(self, wavelength: float) -> np.ndarray:
        """A smooth random field over the raster, of about unit spread."""
        rows, columns = self.cover.shape
        knots = self.rng.normal(size=[int(side * CELL / wavelength) + 2 for side in (rows, columns)])
        return cv2.resize(knots.astype(np.float32), (columns, rows), interpolation=cv2.INTER_CUBIC)

    def fill(self, raster: np.ndarray, spot: Spot, length: float, width: float, value: int) -> None:
        corners = [
            spot.shifted(x * length / 2, y * width / 2) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))
        ]
        polygon = np.array([(corner.t + MARGIN, corner.s + MARGIN) for corner in corners]) / CELL
        cv2.fillConvexPoly(raster, polygon.round().astype(np.int32), (value,))

    def is_clear(self, spot: Spot, length: float, width: float) -> bool:
        return self.holds(spot) and not any(
            self.taken[self.cell(spot.shifted(x * length, y * width))]
            for x in (-0.45, -0.22, 0, 0.22, 0.45)
            for y in ((-0.45, 0, 0.45) if width > 1 else (0,))
        )

    def variant(self, shape: Shape) -> Mesh:
        mesh = prefab(shape, int(self.rng.integers(VARIANTS)))
        factors = np.exp(self.rng.normal(0, 0.03 if mesh.paint[0, 0] in MOVABLE_CLASSES else 0.1, 3))
        return stretched(mesh, factors * (1, pick(self.rng, (-1, 1)), 1))

    def put(self, thing: Mesh | Shape, spot: Spot, footprint: tuple[float, float] | None = None) -> bool:
        """Place a thing unless something is in its way. The footprint defaults to its bounds."""
        if not self.holds(spot):
            return False
        mesh = thing if isinstance(thing, Mesh) else self.variant(thing)
        length, width = footprint or (float(np.ptp(mesh.triangles[..., axis])) for axis in (0, 1))
        if not self.is_clear(spot, length, width):
            return False
        self.fill(self.taken, spot, length, width, 1)
        self.things.append(Thing(mesh, spot))
        return True
