"""Running FB-OCC R50 on frames."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fbocc_core.frame import Frame
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import relative
from fbocc_core.models.interface import Appraisal
from fbocc_core.models.r50.clock import Tick, tick
from fbocc_core.models.r50.inputs import Inputs, encode, following
from fbocc_core.models.r50.network import Verdict
from fbocc_core.models.r50.rig import NUSCENES, difference, front_camera
from fbocc_core.models.r50.sizes import CELLS, SLOTS
from fbocc_core.models.threads import Ahead
from fbocc_core.result import Measurement, Prediction

Engine = Callable[[Inputs, Iterable[Tensor] | None, bool], tuple[Verdict, list[Tensor]]]


@dataclass(frozen=True, eq=False)
class History:
    volumes: list[Tensor]  # the newest stored frame's own, and then its slots
    world_from_ego: np.ndarray  # at that frame's stamp, not its front camera's: so it was trained
    steps: int  # since the sequence began
    stamp_ns: int  # of the last frame, stored or not
    phase: float


@dataclass(eq=False)
class R50Predictor:
    engine: Engine
    name: str
    cameras_may_clear: bool
    device: torch.device

    def __post_init__(self) -> None:
        self._inputs = Ahead[Inputs](ThreadPoolExecutor(1, "tables"))

    def anticipate(self, frame: Frame, grid: Grid, overlapping: bool = False) -> None:
        # A CPU that is busy with earlier frames gains nothing, and has no memory to spare.
        if (cameras := frame.cameras) and not (overlapping and self.device.type == "cpu"):
            self._inputs.begin(frame, lambda: encode(cameras, front_camera(cameras).world_from_ego))

    def thread(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1, "network")

    def appraise(self, frame: Frame) -> Appraisal:
        if not frame.cameras:
            return Appraisal(None, False, ("FB-OCC R50 needs cameras, and there are none",))
        gaps = list(filter(None, map(difference, frame.cameras)))
        count = [f"cameras: {len(frame.cameras)}, not {len(NUSCENES)}"] * (
            len(frame.cameras) != len(NUSCENES)
        )
        warning = (
            f"this rig is far from nuScenes', on which FB-OCC R50 was trained ({', '.join(count + gaps)})"
        )
        return Appraisal(front_camera(frame.cameras), not gaps, (warning,) if count or gaps else ())

    def predict(
        self, frame: Frame, measurement: Measurement, history: History | None
    ) -> tuple[Prediction | None, History | None]:
        if not frame.cameras:
            return None, history
        now, motion, steps, past = Tick(0, True, 0.0), np.eye(4), 0, None
        if (
            history
            and (later := tick(history.phase, (frame.stamp_ns - history.stamp_ns) / 1e9)).steps <= SLOTS
        ):
            now, motion = later, relative(history.world_from_ego, frame.world_from_ego)
            steps = history.steps + now.steps
            past = _handed_over([history.volumes[max(slot - now.steps, 0)] for slot in range(1, SLOTS + 1)])
        if history and now.store:
            history.volumes.clear()  # each is freed once it is warped, or there would be 800 MB of them
        self.anticipate(frame, CELLS)
        inputs = following(self._inputs.take(frame).result(), motion, steps)
        with torch.inference_mode():
            verdict, volumes = self.engine(inputs.to(self.device), past, now.store)
        probability, classes, labels = (part.cpu().numpy() for part in verdict)
        prediction = Prediction(probability, classes.astype(np.uint8), labels.astype(np.uint8))
        if history and not now.store:
            return prediction, replace(history, stamp_ns=frame.stamp_ns, phase=now.phase)
        return prediction, History(volumes, frame.world_from_ego, steps, frame.stamp_ns, now.phase)


def _handed_over(volumes: list[Tensor]) -> Iterator[Tensor]:
    while volumes:
        yield volumes.pop(0)
