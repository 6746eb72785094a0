"""Any camera's picture as the network's image, with the intrinsics that go with it."""

from functools import lru_cache

import cv2
import numpy as np
from PIL import Image

from fbocc_core.frame import Camera
from fbocc_core.geometry.lens import Lens
from fbocc_core.models.r50.sizes import CROP_TOP, IMAGE_SIZE, PHOTO_SIZE, SCALE

_WIDEST_FOCAL_LENGTH, _HORIZON = 800.0, 480.0  # about those of nuScenes' rear camera, in its pixels


def photo_lens(lens: Lens) -> Lens:
    """The 1600 x 900 pinhole that the network is told of."""
    if _is_like_photo(lens):
        return lens if (lens.width, lens.height) == PHOTO_SIZE else lens.resized(*PHOTO_SIZE)
    focal = max(lens.fx * PHOTO_SIZE[0] / lens.width, _WIDEST_FOCAL_LENGTH)
    return Lens(*PHOTO_SIZE, focal, focal, PHOTO_SIZE[0] / 2, _HORIZON)


def network_image(camera: Camera) -> np.ndarray:
    """uint8 (256, 704, BGR)."""
    lens, (width, height) = camera.lens, IMAGE_SIZE
    if _is_like_photo(lens):
        # It must be Pillow's filter: another changes 3% of the labels. The top third is never needed.
        whole = Image.fromarray(camera.image.rgb(lens.width, lens.height))
        box, rows = (0, lens.height / 3, lens.width, lens.height), (CROP_TOP + height) * 2 // 3
        pixels = np.asarray(whole.resize((width, rows), Image.Resampling.BICUBIC, box))[-height:]
    else:
        size, places = _rendering(lens)
        pixels = cv2.remap(camera.image.rgb(*size), places[..., 0], places[..., 1], cv2.INTER_LINEAR)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)


def _is_like_photo(lens: Lens) -> bool:
    pinhole = lens.model != "equidistant" and not any(lens.distortion)
    return pinhole and lens.width * PHOTO_SIZE[1] == lens.height * PHOTO_SIZE[0]


@lru_cache(maxsize=16)
def _rendering(lens: Lens) -> tuple[tuple[int, int], np.ndarray]:
    """The size to decode at, and each of the network's pixels' place in that picture, or -9."""
    photo = photo_lens(lens)
    scale = min(1.0, photo.fx * SCALE / lens.fx)
    size = max(1, round(lens.width * scale)), max(1, round(lens.height * scale))
    image = photo.resized(IMAGE_SIZE[0], CROP_TOP + IMAGE_SIZE[1]).cropped(0, CROP_TOP, *IMAGE_SIZE)
    places, visible = lens.resized(*size).project(image.pixel_rays().reshape(-1, 3))
    return size, np.where(visible[:, None], places, -9).astype(np.float32).reshape(*IMAGE_SIZE[::-1], 2)
