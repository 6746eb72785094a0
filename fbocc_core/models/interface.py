"""All that the pipeline knows of a network. Importing it does not import torch."""

from typing import Any, Protocol

from fbocc_core.frame import Frame
from fbocc_core.result import Measurement, Prediction


class Predictor(Protocol):
    name: str  # says which weights these are, for reports and output files
    cameras_may_clear: bool  # whether the weights were validated for cameras alone

    def predict(self, frame: Frame, measurement: Measurement, history: Any) -> tuple[Prediction, Any]:
        """A pure function. `history` is None at first, and then what the last call returned."""
