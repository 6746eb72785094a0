"""Exact labels, for any grid at any pose."""

from dataclasses import dataclass

import numpy as np

from fbocc_core.classes import FREE, Label
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import transform
from fbocc_core.geometry.resample import resample
from fbocc_core.mapping.rays import cast_rays
from fbocc_core.mapping.voxelise import paint, vote
from fbocc_core.result import Scan
from fbocc_core.sim.mesh import Finish
from fbocc_core.sim.world import Moment, Surfaces, World

SURVEY_STEP = 7.0  # metres between the viewpoints that decide what counts as observable
SURVEY_AHEAD = 22.0


class Survey:
    """The space that a lidar could see from the route or just beyond it, and the leaves that it would hit."""

    def __init__(self, world: World, route_length: float, lidar_height: float) -> None:
        low, high = world.surfaces.points[::50].min(0), world.surfaces.points[::50].max(0)
        x, y, z = np.ceil((high - low + (0, 0, 1)) / 0.4).astype(int).tolist()
        self.grid = Grid((float(low[0]), float(low[1]), float(low[2]) - 1), 0.4, (x, y, z))
        self.seen = np.zeros(self.grid.shape, np.uint8)
        beams, leaves = np.linspace(-1, 0.85, 64), []
        up, around = np.meshgrid(0.2 * beams + 0.25 * beams**3, np.linspace(0, 2 * np.pi, 420))
        for s in np.arange(-SURVEY_STEP, route_length + SURVEY_AHEAD, SURVEY_STEP):
            origin = transform(world.pose_along_route(s), np.array([0, 0, lidar_height]))
            rays = np.stack(
                [np.cos(up) * np.cos(around + s), np.cos(up) * np.sin(around + s), np.sin(up)], -1
            )
            rays = rays.reshape(-1, 3)
            hits = Moment(world.still, None).cast(origin, rays)
            ends = origin + rays * np.minimum(hits.distance, 70)[:, None]
            mark_seen(self.grid, origin, ends, self.seen)
            leaves.append(ends[(hits.paint[:, 1] == Finish.LEAF) & (hits.distance < 70)].astype(np.float32))
        points = np.concatenate(leaves)
        self.foliage = Surfaces(points, np.full(len(points), Label.VEGETATION, np.uint8))


def mark_seen(grid: Grid, origin: np.ndarray, ends: np.ndarray, seen: np.ndarray) -> None:
    """Mark what rays cross, and half a voxel beyond, which holds the surface that stopped them."""
    rays = ends - origin
    rays *= 1 + 0.5 * grid.voxel_size / np.linalg.norm(rays, axis=1, keepdims=True)
    cast_rays(grid, origin, (origin + rays).astype(np.float32), seen)
    below = (ends - (0, 0, 0.5 * grid.voxel_size)).astype(np.float32)  # rays only graze the ground
    paint(seen, grid, np.eye(4), below, np.ones(len(ends), np.uint8))


@dataclass(frozen=True, eq=False)
class Truth:
    """One frame's labels."""

    world_from_ego: np.ndarray
    surfaces: tuple[Surfaces, ...]  # in the world frame
    survey: Survey
    scans: tuple[Scan, ...]

    def voxelise(self, grid: Grid, ego_from_grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Semantics, and the mask of observable voxels. A voxel with returns takes their commonest label."""
        world_from_grid = self.world_from_ego @ ego_from_grid
        semantics = np.full(grid.shape, FREE, np.uint8)
        for points, labels in self.surfaces:
            paint(semantics, grid, np.linalg.inv(world_from_grid), points, labels)
        voted = vote(semantics, grid, np.linalg.inv(ego_from_grid), self.scans)
        return semantics, voted | (resample(self.survey.seen, self.survey.grid, grid, world_from_grid, 0) > 0)
