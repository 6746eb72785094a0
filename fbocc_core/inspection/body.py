"""The vehicle's own body: the returns that stay put in the ego frame while the world goes by."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fbocc_core.config.mapping import VehicleConfig
from fbocc_core.geometry.grid import Grid

# From above the ground's own returns, and as far as a lorry reaches.
_SPACE = Grid((-15.0, -3.0, 0.15), 0.15, (200, 40, 30))
_STAYS = 0.6  # of the scans
_JOINS = (2.5, 0.6)  # metres along and across, between parts of one body: roof and bonnet, say
_WALL = 3.0  # metres ahead and behind: what runs alongside that far is no part of the body
_MARGIN = 0.15
_SLOPE = 0.07  # by which the ground may rise around the vehicle
_FIELD_OF_VIEW = 3.0  # steradians that a scan's returns share
_SPECK, _FRINGE = 0.005, 0.8  # the area and the distance, less the padding, that `prepare` clears of specks
_CAR_LIDAR = 1.4  # metres; a lower lidar is not on a car's roof
_LEAST_STEP = 0.05  # metres; a lidar's noise would block at less


class Body(NamedTuple):
    settings: dict[str, float]  # of the vehicle group
    share: float  # of all returns, that are the vehicle's own
    car_sized: bool  # whether what the lidar cannot see was taken to be a car


def find_body(scans: Sequence[np.ndarray], lidars: np.ndarray, cameras: np.ndarray) -> Body:
    """From points taken at different places, and the sensors' positions (n, 3), all in the ego frame."""
    counts, areas = np.zeros(_SPACE.voxel_count, np.int32), np.zeros(_SPACE.voxel_count)
    for points in scans:
        raised = points[points[:, 2] > _SLOPE * np.hypot(points[:, 0], points[:, 1])]
        voxels, inside = _SPACE.locate(raised)
        counts[voxels] += 1  # once for each voxel, however many points it has
        squares = np.square(raised[inside] - lidars.mean(axis=0)).sum(axis=1)
        np.add.at(areas, voxels, squares * _FIELD_OF_VIEW / len(points) / len(scans))
    staying = counts.reshape(_SPACE.shape) >= _STAYS * len(scans)
    sensors = np.vstack([lidars, cameras])
    attached = _attached(staying & ~_walls(counts, len(scans), lidars), sensors)
    own = _SPACE.centres(np.flatnonzero(attached))
    # Specks beside the body, such as a lidar's ghost returns, are dropped anyway. They need not widen it.
    specks = ndimage.uniform_filter(areas.reshape(_SPACE.shape) * attached, 7)[attached] * 7**3 < _SPECK
    own[specks, :2] -= np.clip(own[specks, :2], -_FRINGE, (0, _FRINGE))  # not those ahead
    parts, pad = np.vstack([own, sensors, np.zeros(3)]), _SPACE.voxel_size / 2 + _MARGIN
    seen = {
        "front": parts[:, 0].max() + pad,
        "rear": -parts[:, 0].min() + pad,
        "width": 2 * (np.abs(parts[:, 1]).max() + pad),
        "height": parts[:, 2].max() + _MARGIN,
    }
    # A roof lidar sees little of a car. Its usual size stands, unless the world was seen inside that.
    car = {name: max(value, getattr(VehicleConfig(), name)) for name, value in seen.items()}
    intruded = np.mean([_count_inside(points, car) - _count_inside(points, seen) > 50 for points in scans])
    car_sized = bool(lidars[:, 2].max() >= _CAR_LIDAR and intruded < 0.1)
    size, usual = car if car_sized else seen, VehicleConfig()
    windscreen = parts[parts[:, 2] + _SPACE.voxel_size > usual.bonnet_height, 0].max(initial=0) + pad
    bonnet = min(max(size["front"] - windscreen, 0), usual.bonnet_length) * car_sized
    settings = {name: math.ceil(round(20 * value, 3)) / 20 for name, value in size.items()}
    settings["bonnet_length"] = math.floor(20 * bonnet) / 20
    if lidars[:, 2].max() < _CAR_LIDAR:  # a car's step would send a small robot into kerbs
        settings["max_step"] = round(float(np.clip(size["height"] / 10, _LEAST_STEP, usual.max_step)), 2)
    share = sum(_count_inside(points, seen) for points in scans) / max(sum(map(len, scans)), 1)
    return Body(settings, share, car_sized)


def _walls(counts: np.ndarray, scans: int, lidars: np.ndarray) -> np.ndarray:
    """The strips (1, y, 1) beside the lidars that a kerb, a rail or a corridor's wall keeps to."""
    x, y = (_SPACE.origin[i] + _SPACE.voxel_size * (np.arange(_SPACE.shape[i]) + 0.5) for i in (0, 1))
    often = counts.reshape(_SPACE.shape).max(axis=2) >= _STAYS * scans / 2
    ahead, behind = often[x > lidars[:, 0].max() + _WALL], often[x < lidars[:, 0].min() - _WALL]
    beside = (y > lidars[:, 1].max() + 0.3) | (y < lidars[:, 1].min() - 0.3)
    return ndimage.binary_dilation(ahead.any(axis=0) & behind.any(axis=0) & beside)[None, :, None]


def _attached(staying: np.ndarray, sensors: np.ndarray) -> np.ndarray:
    """Without what only keeps pace, such as the car ahead."""
    plan, on_floor = staying.max(axis=2), np.c_[sensors[:, :2], np.full(len(sensors), _SPACE.origin[2])]
    seeds = np.unravel_index(_SPACE.locate(on_floor)[0], _SPACE.shape)[:2]
    plan[seeds] = True
    reach = np.ones([round(metres / _SPACE.voxel_size) + 1 for metres in _JOINS], bool)
    groups = ndimage.label(ndimage.binary_dilation(plan, reach))[0]
    return staying & np.isin(groups, groups[seeds])[:, :, None]


def _count_inside(points: np.ndarray, size: dict[str, float]) -> int:
    x, y, z = points.T
    within = (x < size["front"]) & (x > -size["rear"]) & (np.abs(y) < size["width"] / 2)
    return int((within & (z > _SPACE.origin[2]) & (z < size["height"])).sum())
