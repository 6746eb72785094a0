"""From a measurement and photos to the network's tensors. Inference and training share this."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fbocc_core.models.architecture import Architecture
from fbocc_core.models.observation import Photo
from fbocc_core.models.point_features import point_features
from fbocc_core.models.projection_tables import project, projection_tables
from fbocc_core.result import Measurement


class Inputs(NamedTuple):
    """A batch of frames. Cameras and hits of all its frames are listed together, as their numbers vary."""

    state: Tensor  # uint8 (batch, x, y, z)
    columns: Tensor  # (batch, x, y, features)
    hit_voxels: Tensor  # (hits,) flat indices into state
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


def encode(
    measurement: Measurement,
    photos: tuple[Photo, ...],
    architecture: Architecture,
    backward_cameras: tuple[str, ...] = (),
) -> Inputs:
    scans = measurement.scans if architecture.lidar else ()
    hits = point_features(scans, measurement.grid, architecture.intensity)
    width, height = architecture.image_size
    images = np.array([photo.pixels for photo in photos], np.uint8).reshape(-1, height, width, 3)
    cameras, looks = np.zeros(len(hits.voxels), np.int64), np.zeros((len(hits.voxels), 6), np.float32)
    lidar_bins = np.empty((len(photos), *architecture.feature_size[::-1]), np.float32)
    for number, photo in enumerate(photos):
        seen, pixels, distance = project(hits.centroids, photo.ego_from_camera, photo.lens)
        column, row = (pixels + 0.5).astype(np.int64).T
        colour = photo.pixels[row.clip(max=height - 1), column.clip(max=width - 1)] + np.float32(8)
        brightness = colour.mean(axis=1, keepdims=True)
        place = (pixels[:, ::-1] + 0.5) / architecture.stride - 0.5
        chroma = 4 * (colour[:, 1:] / brightness - 1)
        looks[seen] = np.column_stack(
            [place, np.ones(len(seen), np.float32), np.log(brightness / 100), chroma]
        )
        cameras[seen] = number
        lidar_bins[number] = nearest_bins(pixels, distance, architecture)
    arrays = (
        *(
            measurement.state[None],
            hits.columns[None],
            hits.voxels,
            hits.features,
            cameras,
            looks,
            images,
            lidar_bins,
        ),
        *projection_tables(photos, measurement.grid, architecture, backward_cameras),
    )
    return Inputs(*map(torch.from_numpy, arrays))


def nearest_bins(pixels: np.ndarray, distance: np.ndarray, architecture: Architecture) -> np.ndarray:
    """The depth bin of the nearest point in each feature pixel, (h, w), or -1 where there is none."""
    width, height = architecture.feature_size
    column, row = ((pixels + 0.5) / architecture.stride).astype(np.int64).T
    nearest = np.full(height * width, np.inf, np.float32)
    np.minimum.at(nearest, row.clip(max=height - 1) * width + column.clip(max=width - 1), distance)
    bins = architecture.bin_of(nearest).reshape(height, width)
    return np.where((bins >= 0) & (bins <= architecture.depth_bins - 1), bins, -1)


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
