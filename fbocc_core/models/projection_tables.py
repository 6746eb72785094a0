"""Which image feature meets which cell. Cells are the coarse voxels that cameras are projected into."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.lens import Lens
from fbocc_core.kernel import kernel
from fbocc_core.models.architecture import FARTHEST, Architecture
from fbocc_core.models.observation import Photo

RAY_FEATURES = 6


class Tables(NamedTuple):
    rays: np.ndarray  # (cameras, h, w, RAY_FEATURES)
    lift_entries: np.ndarray  # flat (camera, row, column, bin), grouped by cell
    lift_counts: np.ndarray  # (cells,)
    query_cameras: np.ndarray  # (q,), grouped by cell
    query_places: np.ndarray  # (q, 3): feature row, feature column, depth bin
    query_counts: np.ndarray  # (cells,)


def projection_tables(
    photos: tuple[Photo, ...], grid: Grid, architecture: Architecture, backward_cameras: tuple[str, ...] = ()
) -> Tables:
    """The lenses' rays are cached. The rest follows each camera's own pose, which differs in every frame."""
    width, height = architecture.feature_size
    shape = (grid.shape[0] // 2, grid.shape[1] // 2, architecture.camera_layers)
    rays = np.zeros((len(photos), height, width, RAY_FEATURES), np.float32)
    origins = np.array([photo.ego_from_camera[:3, 3] for photo in photos]).reshape(-1, 3)
    cells, cameras, places = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], [np.zeros((0, 3), np.float32)]
    for number, photo in enumerate(photos):
        lens = photo.lens.resized(width, height)
        rays[number] = _describe_rays(lens, photo.ego_from_camera)
        if not backward_cameras or photo.name in backward_cameras:
            seen, pixels, distance = lens.sight(
                _cell_centres(grid, shape), np.linalg.inv(photo.ego_from_camera)
            )
            cells.append(seen)
            cameras.append(np.full(len(seen), number))
            places.append(np.column_stack([pixels[:, 1], pixels[:, 0], architecture.bin_of(distance)]))
    count = int(np.prod(shape))
    lifted = _lift(
        rays, origins, architecture.bin_distances(), np.array(grid.origin), grid.extent / shape, shape
    )
    order, query_counts = group_by_cell(np.concatenate(cells), count)
    return Tables(
        rays,
        *group_by_cell(lifted, count),
        np.concatenate(cameras).take(order),
        np.concatenate(places).take(order, axis=0),
        query_counts,
    )


@lru_cache(maxsize=8)
def _cell_centres(grid: Grid, shape: tuple[int, int, int]) -> np.ndarray:
    index = np.indices(shape).reshape(3, -1).T
    return np.ascontiguousarray((index + 0.5) * grid.extent / shape + grid.origin, np.float32)


@lru_cache(maxsize=64)
def _lens_rays(lens: Lens) -> np.ndarray:
    return np.nan_to_num(lens.pixel_rays()).astype(np.float32)


def _describe_rays(lens: Lens, ego_from_camera: np.ndarray) -> np.ndarray:
    """All that the network learns of a camera: so none of its weights belongs to a particular one."""
    features = np.empty((lens.height, lens.width, RAY_FEATURES), np.float32)
    features[..., :3] = _lens_rays(lens) @ ego_from_camera[:3, :3].T
    height = max(ego_from_camera[2, 3], 0.1)
    to_ground = height / np.maximum(-features[..., 2], height / FARTHEST)
    features[..., 3], features[..., 4], features[..., 5] = (
        height - 1.5,
        np.log(lens.fy / 16),
        np.log(to_ground / 15),
    )
    return features


@kernel
def _lift(
    rays: np.ndarray,
    origins: np.ndarray,
    distances: np.ndarray,
    corner: np.ndarray,
    size: np.ndarray,
    shape: tuple[int, int, int],
) -> np.ndarray:
    """The cell of every depth bin of every feature pixel, or -1."""
    flat, per_camera = rays.reshape(-1, RAY_FEATURES), rays.shape[1] * rays.shape[2]
    cells = np.full((len(flat), len(distances)), -1)
    for pixel in range(len(flat)):
        x0, y0, z0 = (origins[pixel // per_camera] - corner) / size
        dx, dy, dz = flat[pixel, 0] / size[0], flat[pixel, 1] / size[1], flat[pixel, 2] / size[2]
        if dx or dy or dz:
            for step, distance in enumerate(distances):
                x, y, z = x0 + distance * dx, y0 + distance * dy, z0 + distance * dz
                if 0 <= x < shape[0] and 0 <= y < shape[1] and 0 <= z < shape[2]:
                    cells[pixel, step] = (int(x) * shape[1] + int(y)) * shape[2] + int(z)
    return cells.reshape(-1)


@kernel
def group_by_cell(cells: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the entries in the order of their cells, and how many each cell has."""
    counts = np.zeros(count, np.int64)
    for cell in cells:
        if cell >= 0:
            counts[cell] += 1
    order, next_place = np.empty(counts.sum(), np.int64), np.cumsum(counts) - counts
    for entry, cell in enumerate(cells):
        if cell >= 0:
            order[next_place[cell]] = entry
            next_place[cell] += 1
    return order, counts
