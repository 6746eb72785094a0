"""One of our networks as a single graph, whether ONNX Runtime or CUDA runs it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fbocc_core.frame import Frame
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.exported.feeds import Feed, own_feed
from fbocc_core.models.inputs import encode
from fbocc_core.models.observation import decode_photos
from fbocc_core.models.predictor import History, Memory, recall, remember
from fbocc_core.models.projection_tables import projection_tables
from fbocc_core.result import Measurement, Prediction


@dataclass(eq=False)
class GraphPredictor:
    engine: Callable[[Feed], list[Tensor]]
    architecture: Architecture
    name: str
    cameras_may_clear: bool
    backward_cameras: tuple[str, ...] = ()

    def predict(
        self, frame: Frame, measurement: Measurement, history: History | None
    ) -> tuple[Prediction, History]:
        architecture, pose = self.architecture, frame.world_from_ego
        history, pasts = recall(history or (), frame, pose, measurement.grid, architecture)
        photos = decode_photos(frame, architecture.image_size)
        tables = projection_tables(photos, measurement.grid, architecture, self.backward_cameras)
        inputs = encode(measurement, photos, architecture, tables)
        probability, classes, memory = self.engine(own_feed(inputs, pasts, architecture))
        prediction = Prediction(probability.cpu().numpy(), classes.cpu().numpy().astype(np.uint8))
        return prediction, remember(history, Memory(memory, frame.stamp_ns, pose), architecture)
