"""A frame's sensor data in the ego frame at its stamp, as a network wants it."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from fbocc_core.errors import DamagedImage
from fbocc_core.frame import Camera, Frame
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import relative, transform
from fbocc_core.result import Scan


@dataclass(frozen=True, eq=False)
class Photo:
    name: str
    ego_from_camera: np.ndarray  # includes the ego's motion between the camera's stamp and the frame's
    lens: Lens  # at the size of `pixels`
    pixels: np.ndarray  # uint8 (height, width, 3), RGB

    def sight(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The indices of the ego-frame points that are in the picture, their pixels and their distances."""
        return self.lens.sight(points, np.linalg.inv(self.ego_from_camera))


def decode_photos(frame: Frame, size: tuple[int, int], threads: Executor | None = None) -> tuple[Photo, ...]:
    def decode(camera: Camera) -> Photo:
        mount = relative(frame.world_from_ego, camera.world_from_ego) @ camera.ego_from_camera
        try:
            return Photo(camera.name, mount, camera.lens.resized(*size), camera.image.rgb(*size))
        except DamagedImage as error:
            raise DamagedImage(f"{camera.name}: {error}") from None

    return tuple(threads.map(decode, frame.cameras) if threads else map(decode, frame.cameras))


@dataclass(frozen=True, eq=False)
class Similarity:
    """A change of the whole scene: scaled, mirrored left to right or not, and then moved."""

    motion: np.ndarray
    scale: float = 1.0
    mirror: bool = False

    @property
    def matrix(self) -> np.ndarray:
        """New ego coordinates from old."""
        return self.motion @ self._stretch(axis=1)

    def pose(self, world_from_ego: np.ndarray) -> np.ndarray:
        """The world changes too, so that poses stay rigid."""
        return self._stretch(axis=1) @ world_from_ego @ np.linalg.inv(self.matrix)

    def body(self, ego_from_body: np.ndarray) -> np.ndarray:
        """Rigid poses (..., 4, 4) of things in the scene, each mirrored in itself."""
        return self.matrix @ ego_from_body / self._stretch(axis=1).diagonal()

    def scan(self, scan: Scan) -> Scan:
        matrix, mount = self.matrix, np.eye(4)
        mount[:3, :3] = scan.rotation
        rotation = self.body(mount)[:3, :3]
        return replace(
            scan,
            origin=transform(matrix, scan.origin),
            points=transform(matrix, scan.points),
            rotation=rotation,
        )

    def photo(self, photo: Photo) -> Photo:
        mount = self.matrix @ photo.ego_from_camera @ np.linalg.inv(self._stretch(axis=0))
        if not self.mirror:
            return replace(photo, ego_from_camera=mount)
        return Photo(photo.name, mount, photo.lens.mirrored(), np.ascontiguousarray(photo.pixels[:, ::-1]))

    def _stretch(self, axis: int) -> np.ndarray:
        factors = np.array([self.scale, self.scale, self.scale, 1.0])
        factors[axis] *= -1 if self.mirror else 1
        return np.diag(factors)
