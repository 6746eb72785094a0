"""Trains the bundled weights: python recipes/bundled.py OUT [SHARE]

Each later stage goes on from the weights so far, on other drives, and is then averaged with them, since
runs err in different ways. SHARE shortens every stage, for a trial. It can be stopped and started again.
"""

import json
import subprocess
import sys
from pathlib import Path

import torch
import yaml

from fbocc_core.labels.archive import write_whole
from fbocc_core.models.weights import load_weights, serialise
from fbocc_core.training.fit import CHECKPOINT, WEIGHTS
from fbocc_core.training.losses import class_weights
from fbocc_core.training.simulated import SimulatedClips

RECIPE = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())["training"]
GENTLE = {
    "steps": 1500, "learning_rate": 0.0003, "warmup_steps": 60, "weight_decay": 0.0,
    "fixed_norms_from": 0.0, "iou_from": 0.0, "history_from": 0.85, "plain_from": 1.0,
}  # fmt: skip
LATER_STAGES = (  # the runs of a stage start from the same weights
    [{"seed": 1, "steps": 2000, "accumulate": 16}],
    [{"seed": 2, "steps": 3000, "learning_rate": 0.0005, "iou_from": 0.0, "camera_dropout": 0.4}],
    [GENTLE | {"seed": 6}, GENTLE | {"seed": 7}],
    [GENTLE | {"seed": 8, "steps": 3000}, GENTLE | {"seed": 9, "steps": 3000}],
)


def train(out, settings, share, *options):
    if (out / CHECKPOINT).exists() or not (out / WEIGHTS).exists():
        config = out.with_suffix(".json")
        config.write_text(
            json.dumps({"training": settings | {"steps": 1 + int(share * (settings["steps"] - 1))}})
        )
        fbocc = Path(sys.executable).with_name("fbocc")
        subprocess.run([fbocc, "train", "sim", "--config", config, "--out", out, *options], check=True)
    return out / WEIGHTS


def average(start, runs, out):
    """Half is the start, and half the mean of the runs."""
    network, card = load_weights(str(start))
    others = [load_weights(str(run))[0].state_dict() for run in runs]
    for name, ours in network.state_dict().items():
        if torch.is_floating_point(ours):
            ours.lerp_(torch.stack([other[name] for other in others]).mean(0), 0.5)
    write_whole(out, serialise(network, card))
    return out


@torch.no_grad()
def unbias(weights, out):
    """The loss favours rare classes, so guesses name them too often. This undoes that, but not for hits."""
    network, card = load_weights(str(weights))
    head, counts = network.class_head, SimulatedClips(card.architecture.image_size).class_counts
    favour = class_weights(torch.tensor(counts).float()).log()
    head.cells.bias -= favour.repeat(head.cell_layers)
    # A hit's layers read a quarter of the guess, and their result is added to it.
    head.hits[0].bias += (
        head.hits[0].weight[:, -head.look_width - len(favour) : -head.look_width] @ favour / 4
    )
    head.hits[-1].bias += favour
    write_whole(out, serialise(network, card))
    return out


def main(out, share):
    out.mkdir(parents=True, exist_ok=True)
    weights = train(out / "0", RECIPE, share)
    for stage, runs in enumerate(LATER_STAGES, 1):
        further = [train(out / str(run["seed"]), RECIPE | run, share, "--init", weights) for run in runs]
        weights = average(weights, further, out / f"average_{stage}.safetensors")
    print(f"Wrote {unbias(weights, out / WEIGHTS)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 1.0)
