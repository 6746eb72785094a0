"""What `fbocc inspect` found, and how it is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fbocc_core.frame import Camera, Lidar
from fbocc_core.geometry.lens import Lens
from fbocc_core.sensors.headers import SECOND


class Row(NamedTuple):
    name: str
    role: str
    messages: int
    rate: float | None  # Hz
    offset: float | None  # seconds from the leading sensor's nearest stamp
    detail: str


@dataclass
class Report:
    title: str
    rows: list[Row] = field(default_factory=list)
    tree: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was chosen or estimated
    gaps: list[str] = field(default_factory=list)  # what is missing or doubtful, each with its cure
    refusal: str = ""  # why `fbocc run` would refuse it even with the settings below
    settings: dict[str, Any] = field(default_factory=dict)  # by dotted name
    without_tf: dict[str, Any] = field(default_factory=dict)  # the sensors' settings that would replace tf

    def __str__(self) -> str:
        cells = [("Name", "Role", "Count", "Hz", "Offset ms", "")]
        for name, role, count, rate, offset, detail in self.rows:
            hertz = f"{rate:.1f}" if rate else ""
            apart = "" if offset is None else f"{round(offset * 1000):+d}"
            cells.append((name, role, str(count), hertz, apart, detail))
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ["  ".join(map("{:{}{}}".format, row, "<<>>><", widths)).rstrip() for row in cells]
        sections = {
            self.title: table,
            "Frames": self.tree,
            "Found": [f"- {note}" for note in self.notes],
            "Missing or doubtful": [f"- {gap}" for gap in self.gaps] or ["nothing"] * (not self.refusal),
            "`fbocc run` would refuse it": [self.refusal] * bool(self.refusal),
        }
        text = "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)
        # Names come from the recording, and must not steer the terminal.
        return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def rate_of(stamps: Sequence[int]) -> float | None:
    periods = np.diff(np.unique(np.array(stamps, np.int64))).astype(np.float64)
    # The mean suits messages that come in bursts. A pause or a jump of the clock is no part of it.
    usual = periods[periods <= max(SECOND, 5 * float(np.median(periods)))] if len(periods) else periods
    return SECOND / float(usual.mean()) if len(usual) else None


def offsets_from(leader: Sequence[int], stamps: Sequence[int]) -> np.ndarray:
    """Seconds from each of the leader's stamps to the nearest of the others, while both run."""
    apart = (np.array(stamps, np.int64) - np.array(leader, np.int64)[:, None]) / SECOND
    nearest = np.take_along_axis(apart, np.abs(apart).argmin(axis=1)[:, None], axis=1)[:, 0]
    both = (apart.min(axis=1) <= 0) & (apart.max(axis=1) >= 0)
    return nearest[both] if both.any() else nearest


def describe_lens(lens: Lens) -> str:
    model = lens.model if any(lens.distortion) or lens.model == "equidistant" else "no distortion"
    return f"{lens.width} x {lens.height}, {model}"


def describe_points(count: int, timed: bool) -> str:
    return f"{count:,} points, " + ("with" if timed else "no") + " time field"


def describe_sensor(sensor: Camera | Lidar) -> str:
    if isinstance(sensor, Camera):
        return describe_lens(sensor.lens)
    return describe_points(len(sensor.points), sensor.times is not None)
