"""Running one network on frames."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fbocc_core.frame import Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.history import SPAN, Past, Warp, warp_table
from fbocc_core.models.inputs import describe_hits, gather, pictures
from fbocc_core.models.network import Decoded, Encoded, Network
from fbocc_core.models.observation import Photo, decode_photos
from fbocc_core.models.projection_tables import Tables, projection_tables
from fbocc_core.models.threads import Ahead, side_thread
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


class Glance(NamedTuple):
    """The work on a frame's images, which needs neither the lidar nor the past."""

    photos: tuple[Photo, ...]
    tables: Tables
    encoded: tuple[Tensor, Tensor] | None = None
    overlapping: bool = False  # whether other frames are under way


@dataclass(eq=False)
class NetworkPredictor:
    network: Network
    name: str
    cameras_may_clear: bool
    device: torch.device
    dtype: torch.dtype
    backward_cameras: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._glances = Ahead[Glance](self.thread())
        self._decoder = self.thread()

    def anticipate(self, frame: Frame, grid: Grid, overlapping: bool = False) -> None:
        size = self.network.architecture.image_size
        self._glances.begin(frame, lambda: self.glance(decode_photos(frame, size), grid, overlapping))

    def predict(
        self, frame: Frame, measurement: Measurement, history: History | None
    ) -> tuple[Prediction | Future[Prediction], History]:
        self.anticipate(frame, measurement.grid)
        glance = self._glances.take(frame).result
        encoded, history = self.encode(frame, frame.world_from_ego, measurement, glance, history or ())
        # The next frame needs only the history. A sparse decoder's maps are too large to keep waiting.
        if glance().overlapping and not self.network.architecture.volumetric:
            return self._decoder.submit(self._verdict, encoded), history
        return self._verdict(encoded), history

    def thread(self) -> ThreadPoolExecutor:
        return (
            ThreadPoolExecutor(1, "network")
            if self.network.architecture.volumetric
            else side_thread("network")
        )

    def glance(self, photos: tuple[Photo, ...], grid: Grid, overlapping: bool = False) -> Glance:
        architecture = self.network.architecture
        tables = projection_tables(photos, grid, architecture, self.backward_cameras)
        # A lone frame's images are encoded sooner by all cores, a little later, than by some of them now.
        if not (photos and overlapping):
            return Glance(photos, tables, None, overlapping)
        images, rays = (
            torch.from_numpy(each).to(self.device) for each in (pictures(photos, architecture), tables.rays)
        )
        with torch.inference_mode(), self._precision():
            return Glance(photos, tables, self.network.cameras.encoder(images, rays), overlapping)

    def encode(
        self,
        frame: Frame,
        pose: np.ndarray,
        measurement: Measurement,
        glance: Callable[[], Glance],
        history: History,
    ) -> tuple[Encoded, History]:
        """`glance` is called late, as it may have to wait."""
        architecture = self.network.architecture
        history, pasts = recall(history, frame, pose, measurement.grid, architecture)
        hits = describe_hits(measurement, architecture)
        photos, tables, images, _ = glance()
        inputs = gather(measurement, hits, photos, tables, architecture).to(self.device)
        with torch.inference_mode(), self._precision():
            encoded = self.network.encode(inputs, pasts, images)
        memory = Memory(encoded.memory, frame.stamp_ns, pose)
        return encoded, remember(history, memory, architecture)

    def decode(self, encoded: Encoded) -> Decoded:
        with torch.inference_mode(), self._precision():
            return self.network.decode(encoded)

    @torch.inference_mode()
    def _verdict(self, encoded: Encoded) -> Prediction:
        grids = self.decode(encoded).verdict(encoded.inputs.state)
        return Prediction(*(grid[0].cpu().numpy() for grid in grids))

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)
