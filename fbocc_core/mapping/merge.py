"""Measurement and prediction as one grid. A guess never erases a hit, and never vouches for unseen space."""

import numpy as np

from fbocc_core.classes import FIRST_GROUND, FREE, LAST_GROUND, STATE_FREE, STATE_OCCUPIED, STATE_UNKNOWN
from fbocc_core.frame import Camera, Frame
from fbocc_core.geometry.poses import relative
from fbocc_core.kernel import kernel
from fbocc_core.mapping.rays import cast_rays
from fbocc_core.mapping.watch import Status
from fbocc_core.result import Measurement, Prediction, Voxels

_SIGHT_LINES = (128, 64)  # across and down each image


def merge(frame: Frame, measurement: Measurement, prediction: Prediction | None, status: Status) -> Voxels:
    state = measurement.state
    if not status.lidar_live:
        state = np.where(state == STATE_FREE, np.uint8(STATE_UNKNOWN), state)
    if prediction is None:
        semantics, probability = _measured(state)
        return Voxels(measurement.grid, semantics, state, probability)
    if not prediction.probability.shape == prediction.classes.shape == state.shape:
        raise ValueError(f"The network gave a grid of {prediction.classes.shape}, not {state.shape}.")
    voxels = Voxels(measurement.grid, *_merge(state, prediction.probability, prediction.classes))
    if status.cameras_clear:
        for camera in frame.cameras:
            _vouch_for_view(voxels, camera, frame)
    return voxels


def refine(measurement: Measurement, coarse: Voxels, frame: Frame, status: Status) -> Voxels:
    """A finer measured grid, whose hits take the classes of the coarse voxels that they lie in."""
    fine = merge(frame, measurement, None, status)
    hits = np.flatnonzero(fine.state == STATE_OCCUPIED)
    parents, inside = coarse.grid.locate(fine.grid.centres(hits))
    classes = coarse.semantics.reshape(-1)[parents]
    fine.semantics.reshape(-1)[hits[inside]] = np.where(classes == FREE, 0, classes)
    return fine


def _vouch_for_view(voxels: Voxels, camera: Camera, frame: Frame) -> None:
    """Trust the prediction where a camera has a line of sight: up to the first thing predicted."""
    grid = voxels.grid
    ego_from_camera = relative(frame.world_from_ego, camera.world_from_ego) @ camera.ego_from_camera
    rays = camera.lens.resized(*_SIGHT_LINES).pixel_rays().reshape(-1, 3) @ ego_from_camera[:3, :3].T
    eye, rays = ego_from_camera[:3, 3], rays[np.isfinite(rays).all(axis=1)]
    lengths = _march((eye - grid.origin) / grid.voxel_size, rays, voxels.semantics) * grid.voxel_size
    crossed = np.zeros(grid.shape, np.uint8)
    cast_rays(grid, eye, eye + rays * lengths[:, None], crossed)
    seen = np.flatnonzero(crossed)
    voxels.state.reshape(-1)[seen] = np.where(
        voxels.semantics.reshape(-1)[seen] == FREE, STATE_FREE, STATE_OCCUPIED
    )


@kernel
def _march(start: np.ndarray, rays: np.ndarray, semantics: np.ndarray) -> np.ndarray:
    """How many voxels along each ray the first thing, or the grid's edge, is."""
    nx, ny, nz = semantics.shape
    lengths = np.zeros(len(rays))
    for i in range(len(rays)):
        length, (x, y, z) = 0.0, start
        while 0 <= x < nx and 0 <= y < ny and 0 <= z < nz and semantics[int(x), int(y), int(z)] == FREE:
            length, x, y, z = length + 0.5, x + rays[i, 0] / 2, y + rays[i, 1] / 2, z + rays[i, 2] / 2
        lengths[i] = length
    return lengths


@kernel
def _measured(state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat = state.reshape(-1)
    semantics, probability = np.empty(len(flat), np.uint8), np.empty(len(flat), np.float32)
    for i in range(len(flat)):
        semantics[i] = 0 if flat[i] == STATE_OCCUPIED else FREE
        probability[i] = (flat[i] == STATE_OCCUPIED) + np.float32(0.5) * (flat[i] == STATE_UNKNOWN)
    return semantics.reshape(state.shape), probability.reshape(state.shape)


@kernel
def _merge(measured: np.ndarray, chance: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, ...]:
    shape, layers = measured.shape, measured.shape[2]
    own, guess, labels = measured.ravel(), chance.ravel(), classes.ravel()
    semantics, state, probability = np.empty_like(own), np.empty_like(own), np.empty(len(own), np.float32)
    # Without branches, so that it compiles to vector instructions.
    below = np.empty_like(own)
    for i in range(len(own) - 1):
        below[i + 1] = own[i]
    below[::layers] = STATE_UNKNOWN
    for i in range(len(own)):
        p = guess[i] if guess[i] == guess[i] else np.float32(0.499)  # not a number: no guess
        label, under, hit, likely = labels[i], below[i], own[i] == STATE_OCCUPIED, p >= np.float32(0.5)
        # Rays may only have grazed a voxel that none passed beneath. Ground also rests on ground.
        on_ground = (under == STATE_OCCUPIED) & (label >= FIRST_GROUND) & (label <= LAST_GROUND)
        grazed = (own[i] == STATE_FREE) & likely & (label < FREE) & ((under == STATE_UNKNOWN) | on_ground)
        unknown = (own[i] == STATE_UNKNOWN) | grazed
        named = label if label < FREE else np.uint8(0)
        semantics[i] = named if hit | (unknown & likely) else np.uint8(FREE)
        state[i] = np.uint8(STATE_UNKNOWN) if grazed else own[i]
        probability[i] = p if unknown else np.float32(hit)
    return semantics.reshape(shape), state.reshape(shape), probability.reshape(shape)
