"""Roads, kerbs, verges and relief."""

from dataclasses import dataclass

import cv2
import numpy as np

from fbocc_core.classes import Label
from fbocc_core.sim.mesh import Finish, Mesh, pick, sheet, tint
from fbocc_core.sim.site import CELL, MARGIN, Site, Spot
from fbocc_core.sim.styles import Style

GRASSES = ((85, 110, 50), (70, 100, 45), (110, 120, 60), (100, 125, 55), (130, 120, 80))
PAVINGS = ((150, 147, 140), (125, 122, 120), (175, 168, 155), (145, 115, 100), (105, 105, 108))


@dataclass(frozen=True)
class Road:
    start: Spot
    length: float
    lanes: int
    lane_width: float
    shoulders: tuple[float, float]  # right and left; 2 m or more is for parking
    median: float = 0.0

    def edge(self, side: int) -> float:
        """The distance from the centre line to the kerb, on the left (1) or right (-1)."""
        return (self.lanes * self.lane_width + self.median) / 2 + self.shoulders[side > 0]

    def lane_offsets(self) -> list[float]:
        offsets = (np.arange(self.lanes) - (self.lanes - 1) / 2) * self.lane_width
        return list(offsets + np.sign(offsets) * self.median / 2)


class Ground:
    """Lays out the roads. Lots then pave parts of it, and `shape` gives it its heights."""

    def __init__(self, site: Site, style: Style) -> None:
        self.site, self.style, rng = site, style, site.rng
        self.grass = site.surface(Label.TERRAIN, Finish.GRASS, tint(rng, *GRASSES))
        self.soil = site.surface(Label.TERRAIN, Finish.GRASS, tint(rng, (115, 95, 70), *GRASSES))
        self.asphalt = site.surface(
            Label.DRIVEABLE_SURFACE, Finish.ASPHALT, tint(rng, (80, 80, 84), (120, 118, 116))
        )
        self.parking = site.surface(
            Label.DRIVEABLE_SURFACE, Finish.ASPHALT, tint(rng, (85, 85, 88), PAVINGS[1])
        )
        self.marking = site.surface(Label.DRIVEABLE_SURFACE, Finish.ASPHALT, tint(rng, (195, 195, 190)))
        self.paving = site.surface(Label.SIDEWALK, Finish.PAVING, tint(rng, *PAVINGS))
        self.island = site.surface(Label.OTHER_FLAT, Finish.PAVING, tint(rng, *PAVINGS))
        self.dropped_kerbs = np.zeros_like(site.cover)
        self.roads = self._plan_roads()
        self.off_road = self._distance_from_roads()
        self.verge = self._by_stretch(style.verge_share, 0.7, 3.2)
        self.frontage = self.verge + self._by_stretch(style.sidewalk_share, *style.sidewalk_width)
        site.cover[site.noise(5.0) > rng.uniform(0.3, 2)] = self.soil

    def pave_roads(self) -> None:
        """Roads and sidewalks win over whatever the lots have laid."""
        site, main = self.site, self.roads[0]
        in_the_way = (self.off_road < self.frontage) & (site.cover != self.parking)
        site.cover[in_the_way & (self.dropped_kerbs == 0)] = self.grass
        site.cover[(self.off_road >= self.verge) & (self.off_road < self.frontage)] = self.paving
        site.cover[self.off_road < 0] = self.asphalt
        if main.lanes > 1 and site.rng.random() < 0.75:
            dashes = site.s % 9 < site.rng.uniform(3, 9)
            for offset in main.lane_offsets()[1:]:
                site.cover[dashes, site.cell(Spot(0, offset - main.lane_width / 2))[1]] = self.marking
        if main.median:
            middle = pick(site.rng, (self.island, self.grass))
            site.fill(site.cover, main.start, 2 * main.length, main.median - 0.5, middle)
            for road in self.roads[1:]:
                site.fill(site.cover, Spot(road.start.s, 0), 16, main.median + 0.5, self.asphalt)

    def shape(self) -> Mesh:
        site, rng = self.site, self.site.rng
        paint = np.array([(each.label, each.finish, *each.colour) for each in site.surfaces]).astype(np.uint8)
        labels = paint[:, 0][site.cover]
        raised, soft = labels != Label.DRIVEABLE_SURFACE, labels == Label.TERRAIN
        kerb = rng.uniform(0.03, 0.17) if rng.random() < self.style.kerb_share else rng.uniform(-0.04, 0.04)
        lowered = cv2.blur(self.dropped_kerbs.astype(np.float32), (5, 5))
        wildness = rng.uniform(0.15, 1) ** 1.5  # from a mown lawn to rough ground
        lumps = wildness * (
            rng.uniform(0.03, 0.07) * site.noise(2.2) + rng.uniform(0.01, 0.025) * site.noise(0.6)
        )
        site.height = (
            self._relief(soft)
            + raised * kerb * np.clip(1 + 0.25 * site.noise(18.0), 0.4, 1.5) * (1 - 0.75 * lowered)
            + soft * (lumps + rng.uniform(-0.02, 0.07))
            + rng.uniform(0.002, 0.014) * site.noise(2.5)
            + rng.uniform(0.005, 0.04) * site.noise(8.0)
        ).astype(np.float32)
        x, y = np.broadcast_arrays(site.s[:, None], site.t + site.bend(site.s)[:, None].astype(np.float32))
        # The face of a kerb belongs to what lies above it.
        cover, road = site.cover[:-1, :-1], paint[:, 0] == Label.DRIVEABLE_SURFACE
        for corner in (site.cover[1:, 1:], site.cover[1:, :-1], site.cover[:-1, 1:]):
            cover = np.where(road[cover] & ~road[corner], corner, cover)
        triangles = sheet(np.stack([x, y, site.height], axis=-1)).reshape(-1, 3, 3)
        return Mesh(triangles, paint.take(cover.ravel().repeat(2), axis=0))

    def _relief(self, soft: np.ndarray) -> np.ndarray:
        site, rng = self.site, self.site.rng
        steepness = pick(rng, (0.006, 0.02, 0.06), (3, 4, 3))
        wavenumber, phase = rng.uniform(0.015, 0.09), rng.uniform(0, 6.3)
        profile = rng.normal(0, steepness) / wavenumber * np.sin(wavenumber * site.s + phase)
        half_width = self.roads[0].edge(1)
        camber = -rng.uniform(0, 0.035) * np.clip(self.off_road + half_width, 0, half_width) ** 2 / half_width
        beyond = np.maximum(self.off_road - self.frontage - rng.uniform(0, 1.5), 0)
        # Banks fade out towards paving, which stays level.
        from_paving = cv2.distanceTransform(soft.astype(np.uint8), cv2.DIST_L2, 3) * CELL
        bank = self.style.relief * rng.uniform(0.2, 1.6) * (site.noise(45.0) + 0.3) + 0.1 * site.noise(9.0)
        bank *= 1 - np.exp(-np.minimum(beyond, from_paving) / rng.uniform(2, 7))
        drainage = rng.uniform(0, 0.035) * np.clip(self.off_road, 0, rng.uniform(2, 9))
        ditch = rng.uniform(0.2, 0.7) * (rng.random() < 0.25 * self.style.relief)
        hollow = soft * ditch * np.exp(-((beyond - 2) ** 2))
        sideways = rng.normal(0, steepness / 2) * site.t + beyond * rng.normal(0.005, 0.015)
        return (
            profile[:, None]
            + sideways
            + camber
            + drainage
            + bank
            - hollow
            + (0.03 + 3 * steepness) * site.noise(30.0)
        )

    def _plan_roads(self) -> list[Road]:
        rng, style, end = self.site.rng, self.style, float(self.site.s[-1])

        def shoulders() -> tuple[float, float]:
            right, left = (2.1 if rng.random() < style.parking_share else rng.uniform(0, 0.7) for _ in "rl")
            return right, left

        lanes = pick(rng, style.lanes)
        median = rng.uniform(1.3, 5) if lanes % 2 == 0 and rng.random() < 0.2 * lanes - 0.25 else 0.0
        width = rng.uniform(2.6, 3.6) if lanes > 1 else rng.uniform(3.2, 4.6)
        roads = [Road(Spot(-MARGIN, 0), end + MARGIN, lanes, width, shoulders(), median)]
        s = -MARGIN + rng.uniform(0, 1.3) * style.block_length
        while s < end:
            yaw = np.pi / 2 + (rng.uniform(-0.9, 0.9) if rng.random() < 0.45 else 0)
            for turn in pick(rng, ((0,), (np.pi,), (0, np.pi))):
                roads.append(
                    Road(
                        Spot(s, 0, yaw + turn),
                        80,
                        pick(rng, (2, 2, 2, 3, 4)),
                        rng.uniform(2.4, 3.4),
                        shoulders(),
                    )
                )
            s += rng.uniform(0.5, 1.5) * style.block_length
        return roads

    def _distance_from_roads(self) -> np.ndarray:
        """Metres from the nearest kerb, negative on the road, with rounded corners at junctions."""
        site, main = self.site, self.roads[0]
        distance = np.tile(np.maximum(site.t - main.edge(1), -site.t - main.edge(-1)), (len(site.s), 1))
        for road in self.roads[1:]:
            rows = slice(*np.searchsorted(site.s, (road.start.s - 70, road.start.s + 70)))
            s, cos, sin = site.s[rows, None] - road.start.s, np.cos(road.start.yaw), np.sin(road.start.yaw)
            along, across = (
                (cos * s + sin * site.t).astype(np.float32),
                (cos * site.t - sin * s).astype(np.float32),
            )
            own = np.maximum(np.maximum(across - road.edge(1), -across - road.edge(-1)), -along)
            rounding = site.rng.uniform(2, 13)
            blend = np.maximum(rounding - np.abs(own - distance[rows]), 0) ** 2 / (4 * rounding)
            distance[rows] = np.minimum(own, distance[rows]) - blend * np.clip(along / main.edge(1), 0, 1)
        return distance.astype(np.float32)

    def _by_stretch(self, share: float, least: float, most: float) -> np.ndarray:
        """A width that changes now and then along each side, and is 0 on the other stretches."""
        site, rng = self.site, self.site.rng
        stretch = ((site.s + MARGIN + rng.uniform(0, 60)) / rng.uniform(35, 120)).astype(int)
        shape = (stretch[-1] + 1, 2)
        widths = rng.uniform(least, most, shape) * (rng.random(shape) < share)
        return widths.astype(np.float32)[stretch][:, (site.t > 0).astype(int)]
