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

RECIPE = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())["training"]
LATER_STAGES = (
    {"steps": 2000, "accumulate": 16},
    {"steps": 3000, "learning_rate": 0.0005, "iou_from": 0.0, "camera_dropout": 0.4},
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


def average(first, second, out):
    (network, card), (other, _) = load_weights(str(first)), load_weights(str(second))
    for ours, theirs in zip(network.state_dict().values(), other.state_dict().values(), strict=True):
        if torch.is_floating_point(ours):
            ours.lerp_(theirs, 0.5)
    write_whole(out, serialise(network, card))
    return out


def main(out, share):
    out.mkdir(parents=True, exist_ok=True)
    weights = train(out / "0", RECIPE, share)
    for stage, changes in enumerate(LATER_STAGES, 1):
        further = train(out / str(stage), RECIPE | changes | {"seed": stage}, share, "--init", weights)
        weights = average(weights, further, out / f"average_{stage}.safetensors")
    print(f"Wrote {weights}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 1.0)
