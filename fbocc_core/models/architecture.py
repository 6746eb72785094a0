"""The sizes and parts of a network. A weights file carries its own."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from fbocc_core.errors import InputError
from fbocc_core.geometry.grid import Grid

NEAREST, FARTHEST = 1.0, 60.0  # metres along a camera ray


class Architecture(BaseModel):
    """The defaults are the `compact` preset. The limits keep a damaged file from asking for all memory."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    voxel_size: float = Field(default=0.4, gt=0)
    floor: float = -1.0
    layers: int = Field(default=16, ge=4, le=256)

    volumetric: bool = False  # 3D features and the sparse decoder, not height in channels
    width: int = Field(default=64, ge=8, le=512)  # channels at half the grid's resolution
    fine_width: int = Field(default=32, ge=8, le=256)
    past_frames: int = Field(default=1, ge=0, le=5)

    lidar: bool = True
    intensity: bool = False

    backbone: Literal["resnet18", "resnet50"] = "resnet18"
    stride: Literal[8, 16] = 8  # of the image features
    backbone_stages: int = Field(default=2, ge=2, le=4)
    image_size: tuple[int, int] = (192, 96)
    image_mean: tuple[float, float, float] = (123.675, 116.28, 103.53)  # RGB
    image_std: tuple[float, float, float] = (58.395, 57.12, 57.375)
    pyramid_width: int = Field(default=48, ge=8, le=512)
    context_width: int = Field(default=16, ge=4, le=256)
    depth_bins: int = Field(default=48, ge=8, le=256)
    sampling_points: int = Field(default=2, ge=1, le=8)
    views: Literal["both", "forward", "backward"] = "both"

    @property
    def feature_size(self) -> tuple[int, int]:
        return self.image_size[0] // self.stride, self.image_size[1] // self.stride

    @property
    def camera_layers(self) -> int:
        return self.layers // (2 if self.volumetric else 4)

    def bin_of(self, distance: np.ndarray) -> np.ndarray:
        """The fractional depth bin. Bins widen linearly, so they are dense near and sparse far."""
        first, last = np.float32(NEAREST**0.5), np.float32(FARTHEST**0.5)
        return (np.sqrt(distance) - first) / (last - first) * (self.depth_bins - 1)

    def bin_distances(self) -> np.ndarray:
        return np.linspace(NEAREST**0.5, FARTHEST**0.5, self.depth_bins, dtype=np.float32) ** 2

    def fitted_to(self, grid: Grid) -> "Architecture":
        fitted = self.model_copy(
            update={"voxel_size": grid.voxel_size, "floor": grid.origin[2], "layers": grid.shape[2]}
        )
        fitted.check_fits(grid)
        return fitted

    def check_fits(self, grid: Grid) -> None:
        """The range is free, since every layer is a convolution. The voxels and the heights are not."""
        if not np.allclose(
            (grid.voxel_size, grid.origin[2], grid.shape[2]), (self.voxel_size, self.floor, self.layers)
        ):
            raise InputError(
                f"The weights need grid.voxel_size {self.voxel_size:g}, grid.floor {self.floor:g} and "
                f"grid.height {self.layers * self.voxel_size:g}, but the grid has {grid.voxel_size:g}, "
                f"{grid.origin[2]:g} and {grid.extent[2]:g}. Use those values, or use weights 'none', or "
                "train for this grid with `fbocc train sim --config FILE`."
            )
        if grid.shape[0] % 2 or grid.shape[1] % 2 or grid.shape[2] % 4:
            raise InputError(
                f"A network cannot halve a grid of {grid.shape} voxels. Make grid.range a multiple of "
                f"{grid.voxel_size:g} m and grid.height a multiple of {4 * grid.voxel_size:g} m."
            )


_FULL = Architecture(
    volumetric=True,
    past_frames=3,
    backbone="resnet50",
    stride=16,
    backbone_stages=4,
    image_size=(704, 256),
    pyramid_width=256,
    context_width=64,
    depth_bins=112,
    sampling_points=4,
)
PRESETS = {"compact": Architecture(), "full": _FULL, "full-camera": _FULL.model_copy(update={"lidar": False})}
