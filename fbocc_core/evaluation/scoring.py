"""Every metric over a stream of frames, on all cores and in bounded memory."""

import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.evaluation.flicker import View, count_flips
from fbocc_core.evaluation.frames import Key
from fbocc_core.evaluation.rays import RayScores, pick_origins
from fbocc_core.evaluation.regions import count_by_region
from fbocc_core.evaluation.voxel import Confusion
from fbocc_core.geometry.grid import Grid
from fbocc_core.labels.files import Labels, read_labels

Mask = Literal["camera", "lidar", "none"]

WORST_FRAMES = 4
_THREADS = min(os.cpu_count() or 1, 8)


@dataclass(frozen=True, eq=False)
class Job:
    key: Key
    truth: Path
    prediction: Labels | Path
    pose: np.ndarray | None = None  # world_from_ego; without it there is no flicker
    lidar_path: np.ndarray | None = None  # (n, 3) in the ego frame; without it there is no RayIoU


@dataclass(frozen=True, eq=False)
class Scored:
    """One frame."""

    key: Key
    grid: Grid
    view: View
    regions: np.ndarray
    rays: RayScores
    flips: np.ndarray
    miou: float
    occupied_iou: float


@dataclass(eq=False)
class Totals:
    grid: Grid
    regions: np.ndarray  # [range band, near a boundary, truth, prediction]
    rays: RayScores = field(default_factory=RayScores)
    flips: np.ndarray = field(default_factory=lambda: np.zeros((2, 2), np.int64))
    frames: dict[Key, tuple[float, float]] = field(default_factory=dict)  # mIoU and occupied IoU
    worst: list[Scored] = field(default_factory=list)
    shown: list[Scored] = field(default_factory=list)


def score_frames(jobs: Iterable[Job], mask: Mask) -> Iterator[Scored]:
    """Flicker is counted between jobs that follow each other in a sequence."""
    with ThreadPoolExecutor(_THREADS, "score") as pool:
        pending: deque[Future[Scored]] = deque()
        previous = None
        for job in jobs:
            # The pool starts its tasks in order, so a score only ever waits for loads that have begun.
            current = job, pool.submit(_load, job, mask)
            pending.append(pool.submit(_score, *current, previous))
            previous = current
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def add_up(frames: Iterable[Scored], shown: Collection[Key] = ()) -> Totals:
    """It keeps the voxels of the worst frames, and of those to be shown."""
    totals = None
    for frame in frames:
        totals = totals or Totals(frame.grid, np.zeros_like(frame.regions))
        _require_same_grid(totals.grid, frame.grid, f"The first frame and {frame.key}")
        totals.regions += frame.regions
        totals.rays.counts += frame.rays.counts
        totals.flips += frame.flips
        totals.frames[frame.key] = frame.miou, frame.occupied_iou
        if not np.isnan(frame.miou):
            totals.worst = sorted([*totals.worst, frame], key=lambda scored: scored.miou)[:WORST_FRAMES]
        if frame.key in shown:
            totals.shown.append(frame)
    if totals is None or not totals.regions.any():
        raise InputError("The mask selects no voxel in any frame. Choose another --mask.")
    return totals


def describe_grid(grid: Grid) -> str:
    corner = ", ".join(f"{value:g}" for value in grid.origin)
    return f"{' x '.join(map(str, grid.shape))} voxels of {grid.voxel_size:g} m from ({corner}) m"


def _load(job: Job, mask: Mask) -> tuple[Grid, View]:
    truth = read_labels(job.truth)
    prediction = read_labels(job.prediction) if isinstance(job.prediction, Path) else job.prediction
    _require_same_grid(truth.grid, prediction.grid, f"The truth and the prediction of {job.key}")
    chosen = np.ones(truth.grid.shape, bool) if mask == "none" else getattr(truth, f"mask_{mask}")
    if chosen is None:
        raise InputError(f"{job.truth} has no mask_{mask}. TRUTH comes first; or choose another --mask.")
    return truth.grid, View(truth.semantics, prediction.semantics, chosen)


def _score(
    job: Job, loading: Future[tuple[Grid, View]], previous: tuple[Job, Future[tuple[Grid, View]]] | None
) -> Scored:
    grid, view = loading.result()
    regions, rays, flips = count_by_region(grid, *view), RayScores(), np.zeros((2, 2), np.int64)
    if job.lidar_path is not None:
        rays.add(grid, view.truth, view.prediction, pick_origins(grid, job.lidar_path))
    if previous and previous[0].key.sequence == job.key.sequence:
        pose_before, (_, before) = previous[0].pose, previous[1].result()
        if pose_before is not None and job.pose is not None and before.truth.shape == grid.shape:
            flips = count_flips(grid, before, pose_before, view, job.pose)
    whole = Confusion(regions.sum(axis=(0, 1)))
    return Scored(job.key, grid, view, regions, rays, flips, whole.miou, whole.occupied_iou)


def _require_same_grid(one: Grid, other: Grid, subject: str) -> None:
    placed = [(*grid.origin, grid.voxel_size) for grid in (one, other)]
    if one.shape != other.shape or not np.allclose(placed[0], placed[1], rtol=0, atol=1e-4):
        raise InputError(
            f"{subject} are on different grids: {describe_grid(one)}, and {describe_grid(other)}. "
            "Make both with the same 'grid' settings."
        )
