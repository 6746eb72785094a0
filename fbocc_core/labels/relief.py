"""What stands up from the ground in one sweep, on a coarse map around the vehicle."""

from typing import NamedTuple

import cv2
import numpy as np

from fbocc_core.geometry.grid import Grid
from fbocc_core.kernel import inlined, kernel

SIDE, LAYERS = 480, 16  # cells, and the bits of a uint16
_KERB = 0.3  # metres; anything lower is ground
_CLIMB = 0.6  # metres that the ground may rise within 12 cells


class Relief(NamedTuple):
    scale: float  # cells per metre. A layer is two cells high
    heights: np.ndarray  # float16 (n,): each return's above the ground
    near: np.ndarray  # uint16 (SIDE, SIDE): a bit for each layer in or beside which something stands

    @property
    def raised(self) -> np.ndarray:
        return self.heights > _KERB

    def cells(self, points: np.ndarray) -> np.ndarray:
        """Row, column and layer (3, n). Points off the map are on its rim."""
        return _cells(points, self.scale)

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Whether something stands within a cell or so of each point, which forgives small errors of pose."""
        return _holds(points, self.scale, self.near)


def relief_of(points: np.ndarray, grid: Grid) -> Relief:
    scale = min(4.0, SIDE / (1.5 * float(grid.extent[0])))  # cells of 0.25 m, up to a range of 40 m
    row, column, layer = _cells(points, scale)
    lowest = np.full((SIDE // 2, SIDE // 2), 1e3, np.float32)
    np.minimum.at(lowest, (row // 2, column // 2), points[:, 2])
    # The second is for roofs, and for things whose feet are hidden.
    ground = np.minimum(cv2.erode(lowest, np.ones((3, 3))), cv2.erode(lowest, np.ones((13, 13))) + _CLIMB)
    heights = (points[:, 2] - ground[row // 2, column // 2]).astype(np.float16)
    relief = Relief(scale, heights, np.zeros((SIDE, SIDE), np.uint16))
    _mark(row[relief.raised], column[relief.raised], layer[relief.raised], relief.near)
    return relief


@inlined
def _cell(points: np.ndarray, i: int, scale: float) -> tuple[int, int, int]:
    return (
        min(max(int(points[i, 0] * scale + SIDE / 2), 2), SIDE - 3),
        min(max(int(points[i, 1] * scale + SIDE / 2), 2), SIDE - 3),
        min(max(int(points[i, 2] * scale / 2 + 5), 0), LAYERS - 1),
    )


@kernel
def _cells(points: np.ndarray, scale: float) -> np.ndarray:
    cells = np.empty((3, len(points)), np.int32)
    for i in range(len(points)):
        cells[0, i], cells[1, i], cells[2, i] = _cell(points, i, scale)
    return cells


@kernel
def _mark(rows: np.ndarray, columns: np.ndarray, layers: np.ndarray, near: np.ndarray) -> None:
    for i in range(len(rows)):
        for row in range(rows[i] - 1, rows[i] + 2):
            for column in range(columns[i] - 1, columns[i] + 2):
                near[row, column] |= 0b111 << layers[i] >> 1


@kernel
def _holds(points: np.ndarray, scale: float, near: np.ndarray) -> np.ndarray:
    held = np.empty(len(points), np.bool_)
    for i in range(len(points)):
        row, column, layer = _cell(points, i, scale)
        held[i] = near[row, column] >> layer & 1
    return held
