"""Which topics are the lidars and the cameras. Bags and the node choose alike."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from fbocc_core.config.sensors import SensorsConfig

CLOUD = "sensor_msgs/msg/PointCloud2"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
ODOMETRY = "nav_msgs/msg/Odometry"
TF = "tf2_msgs/msg/TFMessage"

_NOT_LIDAR = re.compile(r"radar|(^|[/_])(depth|map|costmap|voxel_cloud|obstacles)($|[/_])", re.IGNORECASE)
_DERIVED = re.compile(r"filter|downsampl|ground|regist|deskew|crop|voxel|concat|merged", re.IGNORECASE)
_NOT_PICTURE = re.compile(r"/depth/|depth[^/]*(/compressed)?$|aligned_depth|disparity|overlay", re.IGNORECASE)
_RECTIFIED = re.compile(r"(^|[/_])(rect|undistort)", re.IGNORECASE)


@dataclass(frozen=True)
class Topics:
    lidars: tuple[str, ...] = ()
    cameras: dict[str, str] = field(default_factory=dict)  # image topic to CameraInfo topic


def choose_topics(config: SensorsConfig, types: Mapping[str, str]) -> Topics:
    """The config's topics or, if it lists none, the sensors among `types` (topic to message type)."""
    infos = [topic for topic, kind in types.items() if kind == CAMERA_INFO]
    if config.lidars or config.cameras:
        beside = [info_topic(t, infos) or _namespace(_picture(t)) + "camera_info" for t in config.cameras]
        return Topics(config.lidars, dict(zip(config.cameras, config.camera_infos or beside, strict=True)))
    clouds = sorted(topic for topic, kind in types.items() if kind == CLOUD and not _NOT_LIDAR.search(topic))
    lidars = [topic for topic in clouds if not _DERIVED.search(topic)] or clouds
    # One camera has one CameraInfo, however many raw, rectified and compressed forms its image has.
    by_info: dict[str, str] = {}
    for topic in sorted(picture_topics(types), key=lambda t: ("mono" in t, types[t] == IMAGE, len(t), t)):
        if info := info_topic(topic, infos):
            by_info.setdefault(info, topic)
    return Topics(tuple(lidars), dict(sorted((topic, info) for info, topic in by_info.items())))


def picture_topics(types: Mapping[str, str]) -> list[str]:
    return [
        t for t, kind in types.items() if kind in (IMAGE, COMPRESSED_IMAGE) and not _NOT_PICTURE.search(t)
    ]


def info_topic(image_topic: str, infos: Collection[str]) -> str | None:
    """The CameraInfo topic beside, below or just above the image's, with the most alike name."""
    picture = _picture(image_topic)
    home = _namespace(picture)
    above = _namespace(home[:-1])
    near = [
        info for info in infos if _namespace(info) in (picture + "/", home, above if len(above) > 1 else home)
    ]
    return max(sorted(near), key=lambda info: _likeness(info, picture + "/"), default=None)


def is_rectified(config: SensorsConfig, image_topic: str) -> bool:
    return bool(_RECTIFIED.search(image_topic)) if config.rectified == "auto" else config.rectified == "all"


def _likeness(one: str, other: str) -> int:
    """The length of their common start."""
    return next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(other))


def _picture(image_topic: str) -> str:
    return image_topic.removesuffix("/compressed")


def _namespace(topic: str) -> str:
    return topic[: topic.rfind("/") + 1]
