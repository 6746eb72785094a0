"""One frame's labels from the sweeps around it. A ray's end is occupied, its path free, the rest unknown."""

from collections.abc import Iterator

import numpy as np

from fbocc_core.classes import CLASS_COUNT, FREE, UNLABELLED
from fbocc_core.frame import Box
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.labels.sweeps import GUESSED, Sweep
from fbocc_core.labels.windows import Window
from fbocc_core.mapping.kernel import apply, kernel
from fbocc_core.mapping.rays import cast_rays, merge_rays, place

_STILL = 0.2  # metres; a box that moved less is the annotation's jitter, and stays where it was scanned
_AGREEMENT, _LEAST_VOTES = 2 / 3, 2  # of the scans in which a model gave the voxel a class
_SHADOW = 5.0  # metres behind a moving thing's returns, where the rest of it may be


def gather(window: Window, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Semantics, and the mask of observed voxels."""
    present = window.present
    now, ever = np.zeros(grid.shape, np.uint8), np.zeros(grid.shape, np.uint8)
    _cast(present, np.eye(4), grid, now)
    standing = _standing_tracks(window)
    hits = [_locate(present, np.eye(4)[None], np.zeros(len(present.points), np.int16), grid)]
    for sweep in window.others:
        now_from_then = relative(present.world_from_ego, sweep.world_from_ego)
        _cast(sweep, now_from_then, grid, ever)
        hits.append(_locate(sweep, *_carriage(sweep, present, now_from_then, standing), grid))
    semantics = _elect(hits, [sweep.classes for sweep in (present, *window.others)], grid)
    crossed = now | (ever & ~_maybe_moving(present, standing, grid))
    return semantics, _observed(semantics, crossed)


def _cast(sweep: Sweep, now_from_then: np.ndarray, grid: Grid, crossed: np.ndarray) -> None:
    for origin, rows in sweep.origins:
        start = transform(now_from_then, origin)
        ends = _stopped_short(sweep.points[rows], now_from_then, start, grid.voxel_size)
        cast_rays(grid, start, merge_rays(grid, start, ends)[0], crossed)


def _tracks(sweep: Sweep) -> Iterator[tuple[str, np.ndarray]]:
    return ((box.track, sweep.world_from_ego @ box.ego_from_box[:, 3]) for box in sweep.boxes)


def _standing_tracks(window: Window) -> set[str]:
    places: dict[str, list[np.ndarray]] = {}
    for sweep in (window.present, *window.others):
        for track, centre in _tracks(sweep):
            places.setdefault(track, []).append(centre[:2])
    return {track for track, way in places.items() if len(way) > 1 and np.ptp(way, axis=0).max() < _STILL}


def _carriage(
    sweep: Sweep, present: Sweep, now_from_then: np.ndarray, standing: set[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Motions (m, 4, 4) into the present frame, and which of them each return takes: -1 to leave it out."""
    today = {box.track: box for box in present.boxes}
    motions, choices = [now_from_then], []
    for box in sweep.boxes:
        if box.track in standing or box.track not in today:
            choices.append(0 if box.track in standing else -1)
        else:
            choices.append(len(motions))
            motions.append(today[box.track].ego_from_box @ np.linalg.inv(box.ego_from_box))
    taken = np.array([*choices, 0], np.int16)[sweep.owners]
    taken[sweep.moving] = -1
    return np.array(motions), taken


def _locate(sweep: Sweep, motions: np.ndarray, taken: np.ndarray, grid: Grid) -> np.ndarray:
    return _voxels(sweep.points, motions, taken, np.array(grid.origin, float), grid.voxel_size, grid.shape)


def _elect(hits: list[np.ndarray], classes: list[np.ndarray], grid: Grid) -> np.ndarray:
    hit = np.zeros(grid.voxel_count + 1, bool)  # the last is for returns that are left out
    for voxels in hits:
        hit[voxels] = True
    occupied = np.flatnonzero(hit[:-1])
    slots = np.empty(grid.voxel_count, np.int32)
    slots[occupied] = np.arange(len(occupied))
    votes, voters = np.zeros((len(occupied), 2, CLASS_COUNT), np.int32), np.full(len(occupied), -1)
    for voter, (voxels, labels) in enumerate(zip(hits, classes, strict=True)):
        _vote(voxels, labels, slots, voter, voters, votes)
    semantics = np.full(grid.shape, FREE, np.uint8)
    semantics.reshape(-1)[occupied] = _winners(votes)
    return semantics


def _maybe_moving(present: Sweep, standing: set[str], grid: Grid) -> np.ndarray:
    """Where the unseen parts of moving things may be. That rays passed at another time means nothing there."""
    doubt = np.zeros(grid.shape, np.uint8)
    for box in present.boxes:
        if box.track not in standing:
            doubt.reshape(-1)[grid.locate(_filling(box, grid.voxel_size / 2))[0]] = 1
    for origin, rows in present.origins:
        points = present.points[rows][present.moving[rows]]
        rays = (points - origin) / np.linalg.norm(points - origin, axis=1, keepdims=True)
        for depth in np.arange(0, _SHADOW, grid.voxel_size):
            doubt.reshape(-1)[grid.locate(points + depth * rays)[0]] = 1
    return doubt


def _filling(box: Box, spacing: float) -> np.ndarray:
    axes = [np.linspace(-size / 2, size / 2, int(size / spacing) + 2) for size in box.size]
    return transform(box.ego_from_box, np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3))


@kernel
def _stopped_short(points: np.ndarray, motion: np.ndarray, start: np.ndarray, margin: float) -> np.ndarray:
    ends = np.empty_like(points)
    for i in range(len(points)):
        x, y, z = apply(motion, points[i, 0], points[i, 1], points[i, 2])
        x, y, z = x - start[0], y - start[1], z - start[2]
        share = max(1 - margin / np.sqrt(x * x + y * y + z * z), 0.0)
        ends[i, 0], ends[i, 1], ends[i, 2] = start[0] + share * x, start[1] + share * y, start[2] + share * z
    return ends


@kernel
def _voxels(
    points: np.ndarray, motions: np.ndarray, taken: np.ndarray, corner: np.ndarray, size: float, shape: tuple
) -> np.ndarray:
    voxels, moved, (nx, ny, nz) = np.full(len(points), -1, np.int32), np.empty((1, 3)), shape
    for i in range(len(points)):
        if taken[i] >= 0:
            moved[0, 0], moved[0, 1], moved[0, 2] = apply(
                motions[taken[i]], points[i, 0], points[i, 1], points[i, 2]
            )
            x, y, z = place(moved, 0, corner, size)
            if 0 <= x < nx and 0 <= y < ny and 0 <= z < nz:
                voxels[i] = (int(x) * ny + int(y)) * nz + int(z)
    return voxels


@kernel
def _vote(
    voxels: np.ndarray,
    classes: np.ndarray,
    slots: np.ndarray,
    voter: int,
    voters: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Every labelled return votes. A model has one vote for a voxel in each scan."""
    for i in range(len(voxels)):
        if voxels[i] >= 0 and classes[i] != UNLABELLED:
            slot = slots[voxels[i]]
            if classes[i] < GUESSED:
                votes[slot, 0, classes[i]] += 1
            elif voters[slot] != voter:
                voters[slot] = voter
                votes[slot, 1, classes[i] - GUESSED] += 1


@kernel
def _winners(votes: np.ndarray) -> np.ndarray:
    winners = np.full(len(votes), UNLABELLED, np.uint8)
    for slot in range(len(votes)):
        given, guessed = votes[slot, 0], votes[slot, 1]
        if given.max():
            winners[slot] = given.argmax()
        elif guessed.max() >= max(_LEAST_VOTES, _AGREEMENT * guessed.sum()):
            winners[slot] = guessed.argmax()
    return winners


@kernel
def _observed(semantics: np.ndarray, crossed: np.ndarray) -> np.ndarray:
    """Rays graze the ground between two beams, so the lowest voxel that they cross may hold it."""
    nx, ny, nz = semantics.shape
    observed = np.zeros(semantics.shape, np.bool_)
    for i in range(nx):
        for j in range(ny):
            supported = False
            for k in range(nz):
                hit = semantics[i, j, k] != FREE
                observed[i, j, k] = hit or (crossed[i, j, k] != 0 and supported)
                supported = hit or crossed[i, j, k] != 0
    return observed
