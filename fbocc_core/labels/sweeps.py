"""What labelling keeps of a frame: its thinned returns with their classes, and no pictures."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fbocc_core.classes import FREE, GROUND_CLASSES, MOVABLE_CLASSES, UNLABELLED, Label
from fbocc_core.config import Config
from fbocc_core.frame import Box, Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.kernel import apply, kernel
from fbocc_core.labels.files import lidar_position
from fbocc_core.labels.relief import Relief, relief_of
from fbocc_core.mapping.levelling import BareGround
from fbocc_core.mapping.prepare import prepare
from fbocc_core.mapping.sight import Sight, View
from fbocc_core.models.interface import Predictor
from fbocc_core.pipeline import Pipeline
from fbocc_core.result import Scan

GUESSED = 32  # added to a class that only a model vouches for
POINT_LABELS, BOXES, MODEL = "point labels", "boxes", "model-labelled"

_CELLS = 3  # along a voxel's edge. One return is kept in each, so thinning empties no voxel of its own frame
_SLOTS = 131_071
_BOX_MARGIN = 0.15  # metres; boxes are drawn tight, and a thing moves while it is scanned
_TYRE_HEIGHT = 0.08  # metres at the foot of a box in which a return is taken for the ground
_NEVER_IN_A_BOX = np.isin(np.arange(256), (*GROUND_CLASSES, Label.MANMADE, Label.VEGETATION))


class Rays(NamedTuple):
    """One lidar's share of a sweep."""

    origin: np.ndarray
    rows: slice
    ends: np.ndarray  # one return in each voxel


@dataclass(frozen=True, eq=False)
class Sweep:
    """Arrays have a row for each return. Everything is in the frame's own ego frame."""

    name: str
    lap: int  # sweeps of different laps do not share a world
    stamp_ns: int
    world_from_ego: np.ndarray
    lidar_position: np.ndarray | None
    cameras: tuple[tuple[np.ndarray, Lens], ...]  # ego_from_camera and the lens
    boxes: tuple[Box, ...]
    lidars: tuple[Rays, ...]
    views: tuple[View, ...]
    relief: Relief
    ground: BareGround
    points: np.ndarray  # float32 (n, 3)
    classes: np.ndarray  # uint8: a class, a class + GUESSED, or UNLABELLED
    owners: np.ndarray  # int16: an index into `boxes`, or -1
    moving: np.ndarray  # bool: in no box, and not there at other times
    teachers: frozenset[str]  # where the classes came from


def needs_model(frame: Frame) -> bool:
    return any(lidar.labels is None for lidar in frame.lidars)


def make_sweep(frame: Frame, lap: int, config: Config, predictor: Predictor | None) -> Sweep:
    grid, whole, pose = config.grid.build(), prepare(frame, config), frame.world_from_ego
    scans = [scan.subset(_thinned(scan.points, grid, _CELLS)) for scan in whole]
    points = np.concatenate([np.zeros((0, 3), np.float32), *(scan.points for scan in scans)])
    ends = np.cumsum([len(scan.points) for scan in scans], dtype=int)
    rows = [slice(end - len(scan.points), end) for scan, end in zip(scans, ends, strict=True)]

    classes, teachers = np.full(len(points), UNLABELLED, np.uint8), set()
    if predictor and len(points):
        classes = _guesses(frame, points, config, predictor)
        teachers.add(f"{MODEL} by {predictor.name}")
    for scan, own in zip(scans, rows, strict=True):
        if scan.labels is not None:
            classes[own] = scan.labels
            teachers.add(POINT_LABELS)
    owners = _owners(points, classes, frame.boxes or ())
    if frame.boxes is not None:
        _apply_boxes(classes, owners, frame.boxes)
        teachers.add(BOXES)
    return Sweep(
        frame.name,
        lap,
        frame.stamp_ns,
        pose,
        lidar_position(frame, pose),
        tuple(
            (relative(pose, each.world_from_ego) @ each.ego_from_camera, each.lens) for each in frame.cameras
        ),
        frame.boxes or (),
        tuple(
            Rays(scan.origin, own, scan.points[_thinned(scan.points, grid, 1)])
            for scan, own in zip(scans, rows, strict=True)
        ),
        _views(whole),
        relief_of(points, grid),
        BareGround(points[own] for own in rows),
        points,
        classes,
        owners,
        np.zeros(len(points), bool),
        frozenset(teachers),
    )


def _views(scans: tuple[Scan, ...]) -> tuple[View, ...]:
    return tuple(view._replace(pixels=view.pixels[:0].copy()) for view in Sight().views(scans))


def _guesses(frame: Frame, points: np.ndarray, config: Config, predictor: Predictor) -> np.ndarray:
    """With no history, so that each scan is a vote of its own, whichever frame a run starts from."""
    result = Pipeline(config, predictor).step(frame)
    places = transform(relative(result.world_from_ego, frame.world_from_ego), points)
    voxels, inside = result.voxels.grid.locate(places)
    found, classes = result.voxels.semantics.reshape(-1)[voxels], np.full(len(points), UNLABELLED, np.uint8)
    classes[inside] = np.where(found < FREE, found + GUESSED, UNLABELLED)
    return classes


def _owners(points: np.ndarray, classes: np.ndarray, boxes: tuple[Box, ...]) -> np.ndarray:
    owners = np.full(len(points), -1, np.int16)
    if boxes:
        box_from_ego = np.linalg.inv([box.ego_from_box for box in boxes]).astype(np.float32)
        halves = np.array([box.size for box in boxes], np.float32) / 2
        _claim(points, classes < FREE, box_from_ego, halves, owners)
        owners[_NEVER_IN_A_BOX[classes]] = -1
    return owners


def _apply_boxes(classes: np.ndarray, owners: np.ndarray, boxes: tuple[Box, ...]) -> None:
    """Point labels outrank boxes, and boxes the model: where there is no box, there is no car."""
    classes[np.isin(classes, np.add(MOVABLE_CLASSES, GUESSED))] = UNLABELLED
    boxed = (owners >= 0) & (classes >= FREE)
    classes[boxed] = np.array([box.label for box in boxes], np.uint8)[owners[boxed]]


def _thinned(points: np.ndarray, grid: Grid, cells: int) -> np.ndarray:
    return _first_in_cell(points, np.array(grid.origin, float), grid.voxel_size / cells)


@kernel
def _first_in_cell(points: np.ndarray, corner: np.ndarray, size: float) -> np.ndarray:
    """A hash table that forgets on a collision, which costs a spare point now and then."""
    taken, kept, count = np.zeros(_SLOTS, np.int64), np.empty(len(points), np.int64), 0
    for i in range(len(points)):
        key = 1
        for axis in range(3):
            key = key * 1_000_003 + int(np.floor((points[i, axis] - corner[axis]) / size))
        kept[count] = i
        count += taken[key % _SLOTS] != key
        taken[key % _SLOTS] = key
    return kept[:count]


@kernel
def _claim(
    points: np.ndarray, known: np.ndarray, box_from_ego: np.ndarray, halves: np.ndarray, owners: np.ndarray
) -> None:
    """Each return goes to the box that it is deepest in."""
    least = np.full(len(points), _BOX_MARGIN, np.float32)
    for box in range(len(halves)):
        pose, (length, width, height) = box_from_ego[box], halves[box]
        for i in range(len(points)):
            x, y, z = apply(pose, points[i, 0], points[i, 1], points[i, 2])
            outside = max(abs(x) - length, abs(y) - width, abs(z) - height)
            if outside < least[i] and (known[i] or z > _TYRE_HEIGHT - height):
                least[i], owners[i] = outside, box
