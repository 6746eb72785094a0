"""One picture of a frame and its result: cameras, voxels in perspective, costmap."""

import cv2
import numpy as np

from fbocc_core.frame import Camera, Frame
from fbocc_core.result import Result
from fbocc_core.viz import panels
from fbocc_core.viz.chase import ChaseView, has_classes
from fbocc_core.viz.ego import Body
from fbocc_core.viz.slices import BACKGROUND

WIDTH, HEIGHT = 1600, 900
_MARGIN, _GAP, _SIDEBAR, _TALLEST_CAMERA = 16, 8, 372, 190
_VIEW_WIDTH, _SOFT_EDGE = WIDTH - _SIDEBAR - _MARGIN, 72


class Dashboard:
    """It remembers a sequence's cameras, so that one which drops out keeps its place."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._view: ChaseView | None = None
        self._sequence: str | None = None
        self._start_ns = 0
        self._cameras: dict[str, Camera] = {}
        self._by_class = False

    def draw(self, frame: Frame, result: Result) -> np.ndarray:
        """RGB uint8 (HEIGHT, WIDTH, 3)."""
        if frame.sequence != self._sequence:
            self._sequence, self._start_ns, self._cameras = frame.sequence, frame.stamp_ns, {}
        if self._view is None or self._view.grid != result.voxels.grid:
            centre = (_VIEW_WIDTH // 2, round(0.56 * HEIGHT))
            self._view = ChaseView(result.voxels.grid, self._body, (_VIEW_WIDTH, HEIGHT), centre)
        self._by_class = self._by_class or has_classes(result.voxels)
        view = self._view.render(result.voxels, self._by_class)
        fade = np.linspace(1, 0, _SOFT_EDGE, dtype=np.float32)[:, None] ** 1.5
        view[:, -_SOFT_EDGE:] = view[:, -_SOFT_EDGE:] * fade + (1 - fade) * BACKGROUND + 0.5
        canvas = cv2.copyMakeBorder(view, 0, 0, 0, WIDTH - _VIEW_WIDTH, cv2.BORDER_CONSTANT, value=BACKGROUND)
        self._draw_cameras(canvas, frame)
        bottom = HEIGHT - _MARGIN + _GAP
        legend = panels.legend_panel(_SIDEBAR, self._by_class)
        for panel in (legend, panels.costmap_panel(result, self._body, _SIDEBAR)):
            bottom -= len(panel) + _GAP
            panels.paste(canvas, panel, WIDTH - _MARGIN - _SIDEBAR, bottom)
        self._draw_caption(canvas, frame, result)
        return canvas

    def _draw_cameras(self, canvas: np.ndarray, frame: Frame) -> None:
        self._cameras |= {camera.name: camera for camera in frame.cameras}
        if not self._cameras:
            return
        cameras = sorted(self._cameras.values(), key=panels.bearing)
        aspects = np.array([camera.lens.width / camera.lens.height for camera in cameras])
        gap = min(_GAP, 100 // len(cameras))
        room = WIDTH - 2 * _MARGIN - gap * (len(cameras) - 1)
        height = min(room / aspects.sum(), _TALLEST_CAMERA)
        widths = np.maximum(aspects * height, 1).astype(int).tolist()
        left = _MARGIN + max(room - sum(widths) - _SIDEBAR, 0) // 2  # over the vehicle, if they fit
        for camera, width in zip(cameras, widths, strict=True):
            tile = panels.camera_tile(camera, width, max(int(height), 1), camera in frame.cameras)
            panels.paste(canvas, tile, left, _MARGIN)
            left += width + gap

    def _draw_caption(self, canvas: np.ndarray, frame: Frame, result: Result) -> None:
        facts = [frame.sequence[:40], f"{(frame.stamp_ns - self._start_ns) / 1e9:.1f} s"]
        if frame.twist is not None:
            facts.append(f"{3.6 * np.linalg.norm(frame.twist[:3]):.0f} km/h")
        caption = panels.card(WIDTH - _SIDEBAR - 2 * _MARGIN - _GAP, 34)
        end = panels.write(caption, "fbocc", 12, 23, scale=0.58)
        end = panels.write(caption, "    ".join(facts), end + 18, 23, panels.FAINT)
        if result.warnings:
            end = panels.write(caption, "; ".join(result.warnings), end + 18, 23, panels.COST_KEY["costly"])
        panels.paste(canvas, caption[:, : end + 12], _MARGIN, HEIGHT - _MARGIN - len(caption))
