"""What a weights file, or an exported one, says about itself."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from fbocc_core.classes import NAMES
from fbocc_core.errors import InputError
from fbocc_core.frame import SensorSet
from fbocc_core.geometry.grid import Grid
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.r50.sizes import GRID

KEY = "fbocc"  # in the file's metadata


class _Common(BaseModel):
    format_version: Literal[1] = 1
    classes: tuple[str, ...] = NAMES
    origin: str
    licence: str
    validated_for: tuple[SensorSet, ...] = ()


class Card(_Common):
    architecture: Architecture  # with the grid and the preprocessing

    def check_fits(self, grid: Grid) -> None:
        self.architecture.check_fits(grid)


class R50Card(_Common):
    """The architecture fixes the grid and the preprocessing. They are here for the reader."""

    architecture: Literal["fbocc-r50"] = "fbocc-r50"
    grid: Grid = GRID
    preprocessing: str = "bicubic to 704 x 396, the bottom 256 rows, BGR with ImageNet's RGB statistics"
    origin: str = "FB-OCC R50 by NVIDIA, trained on Occ3D-nuScenes"
    licence: str = "CC BY-NC-SA 4.0: non-commercial use only, with credit, and shared alike"
    validated_for: tuple[SensorSet, ...] = ("cameras",)

    def check_fits(self, grid: Grid) -> None:
        if grid != GRID:
            raise InputError(
                "FB-OCC R50 works on Occ3D's grid alone. Set grid.range 40, grid.voxel_size 0.4, "
                "grid.floor -1 and grid.height 6.4, or use other weights."
            )


def read_card(text: str | None, path: Path) -> Card | R50Card:
    if not text:
        raise InputError(
            f"{path} does not describe an fbocc network. "
            "Give a file that `fbocc train`, `fbocc import-weights` or `fbocc export` wrote."
        )
    try:
        fields = TypeAdapter(dict[str, Any]).validate_json(text)
        kind = R50Card if isinstance(fields.get("architecture"), str) else Card
        card = kind.model_validate(fields)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"])) or "description"
        raise InputError(
            f"{path} is damaged or needs a newer fbocc: its '{field}' is not understood."
        ) from None
    if card.classes != NAMES:
        raise InputError(f"{path} has other classes than Occ3D's, and only those are supported.")
    return card
