"""The voxels as seen from behind and above the vehicle."""

import cv2
import numpy as np

from fbocc_core.classes import CLASS_COUNT, COLOURS, FREE, STATE_OCCUPIED
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler
from fbocc_core.geometry.resample import index_from_metres
from fbocc_core.result import Voxels
from fbocc_core.viz.ego import EGO_PALETTE, Body, ego_model
from fbocc_core.viz.raster import EMPTY, draw_cubes
from fbocc_core.viz.slices import BACKGROUND

HEIGHT_COLOURS = np.column_stack(  # from the grid's floor to its top, for results that have no classes
    [
        np.interp(np.linspace(0, 1, CLASS_COUNT), (0, 0.16, 0.3, 0.55, 1), channel)
        for channel in zip(
            (60, 70, 110), (92, 104, 140), (40, 170, 200), (110, 215, 140), (250, 230, 110), strict=True
        )
    ]
)
_OVERSAMPLING = 2
_PITCH = np.radians(29)


def has_classes(voxels: Voxels) -> bool:
    return bool(((voxels.semantics > 0) & (voxels.semantics < FREE)).any())


def face_colours(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Face and rim (n, 6) of measured voxels, which are solid, and of predicted ones, which look hollow."""
    return np.hstack([colours, colours * 0.84]), np.hstack(
        [colours * 0.64 + np.multiply(BACKGROUND, 0.3), colours * 0.9]
    )


class ChaseView:
    """`centre` is the pixel that the camera aims at, a little ahead of the vehicle."""

    def __init__(self, grid: Grid, body: Body, size: tuple[int, int], centre: tuple[int, int]) -> None:
        self.grid, self._size = grid, size
        reach = float(grid.extent[0]) / 2
        back, ahead = 0.95 * reach, 0.16 * reach
        position = (ahead - back * np.cos(_PITCH), 0, back * np.sin(_PITCH))
        ego_from_camera = from_euler(position, pitch=_PITCH) @ BODY_FROM_OPTICAL
        focal = 1.04 * size[1]
        intrinsics = np.array([[focal, 0, centre[0]], [0, focal, centre[1]], [0, 0, 1]])
        self._eye = ego_from_camera[:3, 3]
        self._pixel_from_ego = intrinsics @ np.linalg.inv(ego_from_camera)[:3]
        self._image = np.zeros((size[1] * _OVERSAMPLING, size[0] * _OVERSAMPLING), np.uint32)
        self._nearness = np.zeros(self._image.shape, np.float32)
        self._draw(*ego_model(body), EGO_PALETTE, fade=0)
        self._ego = self._shrunk()
        shadow = 0.7 * cv2.GaussianBlur(np.roll(self._ego[..., 3], (size[1] // 120, 4), (0, 1)), (0, 0), 4)
        self._ego[..., 3] = np.maximum(self._ego[..., 3], shadow)
        self._backdrop = self._floor(reach)

    def render(self, voxels: Voxels, by_class: bool = True) -> np.ndarray:
        """RGB uint8."""
        layers = self.grid.shape[2]
        by_height = (np.arange(layers) * CLASS_COUNT // layers).astype(np.uint8)
        paints = voxels.semantics % np.uint8(EMPTY) if by_class else by_height  # UNLABELLED becomes 0
        paints = paints + np.uint8(CLASS_COUNT) * (voxels.state != STATE_OCCUPIED)
        paints[voxels.semantics == FREE] = EMPTY
        palette = np.vstack(face_colours(COLOURS[:CLASS_COUNT] if by_class else HEIGHT_COLOURS))
        np.copyto(self._image, self._backdrop)
        self._nearness.fill(0)
        self._draw(self.grid, paints, palette, fade=1)
        picture = cv2.cvtColor(self._shrunk(), cv2.COLOR_RGBA2RGB)
        # The vehicle goes on top, so that no tree or tunnel hides it.
        left, top, width, height = cv2.boundingRect(self._ego[..., 3])
        window = np.s_[top : top + height, left : left + width]
        picture[window] = (
            picture[window] * (1 - self._ego[window][..., 3:] / 255) + self._ego[window][..., :3]
        )
        return picture

    def _draw(self, grid: Grid, paints: np.ndarray, palette: np.ndarray, fade: float) -> None:
        ego_from_voxel = np.linalg.inv(index_from_metres(grid))
        matrix = np.diag([_OVERSAMPLING, _OVERSAMPLING, 1]) @ self._pixel_from_ego @ ego_from_voxel
        eye, haze = (self._eye - grid.origin) / grid.voxel_size, np.array([*BACKGROUND, fade], np.float32)
        draw_cubes(paints, palette.astype(np.float32), matrix, eye, haze, self._image, self._nearness)

    def _shrunk(self) -> np.ndarray:
        rgba = self._image.view(np.uint8).reshape(*self._image.shape, 4)
        return cv2.resize(rgba, self._size, interpolation=cv2.INTER_AREA)

    def _floor(self, reach: float) -> np.ndarray:
        """A glow and four range rings on the ground, which show wherever no voxel does."""
        rows, columns = np.indices(self._size[::-1], np.float32)
        ground_from_pixel = np.linalg.inv(self._pixel_from_ego[:, [0, 1, 3]]).astype(np.float32)
        x, y, nearness = (a * columns + b * rows + c for a, b, c in ground_from_pixel)
        distance = np.hypot(x, y) / np.maximum(nearness, 1e-6) / reach
        ring = np.clip(1 - np.abs((4 * distance + 0.5) % 1 - 0.5) / 0.012, 0, 1) * (distance > 0.1)
        glow = np.clip(1.1 - distance, 0, 1) * (0.6 + 1.2 * ring) + 0.4 * ring * (distance < 1.1)
        rgba = (np.array([*BACKGROUND, 255]) + glow[..., None] * np.array([16, 20, 30, 0])).astype(np.uint8)
        return cv2.resize(rgba, self._image.shape[::-1]).view(np.uint32)[..., 0]
