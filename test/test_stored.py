"""Files as each release wrote them, in `stored/<format version>/`. They are never rewritten.

The weights are a tiny random network, and the results are what it gave for the drive.
"""

import gzip
from pathlib import Path

import numpy as np
import pytest
import yaml

from fbocc_core.config.loading import flatten, load_config
from fbocc_core.labels.files import label_path, read_labels
from fbocc_core.pipeline import Pipeline
from fbocc_core.sources.opening import open_source

pytestmark = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda folder: folder.name
)


def test_a_config_keeps_every_setting(stored):
    written = flatten(yaml.safe_load((stored / "config.yaml").read_bytes()))
    assert written.items() <= flatten(load_config(stored / "config.yaml").model_dump(mode="json")).items()


def test_labels_and_results_open_whole(stored):
    paths = sorted(stored.rglob("labels.npz"))
    assert len(paths) == 4
    for path in paths:
        labels, raw = read_labels(path), np.load(path)
        assert labels.grid.origin == tuple(raw["origin"]) and labels.provenance
        for key in {"semantics", "state", "mask_lidar", "mask_camera", "pose", "stamp_ns"} & set(raw):
            assert np.array_equal(getattr(labels, key), raw[key])


def test_weights_still_give_what_they_gave(stored, tmp_path):
    weights = tmp_path / "weights.safetensors"
    weights.write_bytes(gzip.decompress((stored / "weights.safetensors.gz").read_bytes()))
    config = load_config(stored / "config.yaml", {"model.weights": str(weights)})
    pipeline, frames = Pipeline.from_config(config), list(open_source(stored / "drives", config))
    assert [(len(frame.cameras), len(frame.lidars)) for frame in frames] == [(1, 1)] * 2
    for frame in frames:
        then, now = (
            read_labels(label_path(stored / "results", frame.sequence, frame.name)),
            pipeline.step(frame),
        )
        same, hit = now.voxels.semantics == then.semantics, then.state == 1
        assert len(np.unique(then.semantics[hit])) > 2 and same[hit].mean() > 0.97 and same.mean() > 0.97
