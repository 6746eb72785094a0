"""Predictions from a bag recorded from the node's `~/voxels`."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np
from rosbags.typesys import get_types_from_msg

from fbocc_core.errors import InputError
from fbocc_core.evaluation.frames import Key, require
from fbocc_core.labels.files import FILE_NAME, Labels
from fbocc_core.sources.bags.reader import BagReader, storage_files
from fbocc_core.sources.messages import typestore
from fbocc_core.sources.result_messages import VOXELS_TYPE, read_voxels, voxels_definition

TOLERANCE_NS = 1_000_000
CAMERA_TOLERANCE_NS = 45_000_000  # if none is that near: FB-OCC R50 stamps its grids by the front camera


def recorded_predictions(
    path: Path, stamps: Mapping[Key, int], topic: str | None = None
) -> Iterator[tuple[Key, Labels]]:
    """The first message at each frame's stamp. Others, such as those between key frames, have no truth."""
    keys = sorted(stamps, key=stamps.__getitem__)
    for one, other in pairwise(keys):
        if stamps[other] - stamps[one] <= TOLERANCE_NS:
            raise InputError(
                f"{one} and {other} have the same stamp, so a bag's messages cannot be matched to them. "
                "Give one sequence's folder as TRUTH."
            )
    times, found = np.array([stamps[key] for key in keys]), set[Key]()
    for tolerance in (TOLERANCE_NS, CAMERA_TOLERANCE_NS):
        for stamp_ns, labels in () if found else _messages(path, topic):
            index = int(np.searchsorted(times, stamp_ns - tolerance))
            if index < len(keys) and times[index] <= stamp_ns + tolerance and keys[index] not in found:
                found.add(keys[index])
                yield keys[index], labels
    cure = "No message has their stamps. The node drops frames that come too fast: replay more slowly."
    require(keys, found, path, cure)


def _messages(path: Path, topic: str | None) -> Iterator[tuple[int, Labels]]:
    typestore().register(get_types_from_msg(voxels_definition(), VOXELS_TYPE))
    bag = BagReader(storage_files(path) if path.is_dir() else [path])
    if not (topics := bag.topics_of(VOXELS_TYPE)):
        raise InputError(
            f"{path} holds neither {FILE_NAME} files nor the node's ~/voxels. Record that topic."
        )
    chosen = [name for name in topics if (name == topic if topic else not name.endswith("fine_voxels"))]
    if len(chosen) != 1:
        raise InputError(f"Choose one of the voxel topics in {path} with --topic: {', '.join(topics)}.")
    for _, message in bag.messages(chosen):
        voxels, stamp_ns, _ = read_voxels(message)
        yield stamp_ns, Labels(voxels.grid, voxels.semantics)
