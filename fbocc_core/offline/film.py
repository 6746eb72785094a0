"""Results as a video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fbocc_core.config import Config
from fbocc_core.frame import Frame
from fbocc_core.result import Result
from fbocc_core.viz.dashboard import HEIGHT, WIDTH, Dashboard
from fbocc_core.viz.ego import Body
from fbocc_core.viz.video import video_file


@contextmanager
def result_video(path: Path, config: Config) -> Iterator[Callable[[Frame, Result], np.ndarray]]:
    """Gives a function that adds a frame to the video, and returns its picture."""
    vehicle = config.vehicle
    dashboard = Dashboard(Body(-vehicle.rear, max(vehicle.front, 0.1), max(vehicle.width, 0.1)))

    def film(frame: Frame, result: Result) -> np.ndarray:
        picture = dashboard.draw(frame, result)
        add(picture, frame.stamp_ns)
        return picture

    with video_file(path, WIDTH, HEIGHT) as add:
        yield film
