"""What stands beside the road. A lot's own x runs along the road and its y away from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fbocc_core.sim import people, plants, structures, vehicles
from fbocc_core.sim.cars import car
from fbocc_core.sim.ground import Ground
from fbocc_core.sim.mesh import Mesh, Rng, join, moved, pick
from fbocc_core.sim.site import Shape, Spot

TREES = (plants.tree, plants.tree, plants.tree, plants.conifer, plants.forked_tree, plants.forked_tree)
STEM = (0.4, 0.4)  # a plant's footprint: its crown may overhang anything
BUSHES = (plants.bush, plants.bush, plants.thicket, plants.topiary, plants.shrub, plants.undergrowth)
OPEN_BOUNDARIES = (plants.hedge, plants.hedge, structures.fence, structures.netting)
PANEL = 4.0  # metres; fences are built in panels so that they follow the ground
Boundary = Callable[[Rng, float], Mesh]


def any_vehicle(rng: Rng) -> Shape:
    return pick(rng, (car, vehicles.truck, vehicles.bus, vehicles.trailer), (16, 1.6, 0.6, 0.2))


def corner_piece(rng: Rng) -> Mesh:
    """Two short runs of boundary at a right angle, which from afar is how a car looks."""
    kind = pick(rng, (plants.hedge, plants.hedge, structures.wall, structures.fence))
    long, short = rng.uniform((2.5, 1.2), (6, 3))
    return join([kind(rng, long), moved(kind(rng, short), (long / 2, short / 2, 0), np.pi / 2)])


def line(ground: Ground, boundary: Boundary, start: Spot, length: float) -> None:
    site = ground.site
    count = max(1, round(length / PANEL))
    panel = boundary(site.rng, length / count)
    for index in range(count):
        site.put(panel, start.shifted((index + 0.5) * length / count, 0), (length / count - 0.7, 0.2))


@dataclass(frozen=True)
class Lot:
    ground: Ground
    corner: Spot
    length: float
    depth: float

    def house(self) -> None:
        rng, setback = self.ground.site.rng, self.ground.site.rng.uniform(1.5, 9)
        drive = rng.uniform(2.8, 8) * (rng.random() < 0.8)
        self._forecourt(0.3)
        if drive:
            self._driveway(
                drive,
                setback + rng.uniform(3, 12),
                pick(rng, (self.ground.paving, self.ground.parking), (3, 1)),
            )
            if rng.random() < 0.5:
                self.ground.site.put(car, self.corner.shifted(drive / 2, rng.uniform(2.6, 6), np.pi / 2))
            if rng.random() < 0.5:
                garage = structures.building(rng, drive, 6, 2.5)
                self.ground.site.put(garage, self.corner.shifted(drive / 2, setback + 8))
        if rng.random() < 0.3:  # parked in the garden, among the bushes
            place = rng.uniform((drive, 1.5, 0), (self.length, 3 + setback, 2 * np.pi))
            self.ground.site.put(car, self.corner.shifted(*place))
        front = np.clip(self.length - drive - rng.uniform(1, 5), 5, 16)
        self._building((drive + self.length) / 2, setback, front, rng.uniform(8, 12), rng.uniform(3, 8.5))
        boundaries = (
            *OPEN_BOUNDARIES,
            structures.fence,
            structures.wall,
            plants.raised_bed,
            plants.raised_bed,
        )
        for inset in pick(rng, ((), (0.3,), (0.3,), (0.2, 1.1))):
            kind = plants.hedge if inset > 1 else pick(rng, boundaries)
            line(self.ground, kind, self.corner.shifted(drive, inset), self.length - drive)
        if rng.random() < 0.6:
            line(
                self.ground,
                pick(rng, boundaries),
                self.corner.shifted(self.length, 1, np.pi / 2),
                self.depth - 2,
            )
        self._scatter(BUSHES, rng.uniform(0, 11), setback + 1)
        self._scatter((*TREES, plants.bush, plants.thicket), rng.uniform(0, 9))
        self._scatter((structures.debris, people.pedestrian), 0.7, 4)
        self._scatter(
            (structures.outbuilding, structures.fixture, structures.clutter, corner_piece), 5, setback + 6
        )

    def block(self) -> None:
        rng = self.ground.site.rng
        setback = 0.1 if rng.random() < 0.45 else rng.uniform(1, 10)
        if setback < 1 or rng.random() < 0.5:
            self._pave(pick(rng, (self.ground.paving, self.ground.parking), (6, 1)))
            self._scatter(
                (
                    people.pedestrian,
                    structures.fixture,
                    structures.outbuilding,
                    structures.clutter,
                    vehicles.bicycle,
                ),
                setback * 0.7,
                setback,
            )
        else:
            self._scatter((*BUSHES, plants.tree, plants.tree), setback, setback)
            if rng.random() < 0.5:
                line(
                    self.ground,
                    pick(rng, OPEN_BOUNDARIES),
                    self.corner.shifted(0, 0.4),
                    self.length,
                )
        front = self.length - pick(rng, (0.5, rng.uniform(1, 6)))
        self._building(self.length / 2, setback, front, rng.uniform(9, 20), rng.uniform(4, 22))

    def park(self) -> None:
        site, rng = self.ground.site, self.ground.site.rng
        self._forecourt(0.3)
        if rng.random() < 0.5:
            path = self.corner.shifted(self.length / 2, self.depth / 2, rng.uniform(0.8, 2.3))
            site.fill(site.cover, path, self.depth * 1.2, rng.uniform(1.5, 3), self.ground.paving)
        if rng.random() < 0.4:
            line(
                self.ground,
                pick(rng, OPEN_BOUNDARIES),
                self.corner.shifted(0, rng.uniform(0.4, 4)),
                self.length,
            )
        self._scatter(
            (*TREES, *TREES, *BUSHES),
            self.length * rng.uniform(0.15, 0.8),
        )
        self._scatter(
            (
                people.pedestrian,
                structures.lamp,
                structures.fixture,
                structures.outbuilding,
                structures.clutter,
                corner_piece,
            ),
            5,
        )

    def meadow(self) -> None:
        rng = self.ground.site.rng
        if rng.random() < 0.3:
            line(
                self.ground,
                pick(rng, OPEN_BOUNDARIES),
                self.corner.shifted(0, rng.uniform(1, 5)),
                self.length,
            )
        self._scatter((plants.tree, plants.bush, plants.undergrowth), rng.uniform(0, 6))
        self._scatter((structures.post, structures.outbuilding, structures.clutter), 1)

    def wood(self) -> None:
        rng = self.ground.site.rng
        self._scatter(
            (plants.bush, plants.thicket, plants.undergrowth), self.length * rng.uniform(0.1, 1.3), 8
        )
        self._scatter((*TREES, plants.bush, plants.undergrowth), self.length * rng.uniform(0.4, 1.1))

    def car_park(self) -> None:
        site, rng = self.ground.site, self.ground.site.rng
        inset, fullness, slant = pick(rng, (0, 1.5, 3)), rng.uniform(0.25, 0.95), pick(rng, (0, 0, 0.5))
        self._pave(self.ground.parking, inset)
        self._driveway(5, 5, self.ground.parking)
        rows = [y + inset for y in (2.7, 13.7, 20.2) if y + inset + 2.4 < self.depth]
        if len(rows) > 1 and rng.random() < 0.6:
            strip = self.corner.shifted(self.length / 2, inset + 17)
            site.fill(
                site.cover, strip, self.length - 5, 1.5, pick(rng, (self.ground.grass, self.ground.island))
            )
            for x in rng.uniform(-0.4, 0.4, 3) * self.length:
                site.put(pick(rng, (plants.tree, structures.lamp, plants.bush)), strip.shifted(x, 0), STEM)
        for y in rows:
            for x in np.arange(1.5, self.length - 1, rng.uniform(2.5, 3.0) + slant):
                if rng.random() < fullness:
                    turn = pick(rng, (-1, 1)) * np.pi / 2 + slant + rng.normal(0, 0.03)
                    kind = pick(rng, (car, vehicles.truck, vehicles.motorcycle), (16, 1, 1))
                    site.put(kind, self.corner.shifted(x, y + rng.normal(0, 0.2), turn))
        if inset:
            self._scatter((*BUSHES, *TREES), self.length / 6, inset)
            if rng.random() < 0.4:
                line(
                    self.ground,
                    pick(rng, OPEN_BOUNDARIES),
                    self.corner.shifted(5, inset / 2),
                    self.length - 5,
                )
        self._scatter((people.pedestrian, structures.lamp, structures.cone), 2.5)

    def bays(self) -> None:
        """Cars between trees and bushes, in front of a building."""
        site, rng = self.ground.site, self.ground.site.rng
        turn, cover = (
            pick(rng, (0, 0.9, np.pi / 2, np.pi / 2)),
            pick(rng, (self.ground.parking, self.ground.paving)),
        )
        depth, pitch = 2.4 + 2.8 * np.sin(turn), 5.8 - 3.1 * np.sin(turn)
        for x in np.arange(pitch / 2, self.length, pitch):
            bay = self.corner.shifted(x, depth / 2)
            if rng.random() < 0.3:
                site.put(pick(rng, (*TREES, *BUSHES)), bay.shifted(0, rng.normal(0, 0.6)), STEM)
                continue
            site.fill(site.cover, bay, pitch, depth, cover)
            if rng.random() < 0.75:
                site.put(car, bay.shifted(0, 0, turn + np.pi * rng.integers(2) + rng.normal(0, 0.04)))
        if rng.random() < 0.6:
            behind = self.corner.shifted(0, depth + rng.uniform(0.3, 1.2))
            line(self.ground, pick(rng, (*OPEN_BOUNDARIES, structures.wall)), behind, self.length)
        self._building(self.length / 2, depth + rng.uniform(1.5, 8), self.length - 3, 10, rng.uniform(4, 15))
        self._scatter((*TREES, *BUSHES, people.pedestrian), self.length / 4)

    def yard(self) -> None:
        """Anything anywhere, so that a thing's class cannot be told from its place alone."""
        self._forecourt(0.7)
        things = (
            car, car, any_vehicle(self.ground.site.rng), people.pedestrian, people.pedestrian, corner_piece,
            vehicles.bicycle, vehicles.motorcycle, structures.outbuilding, structures.clutter,
            structures.fixture, structures.sign,
        )  # fmt: skip
        self._scatter(things, self.length / 2.5, own_footprint=True)
        self._scatter((*TREES, *BUSHES, *BUSHES), self.length / 2.5)

    def depot(self) -> None:
        site, rng = self.ground.site, self.ground.site.rng
        self._pave(self.ground.parking)
        self._building(self.length / 2, 18, self.length - 2, 12, rng.uniform(4, 9))
        if rng.random() < 0.5:
            line(self.ground, structures.fence, self.corner.shifted(6, 0.3), self.length - 6)
        for x in np.arange(2, self.length - 2, rng.uniform(3.6, 7)):
            kind = pick(rng, (vehicles.trailer, vehicles.truck, vehicles.bus), (3, 2, 1))
            site.put(kind, self.corner.shifted(x, rng.uniform(7.5, 9.5), pick(rng, (-1, 1)) * np.pi / 2))
        self._scatter((structures.debris, structures.outbuilding, structures.clutter, people.pedestrian), 6)

    def works(self) -> None:
        rng = self.ground.site.rng
        self._pave(pick(rng, (self.ground.soil, self.ground.parking)))
        for x in np.arange(1, self.length - 1, 2.5):
            self.ground.site.put(structures.barrier, self.corner.shifted(x, 0.5))
        for _ in range(rng.integers(2)):
            spot = self.corner.shifted(rng.uniform(0, self.length), rng.uniform(4, 14), rng.uniform(0, 6.3))
            self.ground.site.put(vehicles.excavator, spot)
        self._scatter((structures.debris, structures.cone, structures.clutter, people.pedestrian), 11, 12)

    def _pave(self, surface: int, inset: float = 0.0) -> None:
        centre = self.corner.shifted(self.length / 2, (self.depth + inset) / 2)
        self.ground.site.fill(self.ground.site.cover, centre, self.length, self.depth - inset + 0.4, surface)

    def _forecourt(self, chance: float) -> None:
        """Paving of no plan, so that a ground's class cannot be told from its place alone."""
        site, rng = self.ground.site, self.ground.site.rng
        if rng.random() < chance:
            length, depth = rng.uniform(5, self.length), rng.uniform(4, 18)
            centre = self.corner.shifted(self.length / 2, depth / 2 - 0.5, rng.normal(0, 0.15))
            site.fill(
                site.cover,
                centre,
                length,
                depth,
                pick(rng, (self.ground.paving, self.ground.parking), (3, 1)),
            )
            if rng.random() < 0.5:
                site.put(car, centre.shifted(rng.normal(0, 2), rng.normal(0, 2), rng.uniform(0, 6.3)))

    def _driveway(self, width: float, length: float, surface: int) -> None:
        site, centre = self.ground.site, self.corner.shifted(width / 2, length / 2 - 3)
        site.fill(site.cover, centre, width, length + 6, surface)
        site.fill(self.ground.dropped_kerbs, centre, width, length + 6, 1)

    def _building(self, x: float, setback: float, length: float, depth: float, height: float) -> None:
        site, spot = self.ground.site, self.corner.shifted(x, setback + depth / 2)
        if site.is_clear(spot, length, depth):
            site.put(structures.building(site.rng, length, depth, height), spot, (length, depth))

    def _scatter(
        self,
        shapes: tuple[Shape, ...],
        mean_count: float,
        depth: float | None = None,
        own_footprint: bool = False,
    ) -> None:
        site, rng = self.ground.site, self.ground.site.rng
        for _ in range(rng.poisson(mean_count)):
            x, y, turn = rng.uniform(0, (self.length, depth or self.depth, 2 * np.pi))
            site.put(
                pick(rng, shapes), self.corner.shifted(x, y + 0.3, turn), None if own_footprint else STEM
            )


def build_lots(ground: Ground) -> None:
    """Line every road with lots, and then fill the land behind them."""
    site, rng, style = ground.site, ground.site.rng, ground.style
    site.taken[:] = ground.off_road < ground.frontage - 0.3
    kinds, weights = zip(*style.lots.items(), strict=True)
    for road, behind in [*((road, 0) for road in ground.roads), (ground.roads[0], 26)]:
        for side in (-1, 1):
            along = rng.uniform(-10, 0) if road is ground.roads[0] else rng.uniform(24, 32)
            while along < road.length:
                kind = pick(rng, kinds, weights)
                length = rng.uniform(12, 24) if kind == "house" else rng.uniform(16, 45)
                kerb = road.start.shifted(
                    along + length * (side < 0), side * road.edge(side), np.pi * (side < 0)
                )
                middle = kerb.shifted(length / 2, 1)
                corner = kerb.shifted(0, float(ground.frontage[site.cell(middle)]) + behind)
                if site.holds(corner) or site.holds(corner.shifted(length, 0)):
                    getattr(Lot(ground, corner, length, 25.0), kind)()
                along += length
    site.taken[ground.off_road < ground.frontage - 0.3] = 0
