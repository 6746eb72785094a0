"""Flat pictures of a semantics grid: RGB uint8, one pixel a voxel, forward up and left to the left."""

import cv2
import numpy as np

from fbocc_core.classes import COLOURS, FREE

BACKGROUND = (13, 16, 24)
PALETTE = np.concatenate([COLOURS, np.tile(COLOURS[0], (256 - len(COLOURS), 1))])  # UNLABELLED too
PALETTE[FREE] = BACKGROUND
ERROR_COLOURS = {
    "right": (84, 90, 106),
    "missed": (70, 170, 240),
    "invented": (235, 90, 50),
    "wrong class": (240, 200, 40),
}


def top_view(semantics: np.ndarray) -> np.ndarray:
    """The highest occupied voxel of each column, darker where it is lower."""
    layers = semantics.shape[2]
    top = layers - 1 - np.argmax(semantics[:, :, ::-1] != FREE, axis=2)
    labels = np.take_along_axis(semantics, top[..., None], axis=2)[..., 0]
    light = 0.8 + 0.2 * (top + 1) / layers  # an empty column's top is the last layer
    return _upright((PALETTE[labels] * light[..., None]).astype(np.uint8))


def height_slice(semantics: np.ndarray, layer: int) -> np.ndarray:
    return _upright(PALETTE[semantics[:, :, layer]])


def error_view(truth: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    """Each column in the colour of its commonest kind of error, or as right if it has none."""
    real, guessed = truth != FREE, prediction != FREE
    kinds = (real & ~guessed, guessed & ~real, (truth < FREE) & guessed & (truth != prediction))
    errors = np.stack([kind.sum(axis=2) for kind in kinds])
    choice = np.where(errors.any(axis=0), 2 + errors.argmax(axis=0), real.any(axis=2))
    return _upright(np.array([BACKGROUND, *ERROR_COLOURS.values()], np.uint8)[choice])


def png_bytes(picture: np.ndarray) -> bytes:
    return cv2.imencode(".png", picture[..., ::-1], (cv2.IMWRITE_PNG_COMPRESSION, 6))[1].tobytes()


def _upright(picture: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(picture[::-1, ::-1])
