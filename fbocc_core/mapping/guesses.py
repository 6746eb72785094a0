"""What the network's voxels say about each costmap cell."""

from typing import NamedTuple

import cv2
import numpy as np

from fbocc_core.classes import FIRST_GROUND, FREE, LAST_GROUND, STATE_FREE, STATE_OCCUPIED
from fbocc_core.kernel import kernel
from fbocc_core.mapping.window import Window
from fbocc_core.result import Voxels


class Guesses(NamedTuple):
    """Arrays are uint8 [y, x]."""

    ground: np.ndarray  # the ground's class, or 0
    percent: np.ndarray  # the chance of an obstacle that no lidar has hit, or 0
    open: np.ndarray  # 1 where there is ground, with space right above it that is vouched for


def read_guesses(voxels: Voxels, window: Window, clearance: float, lidar_live: bool) -> Guesses:
    grid, size = voxels.grid, voxels.grid.voxel_size
    level = int(np.clip(-grid.origin[2] / size, 0, grid.shape[2] - 1))
    arrays = voxels.semantics, voxels.state, voxels.probability
    columns = _columns(*arrays, level, max(1, round(clearance / size)), lidar_live)
    # An image's first coordinate is the array's second, which is the grid's y.
    first, *others = window.cells(
        (np.array([[0.5, 0.5, 0], [0.5, 1.5, 0], [1.5, 0.5, 0]]) * size + grid.origin) * (1, 1, 0)
    )
    cell_from_column = np.column_stack([*(others - first), first])
    return Guesses(
        *cv2.split(cv2.warpAffine(columns, cell_from_column, window.shape, flags=cv2.INTER_NEAREST))
    )


@kernel
def _columns(
    semantics: np.ndarray,
    state: np.ndarray,
    probability: np.ndarray,
    level: int,
    layers: int,
    lidar_live: bool,
) -> np.ndarray:
    nx, ny, nz = semantics.shape
    columns = np.zeros((nx, ny, 3), np.uint8)
    for i in range(nx):
        for j in range(ny):
            floor = level  # where no ground is in sight, it is taken to be level with the vehicle's
            for k in range(nz):
                if FIRST_GROUND <= semantics[i, j, k] <= LAST_GROUND:
                    floor, columns[i, j, 0] = k, semantics[i, j, k]
                elif columns[i, j, 0]:
                    columns[i, j, 2] = state[i, j, k] == STATE_FREE
                    break
            for k in range(floor + 1, min(floor + 1 + layers, nz)):
                # A live lidar's hits are judged by their exact heights instead.
                if semantics[i, j, k] != FREE and not (lidar_live and state[i, j, k] == STATE_OCCUPIED):
                    columns[i, j, 1] = max(columns[i, j, 1], int(100 * probability[i, j, k]))
    return columns
