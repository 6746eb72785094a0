"""nuScenes' JSON tables, boiled down to a few arrays for each scene.

The full set's tables are 2.5 GB of text. They are read a piece at a time, and only key frames are kept.
"""

import json
import logging
from array import array
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fbocc_core.classes import UNLABELLED, Label
from fbocc_core.errors import InputError
from fbocc_core.sources.json_rows import Row, rows

log = logging.getLogger(__name__)

_LABEL_OF_PREFIX = {  # the first that fits; anything else is OTHERS
    "human.pedestrian.personal_mobility": Label.OTHERS,
    "human.pedestrian.stroller": Label.OTHERS,
    "human.pedestrian.wheelchair": Label.OTHERS,
    "human.pedestrian": Label.PEDESTRIAN,
    "movable_object.barrier": Label.BARRIER,
    "movable_object.trafficcone": Label.TRAFFIC_CONE,
    "vehicle.bicycle": Label.BICYCLE,
    "vehicle.bus": Label.BUS,
    "vehicle.car": Label.CAR,
    "vehicle.construction": Label.CONSTRUCTION_VEHICLE,
    "vehicle.motorcycle": Label.MOTORCYCLE,
    "vehicle.trailer": Label.TRAILER,
    "vehicle.truck": Label.TRUCK,
    "flat.driveable_surface": Label.DRIVEABLE_SURFACE,
    "flat.other": Label.OTHER_FLAT,
    "flat.sidewalk": Label.SIDEWALK,
    "flat.terrain": Label.TERRAIN,
    "static.manmade": Label.MANMADE,
    "static.vegetation": Label.VEGETATION,
    "noise": UNLABELLED,
    "vehicle.ego": UNLABELLED,
}


class Sensor(NamedTuple):
    channel: str
    pose: list[float]  # translation, then the quaternion as w, x, y, z
    intrinsic: list[list[float]]  # empty for the lidar


class Capture(NamedTuple):
    sensor: Sensor
    stamp_ns: int
    filename: str
    size: Sequence[int]
    pose: Any  # its token, until that is replaced by seven numbers
    labels: str


@dataclass
class Scene:
    """Bytes and arrays, not many small objects, so that it is cheap to hand to a worker process."""

    root: Path
    tokens: list[str]
    packed: list[bytes]  # each sample's captures, as JSON
    sensors: list[Sensor]
    boxes: list[np.ndarray] | None  # by sample, (n, 12): track number, label, pose, width, length, height
    tracks: list[str]
    label_of_id: np.ndarray  # for lidarseg
    absent: set[str] = field(default_factory=set)  # channels whose files were not downloaded

    def captures(self, index: int) -> list[Capture]:
        """One sample's, sorted by channel."""
        return [Capture(self.sensors[number], *rest) for number, *rest in json.loads(self.packed[index])]


def _pack(captures: list[Capture], sensors: list[Sensor]) -> bytes:
    sensors += [capture.sensor for capture in captures if capture.sensor not in sensors]
    ordered = sorted(captures, key=lambda capture: capture.sensor.channel)
    return json.dumps([(sensors.index(sensor), *rest) for sensor, *rest in ordered]).encode()


def label_of(category: str) -> int:
    return int(next((label for prefix, label in _LABEL_OF_PREFIX.items() if category.startswith(prefix)), 0))


def read_scenes(tables: Path, wanted: Collection[str] | None, with_boxes: bool) -> dict[str, Scene]:
    """The scenes of one version folder, such as v1.0-mini, by name."""
    try:
        return _read_scenes(tables, wanted, with_boxes)
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"no entry {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"The nuScenes tables in {tables} are incomplete or damaged ({cause}). Unpack them again."
        ) from None


def _read_scenes(tables: Path, wanted: Collection[str] | None, with_boxes: bool) -> dict[str, Scene]:
    names = {
        r["token"]: r["name"] for r in rows(tables / "scene.json") if wanted is None or r["name"] in wanted
    }
    if not names:
        return {}
    samples = defaultdict(list)
    for row in rows(tables / "sample.json"):
        if row["scene_token"] in names:
            samples[names[row["scene_token"]]].append((row["timestamp"], row["token"]))
    tokens = {token for scene in samples.values() for _, token in scene}
    categories = list(rows(tables / "category.json"))
    captures = _read_captures(tables, tokens, _label_files(tables, categories))
    label_of_id = np.full(256, UNLABELLED, np.uint8)
    for row in categories:
        if "index" in row:
            label_of_id[row["index"]] = label_of(row["name"])
    with_boxes = with_boxes and (tables / "sample_annotation.json").is_file()
    tracks, boxes = _read_boxes(tables, tokens, categories) if with_boxes else ([], {})
    scenes = {}
    for name, scene in sorted(samples.items()):
        ordered = [token for _, token in sorted(scene)]
        sensors: list[Sensor] = []
        packed = [_pack(captures.pop(token), sensors) for token in ordered]
        scene_boxes = [np.array(boxes.pop(token, ()), np.float32).reshape(-1, 12) for token in ordered]
        numbers = np.unique(np.concatenate(scene_boxes)[:, 0])
        for table in scene_boxes:
            table[:, 0] = np.searchsorted(numbers, table[:, 0])
        own_tracks = [tracks[int(number)] for number in numbers]
        scenes[name] = Scene(
            tables.parent, ordered, packed, sensors, scene_boxes if tracks else None, own_tracks, label_of_id
        )
    return scenes


def _label_files(tables: Path, categories: list[Row]) -> dict[str, str]:
    """Lidarseg's, by the scan's token."""
    if not (tables / "lidarseg.json").is_file():
        return {}
    if not all("index" in row for row in categories):
        log.warning(
            "%s is not lidarseg's own, so the point labels are not used. Unpack lidarseg after the tables.",
            tables / "category.json",
        )
        return {}
    return {row["sample_data_token"]: row["filename"] for row in rows(tables / "lidarseg.json")}


def _read_captures(tables: Path, samples: set[str], labels: dict[str, str]) -> dict[str, list[Capture]]:
    channels = {r["token"]: r["channel"] for r in rows(tables / "sensor.json") if r["modality"] != "radar"}
    sensors = {
        r["token"]: Sensor(
            channels[r["sensor_token"]], r["translation"] + r["rotation"], r["camera_intrinsic"]
        )
        for r in rows(tables / "calibrated_sensor.json")
        if r["sensor_token"] in channels
    }
    captures: dict[str, list[Capture]] = defaultdict(list)
    for r in rows(tables / "sample_data.json"):
        if r["is_key_frame"] and r["sample_token"] in samples and r["calibrated_sensor_token"] in sensors:
            sensor, size = sensors[r["calibrated_sensor_token"]], (r["width"], r["height"])
            pose, label_file = r["ego_pose_token"], labels.get(r["token"], "")
            capture = Capture(sensor, r["timestamp"] * 1000, r["filename"], size, pose, label_file)
            captures[r["sample_token"]].append(capture)
    needed = {capture.pose for sample in captures.values() for capture in sample}
    poses = {
        r["token"]: r["translation"] + r["rotation"]
        for r in rows(tables / "ego_pose.json")
        if r["token"] in needed
    }
    return {token: [c._replace(pose=poses[c.pose]) for c in sample] for token, sample in captures.items()}


def _read_boxes(
    tables: Path, samples: set[str], categories: list[Row]
) -> tuple[list[str], dict[str, "array[float]"]]:
    boxes: dict[str, array[float]] = defaultdict(lambda: array("f"))
    labels = {row["token"]: label_of(row["name"]) for row in categories}
    instances = {
        r["token"]: (n, labels[r["category_token"]]) for n, r in enumerate(rows(tables / "instance.json"))
    }
    for r in rows(tables / "sample_annotation.json"):
        if r["sample_token"] in samples:
            boxes[r["sample_token"]].extend(
                (*instances[r["instance_token"]], *r["translation"], *r["rotation"], *r["size"])
            )
    return list(instances), boxes
