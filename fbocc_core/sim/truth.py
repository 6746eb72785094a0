"""Exact labels, for any grid at any pose."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fbocc_core.classes import FIRST_GROUND, FREE, LAST_GROUND, Label
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import transform
from fbocc_core.geometry.resample import resample
from fbocc_core.kernel import kernel
from fbocc_core.mapping.rays import cast_rays
from fbocc_core.mapping.voxelise import paint, vote
from fbocc_core.result import Scan
from fbocc_core.sim.mesh import Finish
from fbocc_core.sim.returns import LEAF_DEPTH
from fbocc_core.sim.world import Moment, Surfaces, World

SURVEY_STEP = 7.0  # metres between the viewpoints that decide what counts as observable
SURVEY_AHEAD = 22.0


class Seen:
    """Where rays went. Just behind a surface, its own voxel counts as seen, and a free one does not."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._crossed, self._touched = (
            grid,
            np.zeros(grid.shape, np.uint8),
            np.zeros(grid.shape, np.uint8),
        )

    def add(self, origin: np.ndarray, ends: np.ndarray) -> None:
        half, rays = 0.5 * self._grid.voxel_size, ends - origin
        step = rays * (half / np.linalg.norm(rays, axis=1, keepdims=True))
        cast_rays(self._grid, origin, (ends - step).astype(np.float32), self._crossed)
        for near in (ends, ends + step, ends - (0, 0, half)):  # rays only graze the ground
            paint(self._touched, self._grid, np.eye(4), near.astype(np.float32), np.ones(len(ends), np.uint8))

    def mask(self, semantics: np.ndarray, grid: Grid, own_from_grid: np.ndarray) -> np.ndarray:
        """Once this is asked, no more rays can be added."""
        return resample(self._levels, self._grid, grid, own_from_grid, 0) > (semantics == FREE)

    @cached_property
    def _levels(self) -> np.ndarray:
        levels = 2 * self._crossed | self._touched
        del self._crossed, self._touched
        return levels


class Survey:
    """The space that a lidar could see from the route or just beyond it, and the leaves that it would hit."""

    def __init__(self, world: World, route_length: float, lidar_height: float) -> None:
        low, high = world.surfaces.points[::50].min(0), world.surfaces.points[::50].max(0)
        x, y, z = np.ceil((high - low + (0, 0, 1)) / 0.4).astype(int).tolist()
        self.seen = Seen(Grid((float(low[0]), float(low[1]), float(low[2]) - 1), 0.4, (x, y, z)))
        beams, leaves, rng = np.linspace(-1, 0.85, 64), [], np.random.default_rng(0)
        up, around = np.meshgrid(0.2 * beams + 0.25 * beams**3, np.linspace(0, 2 * np.pi, 420))
        for s in np.arange(-SURVEY_STEP, route_length + SURVEY_AHEAD, SURVEY_STEP):
            origin = transform(world.pose_along_route(s), np.array([0, 0, lidar_height]))
            rays = np.stack(
                [np.cos(up) * np.cos(around + s), np.cos(up) * np.sin(around + s), np.sin(up)], -1
            )
            rays = rays.reshape(-1, 3)
            hits = Moment(world.still, None).cast(origin, rays)
            leafy = (hits.paint[:, 1] == Finish.LEAF) & (hits.distance < 70)
            entered = leafy * LEAF_DEPTH * (rng.exponential(size=len(rays)) - 0.5)
            ends = origin + rays * (np.minimum(hits.distance, 70) + entered)[:, None]
            self.seen.add(origin, ends)
            leaves.append(ends[leafy].astype(np.float32))
        points = np.concatenate(leaves)
        self.foliage = Surfaces(points, np.full(len(points), Label.VEGETATION, np.uint8))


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
        observable = voted | self.survey.seen.mask(semantics, grid, world_from_grid)
        _lay_earth(semantics, observable)
        return semantics, observable


@kernel
def _lay_earth(semantics: np.ndarray, observable: np.ndarray) -> None:
    """The voxel under the ground is solid too, though nothing can see it."""
    for x, y in np.ndindex(semantics.shape[:2]):
        for z in range(1, semantics.shape[2]):
            if FIRST_GROUND <= semantics[x, y, z] <= LAST_GROUND:
                if semantics[x, y, z - 1] == FREE:
                    semantics[x, y, z - 1], observable[x, y, z - 1] = semantics[x, y, z], False
                break
