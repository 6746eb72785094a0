"""Nav2's cost values and inflation formula, on OccupancyGrid's scale."""

import numpy as np

from fbocc_core.config import Config
from fbocc_core.kernel import inlined, kernel

UNKNOWN, PASSABLE, HIGHEST_PASSABLE, INSCRIBED, LETHAL = -1, 0, 98, 99, 100
_STEPS = 64  # table entries per cell
_LONGEST_REACH = 2800  # cells; the square of more would overflow a key


def inflate(sure: np.ndarray, likely: np.ndarray | None, speed: float, config: Config) -> np.ndarray:
    """Cost, uint8 [y, x], around the `sure` cells (bool), and around `likely` ones (uint8 percent).

    Cost around a likely cell is scaled by its probability, and never blocks.
    """
    table = _cost_by_distance(speed, config, len(sure))
    cost = np.zeros(sure.shape, np.uint8)
    _spread(sure * np.uint8(100), table, cost)
    if likely is not None:
        _spread(likely, np.minimum(table, HIGHEST_PASSABLE), cost)
    return cost


def _cost_by_distance(speed: float, config: Config, side: int) -> np.ndarray:
    """The last entry stands for all greater distances."""
    costmap, inscribed = config.costmap, config.vehicle.width / 2
    margin = costmap.inflation_margin + speed**2 / (2 * config.vehicle.deceleration)
    # The curve stretches with the margin. Otherwise the added radius would hold only zeros.
    decay = costmap.cost_scaling_factor * costmap.inflation_margin / margin
    reach = min((inscribed + margin) / costmap.resolution, 1.5 * side, _LONGEST_REACH)
    beyond = np.arange(int(reach * _STEPS + 1e-6) + 1) * (costmap.resolution / _STEPS) - inscribed
    nav2 = np.floor(252 * np.exp(-decay * np.maximum(beyond, 0)))
    table = np.where(beyond <= 1e-9, INSCRIBED, np.where(nav2 > 0, 1 + 97 * (nav2 - 1) // 251, 0))
    return np.r_[LETHAL, table[1:], PASSABLE].astype(np.uint8)


@kernel
def _spread(percents: np.ndarray, table: np.ndarray, cost: np.ndarray) -> None:
    """Raise each cell to the table's cost at its exact distance from the nearest source, times its percent.

    A key holds a distance above 7 bits of 100 - percent, so that a plain minimum carries both.
    """
    side, reach = len(cost), len(table) // _STEPS + 1
    keys = np.empty((side, side), np.int32)
    for y in range(side):
        for x in range(side):
            keys[y, x] = 100 - np.int32(percents[y, x]) if percents[y, x] else reach << 7
    for y in range(1, side):
        _lower(keys[y], keys[y - 1], 1 << 7)
    for y in range(side - 2, -1, -1):
        _lower(keys[y], keys[y + 1], 1 << 7)
    squares, entries = np.empty(side, np.int32), np.empty(side, np.uint32)
    for y in range(side):
        row, raised = keys[y], cost[y]
        if row.min() >= reach << 7:
            continue
        for x in range(side):
            squares[x] = row[x] = (row[x] >> 7) * (row[x] >> 7) << 7 | row[x] & 127
        for across in range(1, min(reach, side)):
            if across % 16 == 0 and row.max() < across**2 << 7:
                break
            _lower(row[across:], squares, across**2 << 7)
            _lower(row[:-across], squares[across:], across**2 << 7)
        for x in range(side):
            entries[x] = min(int(np.sqrt(np.float32(row[x] >> 7)) * _STEPS + 0.5), len(table) - 1)
        for x in range(side):
            raised[x] = max(raised[x], table[entries[x]] * (100 - (row[x] & 127)) // 100)


@inlined
def _lower(keys: np.ndarray, others: np.ndarray, extra: int) -> None:
    for x in range(len(keys)):
        keys[x] = min(keys[x], np.int32(others[x] + extra))
