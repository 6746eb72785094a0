"""`fbocc train`."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fbocc_core.cli.shared import (
    AnnotationsPath,
    ConfigPath,
    Overwrite,
    Split,
    progress,
    refuse_to_overwrite,
    require_writable,
)
from fbocc_core.errors import InputError

if TYPE_CHECKING:
    from fbocc_core.config import Config
    from fbocc_core.models.interface import Predictor
    from fbocc_core.sources.base import Source
    from fbocc_core.training.recorded import RecordedClips


def command(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A recording, or `sim` to simulate drives as it goes.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="Gets weights.safetensors and the curves.")
    ],
    labels: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, file_okay=False, help="The label files, if not in SOURCE."),
    ] = None,
    init: Annotated[
        str | None,
        typer.Option(metavar="FILE|bundled", help="Fine-tune these weights, and report on held-out frames."),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Optimiser steps.")] = None,
    skip_unlabelled: Annotated[
        bool, typer.Option("--skip-unlabelled", help="Use only the frames that have labels.")
    ] = False,
    split: Split = None,
    annotations: AnnotationsPath = None,
    config_path: ConfigPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a network. Repeat the command to resume a run that was stopped."""
    # Before NumPy loads. Its idle threads would spin on the cores that the workers need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from fbocc_core.config.loading import load_config

    require_writable(out)
    config = load_config(config_path, {"training.steps": steps})
    if source == "sim" and (labels or split or skip_unlabelled):
        raise InputError(
            "The simulator makes its own labels: leave out --labels, --split and --skip-unlabelled."
        )

    import tensorboard  # noqa: F401  Lightning would ask for it late, and not by its name

    from fbocc_core.training.clips import Clips
    from fbocc_core.training.fit import CHECKPOINT, WEIGHTS, fit, starting_network
    from fbocc_core.training.tuning import REPORT, predictor_of, with_recipe

    tuning = bool(init) and source != "sim"
    held_out_share = config.training.held_out_share * tuning
    # Lightning runs this command again for each further device.
    leading = not int(os.environ.get("LOCAL_RANK", 0)) and not int(os.environ.get("NODE_RANK", 0))
    if leading and not (out / CHECKPOINT).is_file():
        refuse_to_overwrite(out / WEIGHTS, overwrite)
    network, parent = starting_network(config, init)
    clips: Clips
    if source == "sim":
        from fbocc_core.training.simulated import SimulatedClips

        clips = SimulatedClips(network.architecture.image_size)
    else:
        from fbocc_core.training.recorded import RecordedClips

        path = Path(source)
        recording = _open(path, config, split, annotations or labels)
        name, architecture = path.resolve().name, network.architecture
        clips = recorded = RecordedClips(
            recording, name, labels or path, config, architecture, skip_unlabelled, held_out_share
        )
        config = with_recipe(config, recorded.seconds()) if tuning else config
    # Loaded now, since training may write over that file.
    before = predictor_of(init, config) if init and held_out_share and leading else None
    if before:
        typer.echo(
            f"Training on {len(recorded.places)} frames, and holding out {len(recorded.held_out.places)}."
        )
    if leading and overwrite:
        for earlier in (out / CHECKPOINT, out / REPORT, *out.glob("tensorboard/events.out.*")):
            earlier.unlink(missing_ok=True)
    weights = fit(network, parent, clips, config, out)
    if before and parent:
        # Weights that began on this recording were trained on all of it.
        apart = recorded.held_out.apart and not parent.origin.endswith(clips.origin)
        _report(before, weights, recorded, apart, config)
    if leading:
        typer.echo(f"Wrote {weights}")


def _open(path: Path, config: "Config", split: Split, annotations: Path | None) -> "Source":
    from fbocc_core.sources.annotations import find_annotations
    from fbocc_core.sources.nuscenes import NuScenesSource
    from fbocc_core.sources.opening import open_source

    recording = open_source(path, config, split, annotations)
    if not split and isinstance(recording, NuScenesSource) and find_annotations(annotations, path):
        logging.warning("With no --split train, Occ3D's validation scenes are trained on too.")
    return recording


def _report(
    before: "Predictor", weights: Path, clips: "RecordedClips", apart: bool, config: "Config"
) -> None:
    from rich.console import Console

    from fbocc_core.training.tuning import report_table, validate, verdicts

    frames = progress(clips.held_out_frames(), "Validating", len(clips.held_out.places))
    trial = validate(before, weights, frames, apart, config)
    Console().print(report_table(trial))
    typer.echo("\n".join(verdicts(trial)))
