"""Writing labelled points into a grid."""

import numpy as np

from fbocc_core.classes import UNLABELLED
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.resample import index_from_metres
from fbocc_core.kernel import apply, kernel
from fbocc_core.result import Scan


def paint(
    volume: np.ndarray, grid: Grid, grid_from_points: np.ndarray, points: np.ndarray, labels: np.ndarray
) -> None:
    """The last point in a voxel gives its label."""
    _paint(
        volume.reshape(-1), _locate(points, index_from_metres(grid) @ grid_from_points, grid.shape), labels
    )


def vote(volume: np.ndarray, grid: Grid, grid_from_ego: np.ndarray, scans: tuple[Scan, ...]) -> np.ndarray:
    """Voxels with labelled returns take the majority's label. Returns the mask of those voxels."""
    votes = np.zeros(grid.voxel_count, np.int32)
    for scan in scans:
        if scan.labels is not None:
            voxels = _locate(scan.points, index_from_metres(grid) @ grid_from_ego, grid.shape)
            _vote(volume.reshape(-1), votes, voxels, scan.labels)
    return votes.reshape(grid.shape) > 0


@kernel
def _locate(points: np.ndarray, index_from_points: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    """Flat indices, -1 outside."""
    voxels, (nx, ny, nz), flat = np.empty(len(points), np.int32), shape, points.ravel()
    for i in range(len(points)):
        x, y, z = apply(index_from_points, flat[3 * i], flat[3 * i + 1], flat[3 * i + 2])
        inside = (x >= 0) & (x < nx) & (y >= 0) & (y < ny) & (z >= 0) & (z < nz)
        voxels[i] = (int(x) * ny + int(y)) * nz + int(z) if inside else -1
    return voxels


@kernel
def _paint(volume: np.ndarray, voxels: np.ndarray, labels: np.ndarray) -> None:
    for i in range(len(voxels)):
        if voxels[i] >= 0:
            volume[voxels[i]] = labels[i]


@kernel
def _vote(leader: np.ndarray, votes: np.ndarray, voxels: np.ndarray, labels: np.ndarray) -> None:
    """Boyer and Moore's majority vote. `votes` is 1 more than the leader's margin."""
    for i in range(len(voxels)):
        voxel = voxels[i]
        if voxel >= 0 and labels[i] != UNLABELLED:
            if votes[voxel] <= 1:
                leader[voxel], votes[voxel] = labels[i], 1
            votes[voxel] += 1 if leader[voxel] == labels[i] else -1
