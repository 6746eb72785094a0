"""The parts of a video frame that lie over the voxels: cameras, costmap, legend."""

from collections.abc import Mapping

import cv2
import numpy as np

from fbocc_core.classes import CLASS_COUNT, COLOURS, NAMES
from fbocc_core.errors import InputError
from fbocc_core.frame import Camera
from fbocc_core.result import Result
from fbocc_core.viz.chase import HEIGHT_COLOURS, face_colours
from fbocc_core.viz.ego import Body

Colour = tuple[int, ...]
INK, FAINT, CARD, BORDER = (236, 239, 245), (150, 160, 180), (20, 24, 35), (52, 60, 80)
COST_KEY = {
    "passable": (34, 128, 128),
    "costly": (92, 66, 116),
    "blocked": (255, 128, 104),
    "unknown": (24, 28, 41),
}
_SHORT_NAMES = {"construction_vehicle": "construction", "driveable_surface": "road"}
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def _cost_palette() -> np.ndarray:
    """By a cost's byte, so unknown is last."""
    palette = np.full((256, 3), COST_KEY["unknown"], np.uint8)
    palette[:99] = np.linspace(COST_KEY["passable"], COST_KEY["costly"], 99)
    palette[99:101] = (104, 56, 98), COST_KEY["blocked"]
    return palette


_COST_PALETTE = _cost_palette()


def write(
    canvas: np.ndarray, words: str, left: int, baseline: int, colour: Colour = INK, scale: float = 0.5
) -> int:
    """Returns where the text ends."""
    words = words.encode(errors="replace").decode()[:200]  # a path may hold bytes that are no text
    cv2.putText(canvas, words, (left, baseline), _FONT, scale, colour, 1, cv2.LINE_AA)
    return left + cv2.getTextSize(words, _FONT, scale, 1)[0][0]


def paste(canvas: np.ndarray, picture: np.ndarray, left: int, top: int) -> None:
    height, width = picture.shape[:2]
    canvas[top : top + height, left : left + width] = picture
    cv2.rectangle(canvas, (left - 1, top - 1), (left + width, top + height), BORDER)


def card(width: int, height: int) -> np.ndarray:
    return np.full((height, width, 3), CARD, np.uint8)


def camera_tile(camera: Camera, width: int, height: int, live: bool) -> np.ndarray:
    tile = card(width, height)
    try:
        if live:
            tile[:] = camera.image.rgb(width, height)
    except InputError:
        live = False
    tile[-22:] = tile[-22:] * np.linspace(0.8, 0.25, 22)[-height:, None, None]
    write(tile, camera.name if live else f"{camera.name}: no image", 7, height - 7, scale=0.42)
    return tile


def bearing(camera: Camera) -> float:
    """Sorts cameras from left to right, with one that looks straight back at the end."""
    x, y = camera.ego_from_camera[:2, 2]
    return float((np.radians(160) - np.arctan2(y, x)) % (2 * np.pi))


def costmap_panel(result: Result, body: Body, side: int) -> np.ndarray:
    """The costmap, turned so that the vehicle points up."""
    costmap, pose = result.costmap, result.world_from_ego
    reach = min(costmap.cost.shape) * costmap.resolution / 2 * 0.75
    scale, middle = 2 * reach / side, (side - 1) / 2
    cos, sin = pose[:2, 0] / max(np.hypot(*pose[:2, 0]), 1e-9)
    turn = np.array([[sin, -cos], [-cos, -sin]]) * scale / costmap.resolution
    centre = (pose[:2, 3] - costmap.origin) / costmap.resolution - 0.5
    cell_from_pixel = np.column_stack([turn, centre - turn @ (middle, middle)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    colours = _COST_PALETTE.take(costmap.cost.view(np.uint8), axis=0)
    picture = cv2.warpAffine(
        colours, cell_from_pixel, (side, side), flags=flags, borderValue=COST_KEY["unknown"]
    )
    half, shoulder = body.width / 2, body.front - body.width / 2
    outline = np.array(
        [(half, body.rear), (half, shoulder), (0, body.front), (-half, shoulder), (-half, body.rear)]
    )
    cv2.fillPoly(picture, [np.round(16 * (middle - outline / scale)).astype(np.int32)], INK, cv2.LINE_AA, 4)
    panel = card(side, side + 64)
    panel[34 : 34 + side] = picture
    write(
        panel, f"{2 * reach:.0f} m across", write(panel, "Costmap", 12, 23, scale=0.58) + 12, 23, FAINT, 0.45
    )
    left = 12
    for name, colour in COST_KEY.items():
        left = _entry(panel, name, colour, BORDER, left, side + 54) + 12
    return panel


def legend_panel(width: int, by_class: bool) -> np.ndarray:
    entries: Mapping[str, np.ndarray] = (
        {_SHORT_NAMES.get(NAMES[i], NAMES[i]).replace("_", " "): COLOURS[i] for i in range(CLASS_COUNT)}
        if by_class
        else {"low": HEIGHT_COLOURS[2], "middle": HEIGHT_COLOURS[8], "high": HEIGHT_COLOURS[-1]}
    )
    rows, pitch = -(-len(entries) // 3), (width - 16) // 3
    panel = card(width, 82 + 22 * rows)
    write(panel, "Voxels" if by_class else "Voxels by height", 12, 25, scale=0.58)
    for index, (name, colour) in enumerate(entries.items()):
        _entry(panel, name, colour, colour, 12 + index // rows * pitch, 52 + index % rows * 22)
    cv2.line(panel, (12, 46 + 22 * rows), (width - 12, 46 + 22 * rows), BORDER)
    looks = face_colours(COLOURS[15:16])
    for index, (name, (look,)) in enumerate(zip(("measured", "predicted only"), looks, strict=True)):
        _entry(panel, name, look[:3], look[3:], 12 + index * pitch, 69 + 22 * rows)
    return panel


def _entry(
    panel: np.ndarray,
    name: str,
    face: Colour | np.ndarray,
    rim: Colour | np.ndarray,
    left: int,
    baseline: int,
) -> int:
    panel[baseline - 11 : baseline + 2, left : left + 13] = rim
    panel[baseline - 10 : baseline + 1, left + 1 : left + 12] = face
    return write(panel, name, left + 19, baseline, (200, 207, 220), 0.45)
