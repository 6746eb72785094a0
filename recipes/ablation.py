"""Trains a small network with each part left out in turn, and scores them on unseen simulated drives.

    python recipes/ablation.py OUT [STEPS]

Finished runs in OUT are kept, so it can be stopped and started again. Prints Markdown.
"""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from fbocc_core.config.loading import load_config
from fbocc_core.evaluation.voxel import Confusion
from fbocc_core.geometry.poses import rigid
from fbocc_core.labels.files import label_path, read_labels
from fbocc_core.pipeline import Pipeline
from fbocc_core.sim.source import SimulatedSource

GRID = {"range": 19.2}
RECIPE = {
    "batch_size": 3, "crop": 64, "workers": 0, "backbone_rate": 0.0, "paste_share": 0.0,
    "lidar_dropout": 0.4, "history_from": 0.4, "iou_from": 0.85,
}  # fmt: skip
VARIANTS = {
    "everything": {},
    "forward only": {"views": "forward"},
    "backward only": {"views": "backward"},
    "no history": {"history": False},
    "no calibration noise": {"calibration_noise": False},
    "everything, another seed": {"seed": 1},
}
TESTS = (("all", 0), ("lidar", 0), ("cameras", 0), ("all", 0.3), ("cameras", 0.3), ("cameras", 2))  # degrees


def fbocc(*arguments, config, **training):
    config.write_text(json.dumps({"grid": GRID, "training": training}))
    subprocess.run(
        [Path(sys.executable).with_name("fbocc"), *arguments, "--config", config],
        check=True,
        stdout=sys.stderr,
    )


def miscalibrated(frame, degrees):
    """Each camera is turned about an axis of its own, the same in every frame."""
    axes = np.random.default_rng(0).normal(size=(len(frame.cameras), 3))
    turns = (Rotation.from_rotvec(axis / np.linalg.norm(axis) * degrees, degrees=True) for axis in axes)
    cameras = (
        replace(camera, ego_from_camera=camera.ego_from_camera @ rigid((0, 0, 0), turn))
        for camera, turn in zip(frame.cameras, turns, strict=True)
    )
    return replace(frame, cameras=tuple(cameras))


def score(pipeline, drives, sensors, degrees):
    confusion = Confusion()
    for frame in SimulatedSource(drives):
        if frame.cameras:
            truth = read_labels(label_path(drives, frame.sequence, frame.name))
            result = pipeline.step(miscalibrated(frame, degrees).showing(sensors))
            confusion.add(truth.semantics, result.voxels.semantics, truth.mask_camera)
    return f"{confusion.miou:.1f} / {confusion.occupied_iou:.1f}"


def gate_spread(pipeline, drives):
    """The 5th, 50th and 95th percentile of each gate, over cells that a camera contributes to."""
    network, forward, camera = pipeline.predictor.network, [], []
    network.cameras.view_gate.register_forward_hook(
        lambda _, given, made: forward.append(made[1][given[1].any(1)])
    )
    network.modality_gate.register_forward_hook(lambda _, given, made: camera.append(made[1][made[1] > 0]))
    score(pipeline, drives, "all", 0)
    for name, values in (("View gate, forward share", forward), ("Modality gate, cameras' share", camera)):
        print(f"{name}: {np.percentile(torch.cat(values).float().numpy(), (5, 50, 95)).round(2)}")


def pipeline_of(weights):
    return Pipeline.from_config(
        load_config(None, {"grid.range": GRID["range"], "model.weights": str(weights)})
    )


def print_row(name, pipeline, drives):
    print(f"| {name} |", " | ".join(score(pipeline, drives, *test) for test in TESTS), "|", flush=True)


def main(out, steps):
    out.mkdir(parents=True, exist_ok=True)
    drives, config = out / "drives", out / "config.yaml"
    if not drives.exists():
        fbocc("simulate", "--out", drives, "--drives", "20", "--frames", "4", "--seed", "7", config=config)
    print("| mIoU / occupied IoU |", " | ".join(f"{s}, {d}° off" if d else s for s, d in TESTS), "|")
    print("|---" * (len(TESTS) + 1) + "|")
    for name, change in VARIANTS.items():
        weights = out / name / "weights.safetensors"
        if not weights.exists() or weights.with_name("checkpoint.pt").exists():
            fbocc("train", "sim", "--out", weights.parent, config=config, steps=steps, **RECIPE, **change)
        print_row(name, pipeline_of(weights), drives)
    print_row("bundled weights", pipeline_of("bundled"), drives)
    forgetful = pipeline_of("bundled")
    network = forgetful.predictor.network
    network.architecture = network.architecture.model_copy(update={"past_frames": 0})
    print_row("bundled weights, history off", forgetful, drives)
    gate_spread(pipeline_of("bundled"), drives)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 600)
