"""Which frames are scored, and when and where each was."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.geometry.poses import from_quaternion, transform
from fbocc_core.labels.files import FILE_NAME, Header, lidar_position
from fbocc_core.sources.annotations import Annotations
from fbocc_core.sources.base import Source

NUSCENES_LIDAR = np.array([0.9858, 0.0, 1.8402])  # annotations.json leaves the lidar's mounting out
PATH_WINDOW_NS = 25 * 10**9  # longer than a nuScenes scene, but no second visit with drifted poses


class Key(NamedTuple):
    sequence: str
    frame: str

    def __str__(self) -> str:
        return "/".join(filter(None, self)) or FILE_NAME


def find_labels(path: Path) -> dict[Key, Path]:
    """The label files of a folder of sequences, Occ3D's download, one sequence or one frame."""
    if path.is_file():
        return {Key("", ""): path} if path.suffix == ".npz" else {}
    if not path.is_dir():
        raise InputError(f"{path} does not exist.")
    root = path / "gts" if (path / "gts").is_dir() else path
    files = (file for levels in ("", "*/", "*/*/") for file in sorted(root.glob(levels + FILE_NAME)))
    return {Key(*("", "", *file.relative_to(root).parts)[-3:-1]): file for file in files}


def require(wanted: Iterable[Key], present: Collection[Key], where: Path, cure: str) -> None:
    if missing := [str(key) for key in wanted if key not in present]:
        some = ", ".join(missing[:3]) + (", ..." if len(missing) > 3 else "")
        raise InputError(f"{where} lacks {len(missing):,} of the frames to score ({some}). {cure}")


def annotation_header(annotations: Annotations, key: Key) -> Header | None:
    if (sample := annotations.samples.get(key.sequence, {}).get(key.frame)) is None:
        return None
    return Header(stamp_ns=sample.stamp_ns, pose=from_quaternion(sample.translation, sample.xyzw))


def source_headers(source: Source, sequences: Collection[str]) -> Iterator[tuple[Key, Header]]:
    for sequence in filter(sequences.__contains__, source.sequences):
        for frame in source.frames(sequence):
            lidar = lidar_position(frame, frame.world_from_ego)
            header = Header(stamp_ns=frame.stamp_ns, pose=frame.world_from_ego, lidar_position=lidar)
            yield Key(sequence, frame.name), header


def merge_headers(headers: Iterable[Header | None]) -> Header:
    """Each fact from the first header that has it."""
    known = [vars(header) for header in headers if header is not None]
    facts = ("stamp_ns", "pose", "lidar_position")
    return Header(**{fact: h[fact] for h in reversed(known) for fact in facts if h[fact] is not None})


def in_time_order(headers: Mapping[Key, Header]) -> dict[Key, Header]:
    return dict(sorted(headers.items(), key=lambda item: (item[0].sequence, item[1].stamp_ns or 0, item[0])))


class LidarPaths:
    """Where the lidar went in each sequence. The headers are in time order, and all have poses."""

    def __init__(self, headers: Mapping[Key, Header]) -> None:
        self._headers = headers
        self._paths = {}
        for sequence, keys in groupby(headers, lambda key: key.sequence):
            drive = [headers[key] for key in keys if headers[key].lidar_position is not None]
            path = [transform(np.asarray(h.pose), np.asarray(h.lidar_position)) for h in drive]
            self._paths[sequence] = np.array([h.stamp_ns or 0 for h in drive]), np.reshape(path, (-1, 3))

    def around(self, key: Key) -> np.ndarray:
        """The positions (n, 3) before, at and after this frame, in its ego coordinates."""
        (stamps, path), header = self._paths[key.sequence], self._headers[key]
        first, last = np.searchsorted(stamps, np.add((-PATH_WINDOW_NS, PATH_WINDOW_NS), header.stamp_ns or 0))
        return transform(np.linalg.inv(np.asarray(header.pose)), path[first:last])
