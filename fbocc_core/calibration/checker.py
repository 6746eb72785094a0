"""The check over a stretch of frames. `fbocc check` and the node share it."""

from collections import deque
from collections.abc import Callable

import numpy as np

from fbocc_core.calibration.estimate import Estimate, estimate
from fbocc_core.calibration.outlines import find_outlines
from fbocc_core.calibration.verdict import NO_EDGES, Finding, judge
from fbocc_core.calibration.views import View, view_of
from fbocc_core.frame import Frame
from fbocc_core.mapping.rehearsal import rehearsal_frames
from fbocc_core.result import Scan


class Checker:
    """It remembers each camera's last `window` images. `give_way` is called between short pieces of work."""

    def __init__(self, window: int, give_way: Callable[[], object] = lambda: None) -> None:
        self._window, self._give_way = window, give_way
        self._views: dict[str, deque[View | None]] = {}
        self._estimates: dict[str, Estimate] = {}

    @property
    def cameras(self) -> list[str]:
        return list(self._views)

    def add(self, frame: Frame, scans: tuple[Scan, ...]) -> None:
        # With a lost or jumping pose, the sensors' own stamps would be placed wrongly.
        outlines = find_outlines(() if frame.pose_sigma or not frame.cameras else scans)
        for camera in frame.cameras:
            self._give_way()
            views = self._views.setdefault(camera.name, deque(maxlen=self._window))
            views.append(view_of(camera, frame, outlines))

    def update(self, camera: str) -> None:
        """Estimate this camera's error anew. This is the slow part."""
        if views := [view for view in self._views[camera] if view]:
            self._estimates[camera] = estimate(views, self._give_way)
        else:
            self._estimates.pop(camera, None)

    def findings(self) -> dict[str, Finding]:
        """Every camera, as of its last update."""
        waiting = {
            name: Finding("unsure", "it is not checked yet" if any(views) else NO_EDGES)
            for name, views in self._views.items()
        }
        # A camera is judged beside the others, so none is until all have had their turn.
        ready = all(name in self._estimates for name, views in self._views.items() if any(views))
        return waiting | judge(self._estimates if ready else {})

    def conclude(self) -> dict[str, Finding]:
        for camera in self.cameras:
            self.update(camera)
        return self.findings()


def warm_up() -> None:
    """Compile the kernels, on a pole before a wall."""
    frame, (across, up) = next(rehearsal_frames()), np.mgrid[-0.3:0.3:0.01, -0.1:0.1:0.01].reshape(2, -1)
    points = np.c_[np.ones_like(up), across, up] * np.where(abs(across) < 0.03, 8, 20)[:, None]
    checker = Checker(1)
    checker.add(frame, (Scan(np.zeros(3), points.astype(np.float32)),))
    checker.conclude()
