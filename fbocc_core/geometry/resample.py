"""Reading one voxel grid at the centres of another."""

import numpy as np

from fbocc_core.geometry.grid import Grid
from fbocc_core.kernel import kernel


def index_from_metres(grid: Grid) -> np.ndarray:
    """The 4 x 4 map from a position to its fractional voxel index."""
    matrix = np.diag([1 / grid.voxel_size] * 3 + [1.0])
    matrix[:3, 3] = -np.array(grid.origin) / grid.voxel_size
    return matrix


def resample(
    values: np.ndarray, source: Grid, target: Grid, source_from_target: np.ndarray, outside: float
) -> np.ndarray:
    """Nearest neighbour, under any affine map."""
    matrix = index_from_metres(source) @ source_from_target @ np.linalg.inv(index_from_metres(target))
    result = np.full(target.shape, outside, values.dtype)
    _gather(np.ascontiguousarray(values), matrix, result)
    return result


@kernel
def _gather(values: np.ndarray, m: np.ndarray, result: np.ndarray) -> None:
    for i in range(result.shape[0]):
        for j in range(result.shape[1]):
            x0 = m[0, 0] * (i + 0.5) + m[0, 1] * (j + 0.5) + m[0, 3]
            y0 = m[1, 0] * (i + 0.5) + m[1, 1] * (j + 0.5) + m[1, 3]
            z0 = m[2, 0] * (i + 0.5) + m[2, 1] * (j + 0.5) + m[2, 3]
            for k in range(result.shape[2]):
                x, y, z = x0 + m[0, 2] * (k + 0.5), y0 + m[1, 2] * (k + 0.5), z0 + m[2, 2] * (k + 0.5)
                if 0 <= x < values.shape[0] and 0 <= y < values.shape[1] and 0 <= z < values.shape[2]:
                    result[i, j, k] = values[int(x), int(y), int(z)]
