"""Occ3D's annotations.json: its splits, and each frame's stamp and pose."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fbocc_core.errors import InputError

FILE_NAME = "annotations.json"
Split = Literal["train", "val"]


class Sample(NamedTuple):
    stamp_ns: int | None
    translation: tuple[float, float, float]
    xyzw: tuple[float, float, float, float]


class Annotations(NamedTuple):
    splits: dict[str, list[str]]  # the names of scenes
    samples: dict[str, dict[str, Sample]]  # by scene and token


def find_annotations(*places: Path | None) -> Path | None:
    """The first place that is the file itself, or has it inside or beside it."""
    for place in filter(None, places):
        if place.is_file():
            return place
        for path in (place / FILE_NAME, place.absolute().parent / FILE_NAME):
            if path.is_file():
                return path
    return None


def read_annotations(*places: Path | None) -> Annotations:
    if (path := find_annotations(*places)) is None:
        looked = " or ".join(str(place) for place in places if place)
        raise InputError(
            f"--split needs Occ3D's {FILE_NAME}, which comes with gts. Put it in or beside {looked}."
        )
    try:
        table = json.loads(path.read_bytes(), object_hook=_slim)
        splits = {split: list(table[f"{split}_split"]) for split in ("train", "val")}
        samples = {scene: table["scene_infos"][scene] for scenes in splits.values() for scene in scenes}
        if not all(isinstance(sample, Sample) for scene in samples.values() for sample in scene.values()):
            raise KeyError("timestamp")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"no entry {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not Occ3D's {FILE_NAME} ({cause}). Download it again.") from None
    return Annotations(splits, samples)


def _slim(row: dict[str, Any]) -> dict[str, Any] | Sample | None:
    if "timestamp" not in row:
        return None if "img_path" in row else row  # cameras are most of the file
    stamp = str(row["timestamp"])  # microseconds, though Occ3D allows a token here
    x, y, z = map(float, row["ego_pose"]["translation"])
    qw, qx, qy, qz = map(float, row["ego_pose"]["rotation"])
    return Sample(int(stamp) * 1000 if stamp.isdecimal() else None, (x, y, z), (qx, qy, qz, qw))
