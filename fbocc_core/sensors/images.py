"""Images that are decoded on demand, at the size wanted."""

import re
import struct
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from fbocc_core.errors import DamagedImage, InputError
from fbocc_core.sensors.headers import Message

MAX_PIXELS = 64_000_000
_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_JPEG_SIZE_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_REDUCED = ((8, cv2.IMREAD_REDUCED_COLOR_8), (4, cv2.IMREAD_REDUCED_COLOR_4), (2, cv2.IMREAD_REDUCED_COLOR_2))


class _Layout(NamedTuple):
    channels: int
    dtype: str
    to_rgb: int | None
    mosaic: bool = False  # neighbouring pixels hold different colours, so it cannot be resized as it is


_PLAIN = {
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
}
_BAYER = {  # OpenCV names a pattern by its second row
    "bayer_rggb": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB,
}
_DEPTHS = {"8": "u1", "16": "u2"}
_LAYOUTS = {
    **{
        n + bits: _Layout(c, dtype, code)
        for n, (c, code) in _PLAIN.items()
        for bits, dtype in _DEPTHS.items()
    },
    **{
        n + bits: _Layout(1, dtype, code, True)
        for n, code in _BAYER.items()
        for bits, dtype in _DEPTHS.items()
    },
    **dict.fromkeys(("yuv422", "uyvy"), _Layout(2, "u1", cv2.COLOR_YUV2RGB_UYVY, True)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), _Layout(2, "u1", cv2.COLOR_YUV2RGB_YUY2, True)),
    "8uc1": _Layout(1, "u1", cv2.COLOR_GRAY2RGB),
    "8uc3": _Layout(3, "u1", cv2.COLOR_BGR2RGB),
    "8uc4": _Layout(4, "u1", cv2.COLOR_BGRA2RGB),
}


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    # Halving is OpenCV's fast path, and gives what a JPEG decoded at reduced size does.
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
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
    encoding: str = "bgr8"  # of the pixels that were compressed, as OpenCV decodes them

    @classmethod
    def from_bytes(cls, data: bytes, encoding: str = "bgr8") -> "EncodedImage":
        """Reads the size from the header, and decodes nothing."""
        png = data.startswith(_PNG_MAGIC)
        if not png and not data.startswith(b"\xff\xd8"):
            raise InputError("A compressed image is neither JPEG nor PNG. Decode video to images first.")
        try:
            width, height = _png_size(data) if png else _jpeg_size(data)
        except (struct.error, ValueError):
            raise InputError("A compressed image is damaged or cut short.") from None
        _check_size(width, height)
        if png and data[24] == 16 and encoding == "bgr8":
            encoding = "mono16" if data[25] == 0 else "bgr16"
        return cls(data, width, height, encoding)

    def rgb(self, width: int, height: int) -> np.ndarray:
        layout = _LAYOUTS[self.encoding]
        if self.encoding == "mono16" or self.encoding.startswith("bayer"):
            flag = cv2.IMREAD_ANYDEPTH
        elif layout.dtype == "u2":
            flag = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
        else:
            room = min(self.width / width, self.height / height)
            flag = next((flag for factor, flag in _REDUCED if factor <= room), cv2.IMREAD_COLOR)
        pixels = cv2.imdecode(np.frombuffer(self.data, np.uint8), flag | cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is None:
            raise DamagedImage("An image is neither a whole JPEG nor a whole PNG.")
        return RawImage(pixels, self.encoding).rgb(width, height)


@dataclass(frozen=True, eq=False)
class RawImage:
    """Pixels in one of ROS's encodings."""

    pixels: np.ndarray  # (height, width) or (height, width, channels)
    encoding: str

    @property
    def width(self) -> int:
        return self.pixels.shape[1]

    @property
    def height(self) -> int:
        return self.pixels.shape[0]

    def rgb(self, width: int, height: int) -> np.ndarray:
        layout, pixels = _LAYOUTS[self.encoding], self.pixels
        if pixels.itemsize == 2:
            # Sensors of 10 to 14 bits leave the top bits empty, and would look black.
            bits = max(10, (int(pixels.max()).bit_length() + 1) // 2 * 2)
            pixels = (pixels >> (bits - 8)).astype(np.uint8)
        if layout.to_rgb is None:
            return resize(pixels, width, height)
        if layout.mosaic:
            return resize(cv2.cvtColor(pixels, layout.to_rgb), width, height)
        return cv2.cvtColor(resize(pixels, width, height), layout.to_rgb)


def is_depth(message: Message) -> bool:
    """Whether an Image or CompressedImage holds distances."""
    kind = (message.format if hasattr(message, "format") else message.encoding).lower()
    return kind.startswith(("16uc1", "16sc1", "32fc", "64fc")) or "depth" in kind


def read_image(message: Message) -> RawImage | EncodedImage:
    """Check an Image or CompressedImage, and leave the decoding for later."""
    if is_depth(message):
        raise InputError("It holds depth, not a picture. Take it out of sensors.cameras.")
    return _read_compressed(message) if hasattr(message, "format") else _read_raw(message)


def _read_compressed(message: Message) -> EncodedImage:
    # The format is free text: "jpg", or "rgb8; jpeg compressed bgr8". The data itself tells the codec.
    words = re.findall(r"\w+", message.format.lower())
    encoding = "bgr8"
    if words and words[0].startswith("bayer") and words[0] in _LAYOUTS and words[-1] not in ("bgr8", "rgb8"):
        encoding = words[0]
    elif words[-2:] == ["compressed", "rgb8"]:
        encoding = "rgb8"
    return EncodedImage.from_bytes(bytes(message.data), encoding)


def _read_raw(message: Message) -> RawImage:
    encoding, width, height = message.encoding.lower(), message.width, message.height
    if (layout := _LAYOUTS.get(encoding)) is None:
        raise InputError(f"The image encoding '{message.encoding}' is not one of {', '.join(_LAYOUTS)}.")
    _check_size(width, height)
    if layout.channels == 2 and width % 2:
        raise InputError(f"A {encoding} image must have an even width, not {width}.")
    dtype = np.dtype((">" if message.is_bigendian else "<") + layout.dtype)
    data, pixel_bytes = np.frombuffer(message.data, np.uint8), layout.channels * dtype.itemsize
    row_bytes = width * pixel_bytes
    step = row_bytes if len(data) == row_bytes * height else max(message.step, row_bytes)
    if len(data) < (needed := step * (height - 1) + row_bytes):
        raise InputError(f"An image is cut short: it holds {len(data):,} of {needed:,} bytes.")
    strides = (step, pixel_bytes, dtype.itemsize)
    return RawImage(np.ndarray((height, width, layout.channels), dtype, data, 0, strides), encoding)


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(
            f"An image of {width} x {height} is outside the limit of 1 to {MAX_PIXELS:,} pixels."
        )


def _png_size(data: bytes) -> tuple[int, int]:
    data.rindex(b"IEND", 33)
    return struct.unpack_from(">II", data, 16)


def _jpeg_size(data: bytes) -> tuple[int, int]:
    position = 2
    while True:
        position = data.index(b"\xff", position)
        marker, length = struct.unpack_from(">BH", data, position + 1)
        if marker in _JPEG_SIZE_MARKERS:
            data.rindex(b"\xff\xd9", position)  # the end marker
            height, width = struct.unpack_from(">HH", data, position + 5)
            return width, height
        position += 1 if marker == 0xFF else 2 + length
