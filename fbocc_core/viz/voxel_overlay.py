"""Occupied voxels drawn over a camera's picture, through its own lens."""

import math

import cv2
import numpy as np

from fbocc_core.classes import STATE_OCCUPIED
from fbocc_core.frame import Camera
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.kernel import kernel
from fbocc_core.result import Result

_LOW_TO_HIGH = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_TURBO)[0, 30:, ::-1]
_FACE_LIGHT = (0.85, 0.7, 1.0)  # of faces across x, y and z
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
_OPACITY = 0.5


def voxel_overlay(camera: Camera, picture: np.ndarray, result: Result) -> np.ndarray:
    """`picture` is the camera's, RGB, at any size. The voxels are coloured by height."""
    grid, occupied = result.voxels.grid, result.voxels.state == STATE_OCCUPIED
    lens = camera.lens.resized(picture.shape[1], picture.shape[0])
    ego_from_camera = relative(result.world_from_ego, camera.world_from_ego @ camera.ego_from_camera)
    camera_from_ego = np.linalg.inv(ego_from_camera)
    centres = grid.centres(np.flatnonzero(occupied)).astype(np.float64)
    centres = centres[lens.project(transform(camera_from_ego, centres))[1]]
    rise = (centres[:, 2] - grid.origin[2]) / grid.extent[2]
    paint = _LOW_TO_HIGH[(rise * len(_LOW_TO_HIGH)).astype(int)]
    faces, colours = [], []
    for axis, light in enumerate(_FACE_LIGHT):
        toward = np.sign(ego_from_camera[axis, 3] - centres[:, axis, None, None]) * np.eye(3)[axis] / 2
        faces.append(centres[:, None] + grid.voxel_size * (toward + np.insert(_SQUARE, axis, 0, axis=1)))
        colours.append((paint * light).astype(np.uint8))
    corners = transform(camera_from_ego, np.vstack(faces).reshape(-1, 3))
    pixels = lens.project(corners)[0].reshape(-1, 4, 2)
    distance = np.linalg.norm(corners.reshape(-1, 4, 3).mean(axis=1), axis=1)
    # A corner that the lens cannot image stays at (0, 0).
    whole = np.flatnonzero((np.abs(pixels).sum(axis=2).min(axis=1) > 0) & (distance > 2 * grid.voxel_size))
    far_first = whole[np.argsort(-distance[whole])]
    layer = picture.copy()
    _fill(layer, pixels[far_first], np.vstack(colours)[far_first])
    return cv2.addWeighted(layer, _OPACITY, picture, 1 - _OPACITY, 0)


@kernel
def _fill(image: np.ndarray, quads: np.ndarray, colours: np.ndarray) -> None:
    """Convex quadrilaterals, row by row, the larger ones with a dark top and left rim."""
    for number, quad in enumerate(quads):
        top, bottom = math.ceil(quad[:, 1].min()), math.floor(quad[:, 1].max())
        for row in range(max(top, 0), min(bottom + 1, image.shape[0])):
            left, right = math.inf, -math.inf
            for corner in range(4):
                u0, v0, u1, v1 = quad[corner - 1, 0], quad[corner - 1, 1], quad[corner, 0], quad[corner, 1]
                if (v0 <= row) != (v1 <= row):
                    crossing = u0 + (u1 - u0) * (row - v0) / (v1 - v0)
                    left, right = min(left, crossing), max(right, crossing)
            if left > right:
                continue
            for column in range(max(math.ceil(left), 0), min(math.floor(right) + 1, image.shape[1])):
                rim = bottom - top > 4 and (row == top or column < left + 1)
                for channel in range(3):
                    image[row, column, channel] = colours[number, channel] // (2 if rim else 1)
