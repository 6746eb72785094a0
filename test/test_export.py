# ruff: noqa: F811
"""Exported files against torch, over sequences with history."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from label_sets import fbocc  # noqa: F401
from published import key_frames
from simulated import with_dropouts

from fbocc_core.classes import FREE
from fbocc_core.config.loading import load_config
from fbocc_core.errors import InputError
from fbocc_core.models.architecture import PRESETS
from fbocc_core.models.card import Card
from fbocc_core.models.network import Network
from fbocc_core.models.portable import gathered_sums
from fbocc_core.models.sums import weighted_sums
from fbocc_core.models.weights import serialise
from fbocc_core.pipeline import Pipeline

onnx = pytest.importorskip("onnx", reason="needs the onnx extra")


def exported(folder, weights, reach):
    (folder / "grid.yaml").write_text(f"grid: {{range: {reach}}}")
    path = folder / "my net.onnx"
    options = ["--weights", weights, "--config", folder / "grid.yaml", "--out", path]
    # In this process pytest's log capture would switch torch's tracing on, which is slow.
    subprocess.run([Path(sys.executable).with_name("fbocc"), "export", *options], check=True)
    model = onnx.load(path)
    assert not model.functions and {node.domain for node in model.graph.node} == {""}
    assert all(a.s == b"none" for node in model.graph.node for a in node.attribute if a.name == "reduction")
    assert "past_0" in [tensor.name for tensor in model.graph.input]
    assert model.graph.output[-1].name.startswith("memory")
    return path


def pipeline(weights, reach, **settings):
    settings = {"weights": str(weights), "precision": "fp32", "device": "cpu"} | settings
    return Pipeline.from_config(
        load_config(None, {"grid.range": reach} | {f"model.{key}": value for key, value in settings.items()})
    )


def assert_they_agree(weights, path, reach, sequence):
    results = [list(map(pipeline(name, reach).step, sequence)) for name in (weights, path)]
    for ours, theirs in zip(*results, strict=True):
        same = ours.voxels.semantics == theirs.voxels.semantics
        gaps = np.abs(ours.voxels.probability - theirs.voxels.probability)
        print(f"{(~same).sum()} of {same.size} labels differ; probabilities by at most {gaps.max():.1e}")
        assert same[ours.voxels.semantics != FREE].mean() >= 0.999 and same.mean() >= 0.999
        assert np.quantile(gaps, 0.999) < 2e-4


def test_compact_agrees_with_torch_and_refuses_what_it_was_not_made_for(fbocc, tmp_path):
    path = exported(tmp_path, "bundled", 12.8)
    assert b"site-packages" not in path.read_bytes() and b"fbocc_core" not in path.read_bytes()
    assert_they_agree("bundled", path, 12.8, with_dropouts())
    for reach, settings, cure in (
        (16, {}, "the same --config"),
        (12.8, {"precision": "bf16"}, "runs in fp32"),
        (12.8, {"augment": True}, "give its weights file"),
    ):
        with pytest.raises(InputError, match=cure):
            pipeline(path, reach, **settings)
    assert fbocc("export", "--out", path).status == 2


@pytest.mark.slow
def test_full_agrees_with_torch(tmp_path):
    torch.manual_seed(0)
    network = Network(PRESETS["full"])
    for parameter in (network.history.expand.weight, network.cameras.backward_projection.sampling.weight):
        torch.nn.init.normal_(parameter, std=0.3)  # as zeros they would hide the history and the offsets
    torch.nn.init.zeros_(network.occupancy_head.linear.bias)
    weights = tmp_path / "full.safetensors"
    weights.write_bytes(
        serialise(network, Card(architecture=PRESETS["full"], origin="random", licence="none"))
    )
    assert_they_agree(weights, exported(tmp_path, weights, 12.8), 12.8, with_dropouts())


@pytest.mark.slow
def test_r50_agrees_with_torch(tmp_path, shared, r50_file):
    first, second, third = (frame.showing("cameras") for frame in key_frames(shared, 3))
    sequence = [first, second, replace(third, cameras=third.cameras[:2])]
    assert_they_agree(r50_file, exported(tmp_path, r50_file, 40), 40, sequence)


@pytest.mark.parametrize("content", [b"", b"not a model", "foreign"])
def test_other_files_are_refused(tmp_path, content):
    if content == "foreign":
        text = '<ir_version: 8, opset_import: ["" : 18]> g (float[1] x) => (float[1] y) { y = Relu(x) }'
        content = onnx.parser.parse_model(text).SerializeToString()
    (tmp_path / "odd.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"odd\.onnx(.|\n)*fbocc export"):
        pipeline(tmp_path / "odd.onnx", 40)


@pytest.mark.parametrize("arguments", [["--out", "net.bin"], ["--out", "net.onnx", "--weights", "none"]])
def test_export_refuses_bad_options(fbocc, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    assert fbocc("export", *arguments).status == 2 and not any(tmp_path.iterdir())


@given(st.integers(0, 1000))
def test_sums_of_gathers_lose_nothing_to_a_large_running_total(seed):
    torch.manual_seed(seed)
    counts = torch.randint(0, 30, (2000,)) * (torch.rand(2000) < 0.7)
    table, index = 10 * torch.rand(50, 3), torch.randint(0, 50, (int(counts.sum()),))
    weights = torch.rand(len(index))
    expected = weighted_sums(table, index, weights, counts)
    torch.testing.assert_close(gathered_sums(table, index, weights, counts), expected, atol=1e-4, rtol=0)
