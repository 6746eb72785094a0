"""The extent and resolution of the voxel grid."""

from pydantic import model_validator

from fbocc_core.config.group import Group, setting
from fbocc_core.geometry.grid import Grid

MAX_VOXELS = 32_000_000


class GridConfig(Group):
    range: float = setting(40.0, "How far the grid reaches along x and along y.", "m", ge=1.0, le=200.0)
    voxel_size: float = setting(0.4, "The edge of a voxel.", "m", ge=0.02, le=2.0)
    floor: float = setting(-1.0, "The grid's lowest height in the ego frame.", "m", ge=-20.0, le=0.0)
    height: float = setting(6.4, "The grid's height, from its floor.", "m", ge=0.4, le=50.0)

    def build(self) -> Grid:
        side = max(1, round(2 * self.range / self.voxel_size))
        corner = round(-side * self.voxel_size / 2, 9)
        layers = max(1, round(self.height / self.voxel_size))
        return Grid((corner, corner, self.floor), self.voxel_size, (side, side, layers))

    @model_validator(mode="after")
    def _within_limit(self) -> "GridConfig":
        if (count := self.build().voxel_count) > MAX_VOXELS:
            raise ValueError(
                f"{count:,} voxels are over the limit of {MAX_VOXELS:,}: lower range or raise voxel_size"
            )
        return self
