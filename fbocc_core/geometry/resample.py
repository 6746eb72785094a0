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
    table = np.append(values, values.dtype.type(outside))
    return _gather(table, values.shape, matrix, target.shape).reshape(target.shape)


@kernel
def _gather(values: np.ndarray, sizes: tuple, matrix: np.ndarray, shape: tuple) -> np.ndarray:
    """Slice by slice, in loops that compile to vector instructions. The last value is the outside."""
    count, (nx, ny, nz) = shape[1] * shape[2], np.array(sizes, np.float32)
    result, places = np.empty(shape[0] * count, values.dtype), np.empty(count, np.uint32)
    across, layers, beyond = np.int32(sizes[1]), np.int32(sizes[2]), np.uint32(len(values) - 1)
    j, k = np.divmod(np.arange(count), shape[2])
    offsets, zero = (
        (matrix[:3, 1:2] * (j + 0.5) + matrix[:3, 2:3] * (k + 0.5)).astype(np.float32),
        np.float32(0),
    )
    for i in range(shape[0]):
        (x0, y0, z0), out = (
            (matrix[:3, 0] * (i + 0.5) + matrix[:3, 3]).astype(np.float32),
            result[i * count :],
        )
        for v in range(count):
            x, y, z = x0 + offsets[0, v], y0 + offsets[1, v], z0 + offsets[2, v]
            inside = (x >= zero) & (x < nx) & (y >= zero) & (y < ny) & (z >= zero) & (z < nz)
            place = np.uint32((np.int32(x) * across + np.int32(y)) * layers + np.int32(z))
            places[v] = place if inside else beyond
        for v in range(count):
            out[v] = values[places[v]]
    return result
