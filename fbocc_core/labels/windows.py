"""The sweeps around each sweep, from a stream, in memory that does not grow with it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbocc_core.labels.sweeps import Sweep
from fbocc_core.mapping.levelling import Levelling, is_planar

SPAN_NS = 5_050_000_000  # on either side of the present: 5 s, and some jitter
_LEAST_STEP = 0.5  # metres between two gathered sweeps
_STEPS = 32  # along the way travelled in a window, at most
_PATIENCE_NS = 400_000_000  # a vehicle at rest gathers a sweep this often, to see what moves
_STILL = 0.2  # metres; a box that moves less is the annotation's jitter


class Window(NamedTuple):
    present: Sweep
    others: tuple[Sweep, ...]  # thinned, and levelled to the present

    def standing_tracks(self) -> set[str]:
        """The boxes that stay in one place."""
        ways: dict[str, list[np.ndarray]] = {}
        for sweep in (self.present, *self.others):
            for box in sweep.boxes:
                ways.setdefault(box.track, []).append(sweep.world_from_ego[:2] @ box.ego_from_box[:, 3])
        return {track for track, way in ways.items() if len(way) > 1 and np.ptp(way, axis=0).max() < _STILL}


def windows(sweeps: Iterable[Sweep]) -> Iterator[Window]:
    past: deque[Sweep] = deque()
    coming: deque[Sweep] = deque()

    def advance() -> Window:
        present = coming.popleft()
        while past and not _together(past[0], present):
            past.popleft()
        window = _thinned(present, [*reversed(past)], [*coming])
        past.append(present)
        return window

    for sweep in sweeps:
        while coming and not _together(coming[0], sweep):
            yield advance()
        coming.append(sweep)
    while coming:
        yield advance()


def _together(earlier: Sweep, later: Sweep) -> bool:
    return earlier.lap == later.lap and later.stamp_ns - earlier.stamp_ns <= SPAN_NS


def _thinned(present: Sweep, before: Sequence[Sweep], after: Sequence[Sweep]) -> Window:
    """Outwards from the present, so that the choice does not depend on where the stream began."""
    places = np.array([sweep.world_from_ego[:3, 3] for sweep in (*reversed(before), present, *after)])
    step = max(_LEAST_STEP, np.linalg.norm(np.diff(places, axis=0), axis=1).sum() / _STEPS)
    others = []
    for side in (before, after):
        chosen = [present]
        for sweep in side:
            last = chosen[-1]
            travelled = np.linalg.norm(sweep.world_from_ego[:3, 3] - last.world_from_ego[:3, 3])
            if sweep.lidars and (travelled >= step or abs(sweep.stamp_ns - last.stamp_ns) >= _PATIENCE_NS):
                chosen.append(sweep)
        others += _levelled(chosen)[1:]
    return Window(present, tuple(others))


def _levelled(sweeps: list[Sweep]) -> list[Sweep]:
    """Poses that lack only their height are left alone, so that labels of nuScenes fit its own poses."""
    if not is_planar([sweep.world_from_ego for sweep in sweeps]):
        return sweeps
    level = Levelling().levelled
    return [replace(sweep, world_from_ego=level(sweep.world_from_ego, sweep.ground)) for sweep in sweeps]
