"""One image and the lidar's edges in it, reduced to what the estimate needs."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from fbocc_core.calibration.outlines import NEAREST, Outlines
from fbocc_core.frame import Camera, Frame
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import relative, transform

SCORE_UNIT = 1 / 64  # of a log-likelihood ratio, in the maps
_PIXELS_A_DEGREE = 12.0  # finer than this, the lidar has nothing to add
_MOST_PIXELS = 1_000_000
_MOST_EDGES = 600
_SURROUNDINGS = 4.0  # degrees; an image edge counts by how far it stands out from these
_NOISE = 1.0  # grey levels a pixel
_PLACE = 2.0  # metres; edges this close may belong to one thing, so they are not independent
_NUDGE = 1e-3


class View(NamedTuple):
    maps: np.ndarray  # int8 (2, height, width): the evidence for an edge across a row, and across a column
    pixels: np.ndarray  # (n, 2), of the lidar's edges
    axes: np.ndarray  # (n,), which map each edge reads
    # (n, 2, 5): how the pixels move with a degree about the camera's x, y and z, with a second of delay,
    # and with a degree by which the beams' width swells things.
    slopes: np.ndarray
    places: np.ndarray  # (n,), one number for each place in the world
    flow: np.ndarray  # (n,), degrees a second at which the edges cross the image
    beam_gap: float  # degrees
    ego_from_camera: np.ndarray


def view_of(camera: Camera, frame: Frame, outlines: Outlines) -> View | None:
    """None if the camera sees none of the edges."""
    lens = _working_lens(camera.lens)
    camera_from_ego = relative(camera.world_from_ego @ camera.ego_from_camera, frame.world_from_ego)
    points, rotation = transform(camera_from_ego, outlines.points), camera_from_ego[:3, :3]
    seen = np.flatnonzero(lens.project(points)[1] & (np.linalg.norm(points, axis=1) > NEAREST))
    if len(seen) == 0:
        return None
    seen = np.random.default_rng(0).permutation(seen)[:_MOST_EDGES]
    points, in_ego, steps = points[seen], outlines.points[seen], outlines.steps[seen] @ rotation.T
    pixels, distance = lens.project(points)[0], np.linalg.norm(points, axis=1, keepdims=True)

    def slope(motion: np.ndarray) -> np.ndarray:
        return (lens.project(points + _NUDGE * motion)[0] - pixels) / _NUDGE

    twist = np.zeros(6) if frame.twist is None else frame.twist
    drift = -(twist[:3] + np.cross(twist[3:], in_ego)) @ rotation.T
    swell = steps / np.linalg.norm(steps, axis=1, keepdims=True) * distance * outlines.ends[seen, None]
    degree = math.radians(1)
    motions = [*(np.cross(points, degree * axis) for axis in np.eye(3)), drift, degree * swell]
    gaps = np.abs(slope(steps))
    axes = gaps.argmax(axis=1)
    widths = [float(np.median(gaps[axes == axis, axis])) if axis in axes else 1.0 for axis in (0, 1)]
    cells = np.floor(transform(frame.world_from_ego, in_ego)[:, :2] / _PLACE).astype(np.int64)
    return View(
        _edge_maps(camera.image.rgb(lens.width, lens.height), lens, widths),
        pixels.astype(np.float32),
        axes,
        np.stack([slope(motion) for motion in motions], axis=2).astype(np.float32),
        (cells[:, 0] << 32) + cells[:, 1],
        np.degrees(np.linalg.norm(np.cross(points, drift), axis=1) / distance[:, 0] ** 2),
        float(np.median(outlines.beam_gaps[seen])),
        camera.ego_from_camera,
    )


def _working_lens(lens: Lens) -> Lens:
    scale = min(
        _PIXELS_A_DEGREE / math.radians(min(lens.fx, lens.fy)),
        math.sqrt(_MOST_PIXELS / (lens.width * lens.height)),
    )
    scale = min(1.0, 2 ** round(math.log2(scale)))  # halving is what JPEG decoders do cheaply
    return lens.resized(max(1, round(lens.width * scale)), max(1, round(lens.height * scale)))


def _edge_maps(rgb: np.ndarray, lens: Lens, gaps: list[float]) -> np.ndarray:
    """The log-likelihood ratio of a lidar edge lying at each pixel, against its lying anywhere nearby.

    Half of the lidar's edges are taken to be invisible. The others fall on a pixel in proportion to its
    gradient, somewhere in the gap between two rays. Each map has a local mean of zero, so that foliage
    attracts no more than a blank wall does.
    """
    window = tuple(2 * round(math.radians(focal) * _SURROUNDINGS / 2) + 1 for focal in (lens.fx, lens.fy))
    maps = np.empty((2, lens.height, lens.width), np.int8)
    for axis, gap in enumerate(gaps):
        change = cv2.convertScaleAbs(cv2.Sobel(rgb, cv2.CV_16S, 1 - axis, axis), alpha=0.25)
        gradient = cv2.cvtColor(change, cv2.COLOR_RGB2GRAY).astype(np.float32) + 2 * _NOISE
        ratio = gradient / cv2.blur(gradient, window)
        box = np.clip(max(gap, 1) / 2 + 0.5 - np.abs(np.arange(-int(gap / 2) - 1, int(gap / 2) + 2)), 0, 1)
        soft = np.array([0.25, 0.5, 0.25])
        spread = np.convolve(box / box.sum(), soft)
        along_row, along_column = (soft, spread) if axis else (spread, soft)
        score = cv2.log(cv2.sepFilter2D(ratio, -1, along_row, along_column, delta=1.0))
        maps[axis] = np.clip(np.rint((score - cv2.blur(score, window)) / SCORE_UNIT), -127, 127)
    return maps
