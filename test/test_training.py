import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from simulated import clip, small_config
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_cuda import needs_gpu

from fbocc_core.errors import InputError
from fbocc_core.geometry.grid import Grid
from fbocc_core.labels.files import write_arrays
from fbocc_core.labels.simulated import write_drives
from fbocc_core.models.architecture import PRESETS
from fbocc_core.models.network import Network
from fbocc_core.models.weights import load_weights
from fbocc_core.sources.opening import open_source
from fbocc_core.training import echo
from fbocc_core.training.fit import CHECKPOINT, WEIGHTS, fit, starting_network
from fbocc_core.training.module import TrainingModule
from fbocc_core.training.recorded import RecordedClips
from fbocc_core.training.samples import Batches

QUICK = {
    "imagenet": False,
    "workers": 0,
    "batch_size": 1,
    "history_from": 0.0,
    "iou_from": 0.0,
    "backbone_rate": 0.0,
}


class OneClip:
    origin, licence, unobserved_weight, class_counts = "one clip", "none", 0.1, np.ones(17)

    def draw(self, rng):
        while True:
            yield clip()


@pytest.fixture(scope="module")
def drives(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drives")
    list(write_drives(folder, small_config().grid.build(), drives=1, frames=3, seed=1))
    return folder


def train_command(source, out, **training):
    config = out.with_suffix(".yaml")
    config.write_text(
        json.dumps({"grid": {"range": 12.8}, "model": {"device": "cpu"}, "training": QUICK | training})
    )
    return [Path(sys.executable).with_name("fbocc"), "train", source, "--out", out, "--config", config]


def curve(out):
    return [
        (point.step, point.value)
        for point in EventAccumulator(str(out / "tensorboard")).Reload().Scalars("loss/total")
    ]


@pytest.mark.parametrize("preset", PRESETS)
def test_every_layer_gets_a_gradient_with_and_without_checkpointing(preset):
    small = {
        "backbone": "resnet18",
        "image_size": (192, 96),
        "width": 16,
        "pyramid_width": 16,
        "context_width": 8,
    }
    torch.manual_seed(0)
    network, gradients = Network(PRESETS[preset].model_copy(update=small)), []
    for starts_at_zero in (network.history.expand, network.cameras.backward_projection.sampling):
        torch.nn.init.normal_(starts_at_zero.weight, std=0.1)
    for checkpointing in (False, True):
        config = small_config(
            augment=False, batch_size=2, history_from=0, iou_from=0, gradient_checkpointing=checkpointing
        )
        module = TrainingModule(network, OneClip(), config)
        batch = next(iter(Batches(OneClip(), config, network.architecture)))
        network.zero_grad()
        _, decoded = module._run(batch)
        (decoded.occupancy.mean() + decoded.classes.at(torch.arange(0, 65536, 7)).square().mean()).backward()
        gradients.append({name: parameter.grad.clone() for name, parameter in network.named_parameters()})
    idle = {name for name, gradient in gradients[0].items() if not gradient.any()}
    lidar_only = ("lidar.", "class_head.hits.", "modality_gate.count_gain", "cameras.trust_in_lidar")
    assert all(preset == "full-camera" and name.startswith(lidar_only) for name in idle)
    torch.testing.assert_close(*gradients)


def test_voxels_in_the_cameras_view_count_for_more():
    config = small_config(**QUICK, augment=False, view_weight=5)
    network = Network(PRESETS["compact"])
    module = TrainingModule(network, OneClip(), config)
    batch = next(iter(Batches(OneClip(), config, network.architecture)))
    encoded, decoded = module._run(batch)
    ahead, pulls = torch.zeros_like(batch.targets.in_view), []
    ahead[:, 32:] = True
    for in_view in (batch.targets.in_view, ahead):
        terms = module.objective(encoded, decoded, batch.targets._replace(in_view=in_view), 0)
        pull = torch.autograd.grad(terms["occupancy"], decoded.occupancy)[0].abs()
        pulls.append(float(pull[ahead].sum() / pull[~ahead].sum()))
    assert pulls[1] == pytest.approx(5 * pulls[0], rel=1e-3)


def test_echoes_repeat_only_the_batches_that_fit_in_memory(monkeypatch):
    batch = next(iter(Batches(OneClip(), small_config(**QUICK), PRESETS["compact"])))
    monkeypatch.setattr(echo, "SHUFFLED_BYTES", 3.5 * echo._size(batch))
    numbered = [batch._replace(names=(number,)) for number in range(30)]
    order = np.reshape([each.names for each in echo.Echoes(numbered, 4, torch.device("cpu"))], (30, 4))
    assert order[:, 0].tolist() == list(range(30))
    assert set((order[:, :1] - order).flat) == {0, 1, 2}


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("preset", ["compact", "full"])
def test_the_loss_falls_on_a_gpu(tmp_path, preset):
    config = small_config(**QUICK, preset=preset, steps=20, repeats=5, augment=False)
    load_weights(str(fit(*starting_network(config, None), OneClip(), config, tmp_path)))
    losses = [loss for _, loss in curve(tmp_path)]
    assert len(losses) == 20 and torch.cuda.max_memory_allocated() > 0
    assert np.mean(losses[-3:]) < 0.9 * np.mean(losses[:3])


def test_a_killed_run_resumes_and_its_loss_falls(drives, tmp_path):
    out = tmp_path / "run"
    command = train_command(drives, out, steps=40, checkpoint_steps=10, repeats=2, augment=False)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not (out / CHECKPOINT).exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL

    other = small_config(**QUICK, steps=41, repeats=2, augment=False)
    network, _ = starting_network(other, None)
    with pytest.raises(InputError, match="unfinished run with another steps"):
        fit(network, None, OneClip(), other, out)

    checkpoint = torch.load(out / CHECKPOINT, weights_only=True)
    del checkpoint["callbacks"]["_Saver"]["misleading_share"]  # 0.1.0 had no such setting
    torch.save(checkpoint, out / CHECKPOINT)
    subprocess.run(command, check=True)
    steps, losses = zip(*curve(out), strict=True)
    assert steps.count(0) == 1
    assert steps[-1] == 39
    assert np.mean(losses[-5:]) < 0.8 * np.mean(losses[:5])
    assert load_weights(str(out / WEIGHTS))[1].origin == f"trained on {drives.name}"
    assert not (out / CHECKPOINT).exists()

    again = subprocess.run(command, capture_output=True, text=True)
    assert again.returncode == 2
    assert "--overwrite" in again.stderr


def test_two_processes_train_together_on_the_simulator(tmp_path):
    command = train_command("sim", tmp_path / "run", steps=3, devices=2, checkpoint_steps=2, plain_from=1.0)
    subprocess.run([*command, "--init", "bundled"], check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    (tuned, card), (bundled, _) = load_weights(str(tmp_path / "run" / WEIGHTS)), load_weights("bundled")
    assert 0 < (tuned.lidar.down.weight - bundled.lidar.down.weight).abs().max() < 0.1
    assert card.licence == "Apache-2.0"


def test_a_loss_that_is_not_finite_names_its_sample(tmp_path):
    config = small_config(**QUICK, steps=2)
    network, _ = starting_network(config, None)
    network.occupancy_head.linear.bias.data[0] = np.nan
    with pytest.raises(InputError, match=r"not finite at step 0, on the samples drive/00000\d"):
        fit(network, None, OneClip(), config, tmp_path)
    assert not (tmp_path / WEIGHTS).exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, "1 of 3 frames have no labels"),
        ({"voxel_size": 0.2}, "0.2 m voxels"),
        ({"stamp_ns": 5}, "another recording"),
    ],
)
def test_missing_and_mismatched_labels_are_reported_before_the_first_step(drives, tmp_path, change, message):
    shutil.copytree(drives, tmp_path / "labels")
    first = sorted(tmp_path.rglob("labels.npz"))[0]
    if change is None:
        first.unlink()
    else:
        write_arrays(first, dict(np.load(first)) | change)
    with pytest.raises(InputError, match=message):
        RecordedClips(
            open_source(drives, small_config()),
            "drives",
            tmp_path / "labels",
            small_config(),
            PRESETS["compact"],
        )


def test_nuscenes_trains_from_occ3ds_folder_as_downloaded(shared, tmp_path):
    """Occ3D has no labels here for this scene, so another scene's stand in: only the layout is tested."""
    config = small_config(batch_size=2)
    source = open_source(shared / "data/nuscenes", config)
    (scene,) = source.sequences
    for token in source.frame_names(scene):
        shutil.copytree(
            shared / "data/occ3d/a", tmp_path / "gts" / scene / token, copy_function=shutil.copyfile
        )
    clips = RecordedClips(source, "nuscenes", tmp_path, config, PRESETS["compact"])
    example = next(clips.draw(np.random.default_rng(0)))[0]
    stored = np.load(shared / "data/occ3d/a/labels.npz")
    semantics, observed = example.labels(Grid())
    np.testing.assert_array_equal(semantics, stored["semantics"])
    np.testing.assert_array_equal(observed, stored["mask_lidar"])
    as_in_a_worker = pickle.loads(pickle.dumps(Batches(clips, config, PRESETS["compact"])))
    assert next(iter(as_in_a_worker)).inputs.state.shape == (2, 64, 64, 16)


@pytest.mark.parametrize(("lidar_dropout", "shifted"), [(0.0, True), (1.0, False)])
def test_images_mislead_only_where_a_lidar_can_tell(lidar_dropout, shifted):
    config = small_config(misleading_share=1.0, lidar_dropout=lidar_dropout, camera_dropout=0.0, crop=0)
    example = clip()[0]
    (sample,) = Batches(OneClip(), config, PRESETS["compact"]).samples(np.random.default_rng(0), [example], 0)
    picture, own = sample.inputs.images[0].numpy(), example.photos[0].pixels
    assert np.array_equal(np.sort(picture, 1), np.sort(own, 1))
    assert np.array_equal(picture, own) != shifted
