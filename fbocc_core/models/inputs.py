"""From a measurement and photos to the network's tensors. Inference and training share this."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fbocc_core.kernel import kernel
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.observation import Photo
from fbocc_core.models.points.features import PointFeatures, point_features
from fbocc_core.models.projection_tables import Tables, projection_tables
from fbocc_core.result import Measurement


class Inputs(NamedTuple):
    """A batch of frames. Cameras and hits of all its frames are listed together, as their numbers vary."""

    state: Tensor  # uint8 (batch, x, y, z)
    columns: Tensor  # (batch, x, y, features)
    hit_voxels: Tensor  # (hits,) rising flat indices into state
    hit_features: Tensor  # (hits, features)
    hit_cameras: Tensor  # (hits,) the camera that sees each
    hit_looks: Tensor  # (hits, 6): its feature row and column there, 1 if any camera sees it, and its colour
    images: Tensor  # uint8 (cameras, height, width, 3)
    lidar_bins: Tensor  # (cameras, h, w): the depth bin of the hits in each feature pixel, or -1
    rays: Tensor  # this and the rest: see Tables
    lift_entries: Tensor
    lift_counts: Tensor
    query_cameras: Tensor
    query_places: Tensor
    query_counts: Tensor

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(tensor.to(device, non_blocking=True) for tensor in self))


def encode(measurement: Measurement, photos: tuple[Photo, ...], architecture: Architecture) -> Inputs:
    tables = projection_tables(photos, measurement.grid, architecture)
    return gather(measurement, describe_hits(measurement, architecture), photos, tables, architecture)


def describe_hits(measurement: Measurement, architecture: Architecture) -> PointFeatures:
    scans = measurement.scans if architecture.lidar else ()
    return point_features(scans, measurement.state, measurement.grid, architecture.intensity)


def gather(
    measurement: Measurement,
    hits: PointFeatures,
    photos: tuple[Photo, ...],
    tables: Tables,
    architecture: Architecture,
) -> Inputs:
    cameras, looks = np.zeros(len(hits.voxels), np.int64), np.zeros((len(hits.voxels), 6), np.float32)
    lidar_bins = np.empty((len(photos), *architecture.feature_size[::-1]), np.float32)
    for number, photo in enumerate(photos):
        seen, pixels, distance = photo.sight(hits.centroids)
        _look(seen, pixels, np.ascontiguousarray(photo.pixels), architecture.stride, looks)
        cameras[seen], lidar_bins[number] = number, nearest_bins(pixels, distance, architecture)
    lidar = measurement.state[None], hits.columns[None], hits.voxels, hits.features
    return Inputs(
        *map(torch.from_numpy, (*lidar, cameras, looks, pictures(photos, architecture), lidar_bins, *tables))
    )


@kernel
def _look(seen: np.ndarray, pixels: np.ndarray, picture: np.ndarray, stride: int, looks: np.ndarray) -> None:
    for i, hit in enumerate(seen):
        column, row = pixels[i, 0] + 0.5, pixels[i, 1] + 0.5
        colour = picture[min(int(row), picture.shape[0] - 1), min(int(column), picture.shape[1] - 1)]
        red, green, blue = colour[0] + 8.0, colour[1] + 8.0, colour[2] + 8.0
        brightness = (red + green + blue) / 3
        looks[hit, 0], looks[hit, 1], looks[hit, 2] = row / stride - 0.5, column / stride - 0.5, 1
        looks[hit, 3] = np.log(np.float32(brightness / 100))
        looks[hit, 4], looks[hit, 5] = 4 * (green / brightness - 1), 4 * (blue / brightness - 1)


def pictures(photos: tuple[Photo, ...], architecture: Architecture) -> np.ndarray:
    return np.array([photo.pixels for photo in photos], np.uint8).reshape(
        -1, *architecture.image_size[::-1], 3
    )


def nearest_bins(pixels: np.ndarray, distance: np.ndarray, architecture: Architecture) -> np.ndarray:
    """The depth bin of the nearest point in each feature pixel, (h, w), or -1 where there is none."""
    bins = architecture.bin_of(_nearest(pixels, distance, architecture.stride, *architecture.feature_size))
    return np.where((bins >= 0) & (bins <= architecture.depth_bins - 1), bins, -1)


@kernel
def _nearest(pixels: np.ndarray, distances: np.ndarray, stride: int, width: int, height: int) -> np.ndarray:
    nearest = np.full((height, width), np.inf, np.float32)
    for i, distance in enumerate(distances):
        row, column = (
            min(int(pixels[i, 1] + 0.5) // stride, height - 1),
            min(int(pixels[i, 0] + 0.5) // stride, width - 1),
        )
        nearest[row, column] = min(nearest[row, column], distance)
    return nearest


def stack(frames: Sequence[Inputs], architecture: Architecture) -> Inputs:
    """Join single frames into a batch."""
    shifted, cameras = [], 0
    entries_per_camera = architecture.feature_size[0] * architecture.feature_size[1] * architecture.depth_bins
    for number, frame in enumerate(frames):
        shifted.append(
            frame._replace(
                hit_voxels=frame.hit_voxels + number * frame.state.numel(),
                hit_cameras=frame.hit_cameras + (cameras if len(frame.images) else 0),
                lift_entries=frame.lift_entries + cameras * entries_per_camera,
                query_cameras=frame.query_cameras + cameras,
            )
        )
        cameras += len(frame.images)
    return Inputs(*map(torch.cat, zip(*shifted, strict=True)))
