"""The rotation and delay that best line a camera's edges up with the lidar's, and how sure that is.

Edges of one thing err together, in every frame that shows it. So the doubt comes from a bootstrap over
places in the world, and each resample searches for its own best fit. A rival fit far away, or a direction
that the scene leaves open, then shows as a wide spread.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fbocc_core.calibration.views import SCORE_UNIT, View
from fbocc_core.kernel import kernel

MAX_ROTATION = 6.0  # degrees searched
MAX_DELAY = 0.25  # seconds searched
ROTATION, DELAY = slice(0, 3), 3  # in a fit, which has the order of View.slopes
_LIMITS = np.array([MAX_ROTATION + 1] * 3 + [MAX_DELAY, 0.3])
_GRID_STEP = np.array([0.25, 0.25, 0.7, 0.01, 0.1])  # a turn about the optical axis moves pixels least
_RESAMPLES, _ROUNDS, _TRIALS = 400, 8, 400
_BATCH = 1024


class Estimate(NamedTuple):
    fit: np.ndarray  # (5,)
    resampled: np.ndarray  # (resamples, 5)
    match: float  # standard errors by which the fit beats chance; under the root of the places that agree
    edges: int
    flow: float  # degrees a second at which the faster quarter of the edges cross the image
    beam_gap: float  # degrees
    ego_from_camera: np.ndarray


def estimate(views: Sequence[View], give_way: Callable[[], object]) -> Estimate:
    rng = np.random.default_rng(0)
    places, owners = np.unique(np.concatenate([view.places for view in views]), return_inverse=True)
    owners_by_view = np.split(owners, np.cumsum([len(view.places) for view in views])[:-1])
    # A place with many edges knows more than a place with one, but not in proportion.
    worth = (SCORE_UNIT / np.sqrt(np.bincount(owners))).astype(np.float32)[:, None]

    def score(fits: np.ndarray) -> np.ndarray:
        totals = np.zeros((len(places), len(fits)), np.float32)
        columns = np.array(fits.T, np.float32, order="C")
        for view, own in zip(views, owners_by_view, strict=True):
            give_way()
            _add_scores(view.maps, view.pixels, view.axes, view.slopes, own, columns, totals)
        return totals * worth

    weights = rng.exponential(size=(_RESAMPLES + 1, len(places))).astype(np.float32)
    weights[0] = 1  # the recording as it is
    best, best_totals = np.zeros((len(weights), 5)), np.full(len(weights), -np.inf)

    def attempt(fits: np.ndarray) -> None:
        for batch in np.array_split(fits, len(fits) // _BATCH + 1):
            totals = weights @ score(batch)
            better = totals.max(axis=1) > best_totals
            best[better] = batch[totals[better].argmax(axis=1)]
            best_totals[better] = totals[better].max(axis=1)

    attempt(_rotations())
    attempt(np.vstack([_delays(), _delays() + best[0]]))
    for number in range(_ROUNDS):
        # Differential evolution: the steps take the size and shape of the spread.
        start, one, other = best[rng.integers(len(best), size=(3, _TRIALS))]
        jitter = rng.normal(size=start.shape) * _GRID_STEP * 0.75 ** (number + 1)
        attempt(np.clip(start + rng.random((_TRIALS, 1)) * (one - other) + jitter, -_LIMITS, _LIMITS))
    by_place = score(best[:1])[:, 0]
    return Estimate(
        fit=np.median(best, axis=0),
        resampled=best[1:],
        match=float(by_place.sum() / max(np.linalg.norm(by_place), 1e-9)),
        edges=len(owners),
        flow=float(np.quantile(np.concatenate([view.flow for view in views]), 0.75)),
        beam_gap=float(np.median([view.beam_gap for view in views])),
        ego_from_camera=views[-1].ego_from_camera,
    )


def _grid(*reach: float) -> np.ndarray:
    counts = np.floor(reach / _GRID_STEP).astype(int)
    return (np.indices(2 * counts + 1).reshape(5, -1).T - counts) * _GRID_STEP


@cache
def _rotations() -> np.ndarray:
    turns = _grid(MAX_ROTATION, MAX_ROTATION, MAX_ROTATION, 0, 0)
    # Far out, every second node will do: the search need only find that a large error is there.
    size, even = np.linalg.norm(turns, axis=1), np.rint(turns / _GRID_STEP).sum(axis=1) % 2 == 0
    return turns[(size <= MAX_ROTATION) & (even | (size <= MAX_ROTATION / 2))]


@cache
def _delays() -> np.ndarray:
    return _grid(0.3, 0.9, 0, MAX_DELAY, 0)


@kernel
def _add_scores(
    maps: np.ndarray,
    pixels: np.ndarray,
    axes: np.ndarray,
    slopes: np.ndarray,
    owners: np.ndarray,
    fits: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each edge's evidence under each fit (5, k) to its place's row. Outside the image there is none."""
    _, height, width = maps.shape
    cells, half = np.empty(fits.shape[1], np.int32), np.float32(0.5)
    a, b, c, d, e = fits[0], fits[1], fits[2], fits[3], fits[4]
    for i in range(len(pixels)):
        u0, v0 = pixels[i, 0] + half, pixels[i, 1] + half
        ua, ub, uc, ud, ue = slopes[i, 0]
        va, vb, vc, vd, ve = slopes[i, 1]
        for k in range(len(cells)):
            u = u0 + ua * a[k] + ub * b[k] + uc * c[k] + ud * d[k] + ue * e[k]
            v = v0 + va * a[k] + vb * b[k] + vc * c[k] + vd * d[k] + ve * e[k]
            inside = (u >= 0) & (u < np.float32(width)) & (v >= 0) & (v < np.float32(height))
            cells[k] = np.int32(v) * np.int32(width) + np.int32(u) if inside else -1
        evidence, row = maps[axes[i]].reshape(-1), totals[owners[i]]
        for k in range(len(cells)):
            if cells[k] >= 0:
                row[k] += evidence[np.uint32(cells[k])]
