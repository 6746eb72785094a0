"""Whether a lidar would have seen a remembered point again, had it still been there.

Crossing a point's voxel proves little: rays graze the ground and pass beside poles, and the sky returns
none at all. So each point is compared with the returns just above and below it, as the lidar sees them.
"""

import math
from typing import NamedTuple

import numpy as np

from fbocc_core.kernel import apply, inlined, kernel
from fbocc_core.result import Scan

# Verdicts, by rising strength. 0 is none: hidden, out of view, or where a surface may well be.
BENEATH = 1  # under the lowest beam
MISSED = 2  # the beams on both sides of it went past, or met only sky
PIERCED = 3  # a beam went right through it

COLUMNS, ROWS = 384, 512  # about 1 degree of azimuth, and 0.22 degrees of elevation near the horizon
_UNIT = 0.02  # metres per count in the range image
_EMPTY = 65535
_WIDEST_GAP = 20  # rows between two beams of the sparsest lidar
_RANGE_NOISE = 0.2  # metres
_SURFACE_NOISE = 0.15  # metres


class View(NamedTuple):
    lidar_from_ego: np.ndarray
    ranges: np.ndarray  # uint16 (COLUMNS, ROWS): the nearest return in each direction
    top_row: int  # the highest that this lidar has ever had a return in
    height: float  # the lidar's, above the ground
    pixels: np.ndarray  # int32 (n,): each return's flat index in `ranges`


class Sight:
    """Makes views of scans, and learns how far up each lidar looks."""

    def __init__(self) -> None:
        self._top_rows: dict[str, int] = {}

    def views(self, scans: tuple[Scan, ...]) -> tuple[View, ...]:
        return tuple(self._view(scan) for scan in scans)

    def _view(self, scan: Scan) -> View:
        lidar_from_ego = np.eye(4, dtype=np.float32)
        axes = scan.rotation * (1, -1, -1) if scan.rotation[2, 2] < -0.5 else scan.rotation  # upside down
        lidar_from_ego[:3] = axes.T @ np.c_[np.eye(3), -scan.origin]
        pixels, distances = _directions(scan.points, lidar_from_ego)
        ranges, top_row = _range_image(pixels, distances)
        top_row = self._top_rows[scan.name] = max(top_row, self._top_rows.get(scan.name, 0))
        return View(lidar_from_ego, ranges, top_row, float(scan.origin[2]), pixels)


def judge(points: np.ndarray, views: tuple[View, ...]) -> np.ndarray:
    """The strongest verdict, uint8 (n,), of any view on each ego-frame point (n, 3)."""
    verdicts = np.zeros(len(points), np.uint8)
    for view in views:
        _judge(points, view.lidar_from_ego, view.ranges, view.top_row, view.height, verdicts)
    return verdicts


def out_of_view(points: np.ndarray, views: tuple[View, ...]) -> np.ndarray:
    """Which points (n, 3) are over or under the beams of every view."""
    unseen = np.ones(len(points), bool)
    for view in views:
        _out_of_view(points, view.lidar_from_ego, view.ranges, view.top_row, unseen)
    return unseen


def hanging(points: np.ndarray, views: tuple[View, ...]) -> np.ndarray:
    """Which returns (n, 3) are on something so thin that the beams above and beneath went past it."""
    thin = np.zeros(len(points), bool)
    for view in views:
        _hanging(points, view.lidar_from_ego, view.ranges, thin)
    return thin


def beam_gaps(view: View) -> np.ndarray:
    """For each row, the usual number of rows between the beams on either side of it."""
    return _beam_gaps(view.ranges)


@inlined
def turn_of(x: np.float32, y: np.float32) -> np.float32:
    """Rises from 0 to 1 with azimuth, nearly evenly, at a tenth of an arctangent's cost."""
    turn = np.float32(0.25) - np.float32(0.25) * x / (abs(x) + abs(y) + np.float32(1e-6))
    return turn if y >= 0 else np.float32(1) - turn


@kernel
def _beam_gaps(image: np.ndarray) -> np.ndarray:
    votes = np.zeros((ROWS, _WIDEST_GAP + 1), np.int32)
    for column in range(0, COLUMNS, 3):
        last = -ROWS
        for row in range(ROWS):
            if image[column, row] != _EMPTY:
                if row - last <= _WIDEST_GAP:
                    for between in range(last, row):
                        votes[between, row - last] += 1
                last = row
    gaps = np.zeros(ROWS, np.int32)
    for row in range(ROWS):  # the median
        left = votes[row].sum() / 2
        while left > 0:
            gaps[row] += 1
            left -= votes[row, gaps[row]]
    return gaps


@kernel
def _directions(points: np.ndarray, lidar_from_ego: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's pixel and range. Branch-free float32, so that it compiles to vector instructions."""
    pixels, ranges = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
    one, tiny, flat = np.float32(1), np.float32(1e-6), points.reshape(-1)
    for i in range(len(points)):
        x, y, z = apply(lidar_from_ego, flat[3 * i], flat[3 * i + 1], flat[3 * i + 2])
        distance = math.sqrt(x * x + y * y + z * z) + tiny
        column = min(
            np.int32(turn_of(np.float32(x), np.float32(y)) * np.float32(COLUMNS)), np.int32(COLUMNS - 1)
        )
        row = min(np.int32((z / distance + one) * np.float32(ROWS / 2)), np.int32(ROWS - 1))
        pixels[i], ranges[i] = column * ROWS + row, distance
    return pixels, ranges


@kernel
def _range_image(pixels: np.ndarray, ranges: np.ndarray) -> tuple[np.ndarray, int]:
    image, top_row = np.full(COLUMNS * ROWS, _EMPTY, np.uint16), 0
    for i in range(len(pixels)):
        pixel = np.uint32(pixels[i])
        image[pixel] = min(image[pixel], int(ranges[i] * (1 / _UNIT)))
        top_row = max(top_row, pixels[i] % ROWS)
    return image.reshape(COLUMNS, ROWS), top_row


@inlined
def _sine(row: int) -> float:
    return (row + 0.5) * (2 / ROWS) - 1


@inlined
def _beyond(distance: float) -> float:
    return distance + _RANGE_NOISE + 0.01 * distance


@inlined
def _next_return(image: np.ndarray, column: int, row: int, last: int, way: int) -> tuple[int, float]:
    """The row and range of the first return after `row`, up to `last`. The range is infinite if none."""
    for other in range(row + way, last + way, way):
        if image[column, np.uint32(other)] != _EMPTY:
            return other, image[column, np.uint32(other)] * _UNIT
    return row, np.inf


@inlined
def _on_surface(row: int, distance: float, far: float, low_row: int, near: float, height: float) -> bool:
    """Whether a point lies on the ground between a nearer return beneath it and its own, farther one."""
    # How far the lidar stands off the line through the two returns. It is near zero across an edge.
    standoff = (_sine(row) - _sine(low_row)) * near * far / (far - near)
    return standoff > height / 2 and standoff * (far - distance) / far < _SURFACE_NOISE


@kernel
def _judge(
    points: np.ndarray,
    lidar_from_ego: np.ndarray,
    image: np.ndarray,
    top_row: int,
    height: float,
    verdicts: np.ndarray,
) -> None:
    pixels, ranges = _directions(points, lidar_from_ego)
    for i in range(len(points)):
        column, row, distance = pixels[i] // ROWS, pixels[i] % ROWS, ranges[i]
        beyond, own = _beyond(distance), image[column, row] * _UNIT
        if row > top_row or own < beyond:
            continue
        low, under = _next_return(image, column, row, 0, -1)
        if image[column, row] != _EMPTY:
            if under >= beyond or not _on_surface(row, distance, own, low, under, height):
                verdicts[i] = PIERCED
        elif under == np.inf:
            verdicts[i] = max(verdicts[i], BENEATH)
        else:
            # Ground too far off to return a beam is level with the last return, and stays.
            aloft = distance * _sine(row) - under * _sine(low) > 2 * _SURFACE_NOISE
            if under >= beyond or aloft:
                over = _next_return(image, column, row, min(row + _WIDEST_GAP, ROWS - 1), 1)[1]
                if over == np.inf or min(under, over) >= beyond:
                    verdicts[i] = max(verdicts[i], MISSED)


@kernel
def _out_of_view(
    points: np.ndarray, lidar_from_ego: np.ndarray, image: np.ndarray, top_row: int, unseen: np.ndarray
) -> None:
    for i, pixel in enumerate(_directions(points, lidar_from_ego)[0]):
        column, row = pixel // ROWS, pixel % ROWS
        # One beam's returns may straddle two rows.
        unseen[i] &= row > top_row or _next_return(image, column, min(row + 2, ROWS), 0, -1)[1] == np.inf


@kernel
def _hanging(points: np.ndarray, lidar_from_ego: np.ndarray, image: np.ndarray, thin: np.ndarray) -> None:
    pixels, ranges = _directions(points, lidar_from_ego)
    for i in range(len(points)):
        column, row, beyond = pixels[i] // ROWS, pixels[i] % ROWS, _beyond(ranges[i])
        # One beam's returns may straddle two rows.
        if beyond < _next_return(image, column, row - 1, 0, -1)[1] < np.inf:
            thin[i] |= _next_return(image, column, row + 1, min(row + _WIDEST_GAP, ROWS - 1), 1)[1] > beyond
