"""A whole recording to label files: read, find what moves, gather. Each stage runs on all cores."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

import numba
import numpy as np

from fbocc_core.classes import FREE
from fbocc_core.config import Config
from fbocc_core.errors import InputError
from fbocc_core.frame import Frame
from fbocc_core.labels.files import header
from fbocc_core.labels.folder import LabelFolder
from fbocc_core.labels.gathering import gather
from fbocc_core.labels.motion import find_moving
from fbocc_core.labels.sweeps import make_sweep, needs_model
from fbocc_core.labels.visibility import visible
from fbocc_core.labels.windows import SPAN_NS, Window, windows
from fbocc_core.mapping.watch import Watch, check_frame
from fbocc_core.models.interface import Predictor
from fbocc_core.sources.base import Source

T = TypeVar("T")

log = logging.getLogger(__name__)


class Labeller:
    def __init__(self, source: Source, config: Config, folder: LabelFolder, cores: int = 0) -> None:
        self._source, self._config, self._folder = source, config, folder
        self._cores = cores or numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        self.missing = {
            sequence: {name for name in source.frame_names(sequence) if not folder.has(sequence, name)}
            for sequence in source.sequences
        }
        self.teachers: set[str] = set()  # where the classes so far came from
        if not any(frame.lidars for frame in source):
            raise InputError("Labels are made from lidar scans, and this recording has none.")
        if config.model.weights != "bundled":
            _ = self._model  # bad weights are refused even where every point has a label

    def run(self) -> Generator[str, None, None]:
        """Write the missing files, and yield each frame's name."""
        with ThreadPoolExecutor(self._cores, "label") as pool:
            for sequence, missing in self.missing.items():
                if missing:
                    yield from self._label(sequence, missing, pool)

    def _label(self, sequence: str, missing: set[str], pool: ThreadPoolExecutor) -> Iterator[str]:
        def mapped(function: Callable[..., T], calls: Iterable[tuple]) -> Iterator[T]:
            running: deque[Future[T]] = deque()
            for arguments in calls:
                running.append(pool.submit(function, *arguments))
                if len(running) > self._cores:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

        frames = _in_laps(self._source.frames(sequence, self._lead_in(sequence, missing)), self._config)
        sweeps = mapped(
            make_sweep,
            (
                (frame, lap, self._config, self._model if needs_model(frame) else None)
                for frame, lap in frames
            ),
        )
        judged = mapped(find_moving, ((window,) for window in windows(sweeps)))
        wanted = ((window,) for window in windows(judged) if window.present.name in missing)
        for name, arrays in mapped(self._arrays, islice(wanted, len(missing))):
            self._folder.write(sequence, name, arrays)
            yield name

    def _lead_in(self, sequence: str, missing: set[str]) -> int:
        """Where to start reading: a label rests on the sweeps in its window, and each of those on its own."""
        names = self._source.frame_names(sequence)
        start = next(number for number, name in enumerate(names) if name in missing)
        if start:
            end = self._folder.stamp_ns(sequence, names[start - 1])
            start -= 1
            while start and 0 <= end - self._folder.stamp_ns(sequence, names[start]) <= 2 * SPAN_NS:
                start -= 1
        return start

    def _arrays(self, window: Window) -> tuple[str, dict[str, Any]]:
        present, grid = window.present, self._config.grid.build()
        semantics, observed = gather(window, grid)
        teachers = present.teachers.union(*(sweep.teachers for sweep in window.others))
        self.teachers.update(teachers)
        provenance = self._folder.provenance | {"labels": ", ".join(sorted(teachers)) or "no classes"}
        # With no cameras the mask hides nothing, so that such a recording can still be scored.
        in_sight = visible(semantics != FREE, grid, present.cameras) if present.cameras else True
        return present.name, header(
            grid, present.stamp_ns, present.world_from_ego, present.lidar_position, provenance
        ) | {
            "semantics": semantics,
            "mask_lidar": observed.view(np.uint8),
            "mask_camera": (observed & in_sight).view(np.uint8),
        }

    @cached_property
    def _model(self) -> Predictor | None:
        if self._config.model.weights == "none":
            return None
        import torch  # takes seconds, and labelled points do not need it

        from fbocc_core.models.loading import load_predictor

        torch.set_num_threads(1)  # each core has a frame of its own
        return load_predictor(self._config)


def _in_laps(frames: Iterable[Frame], config: Config) -> Iterator[tuple[Frame, int]]:
    """Scans are never gathered across a jump of the pose or the clock."""
    watch, lap = Watch(config), 0
    for frame in frames:
        try:
            check_frame(frame)
        except InputError as error:
            log.error("%s It gets no labels.", error)
            continue
        if watch.follows(frame) and watch.break_before(frame):
            watch, lap = Watch(config), lap + 1
        watch.advance(frame, (), False)
        yield frame, lap
