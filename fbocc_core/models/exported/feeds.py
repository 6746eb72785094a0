"""A frame's tensors under the names that the exported graphs give them."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from fbocc_core.models.architecture import Architecture
from fbocc_core.models.history import Past
from fbocc_core.models.inputs import Inputs
from fbocc_core.models.r50.inputs import Inputs as R50Inputs
from fbocc_core.models.r50.sizes import CELLS, SLOTS, WIDTH

Feed = dict[str, Tensor]

# The axes whose size changes from frame to frame.
OWN_AXES = {
    **{name: {0: "hits"} for name in ("hit_voxels", "hit_features", "hit_cameras", "hit_looks")},
    **{name: {0: "cameras"} for name in ("images", "lidar_bins", "rays")},
    **{name: {0: "queries"} for name in ("query_cameras", "query_places")},
    "lift_entries": {0: "entries"},
}
R50_AXES = {
    **{name: {0: "cameras"} for name in ("images", "calibration")},
    **{name: {1: "cameras"} for name in ("view_rows", "view_shares")},
    "lift_entries": {0: "entries"},
    "query_columns": {0: "cameras", 1: "queries"},
    "anchors": {0: "cameras", 2: "queries"},
}


def own_feed(inputs: Inputs, pasts: Sequence[Past], architecture: Architecture) -> Feed:
    feed = _never_empty(inputs._asdict() | {"state": inputs.state.int()}, OWN_AXES)
    cells = inputs.state.numel() // (8 if architecture.volumetric else 4 * architecture.layers)
    for slot in range(architecture.past_frames):
        if slot < len(pasts):
            features, (places, trust) = pasts[slot].features, pasts[slot].warp
        else:
            features, trust = torch.zeros(cells, architecture.width + 1), torch.zeros(1, cells)
            places = torch.zeros(1, cells, dtype=torch.int64)
        feed |= {f"past_{slot}": features, f"past_{slot}_cells": places, f"past_{slot}_trust": trust}
    return feed | {"past_count": torch.tensor([float(len(pasts))])}


def r50_feed(inputs: R50Inputs, past: Iterable[Tensor] | None) -> Feed:
    volumes = [torch.zeros(CELLS.voxel_count, WIDTH) for _ in range(SLOTS)] if past is None else past
    slots = {f"past_{slot}": volume for slot, volume in enumerate(volumes)}
    return _never_empty(inputs._asdict(), R50_AXES) | slots | {"first": torch.tensor([past is None])}


def _never_empty(feed: Feed, varying: Iterable[str]) -> Feed:
    """Runtimes trip over empty tensors. A row of zeros changes nothing, since no count refers to it."""
    empty = (name for name in varying if not len(feed[name]))
    return feed | {name: feed[name].new_zeros(1, *feed[name].shape[1:]) for name in empty}
