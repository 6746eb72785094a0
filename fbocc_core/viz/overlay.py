"""Lidar returns drawn over the cameras. With good calibration, their edges follow the picture's."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from fbocc_core.frame import Camera
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.result import Result

TILE_WIDTH = 640
FARTHEST = 50.0  # metres: the end of the colour scale
_NEAR_TO_FAR = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_TURBO)[0, ::-1, ::-1]


def lidar_overlay(cameras: Sequence[Camera], result: Result) -> np.ndarray:
    """One RGB picture, with up to three cameras in a row."""
    points = np.vstack([np.empty((0, 3), np.float32), *(scan.points for scan in result.scans)])
    tiles = [_tile(camera, points, result.world_from_ego) for camera in cameras]
    height, columns = max(len(tile) for tile in tiles), min(3, len(tiles))
    picture = np.zeros((math.ceil(len(tiles) / columns) * height, columns * TILE_WIDTH, 3), np.uint8)
    for index, tile in enumerate(tiles):
        top, left = index // columns * height, index % columns * TILE_WIDTH
        picture[top : top + len(tile), left : left + TILE_WIDTH] = tile
    return picture


def tile_size(camera: Camera) -> tuple[int, int]:
    return TILE_WIDTH, max(1, round(TILE_WIDTH * camera.lens.height / camera.lens.width))


def _tile(camera: Camera, points: np.ndarray, world_from_ego: np.ndarray) -> np.ndarray:
    _, height = tile_size(camera)
    seen = transform(relative(camera.world_from_ego @ camera.ego_from_camera, world_from_ego), points)
    pixels, visible = camera.lens.resized(TILE_WIDTH, height).project(seen)
    distance = np.linalg.norm(seen[visible], axis=1)
    far_first = np.argsort(-distance)
    columns, rows = np.floor(pixels[visible][far_first] + 0.5).astype(int).T
    colours = _NEAR_TO_FAR[(255 * np.sqrt(np.minimum(distance[far_first] / FARTHEST, 1))).astype(int)]
    tile = camera.image.rgb(TILE_WIDTH, height).copy()
    for down, across in ((0, 0), (0, 1), (1, 0), (1, 1)):
        tile[np.minimum(rows + down, height - 1), np.minimum(columns + across, TILE_WIDTH - 1)] = colours
    return tile
