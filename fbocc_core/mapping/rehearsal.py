"""Made-up frames that take the pipeline down each of its paths, so that it compiles before real ones come."""

from collections.abc import Iterator

import numpy as np

from fbocc_core.frame import Camera, Frame, Lidar
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler


class _Grey:
    def rgb(self, width: int, height: int) -> np.ndarray:
        return np.full((height, width, 3), 128, np.uint8)


def rehearsal_frames() -> Iterator[Frame]:
    pose, mount = np.eye(4), from_euler((0, 0, 1.5))
    points = np.random.default_rng(0).uniform((-40, -40, -1.5), (40, 40, 0), (2000, 3)).astype(np.float32)
    lens = Lens(704, 396, 500.0, 500.0, 352.0, 198.0)
    # Two whole frames, then the camera alone long after any timeout, then nothing.
    for tenths, has_camera, has_lidar in ((0, 1, 1), (1, 1, 1), (300, 1, 0), (301, 0, 0)):
        stamp_ns = tenths * 100_000_000
        cameras = (Camera("camera", stamp_ns, pose, mount @ BODY_FROM_OPTICAL, lens, _Grey()),)
        lidars = (Lidar("lidar", stamp_ns, pose, mount, points),)
        yield Frame("rehearsal", str(tenths), stamp_ns, pose, cameras * has_camera, lidars * has_lidar)
