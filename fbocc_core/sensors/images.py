"""Images that are decoded on demand, at the size wanted."""

from dataclasses import dataclass

import cv2
import numpy as np

from fbocc_core.errors import InputError

_REDUCED = ((8, cv2.IMREAD_REDUCED_COLOR_8), (4, cv2.IMREAD_REDUCED_COLOR_4), (2, cv2.IMREAD_REDUCED_COLOR_2))


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    aliasing = pixels.shape[1] >= 2 * width or pixels.shape[0] >= 2 * height
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if aliasing else cv2.INTER_LINEAR)


@dataclass(frozen=True, eq=False)
class ArrayImage:
    pixels: np.ndarray  # uint8 (height, width, 3), RGB

    def rgb(self, width: int, height: int) -> np.ndarray:
        return resize(self.pixels, width, height)


@dataclass(frozen=True, eq=False)
class EncodedImage:
    """A JPEG or PNG."""

    data: bytes
    width: int
    height: int

    def rgb(self, width: int, height: int) -> np.ndarray:
        room = min(self.width / width, self.height / height)
        flag = next((flag for factor, flag in _REDUCED if factor <= room), cv2.IMREAD_COLOR)
        pixels = cv2.imdecode(np.frombuffer(self.data, np.uint8), flag | cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is None:
            raise InputError("An image is neither a whole JPEG nor a whole PNG.")
        return cv2.cvtColor(resize(pixels, width, height), cv2.COLOR_BGR2RGB)
