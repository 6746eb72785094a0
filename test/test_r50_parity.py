"""FB-OCC R50 against the original's recorded outputs, with stand-in weights."""

import json
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
import torch
from published import key_frames, with_mounts

from fbocc_core.config.loading import load_config
from fbocc_core.geometry.poses import relative
from fbocc_core.labels.files import read_labels
from fbocc_core.models.loading import load_predictor
from fbocc_core.models.r50.images import normalise
from fbocc_core.models.r50.inputs import encode
from fbocc_core.models.r50.rig import front_camera

WATCHED = "images.module.backbone images depth_net backward_projection history.embed history encoder pyramid"
SLICES = {
    "images": np.s_[:, :, ::17, ::19],
    "backbone_c4": np.s_[:, ::61, ::3, ::5],
    "backbone_c5": np.s_[:, ::127, ::2, ::3],
    "fpn": np.s_[:, ::17, ::3, ::5],
    "calibration": np.s_[:],
    "context": np.s_[:, ::7, ::3, ::5],
    "depth": np.s_[:, ::7, ::3, ::5],
    "forward_volume": np.s_[::13, ::3, ::3],
    "backward_bev": np.s_[::7, ::3, ::3],
    "fused": np.s_[::13, ::3, ::3],
    "encoder_0": np.s_[::7, ::9, ::9],
    "encoder_1": np.s_[::13, ::7, ::7],
    "encoder_2": np.s_[::17, ::3, ::3],
    "neck_0": np.s_[::17, ::9, ::9],
    "neck_1": np.s_[::17, ::7, ::7],
    "neck_2": np.s_[::17, ::3, ::3],
    "logits": np.s_[:, ::11, ::11, ::3],
}


def predictor_for(path, precision):
    settings = {"model.weights": str(path), "model.precision": precision, "model.device": "cpu"}
    return load_predictor(load_config(None, settings))


def watch(network) -> dict[str, list]:
    calls = defaultdict(list)
    for name in WATCHED.split():
        network.get_submodule(name).register_forward_hook(lambda _, *call, n=name: calls[n].append(call))
    network.register_forward_pre_hook(lambda _, arguments: calls.update(inputs=arguments[0]))
    network.head.register_forward_hook(lambda _, __, slabs: calls.setdefault("logits", list(slabs)))
    return calls


def stages(calls) -> dict[str, torch.Tensor]:
    """In the original's layouts."""
    last = {name: calls[name][-1][1] for name in WATCHED.split()}
    maps = [torch.cat(level) for level in zip(*(c[1] for c in calls["images.module.backbone"]), strict=True)]
    context, depth = (rows.view(6, 16, 44, 80).movedim(-1, 1) for rows in last["depth_net"])
    bev = last["backward_projection"].t().view(80, 100, 100)
    volumes = {
        "forward_volume": calls["history.embed"][0][0][0][0] - bev.unsqueeze(2),
        "fused": last["history"][0][0],
        **{f"encoder_{number}": level[0] for number, level in enumerate(last["encoder"])},
        **{f"neck_{number}": level[0] for number, level in enumerate(last["pyramid"])},
        "logits": torch.cat(calls["logits"], 1),
    }
    return {
        "images": normalise(calls["inputs"].images),
        "backbone_c4": maps[2],
        "backbone_c5": maps[3],
        "fpn": last["images"],
        "calibration": calls["inputs"].calibration,
        "context": context,
        "depth": depth,
        "backward_bev": bev,
    } | {name: volume.transpose(2, 3) for name, volume in volumes.items()}


def test_every_stage_and_the_labels_match_with_the_golden_poses(shared, golden, r50_file):
    predictor, history = predictor_for(r50_file, "fp32"), None
    calls = watch(predictor.engine)
    for number, frame in enumerate(key_frames(shared, 3)):
        calls.clear()
        prediction, history = predictor.predict(
            with_mounts(frame, golden["camera_to_ego"][number]), None, history
        )
        found = stages(calls)
        for name, part in SLICES.items():
            expected = golden[name][number][name == "logits" :]  # whose first class is never used
            np.testing.assert_allclose(
                found[name].numpy()[part], expected, atol=3e-4, rtol=1e-4, err_msg=name
            )
        mass = found["forward_volume"].abs().sum((0, 3))
        np.testing.assert_allclose(mass, golden["forward_mass"][number], atol=1e-3, rtol=1e-4)
        assert np.mean(prediction.labels == golden["labels"][number]) >= 0.9999
        assert (prediction.probability[prediction.labels != 17] >= 0.5).all()


def test_the_poses_are_assembled_as_in_the_original(shared, golden):
    frames = key_frames(shared, 3)
    for number, frame in enumerate(frames):
        assert frame.name == golden["sample_tokens"][number]
        inputs = encode(frame.cameras, front_camera(frame.cameras).world_from_ego)
        mounts = inputs.calibration[:, 15:].view(6, 3, 4)
        np.testing.assert_allclose(mounts, golden["camera_to_ego"][number, :, :3], atol=5e-4)
        motion = relative(frames[max(number - 1, 0)].world_from_ego, frame.world_from_ego)
        np.testing.assert_allclose(motion, golden["current_to_previous"][number], atol=5e-4)


def cut_to(shared, folder, count):
    """The scene with only its first key frames."""
    root = shared / "data/nuscenes"
    (tables,) = root.glob("v1.0-*")
    (folder / tables.name).mkdir(parents=True)
    (folder / "samples").symlink_to(root / "samples")
    kept = {frame.name for frame in key_frames(shared, count)}
    for table in tables.glob("*.json"):
        rows = json.loads(table.read_text())
        key = "token" if table.stem == "sample" else "sample_token"
        (folder / tables.name / table.name).write_text(
            json.dumps([r for r in rows if r.get(key) in (*kept, None)])
        )
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "agreement"), [("fp32", 0.995), ("bf16", 0.96)])
def test_fbocc_run_gives_the_original_labels_in_under_2_gb(
    shared, golden, r50_file, tmp_path, precision, agreement
):
    options = ["--weights", r50_file, "--sensors", "cameras", "--precision", precision, "--device", "cpu"]
    # getrusage would count the memory of this process too, from before the child's exec.
    program = (
        "import atexit; from fbocc_core.cli import main; "
        "atexit.register(lambda: print(open('/proc/self/status').read())); main()"
    )
    source = cut_to(shared, tmp_path / "nuscenes", 20)
    command = [sys.executable, "-c", program, "run", source, "--out", tmp_path / "out", *options]
    status = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024
    frames, shares = key_frames(shared, 20), {}
    for number, expected in [*enumerate(golden["labels"]), (19, golden["labels_frame19"])]:
        labels = read_labels(tmp_path / "out" / frames[number].sequence / frames[number].name / "labels.npz")
        np.testing.assert_allclose(labels.pose, front_camera(frames[number].cameras).world_from_ego)
        shares[number] = float(np.mean(labels.semantics == expected))
    print(f"{precision}: agreement by frame {shares}, peak {peak / 1e9:.2f} GB")
    assert min(shares.values()) >= agreement and peak < 2e9
