"""Which of a recording's frames have labels, and which of those are kept out of training."""

import math
from itertools import groupby, islice, pairwise
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from fbocc_core.errors import InputError
from fbocc_core.labels.files import label_path
from fbocc_core.labels.windows import SPAN_NS
from fbocc_core.sources.base import Source

_MOST_HELD = 600  # frames
_GAP_SHARE = 0.1  # a short recording cannot spare the whole gap


class Place(NamedTuple):
    """A labelled frame."""

    sequence: str
    number: int
    name: str
    stretch: range  # the numbers of the unbroken run of frames that it is in


class HeldOut(NamedTuple):
    places: list[Place]
    apart: bool  # none of its scans went into a label that is trained on


def labelled_places(source: Source, folder: Path, skip_unlabelled: bool) -> list[Place]:
    places, missing = [], []
    for sequence in source.sequences:
        for number, name in enumerate(source.frame_names(sequence)):
            if (path := label_path(folder, sequence, name)).is_file():
                places.append(Place(sequence, number, name, range(0)))
            else:
                missing.append(path)
    if missing and not (skip_unlabelled and places):
        cure = (
            f"Pass --skip-unlabelled to train on the other {len(places)}, or finish `fbocc label`, "
            "or pass --split if the labels cover one."
            if places
            else "Give --labels the folder that holds <sequence>/<frame>/labels.npz. `fbocc label` makes one."
        )
        raise InputError(
            f"{len(missing)} of {len(missing) + len(places)} frames have no labels, "
            f"the first being {missing[0]}. {cure}"
        )
    return _in_stretches(places)


def hold_out(places: list[Place], source: Source, share: float) -> tuple[list[Place], HeldOut]:
    """The frames to train on, and the last ones. Those in a gap between the two are in neither."""
    if not share:
        return places, HeldOut([], True)
    if len(places) < 3:
        raise InputError(
            f"Fine-tuning holds frames out, so it needs at least 3 with labels, not {len(places)}."
        )
    cut = len(places) - min(math.ceil(share * len(places)), _MOST_HELD)
    first, period_ns = places[cut], usual_period_ns(source, places[cut])
    near = sum(
        place.sequence == first.sequence and (first.number - place.number) * period_ns <= SPAN_NS
        for place in places[:cut]
    )
    gap = min(near, math.ceil(_GAP_SHARE * len(places)), cut - 1)
    return _in_stretches(places[: cut - gap]), HeldOut(_in_stretches(places[cut:]), gap == near)


def usual_period_ns(source: Source, place: Place) -> float:
    """The usual time between the frames just before this one."""
    stamps = [frame.stamp_ns for frame in islice(source.frames(place.sequence, max(place.number - 9, 0)), 10)]
    steps = [later - earlier for earlier, later in pairwise(stamps)]
    return median_low([step for step in steps if step > 0] or [0])


def _in_stretches(places: list[Place]) -> list[Place]:
    joined = []
    for _, group in groupby(enumerate(places), lambda pair: (pair[1].sequence, pair[1].number - pair[0])):
        run = [place for _, place in group]
        joined += [place._replace(stretch=range(run[0].number, run[-1].number + 1)) for place in run]
    return joined
