"""All that the pipeline knows of a network. Importing it does not import torch."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol, runtime_checkable

from fbocc_core.frame import Camera, Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.result import Measurement, Prediction

Answer = Prediction | Future[Prediction] | None  # a future only while frames overlap


class Predictor(Protocol):
    name: str  # says which weights these are, for reports and output files
    cameras_may_clear: bool  # whether the weights were validated for cameras alone

    def predict(self, frame: Frame, measurement: Measurement, history: Any) -> tuple[Answer, Any]:
        """A function of its arguments alone, with no prediction if it can use none of the frame's sensors.

        `history` is None at first, and then what the last call returned, which this call may use up.
        """


@runtime_checkable
class Anticipating(Protocol):
    """A predictor that can start on a frame's images while the rest is still being done."""

    def anticipate(self, frame: Frame, grid: Grid, overlapping: bool) -> None:
        """Returns at once, and changes no result. `overlapping` says that other frames are under way."""

    def thread(self) -> ThreadPoolExecutor:
        """A thread to predict on while other frames are at other steps."""


class Appraisal(NamedTuple):
    """What a network makes of a frame's rig."""

    camera: Camera | None = None  # the grid sits at this camera's instant, in place of the frame's
    trusted: bool = True  # whether the weights' validation holds for these cameras
    warnings: tuple[str, ...] = ()


@runtime_checkable
class RigBound(Protocol):
    """A predictor that was made for one rig."""

    def appraise(self, frame: Frame) -> Appraisal: ...
