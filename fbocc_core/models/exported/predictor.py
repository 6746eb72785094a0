"""One of our networks as a single graph, whether ONNX Runtime or CUDA runs it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from fbocc_core.frame import Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.exported.feeds import Feed, own_feed
from fbocc_core.models.inputs import describe_hits, gather
from fbocc_core.models.observation import Photo, decode_photos
from fbocc_core.models.predictor import History, Memory, recall, remember
from fbocc_core.models.projection_tables import Tables, projection_tables
from fbocc_core.models.threads import Ahead
from fbocc_core.result import Measurement, Prediction


@dataclass(eq=False)
class GraphPredictor:
    engine: Callable[[Feed], list[Tensor]]
    architecture: Architecture
    name: str
    cameras_may_clear: bool
    backward_cameras: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._decoders = ThreadPoolExecutor(torch.get_num_threads(), "decode")
        self._views = Ahead[tuple[tuple[Photo, ...], Tables]](ThreadPoolExecutor(1, "tables"))

    def anticipate(self, frame: Frame, grid: Grid, overlapping: bool = False) -> None:
        self._views.begin(frame, lambda: self._view(frame, grid))

    def thread(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1, "network")

    def _view(self, frame: Frame, grid: Grid) -> tuple[tuple[Photo, ...], Tables]:
        photos = decode_photos(frame, self.architecture.image_size, self._decoders)
        return photos, projection_tables(photos, grid, self.architecture, self.backward_cameras)

    def predict(
        self, frame: Frame, measurement: Measurement, history: History | None
    ) -> tuple[Prediction, History]:
        architecture, pose = self.architecture, frame.world_from_ego
        self.anticipate(frame, measurement.grid)
        view = self._views.take(frame)
        history, pasts = recall(history or (), frame, pose, measurement.grid, architecture)
        inputs = gather(measurement, describe_hits(measurement, architecture), *view.result(), architecture)
        probability, classes, memory = self.engine(own_feed(inputs, pasts, architecture))
        prediction = Prediction(probability.cpu().numpy(), classes.byte().cpu().numpy())
        return prediction, remember(history, Memory(memory, frame.stamp_ns, pose), architecture)
