"""Timing the pipeline, and OctoMap on the same scans."""

import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.frame import Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import transform
from fbocc_core.labels.files import write_result
from fbocc_core.offline import runner
from fbocc_core.pipeline import Pipeline
from fbocc_core.result import Scan
from fbocc_core.sources.base import Source

OCTOMAP_FRAMES = 20  # it is slow, and steady


@dataclass(frozen=True, eq=False)
class Placed:
    world_from_ego: np.ndarray
    scans: tuple[Scan, ...]


def time_pipeline(pipeline: Pipeline, frames: Iterable[Frame]) -> tuple[dict[str, Any], list[Placed]]:
    """The figures, and the first scans for OctoMap. Reading files is not timed; decoding images is."""
    pipeline.warm_up()
    seconds: dict[str, list[float]] = defaultdict(list)
    kept: list[Placed] = []
    for frame in frames:
        start = time.perf_counter()
        result = pipeline.step(frame)
        for stage, spent in (result.seconds | {"step": time.perf_counter() - start}).items():
            seconds[stage].append(spent)
        if result.scans and len(kept) < OCTOMAP_FRAMES:
            kept.append(Placed(frame.world_from_ego, result.scans))
    if not seconds:
        raise InputError("The source holds no frames.")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    stages = {stage: _summary(values) for stage, values in seconds.items()}
    return {"frames": len(seconds["step"]), "peak_memory_mb": round(peak / 1e6), "stages": stages}, kept


def time_run(pipeline: Pipeline, source: Source, frames: int) -> float:
    """Milliseconds a frame, as in `fbocc run`, from the first file read to the last one written."""
    pipeline.reset()
    with TemporaryDirectory() as folder, closing(runner.read_ahead(source)) as stream:
        start = time.perf_counter()
        tally = runner.run(islice(stream, frames), pipeline, [partial(write_result, Path(folder))])
        return round(1000 * (time.perf_counter() - start) / tally.done, 2)


def time_octomap(frames: Sequence[Placed], grid: Grid) -> dict[str, float]:
    """Bare insertions with its default options, at our voxel size, and with rays cut at the grid's range."""
    import octomap

    tree, seconds = octomap.OcTree(grid.voxel_size), []
    start_from_world = np.linalg.inv(frames[0].world_from_ego)  # its keys reach only some kilometres
    for frame in frames:
        pose = start_from_world @ frame.world_from_ego
        clouds = [
            (transform(pose, scan.points.astype(float)), transform(pose, scan.origin)) for scan in frame.scans
        ]
        start = time.perf_counter()
        for points, origin in clouds:
            tree.insertPointCloud(points, origin, maxrange=grid.extent[0] / 2)
        seconds.append(time.perf_counter() - start)
    return _summary(seconds)


def _summary(seconds: Sequence[float]) -> dict[str, float]:
    median, worst = np.percentile(seconds, (50, 99)) * 1000
    return {"median_ms": round(median, 2), "p99_ms": round(worst, 2)}
