"""Pasting rare objects from earlier clips into a clip's scans, photos and labels."""

from collections import deque
from dataclasses import dataclass, replace

import cv2
import numpy as np

from fbocc_core.classes import FREE, GROUND_CLASSES, Label
from fbocc_core.frame import Box
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.mapping.voxelise import paint
from fbocc_core.models.observation import Photo
from fbocc_core.result import Scan
from fbocc_core.training.clips import Example, Truth

RARE = (
    Label.BICYCLE,
    Label.CONSTRUCTION_VEHICLE,
    Label.MOTORCYCLE,
    Label.PEDESTRIAN,
    Label.TRAFFIC_CONE,
    Label.TRAILER,
)
SHADOW_CELL = 0.012  # radians; a return in the same direction as a pasted one is hidden by it


@dataclass(frozen=True, eq=False)
class Cutout:
    """It is pasted at the place where it was cut, so that its points have the right density."""

    box: Box
    points: np.ndarray
    colours: np.ndarray  # of those points

    def moved(self, motion: np.ndarray) -> "Cutout":
        return Cutout(
            replace(self.box, ego_from_box=motion @ self.box.ego_from_box),
            transform(motion, self.points),
            self.colours,
        )


@dataclass(frozen=True, eq=False)
class PastedTruth:
    base: Truth
    cutout: Cutout

    def voxelise(self, grid: Grid, ego_from_grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        semantics, observed = self.base.voxelise(grid, ego_from_grid)
        points, grid_from_ego = self.cutout.points, np.linalg.inv(ego_from_grid)
        paint(semantics, grid, grid_from_ego, points, np.full(len(points), self.cutout.box.label, np.uint8))
        paint(observed.view(np.uint8), grid, grid_from_ego, points, np.ones(len(points), np.uint8))
        return semantics, observed


class ObjectBank:
    """Works on clips as recorded, before the scene is moved."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._cutouts: deque[Cutout] = deque(maxlen=200)

    def collect(self, example: Example) -> None:
        for scan in example.scans[:1]:
            for box in (box for box in example.boxes or () if box.label in RARE and scan.labels is not None):
                points = scan.points[scan.labels == box.label]
                local = transform(np.linalg.inv(box.ego_from_box), points)
                points = points[(np.abs(local) < np.array(box.size) / 2 + 0.1).all(axis=1)]
                if len(points) >= 10:
                    self._cutouts.append(Cutout(box, points, _colours(points, example.photos)))

    def paste(self, rng: np.random.Generator, clip: list[Example]) -> list[Example]:
        """Adds up to three objects that stand still on open ground."""
        for index in rng.permutation(len(self._cutouts))[:3]:
            cutout, middle = self._cutouts[index], clip[len(clip) // 2]
            if self._fits(cutout, middle):
                clip = [
                    _pasted(each, cutout.moved(relative(each.world_from_ego, middle.world_from_ego)))
                    for each in clip
                ]
        return clip

    def _fits(self, cutout: Cutout, example: Example) -> bool:
        size, low, high = self._grid.voxel_size, cutout.points.min(axis=0), cutout.points.max(axis=0)
        base = cutout.box.ego_from_box[2, 3] - cutout.box.size[2] / 2
        x, y, z = ((high - (low[0], low[1], base)) / size + (1, 1, 3)).astype(int).tolist()
        semantics, observed = example.labels(Grid((low[0], low[1], base - size), size, (x, y, max(z, 3))))
        on_ground = (np.isin(semantics[..., :2], GROUND_CLASSES) & observed[..., :2]).any()
        return bool(on_ground and (semantics[..., 2:] == FREE).all() and observed[..., 2:].mean() > 0.5)


def _colours(points: np.ndarray, photos: tuple[Photo, ...]) -> np.ndarray:
    colours = np.full((len(points), 3), 90, np.uint8)
    for photo in photos:
        seen, pixels, _ = photo.sight(points)
        colours[seen] = photo.pixels[pixels[:, 1].astype(int), pixels[:, 0].astype(int)]
    return colours


def _pasted(example: Example, cutout: Cutout) -> Example:
    return replace(
        example,
        scans=tuple(_into_scan(scan, cutout) for scan in example.scans),
        photos=tuple(_into_photo(photo, cutout) for photo in example.photos),
        boxes=(*(example.boxes or ()), cutout.box),
        truth=PastedTruth(example.truth, cutout),
    )


def _into_scan(scan: Scan, cutout: Cutout) -> Scan:
    def directions(points: np.ndarray) -> np.ndarray:
        x, y, z = (points - scan.origin.astype(np.float32)).T
        return (np.arctan2(y, x) // SHADOW_CELL * 1024 + np.arctan2(z, np.hypot(x, y)) // SHADOW_CELL).astype(
            int
        )

    nearer = (
        np.linalg.norm(scan.points - scan.origin, axis=1)
        < np.linalg.norm(cutout.points - scan.origin, axis=1).min()
    )
    kept = scan.subset(np.flatnonzero(nearer | ~np.isin(directions(scan.points), directions(cutout.points))))
    count = len(cutout.points)
    return replace(
        kept,
        points=np.concatenate([kept.points, cutout.points]),
        intensity=None if kept.intensity is None else np.pad(kept.intensity, (0, count), "mean"),
        labels=None
        if kept.labels is None
        else np.pad(kept.labels, (0, count), constant_values=cutout.box.label),
    )


def _into_photo(photo: Photo, cutout: Cutout) -> Photo:
    seen, places, distances = photo.sight(cutout.points)
    pixels = photo.pixels.copy()
    for colour, place, distance in zip(
        cutout.colours[seen].tolist(), places.round().astype(int).tolist(), distances, strict=True
    ):
        cv2.circle(pixels, place, round(0.1 * photo.lens.fx / distance), colour, -1)
    return replace(photo, pixels=pixels)
