"""One random world: what rays hit in it, and where its surfaces are."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from fbocc_core.classes import MOVABLE_CLASSES, Label
from fbocc_core.frame import Box
from fbocc_core.geometry.poses import from_euler
from fbocc_core.kernel import kernel
from fbocc_core.sim.ground import Ground
from fbocc_core.sim.lots import build_lots
from fbocc_core.sim.mesh import Finish, Mesh, Rng, join, moved, pick
from fbocc_core.sim.site import Site, Spot, Thing
from fbocc_core.sim.street import furnish
from fbocc_core.sim.styles import Style

SAMPLE_SPACING = 0.19  # metres; under half a default voxel
NO_HIT = 1e4  # the distance of a ray that hits nothing


class Hits(NamedTuple):
    distance: np.ndarray  # (n,)
    normal: np.ndarray  # (n, 3), not of unit length
    paint: np.ndarray  # (n, 5), as in Mesh


class Surfaces(NamedTuple):
    """Points that cover surfaces densely. In a voxel, a later point's label wins."""

    points: np.ndarray
    labels: np.ndarray


class Caster:
    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self._scene = mesh, EmbreeScene()
        TriangleMesh(self._scene, mesh.triangles)

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        found = self._scene.run(origins, directions, output=1)
        distance = np.where(found["primID"] < 0, np.float32(NO_HIT), found["tfar"])
        return Hits(distance, found["Ng"], self.mesh.paint.take(found["primID"], axis=0))


@dataclass(frozen=True)
class Moment:
    """The world at one time."""

    still: Caster
    moving: Caster | None

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        directions = np.ascontiguousarray(directions, np.float32)
        origins = np.ascontiguousarray(np.broadcast_to(origins, directions.shape), np.float32)
        hits = self.still.cast(origins, directions)
        if self.moving:
            others = self.moving.cast(origins, directions)
            nearer = np.flatnonzero(others.distance < hits.distance)
            for ours, theirs in zip(hits, others, strict=True):
                ours[nearer] = theirs[nearer]
        return hits


class World:
    def __init__(self, rng: Rng, style: Style, speed: float, duration: float) -> None:
        self._site, self._speed = Site(rng, speed * duration), speed
        ground = Ground(self._site, style)
        self._lane = pick(rng, ground.roads[0].lane_offsets())
        self._sway = rng.uniform(0, 2 * np.pi, 3)
        # No ego frame sits exactly level on the road: load and calibration see to that.
        self._lean, self._lift = rng.normal(0, 0.012, 2), rng.normal(0, 0.05)
        build_lots(ground)
        ground.pave_roads()
        furnish(ground, self._lane, speed, duration)
        floor = ground.shape()
        # Sorted so that in a shared voxel the rarer, smaller thing gives the label.
        standing = [self._placed(thing, 0) for thing in self._site.things if not thing.speed]
        things = join(sorted(standing, key=lambda mesh: -int(mesh.paint[0, 0])))
        self.still = Caster(join([floor, things]))
        # Foliage has no surface of its own. The survey finds out where it stops rays.
        above = sample_surfaces(Mesh(*(part[things.paint[:, 1] != Finish.LEAF] for part in things)))
        self.surfaces = Surfaces(
            np.concatenate([floor.triangles[::2, 0], above.points]),
            np.concatenate([floor.paint[::2, 0], above.labels]),
        )
        self._tracked = [
            (thing, thing.mesh.triangles.min((0, 1)), thing.mesh.triangles.max((0, 1)))
            for thing in self._site.things
            if thing.mesh.paint[0, 0] in MOVABLE_CLASSES
        ]

    def world_from_ego(self, time: float) -> np.ndarray:
        return self.pose_along_route(self._speed * time)

    def pose_along_route(self, s: float) -> np.ndarray:
        sway = np.sin(self._sway + s * np.array([0.05, 0.9, 0.7]))
        spot = Spot(s, self._lane + 0.2 * sway[0])
        (x, y, _), yaw = self._site.in_world(spot)
        wheels = [self._site.height_at(spot.shifted(dx, dy)) for dx in (-1.4, 1.4) for dy in (-0.7, 0.7)]
        roll = (wheels[1] + wheels[3] - wheels[0] - wheels[2]) / 2.8 + self._lean[0] + 0.003 * sway[1]
        pitch = (wheels[0] + wheels[1] - wheels[2] - wheels[3]) / 5.6 + self._lean[1] + 0.004 * sway[2]
        return from_euler((x, y, sum(wheels) / 4 + self._lift), roll, pitch, yaw)

    def at(self, time: float) -> Moment:
        near = [
            self._placed(thing, time)
            for thing in self._site.things
            if thing.speed and self._near(thing, time)
        ]
        return Moment(self.still, Caster(join(near)) if near else None)

    def boxes(self, time: float) -> tuple[Box, ...]:
        ego_from_world, boxes = np.linalg.inv(self.world_from_ego(time)), []
        for track, (thing, low, high) in enumerate(self._tracked):
            if self._near(thing, time):
                position, yaw = self._site.in_world(self._spot(thing, time))
                pose = np.eye(4)
                pose[:2, :2] = [[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]]
                pose[:3, 3] = pose[:3, :3] @ (low + high) / 2 + position
                label, size = int(thing.mesh.paint[0, 0]), tuple((high - low).tolist())
                boxes.append(Box(str(track), label, ego_from_world @ pose, size))
        return tuple(boxes)

    def _near(self, thing: Thing, time: float) -> bool:
        return abs(self._spot(thing, time).s - self._speed * time) < 52

    def _spot(self, thing: Thing, time: float) -> Spot:
        return replace(thing.spot, s=thing.spot.s + thing.speed * time) if thing.speed else thing.spot

    def _placed(self, thing: Thing, time: float) -> Mesh:
        spot, mesh = self._spot(thing, time), thing.mesh
        if mesh.paint[0, 0] == Label.CAR:  # it leans with the ground
            ahead, left, behind, right = (
                self._site.height_at(spot.shifted(*step))
                for step in ((1.3, 0), (0, 0.7), (-1.3, 0), (0, -0.7))
            )
            shear = np.eye(3, dtype=np.float32)
            shear[:2, 2] = np.clip(((ahead - behind) / 2.6, (left - right) / 1.4), -0.2, 0.2)
            mesh = Mesh(mesh.triangles @ shear, mesh.paint)
        return moved(mesh, *self._site.in_world(spot))


def sample_surfaces(mesh: Mesh) -> Surfaces:
    points, owners = _lattice(mesh.triangles)
    return Surfaces(points, mesh.paint[:, 0].take(owners))


@kernel
def _lattice(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points on every triangle, and the triangle of each."""
    steps = np.ones((len(triangles), 2), np.int64)
    for i, corners in enumerate(triangles):
        for edge in range(2):
            square = 0.0
            for axis in range(3):
                square += (corners[edge + 1, axis] - corners[0, axis]) ** 2
            steps[i, edge] = int(np.sqrt(square) / SAMPLE_SPACING) + 1
    room = (steps[:, 0] * steps[:, 1]).sum()
    points, owners, count = np.empty((room, 3), np.float32), np.empty(room, np.int32), 0
    for i, corners in enumerate(triangles):
        inset = 1 / 3 if steps[i, 0] * steps[i, 1] == 1 else 0.5
        for a in range(steps[i, 0]):
            for b in range(steps[i, 1]):
                u, v = (a + inset) / steps[i, 0], (b + inset) / steps[i, 1]
                if u + v > 1.0001:
                    break
                for axis in range(3):
                    points[count, axis] = (
                        (1 - u - v) * corners[0, axis] + u * corners[1, axis] + v * corners[2, axis]
                    )
                owners[count] = i
                count += 1
    return points[:count], owners[:count]
