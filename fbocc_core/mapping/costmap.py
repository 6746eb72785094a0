"""Passable, blocked or unknown, and at what cost, for each cell around the vehicle."""

from typing import NamedTuple

import cv2
import numpy as np

from fbocc_core.classes import GROUND_CLASSES, NAMES
from fbocc_core.config import Config
from fbocc_core.errors import InputError
from fbocc_core.kernel import kernel
from fbocc_core.mapping.anchors import Limits
from fbocc_core.mapping.guesses import Guesses, read_guesses
from fbocc_core.mapping.inflation import HIGHEST_PASSABLE, INSCRIBED, LETHAL, PASSABLE, UNKNOWN, inflate
from fbocc_core.mapping.obstacles import Obstacles
from fbocc_core.mapping.profile import BLIND, DROP, GROUND, NEAR, PIT, STEEP, TOUCHED
from fbocc_core.mapping.scrolling import scrolled
from fbocc_core.mapping.sight import View
from fbocc_core.mapping.terrain import survey
from fbocc_core.mapping.watch import Status
from fbocc_core.mapping.window import Window
from fbocc_core.result import Costmap, Scan, Voxels

MAX_SIDE = 4000
_NEVER, _REFUSED = np.inf, -1.0  # ages of cells never seen, and of those last seen to be a drop or too steep
_HOLE = -2.0  # the age of a pit's cell, which later beams may pass over: only a return from it will do
_CAMERA_BLIND_RADIUS = 6.0  # metres; about where a car's level cameras first see the road


class Sighting(NamedTuple):
    window: Window
    seconds: float  # since the last one
    seen: np.ndarray  # what the scans show of each cell
    blocked: np.ndarray


def costmap_side(config: Config) -> int:
    side = 2 * max(1, round(config.grid.range / config.costmap.resolution))
    if side > MAX_SIDE:
        raise InputError(
            f"The costmap would be {side:,} cells across, over the limit of {MAX_SIDE:,}: "
            "lower grid.range or raise costmap.resolution."
        )
    return side


class CostLayer:
    def __init__(self, config: Config) -> None:
        self.config = config  # may be replaced between frames by one with the same range and resolution
        self._side = costmap_side(config)
        self._obstacles = Obstacles()
        self._ages = np.full((self._side, self._side), _NEVER, np.float32)  # seconds since ground was seen
        self._corner = np.zeros(2, np.int64)
        self._starting = True
        self._stamp_ns: int | None = None

    def inherit(self, earlier: "CostLayer") -> None:
        """Take over the obstacles that a new map could not find again, as they stood around the vehicle."""
        self._obstacles = Obstacles(earlier._obstacles.unseen())

    def look(
        self, scans: tuple[Scan, ...], views: tuple[View, ...], status: Status, levelled: np.ndarray
    ) -> Sighting:
        """The lidars' part, which need not wait for the network."""
        vehicle, before, self._stamp_ns = self.config.vehicle, self._stamp_ns, status.stamp_ns
        seconds = 0.0 if before is None else (status.stamp_ns - before) / 1e9
        window = Window.around(status.world_from_ego, self._side, self.config.costmap.resolution)
        limits = Limits(vehicle.step, vehicle.max_slope, vehicle.height, vehicle.width, window.cell)
        seen = np.zeros(window.shape, np.uint8)
        surveys = [survey(scan, view, window, limits) for scan, view in zip(scans, views, strict=True)]
        for found in surveys:
            np.maximum(seen, found.seen, out=seen)
        blocked = self._obstacles.update(surveys, views, window, levelled, limits, vehicle, seconds)
        return Sighting(window, seconds, seen, blocked)

    def update(self, sighting: Sighting, guessed: Voxels | None, status: Status) -> Costmap:
        """`guessed` holds the merged voxels where a network ran."""
        (window, seconds, seen, blocked), height = sighting, self.config.vehicle.height
        guesses = read_guesses(guessed, window, height, status.lidar_live) if guessed else None
        if not status.may_clear:
            seen[seen != STEEP] = 0
        if guesses and status.cameras_clear:
            seen[guesses.open > 0] = GROUND
            np.maximum(seen, _camera_blind_zone(window), out=seen)
        passable = self._remember(seen, window, status, seconds)
        return self._price(passable, blocked | (seen == STEEP), guesses, window, status)

    def _remember(self, seen: np.ndarray, window: Window, status: Status, seconds: float) -> np.ndarray:
        """The cells whose ground was seen recently enough."""
        ages = scrolled(self._ages, (window.corner - self._corner)[::-1], _NEVER)
        self._ages, self._corner = ages, window.corner
        looking = status.delivered or status.cameras_clear
        if looking:  # the vehicle stands on ground
            vehicle = self.config.vehicle
            ends, side = (vehicle.front, -vehicle.rear), vehicle.width / 2
            corners = np.array(
                [(ends[0], side, 0), (ends[0], -side, 0), (ends[1], -side, 0), (ends[1], side, 0)]
            )
            body = np.zeros(window.shape, np.uint8)
            cv2.fillConvexPoly(body, np.round(window.cells(corners)).astype(np.int32), 1)
            ages[(body > 0) & (ages >= 0)] = 0
        elif not status.may_clear:
            self._starting = True
            ages[ages >= 0] = _NEVER
        passable = _age(ages, seen, self._starting, seconds, status.memory)
        self._starting &= not looking
        return passable

    def _price(
        self,
        passable: np.ndarray,
        blocked: np.ndarray,
        guesses: Guesses | None,
        window: Window,
        status: Status,
    ) -> Costmap:
        ground_cost = np.zeros(window.shape, np.uint8)
        if guesses:
            by_class = np.zeros(256, np.uint8)
            for label in GROUND_CLASSES:
                by_class[label] = getattr(self.config.costmap, f"{NAMES[label]}_cost")
            by_class[by_class == INSCRIBED] = HIGHEST_PASSABLE
            cv2.LUT(guesses.ground, by_class, dst=ground_cost)
            blocked = blocked | (ground_cost == LETHAL) & passable
            if not status.lidar_live:
                blocked |= guesses.percent > 0
        around = inflate(blocked, guesses.percent if guesses else None, status.speed, self.config)
        x, y = window.corner * window.cell
        return Costmap((float(x), float(y)), window.cell, *_publish(passable, around, ground_cost))


def _camera_blind_zone(window: Window) -> np.ndarray:
    (x, y), radius = window.cells(np.zeros((1, 3)))[0], round(_CAMERA_BLIND_RADIUS / window.cell)
    return cv2.circle(np.zeros(window.shape, np.uint8), (round(x), round(y)), radius, BLIND, cv2.FILLED)


@kernel
def _age(ages: np.ndarray, seen: np.ndarray, starting: bool, seconds: float, memory: float) -> np.ndarray:
    passable = np.empty(ages.shape, np.bool_)
    for y in range(len(ages)):
        for x in range(len(ages)):
            age, verdict = ages[y, x], seen[y, x]
            if verdict == PIT or (age == _HOLE and verdict != TOUCHED):
                age = _HOLE
            elif verdict in (GROUND, TOUCHED) or (starting and verdict == BLIND and age != _REFUSED):
                age = 0.0
            elif verdict in (DROP, STEEP):
                age = _REFUSED
            elif age != _REFUSED and verdict not in (NEAR, BLIND):
                age = age + seconds if age + seconds < memory else _NEVER
            ages[y, x], passable[y, x] = age, 0 <= age < _NEVER
    return passable


@kernel
def _publish(
    passable: np.ndarray, around: np.ndarray, ground_cost: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    traversability, cost = np.empty(passable.shape, np.int8), np.empty(passable.shape, np.int8)
    for y in range(len(cost)):
        for x in range(len(cost)):
            known, inflated = passable[y, x], around[y, x]
            traversability[y, x] = LETHAL if inflated == LETHAL else PASSABLE if known else UNKNOWN
            # As in Nav2, unknown gives way only to a cost that forbids the cell.
            cost[y, x] = (
                inflated if inflated >= INSCRIBED else max(inflated, ground_cost[y, x]) if known else UNKNOWN
            )
    return traversability, cost
