"""What the network should have said."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from fbocc_core.classes import MOVABLE_CLASSES, UNLABELLED
from fbocc_core.frame import Box
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.inputs import nearest_bins
from fbocc_core.models.observation import Photo
from fbocc_core.training.clips import Example

DEPTH_SCANS = 5
_MAY_HAVE_MOVED = np.isin(np.arange(256), (*MOVABLE_CLASSES, UNLABELLED))


class Targets(NamedTuple):
    semantics: Tensor  # uint8 (batch, x, y, z)
    observed: Tensor  # bool, likewise
    in_view: Tensor  # of the cameras, likewise
    closeness: Tensor  # (batch, x, y, 1): less towards the edge of the lidar's range
    depth_bins: Tensor  # (cameras, h, w), -1 where unknown
    instances: (
        Tensor  # (batch, x / 2, y / 2, 2): centre heat and footprint, -1 where there are no annotations
    )


def make_targets(
    so_far: Sequence[Example],
    photos: tuple[Photo, ...],
    grid: Grid,
    reach: float,
    architecture: Architecture,
) -> Targets:
    """For the last of a clip's frames so far."""
    semantics, observed = so_far[-1].labels(grid)
    x, y = (
        np.float32(grid.origin[axis] + grid.voxel_size * (np.arange(grid.shape[axis]) + 0.5))
        for axis in (0, 1)
    )
    closeness = 1 - 0.5 * np.minimum(np.add.outer(x**2, y**2) / np.float32(reach**2), 1)
    arrays = (
        semantics[None],
        observed[None],
        so_far[-1].in_view(grid)[None],
        closeness[None, ..., None],
        depth_targets(so_far, photos, architecture),
    )
    return Targets(*map(torch.from_numpy, (*arrays, instance_targets(so_far[-1].boxes, grid)[None])))


def depth_targets(
    so_far: Sequence[Example], photos: tuple[Photo, ...], architecture: Architecture
) -> np.ndarray:
    """The nearest point in each feature pixel, from a few scans without moving things' stale points."""
    bins = np.empty((len(photos), *architecture.feature_size[::-1]), np.float32)
    if not photos:
        return bins
    clouds, present = [np.zeros((0, 3), np.float32)], so_far[-1]
    for example in so_far[-DEPTH_SCANS:]:
        for scan in example.scans:
            # A few points for each feature pixel are enough.
            step = 1 + len(scan.points) // (bins[0].size * (40 if example is present else 8))
            points = scan.points[::step]
            if example is not present:
                points = points[:0] if scan.labels is None else points[~_MAY_HAVE_MOVED[scan.labels[::step]]]
            clouds.append(transform(relative(present.world_from_ego, example.world_from_ego), points))
    cloud = np.concatenate(clouds)
    for number, photo in enumerate(photos):
        bins[number] = nearest_bins(*photo.sight(cloud)[1:], architecture)
    return bins


def instance_targets(boxes: tuple[Box, ...] | None, grid: Grid) -> np.ndarray:
    shape, cell = (grid.shape[0] // 2, grid.shape[1] // 2), 2 * grid.voxel_size
    if boxes is None:
        return np.full((*shape, 2), -1, np.float32)
    heat, mask = np.zeros(shape, np.float32), np.zeros(shape, np.uint8)
    for box in boxes:
        centre = (box.ego_from_box[:2, 3] - grid.origin[:2]) / cell - 0.5
        if -2 < centre[0] < shape[0] + 2 and -2 < centre[1] < shape[1] + 2:
            spread = max(box.size[1] / cell / 2, 0.7)
            bells = (
                np.exp(-((np.arange(shape[axis]) - centre[axis]) ** 2) / (2 * spread**2)) for axis in (0, 1)
            )
            np.maximum(heat, np.outer(*bells), out=heat)
            corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * box.size[:2] / (2 * cell)
            outline = corners @ box.ego_from_box[:2, :2].T + centre
            cv2.fillConvexPoly(mask, outline[:, ::-1].round().astype(np.int32), (1,))
    return np.stack([heat, mask.astype(np.float32)], axis=-1)
