"""A whole source through the pipeline. Reading and writing overlap with the step."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from typing import TypeVar

from fbocc_core.errors import InputError
from fbocc_core.frame import Frame, SensorSet
from fbocc_core.models.interface import Anticipating
from fbocc_core.pipeline import Pipeline
from fbocc_core.result import Result
from fbocc_core.sources.base import Source

Output = Callable[[Frame, Result], object]

T = TypeVar("T")

OVERLAP = 3  # frames that are begun before an earlier one is concluded
QUEUE_LENGTH = 3  # frames on either side of the step
HOPELESS_AFTER = 10  # equal errors before any frame has worked: the fault is the recording's, not a frame's

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lost:
    """A frame that gave no result."""

    name: str
    error: Exception

    @property
    def cause(self) -> str:
        plain = isinstance(self.error, InputError | OSError)
        return str(self.error) if plain else f"{type(self.error).__name__}: {self.error}"


Outcome = tuple[Frame, Result] | Lost


@dataclass
class Tally:
    done: int = 0
    lost: int = 0
    degraded: int = 0
    first_error: Exception | None = None
    causes: Counter[str] = field(default_factory=Counter)

    def lose(self, frame: Lost) -> None:
        log.error("Lost the frame %s: %s", frame.name, frame.cause)
        self.lost += 1
        self.first_error = self.first_error or frame.error
        if not self.done:
            self.causes[frame.cause] += 1
            if self.causes[frame.cause] == HOPELESS_AFTER:
                raise frame.error

    def confirm(self, unwritten: Lost | None) -> None:
        if unwritten:
            self.done -= 1
            self.lose(unwritten)


def read_ahead(source: Source) -> Generator[Frame | Lost, None, None]:
    """Every frame of the source, read on another thread."""
    frames = (frame for sequence in source.sequences for frame in _frames(source, sequence))
    with ThreadPoolExecutor(1, "read") as reader:
        coming = deque(reader.submit(next, frames, None) for _ in range(QUEUE_LENGTH))
        while (frame := coming.popleft().result()) is not None:
            coming.append(reader.submit(next, frames, None))
            yield frame


def run(
    frames: Iterable[Frame | Lost], pipeline: Pipeline, outputs: Sequence[Output], sensors: SensorSet = "all"
) -> Tally:
    """A frame that cannot be read or processed is lost. A disk that cannot be written to ends the run."""
    tally, was_degraded = Tally(), False
    writing: deque[Future[Lost | None]] = deque()
    with ThreadPoolExecutor(1, "write") as writer:
        for outcome in _stepped(frames, pipeline, sensors):
            if isinstance(outcome, Lost):
                tally.lose(outcome)
                continue
            frame, result = outcome
            if result.warnings and not was_degraded:
                log.warning("From %s/%s: %s", frame.sequence, frame.name, "; ".join(result.warnings))
            was_degraded = bool(result.warnings)
            tally.done += 1
            tally.degraded += was_degraded
            writing.append(writer.submit(_write, outputs, frame, result))
            if len(writing) > QUEUE_LENGTH:
                tally.confirm(writing.popleft().result())
        for written in writing:
            tally.confirm(written.result())
    if not tally.done:
        raise tally.first_error or InputError("The source holds no frames. Check the path and --split.")
    return tally


def _stepped(frames: Iterable[Frame | Lost], pipeline: Pipeline, sensors: SensorSet) -> Iterator[Outcome]:
    """The network runs on a thread of its own, while this one does the other frames' other parts."""
    predictor = pipeline.predictor
    with predictor.thread() if isinstance(predictor, Anticipating) else ThreadPoolExecutor(1) as network:

        def begin(frame: Frame) -> Callable[[], Outcome]:
            measured = pipeline.measure(frame.showing(sensors), overlapping=True)
            predicted = network.submit(pipeline.predict, measured)
            return lambda: _attempt(frame, lambda: (frame, pipeline.conclude(measured, predicted.result())))

        begun: deque[Callable[[], Outcome] | Lost] = deque()
        for frame in chain(frames, [None] * OVERLAP):
            if frame:
                begun.append(frame if isinstance(frame, Lost) else _attempt(frame, partial(begin, frame)))
            if len(begun) > (OVERLAP if frame else 0):
                oldest = begun.popleft()
                yield oldest if isinstance(oldest, Lost) else oldest()


def _attempt(frame: Frame, action: Callable[[], T]) -> T | Lost:
    try:
        return action()
    except Exception as error:
        if _is_interruption(error):
            raise KeyboardInterrupt from None
        return Lost(f"{frame.sequence}/{frame.name}", error)


def _is_interruption(error: BaseException | None) -> bool:
    """Numba turns a Ctrl-C that lands in a kernel into a SystemError."""
    return isinstance(error, KeyboardInterrupt) or (error is not None and _is_interruption(error.__context__))


def _frames(source: Source, sequence: str) -> Iterator[Frame | Lost]:
    """An exception ends a source's stream, so it is opened again after the frame that raised."""
    stream = None
    for number in count():
        try:
            stream = stream or iter(source.frames(sequence, number))
            frame = next(stream, None)
        except Exception as error:
            names = source.frame_names(sequence)
            yield Lost(f"{sequence}/{names[number] if number < len(names) else '(after the last)'}", error)
            stream = None
            if number + 1 >= len(names):
                return
        else:
            if frame is None:
                return
            yield frame


def _write(outputs: Sequence[Output], frame: Frame, result: Result) -> Lost | None:
    lost = None
    for output in outputs:
        try:
            output(frame, result)
        except OSError:
            raise
        except Exception as error:
            lost = Lost(f"{frame.sequence}/{frame.name}", error)
    return lost
