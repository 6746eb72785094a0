"""One frame's labels from the sweeps around it. A ray's end is occupied, its path free, the rest unknown."""

from collections.abc import Iterator

import numpy as np

from fbocc_core.classes import CLASS_COUNT, FREE, STATE_FREE, STATE_OCCUPIED, UNLABELLED
from fbocc_core.frame import Box
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.labels.sweeps import GUESSED, Sweep
from fbocc_core.labels.tally import Tally
from fbocc_core.labels.windows import Window
from fbocc_core.mapping.kernel import kernel

_STILL = 0.2  # metres; a box that moved less is the annotation's jitter, and stays where it was scanned
_AGREEMENT, _LEAST_VOTES = 2 / 3, 2  # of the scans in which a model gave the voxel a class
_SHADOW = 5.0  # metres behind a moving thing's returns, where the rest of it may be


def gather(window: Window, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Semantics, and the mask of observed voxels."""
    present, tally, standing = window.present, Tally(grid), _standing_tracks(window)
    _cast(present, np.eye(4), tally)
    hits = [tally.hit(np.eye(4)[None], np.zeros(len(present.points), np.int16), present.points, exact=True)]
    doubt = _maybe_moving(present, standing, grid) & (tally.search == 0)
    for sweep in window.others:
        now_from_then = relative(present.world_from_ego, sweep.world_from_ego)
        _cast(sweep, now_from_then, tally)
        hits.append(tally.hit(*_carriage(sweep, present, now_from_then, standing), sweep.points, exact=False))
    states = tally.verdicts()
    occupied = states == STATE_OCCUPIED
    semantics = _elect(occupied, hits, [sweep.classes for sweep in (present, *window.others)])
    return semantics, occupied | ((states == STATE_FREE) & ~doubt)


def _cast(sweep: Sweep, now_from_then: np.ndarray, tally: Tally) -> None:
    for lidar in sweep.lidars:
        tally.cast(now_from_then, lidar.origin, lidar.ends)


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


def _elect(occupied: np.ndarray, hits: list[np.ndarray], classes: list[np.ndarray]) -> np.ndarray:
    count, slots = int(occupied.sum()), np.full(occupied.shape, -1, np.int32)
    slots[occupied] = np.arange(count)
    votes, voters = np.zeros((count, 2, CLASS_COUNT), np.int32), np.full(count, -1)
    for voter, (voxels, labels) in enumerate(zip(hits, classes, strict=True)):
        _vote(voxels, labels, slots.reshape(-1), voter, voters, votes)
    semantics = np.full(occupied.shape, FREE, np.uint8)
    semantics[occupied] = _winners(votes)
    return semantics


def _maybe_moving(present: Sweep, standing: set[str], grid: Grid) -> np.ndarray:
    """Where the unseen parts of moving things may be. Rays of another time prove nothing there."""
    doubt = np.zeros(grid.shape, bool)
    for box in present.boxes:
        if box.track not in standing:
            doubt.reshape(-1)[grid.locate(_filling(box, grid.voxel_size / 2))[0]] = True
    for origin, rows, _ in present.lidars:
        points = present.points[rows][present.moving[rows]]
        rays = (points - origin) / np.linalg.norm(points - origin, axis=1, keepdims=True)
        for depth in np.arange(0, _SHADOW, grid.voxel_size):
            doubt.reshape(-1)[grid.locate(points + depth * rays)[0]] = True
    return doubt


def _filling(box: Box, spacing: float) -> np.ndarray:
    axes = [np.linspace(-size / 2, size / 2, int(size / spacing) + 2) for size in box.size]
    return transform(box.ego_from_box, np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3))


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
        if voxels[i] >= 0 and classes[i] != UNLABELLED and slots[voxels[i]] >= 0:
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
