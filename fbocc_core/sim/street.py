"""What is on the road and its sidewalks: traffic, parked vehicles, people and furniture."""

import numpy as np

from fbocc_core.classes import Label
from fbocc_core.sim import people, plants, structures, vehicles
from fbocc_core.sim.cars import car
from fbocc_core.sim.ground import Ground, Road
from fbocc_core.sim.lots import STEM, any_vehicle, line
from fbocc_core.sim.mesh import pick
from fbocc_core.sim.site import Spot, Thing


def furnish(ground: Ground, ego_lane: float, ego_speed: float, duration: float) -> None:
    site, rng, main = ground.site, ground.site.rng, ground.roads[0]
    if rng.random() < 0.12:
        span = 2 * max(main.edge(1), main.edge(-1)) + 3
        site.things.append(Thing(structures.overpass(rng, span), Spot(rng.uniform(-20, site.s[-1] - 20), 0)))
    for lane in main.lane_offsets():
        site.fill(site.taken, Spot(0, lane), 2 * main.length, 2.0, 1)
        if lane != ego_lane and rng.random() < 0.1:
            _road_works(ground, lane)
        else:
            _traffic(ground, lane, ego_lane, ego_speed, duration)
    if main.median:
        if rng.random() < 0.5:
            line(
                ground,
                pick(rng, (structures.guard_rail, structures.fence, plants.hedge)),
                main.start,
                main.length,
            )
        for s in np.arange(0, main.length, rng.uniform(5, 25)):
            if not site.on_road(spot := main.start.shifted(s, 0)):
                site.put(pick(rng, (structures.lamp, structures.sign, plants.tree), (1, 1, 3)), spot, STEM)
    for road in ground.roads:
        for side in (-1, 1):
            _park(ground, road, side)
            _roadside(ground, road, side)
    for road in ground.roads[1:]:  # vehicles waiting at the junction
        for along in main.edge(1) + 6 + 7 * np.arange(rng.poisson(1.2)):
            site.put(any_vehicle(rng), road.start.shifted(along, pick(rng, road.lane_offsets()), np.pi))


def _traffic(ground: Ground, lane: float, ego_lane: float, ego_speed: float, duration: float) -> None:
    site, rng = ground.site, ground.site.rng
    oncoming = lane * ego_lane < 0
    # One speed a lane, so that nothing collides.
    speed = (
        ego_speed if lane == ego_lane else rng.uniform(0.3, 1) * ground.style.top_speed * (rng.random() < 0.8)
    )
    speed *= -1 if oncoming else 1
    mean_gap = pick(rng, (8, 30, 70, 200), (ground.style.bustle, 1, 1, 1))
    s = site.s[0] - max(speed * duration, 0) + rng.exponential(mean_gap)
    while s < site.s[-1] - min(speed * duration, 0):
        riders = (people.cyclist, people.motorcyclist) if abs(speed) < 9 else (people.motorcyclist,)
        mesh = site.variant(any_vehicle(rng) if rng.random() < 0.85 else pick(rng, riders))
        half = float(np.ptp(mesh.triangles[..., 0])) / 2
        if lane != ego_lane or abs(s + half) > half + 5:
            site.things.append(
                Thing(mesh, Spot(s + half, lane + rng.normal(0, 0.12), np.pi * oncoming), speed)
            )
        s += 2 * half + 1.5 + rng.exponential(mean_gap)


def _road_works(ground: Ground, lane: float) -> None:
    site, rng = ground.site, ground.site.rng
    start, length = rng.uniform(-25, site.s[-1] - 45), rng.uniform(12, 40)
    for edge in (-1.0, 1.0):
        shape = pick(rng, (structures.cone, structures.barrier))
        for s in np.arange(start, start + length, rng.uniform(2.2, 3.2)):
            site.things.append(Thing(site.variant(shape), Spot(s, lane + edge)))
    for s in np.arange(start + 3, start + length, 8):
        shape = pick(rng, (vehicles.excavator, structures.clutter, people.pedestrian), (1, 2, 2))
        site.things.append(Thing(site.variant(shape), Spot(s, lane)))


def _park(ground: Ground, road: Road, side: int) -> None:
    site, rng = ground.site, ground.site.rng
    if road.shoulders[side > 0] >= 2:
        inset = 1.0
    elif rng.random() < 0.5 * ground.style.parking_share:
        inset = pick(rng, (-0.3, -1.2))  # half or wholly on the sidewalk
    else:
        return
    fullness, along = rng.uniform(0.25, 0.95), 0.0
    while along < road.length:
        mesh = site.variant(pick(rng, (car, any_vehicle(rng))))
        length = float(np.ptp(mesh.triangles[..., 0]))
        across = side * (road.edge(side) - inset) + rng.normal(0, 0.1)
        spot = road.start.shifted(along + length / 2, across, np.pi * (side > 0) + rng.normal(0, 0.025))
        if rng.random() < fullness and ground.off_road[site.cell(spot)] > -1.4:
            site.put(mesh, spot)
        along += length + rng.uniform(0.5, 2.2)


def _roadside(ground: Ground, road: Road, side: int) -> None:
    site, rng, bustle = ground.site, ground.site.rng, ground.style.bustle

    def at(along: float, out: float, turn: float = 0.0) -> Spot:
        return road.start.shifted(along, side * (road.edge(side) + out), np.pi * (side < 0) + turn)

    rows = (
        (structures.lamp, 0.8, (18, 40)),
        (plants.tree, 0.5, (4.5, 16)),
        (structures.fixture, 0.15, (2, 8)),
    )
    for shape, share, spacing in rows:
        if rng.random() < share:
            out = rng.uniform(0.4, 1.3)
            for along in np.arange(rng.uniform(0, 10), road.length, rng.uniform(*spacing)):
                if not site.on_road(spot := at(along, out, np.pi)):
                    site.put(shape, spot, STEM)
    if len(ground.roads) == 1 and rng.random() < 0.6 - bustle:
        line(
            ground, structures.guard_rail, road.start.shifted(0, side * (road.edge(side) + 0.6)), road.length
        )
    if rng.random() < 0.07:
        line(
            ground,
            structures.barrier_row,
            at(rng.uniform(0, road.length), rng.uniform(-0.3, 1.5)),
            rng.uniform(15, 80),
        )
    clutter = (
        structures.sign, structures.fixture, structures.debris, structures.cone, structures.barrier,
        vehicles.bicycle, vehicles.motorcycle, plants.shrub, plants.thicket, structures.clutter,
    )  # fmt: skip
    for along in rng.uniform(0, road.length, rng.poisson(road.length * (0.02 + 0.09 * bustle))):
        shape = pick(rng, clutter, (4, 3.5, 1.5, 1, 0.5, 1.5, 1, 2.5, 1, 2))
        spot = at(along, rng.uniform(0.3, 2.5), pick(rng, (0, np.pi / 2)))
        if not site.on_road(spot) or shape in (structures.debris, structures.cone):
            site.put(shape, spot)
    for along in rng.uniform(
        0, road.length, rng.poisson(road.length * (0.1 + bustle) * rng.uniform(0.01, 0.11))
    ):
        out, pace = rng.uniform(-0.8, 4.5), pick(rng, (0, 0, -1.3, 1.3))
        for _ in range(pick(rng, (1, 1, 1, 2, 2, 4))):
            spot = at(along + rng.normal(0, 0.7), out + rng.normal(0, 0.5))
            if pace and road is ground.roads[0] and site.label_at(spot) == Label.SIDEWALK:
                walker = Spot(spot.s, spot.t, np.pi * (pace < 0))
                site.things.append(Thing(site.variant(people.pedestrian), walker, pace))
            else:
                site.put(people.pedestrian, spot.shifted(0, 0, rng.uniform(0, 6.3)))
    for along in rng.uniform(0, road.length, rng.poisson(road.length * 0.008)):
        out, gap = pick(rng, (rng.uniform(0, 0.5), rng.uniform(0, 4))), rng.uniform(0.6, 1.3)
        for seat in range(pick(rng, (1, 2, 2, 3))):
            site.put(people.sitter, at(along + seat * gap, out, rng.normal(-np.pi / 2, 0.8)), STEM)
