"""Running one network on frames."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fbocc_core.classes import CLASS_COUNT, STATE_OCCUPIED, STATE_UNKNOWN
from fbocc_core.frame import Frame
from fbocc_core.geometry.poses import relative
from fbocc_core.geometry.resample import resample
from fbocc_core.models.history import SPAN, Past, Warp, warp_table
from fbocc_core.models.inputs import encode
from fbocc_core.models.network import Decoded, Encoded, Network
from fbocc_core.models.observation import Photo, Similarity, decode_photos
from fbocc_core.result import Measurement, Prediction


class Memory(NamedTuple):
    features: Tensor
    stamp_ns: int
    world_from_ego: np.ndarray


History = tuple[Memory, ...]  # newest first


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
            voxels, logits = self.classify(
                encoded, decoded, (probability >= 0.5) | (measurement.state == STATE_OCCUPIED)
            )
            classes = np.zeros(probability.shape, np.uint8)
            classes.reshape(-1)[voxels] = logits.cpu().numpy().argmax(1)
        return Prediction(probability, classes), history

    def run(
        self,
        frame: Frame,
        pose: np.ndarray,
        measurement: Measurement,
        photos: tuple[Photo, ...],
        history: History,
    ) -> tuple[Encoded, Decoded, History]:
        architecture, pasts = self.network.architecture, []
        history = tuple(memory for memory in history if 0 < frame.stamp_ns - memory.stamp_ns <= SPAN * 1e9)
        for memory in history:
            motion, seconds = relative(memory.world_from_ego, pose), (frame.stamp_ns - memory.stamp_ns) / 1e9
            warp = warp_table(measurement.grid, architecture, motion, seconds, frame.pose_sigma)
            pasts.append(Past(memory.features, Warp(*(table.to(self.device) for table in warp))))
        inputs = encode(measurement, photos, architecture, self.backward_cameras).to(self.device)
        with self._precision():
            encoded = self.network.encode(inputs, pasts)
            decoded = self.network.decode(encoded)
        # At a high frame rate, older frames are thinned so that a few still cover the span.
        if len(history) > 1 and history[0].stamp_ns - history[1].stamp_ns < 0.4e9:
            history = history[1:]
        return (
            encoded,
            decoded,
            (Memory(encoded.memory, frame.stamp_ns, pose), *history)[: architecture.past_frames],
        )

    def classify(self, encoded: Encoded, decoded: Decoded, wanted: np.ndarray) -> tuple[np.ndarray, Tensor]:
        """The flat indices of the wanted voxels and of the hits, and their class logits."""
        hits, wanted = encoded.inputs.hit_voxels.cpu().numpy(), wanted.flatten()
        wanted[hits] = False
        others = np.flatnonzero(wanted)
        with self._precision():
            return np.concatenate([hits, others]), self.network.classify(
                encoded, decoded, torch.from_numpy(others).to(self.device)
            )

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)
