"""Running one network on frames."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fbocc_core.classes import STATE_OCCUPIED
from fbocc_core.frame import Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.history import SPAN, Past, Warp, warp_table
from fbocc_core.models.inputs import encode
from fbocc_core.models.network import Decoded, Encoded, Network
from fbocc_core.models.observation import Photo, decode_photos
from fbocc_core.models.selection import Selection, select
from fbocc_core.result import Measurement, Prediction


class Memory(NamedTuple):
    features: Tensor
    stamp_ns: int
    world_from_ego: np.ndarray


History = tuple[Memory, ...]  # newest first


def recall(
    history: History, frame: Frame, pose: np.ndarray, grid: Grid, architecture: Architecture
) -> tuple[History, list[Past]]:
    """The memories that are recent enough, and each with its warp to the present."""
    history = tuple(memory for memory in history if 0 < frame.stamp_ns - memory.stamp_ns <= SPAN * 1e9)
    pasts = []
    for memory in history:
        motion, seconds = relative(memory.world_from_ego, pose), (frame.stamp_ns - memory.stamp_ns) / 1e9
        warp = warp_table(grid, architecture, motion, seconds, frame.pose_sigma)
        pasts.append(Past(memory.features, Warp(*(table.to(memory.features.device) for table in warp))))
    return history, pasts


def remember(history: History, newest: Memory, architecture: Architecture) -> History:
    # At a high frame rate, older frames are thinned so that a few still cover the span.
    if len(history) > 1 and history[0].stamp_ns - history[1].stamp_ns < 0.4e9:
        history = history[1:]
    return (newest, *history)[: architecture.past_frames]


@dataclass(eq=False)
class NetworkPredictor:
    network: Network
    name: str
    cameras_may_clear: bool
    device: torch.device
    dtype: torch.dtype
    backward_cameras: tuple[str, ...] = ()

    def predict(
        self, frame: Frame, measurement: Measurement, history: History | None
    ) -> tuple[Prediction, History]:
        photos = decode_photos(frame, self.network.architecture.image_size)
        with torch.inference_mode():
            encoded, decoded, history = self.run(
                frame, frame.world_from_ego, measurement, photos, history or ()
            )
            probability = decoded.occupancy[0].sigmoid().cpu().numpy()
            selection, logits = self.classify(
                encoded, decoded, (probability >= 0.5) | (measurement.state == STATE_OCCUPIED)
            )
            classes = np.zeros(probability.shape, np.uint8)
            classes.reshape(-1)[selection.voxels] = logits.cpu().numpy().argmax(1)[selection.answers]
        return Prediction(probability, classes), history

    def run(
        self,
        frame: Frame,
        pose: np.ndarray,
        measurement: Measurement,
        photos: tuple[Photo, ...],
        history: History,
    ) -> tuple[Encoded, Decoded, History]:
        architecture = self.network.architecture
        history, pasts = recall(history, frame, pose, measurement.grid, architecture)
        inputs = encode(measurement, photos, architecture, self.backward_cameras).to(self.device)
        with self._precision():
            encoded = self.network.encode(inputs, pasts)
            decoded = self.network.decode(encoded)
        return encoded, decoded, remember(history, Memory(encoded.memory, frame.stamp_ns, pose), architecture)

    def classify(self, encoded: Encoded, decoded: Decoded, wanted: np.ndarray) -> tuple[Selection, Tensor]:
        """Class logits for the wanted voxels and for the hits."""
        inputs = encoded.inputs
        selection = select(wanted, inputs.state[0].cpu().numpy(), inputs.hit_voxels.cpu().numpy())
        with self._precision():
            others = torch.from_numpy(selection.others).to(self.device)
            return selection, self.network.classify(encoded, decoded, others)

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)
