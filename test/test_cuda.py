"""The CUDA path. Without a GPU the same tensor code runs on the CPU, and on tensors that hold no data."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from simulated import frames, small_config, with_dropouts
from test_network import SMALL_FULL, inputs_of, predictor

from fbocc_core.classes import FREE
from fbocc_core.config.loading import load_config
from fbocc_core.models import backward_projection, cuda_graph, heads
from fbocc_core.models.cuda_graph import Replay
from fbocc_core.models.exported.feeds import own_feed
from fbocc_core.models.exported.graphs import OwnGraph
from fbocc_core.models.exported.predictor import GraphPredictor
from fbocc_core.models.r50.network import R50
from fbocc_core.models.r50.speed import freeze
from fbocc_core.models.weights import Card, load_weights, serialise
from fbocc_core.pipeline import Pipeline

pytestmark = pytest.mark.gpu
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def on_the_cpu(sequence, reach=12.8, weights="bundled"):
    settings = {
        "grid.range": reach,
        "model.device": "cpu",
        "model.precision": "fp32",
        "model.weights": weights,
    }
    return list(map(Pipeline.from_config(load_config(None, settings)).step, sequence))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("dtype", "share", "roomy"),
    [(torch.float32, 0.99, True), (torch.float32, 0.99, False), (torch.bfloat16, 0.9, False)],
)
def test_fixed_sizes_give_the_cpus_grids_as_sensors_come_and_go(monkeypatch, device, dtype, share, roomy):
    sequence = [with_dropouts()[3], *with_dropouts()]  # the first is small, so that the sizes must grow
    expected = on_the_cpu(sequence)
    if not roomy:
        monkeypatch.setattr(cuda_graph, "_USUAL_LENGTHS", defaultdict(int))
    for module in (heads, backward_projection):
        monkeypatch.setattr(module, "by_kernel", lambda _: False)
    network = load_weights("bundled")[0]
    predictor = GraphPredictor(Replay(network, torch.device(device), dtype), network.architecture, "", False)
    for theirs, ours in zip(expected, map(Pipeline(small_config(), predictor).step, sequence), strict=True):
        solid = theirs.voxels.semantics != FREE
        assert (ours.voxels.semantics == theirs.voxels.semantics)[solid].mean() >= share


@needs_gpu
@pytest.mark.parametrize(("precision", "error"), [("fp32", 0.001), ("fp16", 0.002), ("bf16", 0.01)])
@pytest.mark.parametrize("preset", ["compact", "full"])
def test_each_preset_gives_the_cpus_probabilities(tmp_path, preset, precision, error):
    weights = "bundled"
    if preset == "full":
        weights, card = tmp_path / "full.safetensors", Card(architecture=SMALL_FULL, origin="", licence="")
        weights.write_bytes(serialise(predictor(SMALL_FULL).network, card))
    config = load_config(
        None, {"grid.range": 12.8, "model.weights": str(weights), "model.precision": precision}
    )
    results = map(Pipeline.from_config(config).step, with_dropouts())
    for theirs, ours in zip(on_the_cpu(with_dropouts(), weights=str(weights)), results, strict=True):
        assert np.abs(ours.voxels.probability - theirs.voxels.probability).mean() < error


def test_the_graph_never_reads_a_value_back_or_takes_one_from_the_host():
    """Either would fail on the meta device, as it would while CUDA records the graph."""
    network = load_weights("bundled")[0]
    feed = own_feed(inputs_of(frames()[0]), (), network.architecture)
    graph = OwnGraph(network).to("meta")
    with torch.no_grad():
        probability, classes, _ = graph({name: tensor.to("meta") for name, tensor in feed.items()})
    assert probability.is_meta and probability.shape == classes.shape == (64, 64, 16)


def test_r50s_convolutions_take_the_chosen_precision_off_the_cpu():
    with torch.device("meta"):
        network = freeze(R50(), torch.device("meta"), torch.bfloat16)
    convolutions = [each for each in network.modules() if isinstance(each, torch.nn.Conv2d | torch.nn.Conv3d)]
    assert {each.weight.dtype for each in convolutions} == {torch.bfloat16}


@needs_gpu
@pytest.mark.parametrize(("precision", "share"), [("fp32", 0.99), ("auto", 0.95)])
def test_r50_gives_the_cpus_labels(r50_file, precision, share):
    sequence = [frame.showing("cameras") for frame in frames()[:2]]
    config = load_config(None, {"model.weights": str(r50_file), "model.precision": precision})
    results = map(Pipeline.from_config(config).step, sequence)
    for theirs, ours in zip(on_the_cpu(sequence, 40, str(r50_file)), results, strict=True):
        assert (ours.voxels.semantics == theirs.voxels.semantics).mean() >= share
