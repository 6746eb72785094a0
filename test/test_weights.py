import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from simulated import frames, small_config, with_dropouts

from fbocc_core.classes import FREE, STATE_OCCUPIED
from fbocc_core.config.loading import load_config
from fbocc_core.errors import InputError
from fbocc_core.models.loading import load_predictor
from fbocc_core.models.weights import BUNDLED, load_weights, serialise
from fbocc_core.offline import runner
from fbocc_core.pipeline import Pipeline


def run(**settings):
    config = load_config(
        None, {"grid.range": 12.8} | {f"model.{key}": value for key, value in settings.items()}
    )
    pipeline = Pipeline.from_config(config)
    return [pipeline.step(frame) for frame in frames()[:2]][-1]


def accuracy(result):
    (scan,) = result.scans
    voxels, inside = result.voxels.grid.locate(scan.points)
    return (result.voxels.semantics.flat[voxels] == scan.labels[inside]).mean()


def test_the_bundled_weights_are_small_free_and_not_trusted_with_cameras_alone():
    _, card = load_weights("bundled")
    assert BUNDLED.stat().st_size <= 12_000_000
    assert card.licence == "Apache-2.0"
    assert not load_predictor(small_config()).cameras_may_clear


@pytest.mark.parametrize(
    "settings", [{"precision": "fp32"}, {"precision": "bf16"}, {"augment": True}], ids=str
)
def test_the_bundled_weights_classify_a_drive_they_never_saw(settings):
    result = run(**settings)
    assert accuracy(result) > 0.75
    assert (result.voxels.semantics[result.voxels.state == STATE_OCCUPIED] != FREE).all()


def test_an_ensemble_of_twins_equals_one_of_them():
    alone, twins = run(precision="fp32").voxels, run(precision="fp32", ensemble=["bundled"]).voxels
    assert np.isclose(twins.probability, alone.probability, atol=1e-5).mean() > 0.999
    assert (twins.semantics == alone.semantics).mean() > 0.999


def test_weights_survive_a_round_trip(tmp_path):
    network, card = load_weights("bundled")
    (tmp_path / "copy.safetensors").write_bytes(serialise(network, card))
    again, same_card = load_weights(str(tmp_path / "copy.safetensors"))
    assert same_card == card
    torch.testing.assert_close(again.state_dict(), network.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("grid", "cure"), [({"voxel_size": 0.2}, "weights 'none'"), ({"range": 10.2}, "multiple")]
)
def test_weights_that_do_not_fit_the_grid_are_refused_with_the_cure(grid, cure):
    with pytest.raises(InputError, match=cure):
        load_predictor(load_config(None, {f"grid.{key}": value for key, value in grid.items()}))


@pytest.mark.parametrize(
    "content", [None, b"", b"\x80\x04a pickle", BUNDLED.read_bytes()[:50_000]], ids=range(4)
)
def test_a_file_that_is_no_whole_weights_file_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "odd.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=r"odd\.safetensors"):
        load_weights(str(tmp_path / "odd.safetensors"))


@pytest.mark.parametrize(
    ("change", "value", "message"),
    [
        (None, 0.0, "does not describe"),
        ({"format_version": 99}, 0.0, "newer"),
        ({}, 0.0, "does not hold"),
        ({}, np.nan, "not finite"),
    ],
)
def test_other_safetensors_are_refused(tmp_path, change, value, message):
    card = load_weights("bundled")[1].model_dump()
    metadata = None if change is None else {"fbocc": json.dumps(card | change)}
    save_file({"weight": torch.tensor([value])}, tmp_path / "other.safetensors", metadata)
    with pytest.raises(InputError, match=message):
        load_weights(str(tmp_path / "other.safetensors"))


def test_a_run_that_overlaps_its_frames_gives_what_single_steps_do():
    config, first = load_config(None, {"grid.range": 12.8, "model.precision": "fp32"}), frames()[0]
    sequence, results = [*with_dropouts(), replace(first, sequence="another"), *frames()], []
    runner.run(sequence, Pipeline.from_config(config), [lambda _, result: results.append(result)])
    for overlapped, stepped in zip(results, map(Pipeline.from_config(config).step, sequence), strict=True):
        assert np.isclose(overlapped.voxels.probability, stepped.voxels.probability, atol=1e-4).mean() > 0.999
        assert np.array_equal(overlapped.costmap.traversability, stepped.costmap.traversability)
