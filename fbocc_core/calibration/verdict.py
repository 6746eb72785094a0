"""From estimates to good, bad or unsure.

Bad is an error beyond three standard errors. Good is one within two, where three more would still not
reach a degree. A standard error holds the bootstrap's spread, and what no amount of data averages away.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fbocc_core.calibration.estimate import DELAY, MAX_DELAY, MAX_ROTATION, ROTATION, Estimate

Verdict = Literal["good", "bad", "unsure"]

GOOD_WITHIN = 1.0  # degrees that a good camera's error is surely under
_LEAST_BIAS = 0.1  # degrees, from the lens model and the mounting's position; so no alarm under 0.3
_BIAS_A_GAP = 1 / 8  # a lidar's beams point truly only to a part of the gap between them
_LEAST_TIME_BIAS = 0.007  # seconds, from exposure and a rolling shutter
_TIME_UNKNOWN = 0.1  # seconds of doubt beyond which the vehicle moved too little to tell
_LEAST_MATCH = 3.0  # with less, too few places agree for a bootstrap to mean anything
_ROUND = 0.4  # cameras look all round if the mean of their headings is shorter than this
NO_EDGES = "the lidar shows no edges in its view"


@dataclass(frozen=True)
class Finding:
    """Doubts are three standard errors. What could not be measured is None."""

    verdict: Verdict
    reason: str
    rotation_error_deg: float | None = None
    rotation_doubt_deg: float | None = None
    correction_deg: tuple[float, ...] | None = None  # turn the optical frame by this rotation vector
    shared_deg: tuple[float, ...] | None = None  # what all cameras show, and is put down to the lidar
    time_offset_s: float | None = None  # add this to the camera's stamps
    time_doubt_s: float | None = None
    edges: int = 0

    def __str__(self) -> str:
        figures = []
        if self.rotation_error_deg is not None:
            figures.append(f"{self.rotation_error_deg:.2f} +- {self.rotation_doubt_deg:.2f} deg")
        if self.time_offset_s is not None and self.time_doubt_s is not None:
            figures.append(f"{1000 * self.time_offset_s:+.0f} +- {1000 * self.time_doubt_s:.0f} ms")
        return self.reason + (f" ({', '.join(figures)})" if figures else "")


def judge(estimates: Mapping[str, Estimate]) -> dict[str, Finding]:
    """The cameras of one rig, by name."""
    matched = [estimate for estimate in estimates.values() if _is_matched(estimate)]
    known = _look_all_round(matched)
    shared = _shared_error(matched) if known else np.zeros(2)
    # A rig that would show the lidar's part, given more to see, is not blamed for it meanwhile.
    pending = not known and _look_all_round(list(estimates.values()))
    return {name: _judge_one(estimate, shared, pending) for name, estimate in estimates.items()}


def _judge_one(estimate: Estimate, shared: np.ndarray, pending: bool) -> Finding:
    if not _is_matched(estimate):
        reason = (
            f"its edges match the lidar's nowhere within {MAX_ROTATION:g} deg and {MAX_DELAY:g} s. "
            "Either it is further off, or the scene shows too little: look at the overlay"
        )
        return Finding("unsure", reason, edges=estimate.edges)
    bias = _bias(estimate)
    excused = np.clip(shared, -3 * bias, 3 * bias)
    lidars_part = excused @ _lidar_axes(estimate)
    turn = estimate.fit[ROTATION] - lidars_part
    error, spread = float(np.linalg.norm(turn)), estimate.resampled - estimate.fit
    sigma = math.hypot(bias, bias * pending, _sigma(spread[:, ROTATION] @ turn / max(error, 1e-9)))
    worst_sigma = math.hypot(bias, bias * pending, _rotation_sigma(estimate))
    delay = float(estimate.fit[DELAY])
    time_sigma = math.hypot(max(_LEAST_TIME_BIAS, bias / max(estimate.flow, 1e-9)), _sigma(spread[:, DELAY]))
    timed = 3 * time_sigma < _TIME_UNKNOWN or abs(delay) > 2 * time_sigma

    turned = f"turned by {error:.2f} deg, mostly in {('pitch', 'yaw', 'roll')[np.abs(turn).argmax()]}"
    late = f"stamped {abs(delay) * 1000:.0f} ms too {'early' if delay > 0 else 'late'}"
    tests = ((turned, error / sigma), (late, abs(delay) / time_sigma))
    verdict: Verdict = "unsure"
    if faults := [words for words, sigmas in tests if sigmas > 3]:
        verdict, reason = "bad", "it is " + " and ".join(faults)
    elif hints := [words for words, sigmas in tests if sigmas > 2]:
        reason = "it may be " + " and ".join(hints)
    elif (excused != shared).any():
        reason = (
            f"all cameras are {np.linalg.norm(shared):.2f} deg off the same way, too much to blame the lidar"
        )
    elif error + 3 * worst_sigma >= GOOD_WITHIN:
        reason = f"no error shows, but one of {GOOD_WITHIN:g} deg could hide. Drive past more poles and cars"
    else:
        verdict, reason = (
            "good",
            "it lines up" + ("" if timed else "; timing needs more motion to be checked"),
        )
    return Finding(
        verdict,
        reason,
        round(error, 3),
        round(3 * worst_sigma, 3),
        tuple(turn.round(3).tolist()),
        tuple(lidars_part.round(3).tolist()),
        round(delay, 4) if timed else None,
        round(3 * time_sigma, 4) if timed else None,
        estimate.edges,
    )


def _is_matched(estimate: Estimate) -> bool:
    """On unrelated pictures the resamples scatter over the whole search."""
    return estimate.match >= _LEAST_MATCH and _rotation_sigma(estimate) < GOOD_WITHIN / 2


def _bias(estimate: Estimate) -> float:
    return max(_LEAST_BIAS, _BIAS_A_GAP * estimate.beam_gap)


def _rotation_sigma(estimate: Estimate) -> float:
    return _sigma(np.linalg.norm((estimate.resampled - estimate.fit)[:, ROTATION], axis=1))


def _sigma(deviations: np.ndarray) -> float:
    """From the tail, where a rival fit would show. For a normal spread it is the standard deviation."""
    return float(np.quantile(np.abs(deviations), 0.98)) / 2.33


def _shared_error(estimates: list[Estimate]) -> np.ndarray:
    """The pitch and roll that cameras looking all round have in common.

    No turn of the lidar can cause that, as it would lift the beams on one side and lower them on the other.
    Beams that all point a little high, or fire a little askew, do.
    """
    errors = np.array([_lidar_axes(estimate) @ estimate.fit[ROTATION] for estimate in estimates])
    apart = np.linalg.norm(errors - np.median(errors, axis=0), axis=1)
    # One camera that stands out has no say in how the others are judged.
    odd = np.flatnonzero(apart > 3 * _bias(estimates[0]))
    return np.median(np.delete(errors, odd, axis=0) if len(odd) == 1 else errors, axis=0)


def _look_all_round(estimates: list[Estimate]) -> bool:
    headings = [estimate.ego_from_camera[:3, :3] @ _lidar_axes(estimate)[1] for estimate in estimates]
    return len(estimates) >= 4 and bool(np.linalg.norm(np.mean(headings, axis=0)) <= _ROUND)


def _lidar_axes(estimate: Estimate) -> np.ndarray:
    """The level directions (2, 3) to the right of the camera's view and along it, in its optical frame."""
    up = estimate.ego_from_camera[2, :3]
    right = np.cross((0, 0, 1), up)
    right /= max(float(np.linalg.norm(right)), 1e-9)
    return np.array([right, np.cross(up, right)])
