"""One frame's labels from the sweeps around it. A ray's end is occupied, its path free, the rest unknown."""

import numpy as np

from fbocc_core.classes import CLASS_COUNT, FREE, STATE_FREE, STATE_OCCUPIED, UNLABELLED, Label
from fbocc_core.frame import Box
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.kernel import kernel
from fbocc_core.labels.sweeps import GUESSED, Sweep
from fbocc_core.labels.tally import Tally
from fbocc_core.labels.windows import Window

_AGREEMENT, _LEAST_VOTES = 2 / 3, 2  # of the scans in which a model gave the voxel a class
_LEAF_SCANS = 3  # leaves are sparse and sway, so fewer scans of another time say little about now
_RECENT_NS = 1_000_000_000
_SHADOW = 5.0  # metres behind a moving thing's returns, where the rest of it may be


def gather(window: Window, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Semantics, and the mask of observed voxels."""
    present, tally, standing = window.present, Tally(grid), window.standing_tracks()
    _cast(present, np.eye(4), tally)
    hits = [tally.hit(np.eye(4)[None], np.zeros(len(present.points), np.int16), present.points, exact=True)]
    doubt = _maybe_moving(window, standing, grid) & (tally.search == 0)
    for sweep in window.others:
        now_from_then = relative(present.world_from_ego, sweep.world_from_ego)
        _cast(sweep, now_from_then, tally)
        hits.append(tally.hit(*_carriage(sweep, present, now_from_then, standing), sweep.points, exact=False))
    states = tally.verdicts()
    semantics = _elect(states == STATE_OCCUPIED, hits, [sweep.classes for sweep in (present, *window.others)])
    return semantics, (semantics != FREE) | ((states == STATE_FREE) & ~doubt)


def _cast(sweep: Sweep, now_from_then: np.ndarray, tally: Tally) -> None:
    for lidar in sweep.lidars:
        tally.cast(now_from_then, lidar.origin, lidar.ends)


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
    """Semantics, from each sweep's voxels and classes. The present sweep is the first."""
    count, slots = int(occupied.sum()), np.full(occupied.size + 1, -1, np.int32)  # the last is for voxel -1
    slots[:-1][occupied.reshape(-1)] = np.arange(count)
    votes, voters = np.zeros((count, 2, CLASS_COUNT), np.int32), np.full(count, -1)
    scans = np.zeros(count + 1, np.int32)
    for voter, (voxels, labels) in enumerate(zip(hits, classes, strict=True)):
        taken = slots.take(voxels)
        _vote(taken, labels, voter, voters, votes)
        scans[taken] += 1 if voter else _LEAF_SCANS
    winners = _winners(votes)
    leaves = (winners == Label.VEGETATION) & (votes[:, 0, Label.VEGETATION] > 0)
    winners[leaves & (scans[:-1] < _LEAF_SCANS)] = FREE
    semantics = np.full(occupied.shape, FREE, np.uint8)
    semantics[occupied] = winners
    return semantics


def _maybe_moving(window: Window, standing: set[str], grid: Grid) -> np.ndarray:
    """Where the unseen parts of moving things may be. Rays of another time prove nothing there."""
    present = window.present
    doubt = np.full(grid.shape, not present.lidars)  # with no scan of the present, they may be anywhere
    for sweep in window.others:  # those that are hidden just now
        if abs(sweep.stamp_ns - present.stamp_ns) <= _RECENT_NS:
            now_from_then = relative(present.world_from_ego, sweep.world_from_ego)
            doubt.reshape(-1)[grid.locate(transform(now_from_then, sweep.points[sweep.moving]))[0]] = True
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
def _vote(slots: np.ndarray, classes: np.ndarray, voter: int, voters: np.ndarray, votes: np.ndarray) -> None:
    """Every labelled return votes. A model has one vote for a voxel in each scan."""
    for i, slot in enumerate(slots):
        if slot >= 0 and classes[i] != UNLABELLED:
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
