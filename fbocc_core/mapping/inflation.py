"""Nav2's cost values and inflation formula, on OccupancyGrid's scale."""

import cv2
import numpy as np

from fbocc_core.config import Config
from fbocc_core.mapping.kernel import kernel

UNKNOWN, PASSABLE, HIGHEST_PASSABLE, INSCRIBED, LETHAL = -1, 0, 98, 99, 100
_STEPS = 64  # table entries per cell


def inflate(sure: np.ndarray, likely: np.ndarray | None, speed: float, config: Config) -> np.ndarray:
    """Cost, uint8 [y, x], around the `sure` cells (bool), and around `likely` ones (uint8 percent).

    Cost around a likely cell is scaled by its probability, and never blocks.
    """
    table = _cost_by_distance(speed, config, len(sure))
    cost = _look_up(cv2.distanceTransform((~sure).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE), table)
    if likely is not None and likely.any():
        distances, nearest = cv2.distanceTransformWithLabels(
            (likely == 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        _raise(cost, _look_up(distances, np.minimum(table, HIGHEST_PASSABLE)), nearest, likely[likely > 0])
    return cost


def _cost_by_distance(speed: float, config: Config, side: int) -> np.ndarray:
    """The last entry stands for all greater distances."""
    costmap, inscribed = config.costmap, config.vehicle.width / 2
    margin = costmap.inflation_margin + speed**2 / (2 * config.vehicle.deceleration)
    # The curve stretches with the margin. Otherwise the added radius would hold only zeros.
    decay = costmap.cost_scaling_factor * costmap.inflation_margin / margin
    reach = min((inscribed + margin) / costmap.resolution, 1.5 * side)
    beyond = np.arange(int(reach * _STEPS + 1e-6) + 1) * (costmap.resolution / _STEPS) - inscribed
    nav2 = np.floor(252 * np.exp(-decay * np.maximum(beyond, 0)))
    table = np.where(beyond <= 1e-9, INSCRIBED, np.where(nav2 > 0, 1 + 97 * (nav2 - 1) // 251, 0))
    return np.r_[LETHAL, table[1:], PASSABLE].astype(np.uint8)


@kernel
def _look_up(distances: np.ndarray, table: np.ndarray) -> np.ndarray:
    flat, cost = distances.reshape(-1), np.empty(distances.size, np.uint8)
    for i in range(len(flat)):
        cost[i] = table[np.uint32(min(flat[i] * _STEPS + 0.5, len(table) - 1))]
    return cost.reshape(distances.shape)


@kernel
def _raise(cost: np.ndarray, around: np.ndarray, nearest: np.ndarray, percents: np.ndarray) -> None:
    for y in range(len(cost)):
        for x in range(len(cost)):
            cost[y, x] = max(cost[y, x], around[y, x] * percents[np.uint32(nearest[y, x] - 1)] // 100)
