"""Fine-tuning on a recording: its recipe, and the report and the card that end it."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from fbocc_core.config import Config
from fbocc_core.frame import Frame
from fbocc_core.labels.archive import write_whole
from fbocc_core.labels.files import Labels
from fbocc_core.models.interface import Predictor
from fbocc_core.models.loading import load_predictor
from fbocc_core.models.weights import load_weights, serialise
from fbocc_core.training.validation import Score, Trial, try_out

REPORT = "report.json"
STEPS_PER_SECOND, FEWEST_STEPS, MOST_STEPS = 30, 100, 10_000  # more would learn the recording by heart
RECIPE = {
    "batch_size": 2,
    "learning_rate": 3e-4,  # faster, and the lidar's classes are forgotten
    "camera_rate": 10.0,
    "depth_weight": 2.0,
    "fixed_norms_from": 0.0,  # two samples of one place have statistics that no other place shares
    "view_weight": 12.0,  # cameras can only guess at the rest, and would learn to guess everywhere
    "free_weight": 0.7,  # labels leave out much free space, and cameras would learn to fill the sky
    "turn_share": 1.0,  # or a short recording's layout is learnt by heart
    "backbone_rate": 0.0,  # it would learn a short recording's pictures by heart
    "warmup_steps": 50,
    "lidar_dropout": 0.85,  # with a lidar at hand, a network has no need to learn from its cameras
    "history_from": 0.8,
    "iou_from": 0.0,
    "paste_share": 0.0,  # pasted objects are in no picture
}
_COLUMNS = {
    "occupied_iou": "Occupied IoU",
    "miou": "mIoU",
    "cells_missed": "Cells missed",
    "obstacles_missed": "Obstacles missed",
    "ground_found": "Ground found",
}


def with_recipe(config: Config, seconds: float) -> Config:
    """The recipe's value for each setting that the user has not set, for so long a recording."""
    recipe = RECIPE | {"steps": min(max(round(STEPS_PER_SECOND * seconds), FEWEST_STEPS), MOST_STEPS)}
    unset = {key: value for key, value in recipe.items() if key not in config.training.model_fields_set}
    return config.model_copy(update={"training": config.training.model_copy(update=unset)})


def predictor_of(weights: str, config: Config) -> Predictor:
    """Those weights alone, as the node would run them."""
    model = config.model.model_copy(update={"weights": weights, "ensemble": (), "augment": False})
    predictor = load_predictor(config.model_copy(update={"model": model}))
    assert predictor is not None
    return predictor


def validate(
    before: Predictor, weights: Path, frames: Iterable[tuple[Frame, Labels]], apart: bool, config: Config
) -> Trial:
    """Record in the weights which sensor sets pass on these frames, and write the report beside them."""
    trial = try_out(before, predictor_of(str(weights), config), frames, apart, config)
    network, card = load_weights(str(weights))
    write_whole(weights, serialise(network, card.model_copy(update={"validated_for": trial.passed})))
    write_whole(weights.with_name(REPORT), json.dumps(_report(trial), indent=2).encode() + b"\n")
    return trial


def report_table(trial: Trial) -> Table:
    title = f"On {trial.frames} held-out frames ({trial.seconds:.0f} s, {trial.metres:.0f} m), in percent"
    table = Table("Sensors", "", *_COLUMNS.values(), title=title, title_justify="left", box=box.SIMPLE)
    for sensors, scores in trial.scores.items():
        for name, when, score in zip((sensors, ""), ("before", "after"), scores, strict=True):
            table.add_row(name, when, *("-" if v is None else f"{v:.1f}" for v in _figures(score).values()))
    return table


def verdicts(trial: Trial) -> list[str]:
    faults = {sensors: "; ".join(trial.faults(sensors)) for sensors in trial.scores}
    return [
        f"{sensors}: not passed: {why}." if why else f"{sensors}: passed." for sensors, why in faults.items()
    ]


def _figures(score: Score) -> dict[str, float | None]:
    shares = (score.cells_missed, score.obstacles_missed, score.ground_found)
    values = (score.voxels.occupied_iou, score.voxels.miou, *(share.percent for share in shares))
    return {key: None if math.isnan(v) else round(v, 2) for key, v in zip(_COLUMNS, values, strict=True)}


def _report(trial: Trial) -> dict[str, Any]:
    return {
        "held_out": {"frames": trial.frames, "seconds": trial.seconds, "metres": trial.metres},
        "validated_for": trial.passed,
        "sensors": {
            sensors: {"before": _figures(before), "after": _figures(after), "faults": trial.faults(sensors)}
            for sensors, (before, after) in trial.scores.items()
        },
    }
