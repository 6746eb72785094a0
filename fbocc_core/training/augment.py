"""Random changes to a clip. Each is drawn once, so that the clip's frames still belong together."""

from dataclasses import replace

import cv2
import numpy as np

from fbocc_core.frame import Box
from fbocc_core.geometry.poses import from_euler
from fbocc_core.models.observation import Photo, Similarity
from fbocc_core.result import Scan
from fbocc_core.training.clips import Example

Rng = np.random.Generator
Clip = list[Example]


def move_scene(rng: Rng, clip: Clip, turn_share: float) -> Clip:
    """Turn, scale, shift and mirror everything, labels included."""
    yaw = rng.uniform(-1, 1) * (np.pi if rng.random() < turn_share else np.radians(10))
    motion = from_euler(rng.uniform(-1, 1, 3) * (0.5, 0.5, 0.05), yaw=yaw)
    change = Similarity(motion, rng.uniform(0.95, 1.05), bool(rng.integers(2)))
    return [
        replace(
            example,
            world_from_ego=change.pose(example.world_from_ego),
            scans=tuple(map(change.scan, example.scans)),
            photos=tuple(map(change.photo, example.photos)),
            boxes=example.boxes and _moved_boxes(example.boxes, change),
            recorded_from_ego=example.recorded_from_ego @ np.linalg.inv(change.matrix),
        )
        for example in clip
    ]


def _moved_boxes(boxes: tuple[Box, ...], change: Similarity) -> tuple[Box, ...]:
    poses = change.body(np.array([box.ego_from_box for box in boxes]))
    return tuple(
        Box(
            box.track,
            box.label,
            pose,
            (box.size[0] * change.scale, box.size[1] * change.scale, box.size[2] * change.scale),
        )
        for box, pose in zip(boxes, poses, strict=True)
    )


def drop_frames(rng: Rng, clip: Clip) -> Clip:
    """Gives varied intervals too."""
    return [example for example in clip[:-1] if rng.random() > 0.15] + clip[-1:]


def thin_points(rng: Rng, clip: Clip) -> Clip:
    """Keep 80 to 100% of the points, and fewer far away."""
    loss = rng.uniform(-0.15, 0.2)
    if loss <= 0:
        return clip

    def thinned(scan: Scan) -> Scan:
        reach = np.minimum(np.abs(scan.points[:, 0]) + np.abs(scan.points[:, 1]), 60) / 60
        return scan.subset(np.flatnonzero(rng.random(len(reach), np.float32) > loss * (0.5 + reach)))

    return [replace(example, scans=tuple(map(thinned, example.scans))) for example in clip]


def drop_cameras(rng: Rng, clip: Clip, share: float) -> Clip:
    dropped = {name for name in _camera_names(clip) if rng.random() < share}
    return [
        replace(each, photos=tuple(photo for photo in each.photos if photo.name not in dropped))
        for each in clip
    ]


def disturb_calibration(rng: Rng, clip: Clip) -> Clip:
    """Up to 0.5°, 2 cm and 1% of the focal length. The pictures stay as they are."""
    errors = {name: (_random_motion(rng, 0.02, 0.5), rng.uniform(0.99, 1.01)) for name in _camera_names(clip)}

    def disturbed(photo: Photo) -> Photo:
        error, zoom = errors[photo.name]
        lens = replace(photo.lens, fx=photo.lens.fx * zoom, fy=photo.lens.fy * zoom)
        return replace(photo, ego_from_camera=photo.ego_from_camera @ error, lens=lens)

    return [replace(each, photos=tuple(map(disturbed, each.photos))) for each in clip]


def disturb_odometry(rng: Rng, clip: Clip) -> Clip:
    """Errors that blur what is remembered: jitter, and drift in height."""
    metres, grade, disturbed = rng.uniform(0, 0.08), rng.normal(0, 0.012) * (rng.random() < 0.3), []
    for each in clip:
        pose = each.world_from_ego @ _random_motion(rng, metres, 4 * metres)
        pose[2, 3] += grade * np.linalg.norm(pose[:2, 3] - clip[0].world_from_ego[:2, 3])
        disturbed.append(replace(each, world_from_ego=pose))
    return disturbed


def disturb_pose(rng: Rng, past_from_present: np.ndarray) -> tuple[np.ndarray, float]:
    """Odometry's error between two frames, and the doubt in metres that goes with it."""
    metres = rng.uniform(0.1, 0.3)
    return past_from_present @ _random_motion(rng, metres, metres * 10 / 3), metres


def restyle_photos(rng: Rng, clip: Clip) -> Clip:
    """Brightness, contrast, saturation, colour cast, sharpness, stains, noise and zoom."""
    saturation, contrast, gain = (
        np.exp(rng.uniform(-0.9, 0.3)),
        rng.uniform(0.7, 1.35),
        np.exp(rng.normal(0, 0.22)),
    )
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    # Now and then the colours are plain wrong, so that the network never trusts them over the lidar.
    mix = mix * rng.normal(1, 0.04, (3, 1)) + rng.normal(0, 0.25, (3, 3)) * (rng.random() < 0.1)
    colour = gain * np.column_stack([contrast * mix, np.full(3, 100 * (1 - contrast))])
    zoom, sharpen, grain = (
        rng.uniform(0.94, 1.11) if rng.random() < 0.5 else 1.0,
        rng.uniform(-0.6, 1.2),
        rng.uniform(0, 10),
    )

    stains = _stains(rng)

    def restyled(photo: Photo) -> Photo:
        photo = zoomed(photo, zoom)
        gains = cv2.resize(stains, photo.pixels.shape[1::-1])
        pixels = cv2.multiply(cv2.transform(photo.pixels, colour), gains, scale=1 / 128)
        pixels = cv2.addWeighted(pixels, 1 + sharpen, cv2.blur(pixels, (3, 3)), -sharpen, 0)
        noise = np.frombuffer(rng.bytes(pixels.size), np.uint8).reshape(pixels.shape)
        return replace(photo, pixels=cv2.addWeighted(pixels, 1, noise, grain / 128, -grain))

    return [replace(each, photos=tuple(map(restyled, each.photos))) for each in clip]


def _stains(rng: Rng) -> np.ndarray:
    """Gains about 128, blotchy at every scale: the detail and shade that real pictures have."""
    field = np.zeros((3, 6, 3), np.float32)
    strength = max(rng.uniform(-4, 16), 0)
    for _ in range(5):
        field = np.asarray(cv2.pyrUp(field), np.float32)
        field += rng.standard_normal((*field.shape[:2], 1), np.float32) * np.float32(strength * rng.random())
    return (128 + field).clip(0, 255).astype(np.uint8)


def shifted_photos(rng: Rng, frames: list[tuple[Photo, ...]]) -> list[tuple[Photo, ...]]:
    """Pictures that do not show what the lidar sees."""
    share = rng.uniform(0.05, 0.95)
    return [
        tuple(
            replace(photo, pixels=np.roll(photo.pixels, int(share * photo.lens.width), 1)) for photo in photos
        )
        for photos in frames
    ]


def zoomed(photo: Photo, zoom: float) -> Photo:
    """Scale the picture about its principal point."""
    if zoom == 1:
        return photo
    lens = photo.lens
    matrix = np.array([[zoom, 0, lens.cx * (1 - zoom)], [0, zoom, lens.cy * (1 - zoom)]])
    pixels = cv2.warpAffine(photo.pixels, matrix, (lens.width, lens.height), borderMode=cv2.BORDER_REPLICATE)
    return replace(photo, lens=replace(lens, fx=lens.fx * zoom, fy=lens.fy * zoom), pixels=pixels)


def _camera_names(clip: Clip) -> list[str]:
    return sorted({photo.name for example in clip for photo in example.photos})


def _random_motion(rng: Rng, metres: float, degrees: float) -> np.ndarray:
    return from_euler(rng.uniform(-metres, metres, 3), *np.radians(rng.uniform(-degrees, degrees, 3)))
