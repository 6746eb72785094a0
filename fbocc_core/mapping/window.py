"""The square of world-aligned cells that the costmap covers."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Window:
    """Its own frame has the world's axes and starts at its corner, so float32 is precise there."""

    side: int  # cells
    cell: float  # metres
    corner: np.ndarray  # (2,) x and y, in cells from the world's origin
    window_from_ego: np.ndarray

    @classmethod
    def around(cls, world_from_ego: np.ndarray, side: int, cell: float) -> "Window":
        corner = np.round(world_from_ego[:2, 3] / cell).astype(np.int64) - side // 2
        window_from_ego = np.array(world_from_ego, float)
        window_from_ego[:3, 3] -= *(corner * cell), world_from_ego[2, 3]
        return cls(side, cell, corner, window_from_ego)

    @property
    def shape(self) -> tuple[int, int]:
        return self.side, self.side

    def cells(self, points: np.ndarray) -> np.ndarray:
        """The column and row (n, 2), unrounded, whose centre each ego-frame point (n, 3) is at."""
        return (points @ self.window_from_ego[:2, :3].T + self.window_from_ego[:2, 3]) / self.cell - 0.5
