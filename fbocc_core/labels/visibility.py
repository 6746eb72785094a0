"""Which voxels the cameras can see."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import transform
from fbocc_core.kernel import inlined, kernel

_MOST_LINES = 400  # across or down an image
_SKIN = 1e-3  # voxels


def visible(solid: np.ndarray, grid: Grid, cameras: Sequence[tuple[np.ndarray, Lens]]) -> np.ndarray:
    """The voxels on a line of sight, up to and including the first solid one."""
    seen, voxels = np.zeros(grid.shape, bool), np.flatnonzero(solid)
    centres, places = grid.centres(voxels), np.column_stack(np.unravel_index(voxels, grid.shape))
    for ego_from_camera, lens in cameras:
        eye = (ego_from_camera[:3, 3] - grid.origin) / grid.voxel_size
        _look_along(eye, _sight_lines(lens, max(grid.shape) // 2) @ ego_from_camera[:3, :3].T, solid, seen)
        # Far ground is seen so flatly that most of it lies between two lines.
        in_view = lens.project(transform(np.linalg.inv(ego_from_camera), centres))[1]
        _look_at(eye, places[in_view], solid, seen)
    return seen


@lru_cache(maxsize=32)
def _sight_lines(lens: Lens, reach: int) -> np.ndarray:
    """Directions that are a voxel apart `reach` voxels away."""
    counts = np.clip(np.array([lens.width / lens.fx, lens.height / lens.fy]) * reach, 8, _MOST_LINES)
    rays = lens.resized(*counts.astype(int).tolist()).pixel_rays().reshape(-1, 3)
    return rays[np.isfinite(rays).all(axis=1)]


@kernel
def _look_along(eye: np.ndarray, rays: np.ndarray, solid: np.ndarray, seen: np.ndarray) -> None:
    for ray in range(len(rays)):
        _trace(eye, rays[ray, 0], rays[ray, 1], rays[ray, 2], float(sum(solid.shape)), solid, seen)


@kernel
def _look_at(eye: np.ndarray, places: np.ndarray, solid: np.ndarray, seen: np.ndarray) -> None:
    """Aim at the middle of each face that is turned to the eye."""
    aim = np.empty(3)
    for i, j, k in places:
        for axis in range(3):
            aim[0], aim[1], aim[2] = i + 0.5 - eye[0], j + 0.5 - eye[1], k + 0.5 - eye[2]
            if abs(aim[axis]) > 0.5 and not seen[i, j, k]:
                back = -1 if aim[axis] > 0 else 1
                a, b, c = i + back * (axis == 0), j + back * (axis == 1), k + back * (axis == 2)
                if not (_inside(a, b, c, solid.shape) and solid[a, b, c]):
                    aim[axis] += back * (0.5 - _SKIN)
                    _trace(eye, aim[0], aim[1], aim[2], 1.0, solid, seen)


@inlined
def _inside(i: int, j: int, k: int, shape: tuple) -> bool:
    return (0 <= i < shape[0]) and (0 <= j < shape[1]) and (0 <= k < shape[2])


@inlined
def _crossings(start: float, delta: float) -> tuple[int, int, float, float]:
    """Along one axis: the first voxel, the step, when the ray first crosses a border, and how often."""
    cell = int(np.floor(start))
    if delta == 0:
        return cell, 0, np.inf, np.inf
    return cell, 1 if delta > 0 else -1, (cell + (delta > 0) - start) / delta, 1 / abs(delta)


@inlined
def _trace(
    eye: np.ndarray, dx: float, dy: float, dz: float, end: float, solid: np.ndarray, seen: np.ndarray
) -> None:
    """Voxel by voxel. The eye may be outside the grid, as on a mast."""
    i, di, tx, ux = _crossings(eye[0], dx)
    j, dj, ty, uy = _crossings(eye[1], dy)
    k, dk, tz, uz = _crossings(eye[2], dz)
    entered = False
    while True:
        if _inside(i, j, k, solid.shape):
            seen[i, j, k] = True
            if solid[i, j, k] and entered:  # the eye's own voxel hides nothing
                return
            entered = True
        elif entered:
            return
        if min(tx, ty, tz) > end:
            return
        if tx <= ty and tx <= tz:
            i, tx = i + di, tx + ux
        elif ty <= tz:
            j, ty = j + dj, ty + uy
        else:
            k, tz = k + dk, tz + uz
