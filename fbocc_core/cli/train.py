"""`fbocc train`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from fbocc_core.cli.shared import ConfigPath, Overwrite, Split, refuse_to_overwrite
from fbocc_core.errors import InputError


def command(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A recording, or `sim` to simulate drives as it goes.")
    ],
    out: Annotated[
        Path, typer.Option(help="The folder for weights.safetensors, the checkpoint and the curves.")
    ],
    labels: Annotated[
        Path | None, typer.Option(help="The label files, unless they are in SOURCE or its gts folder.")
    ] = None,
    init: Annotated[
        str | None, typer.Option(metavar="FILE|bundled", help="Start from these weights.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Optimiser steps.")] = None,
    split: Split = None,
    config: ConfigPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a network. Repeat the command to resume a run that was stopped."""
    from fbocc_core.config.loading import load_config

    settings = load_config(config, {"training.steps": steps})
    if source == "sim" and (labels or split):
        raise InputError("The simulator makes its own labels: leave out --labels and --split.")

    from fbocc_core.training.clips import Clips
    from fbocc_core.training.fit import CHECKPOINT, WEIGHTS, fit, starting_network

    # Lightning runs this command again for each further device.
    leading = not int(os.environ.get("LOCAL_RANK", 0)) and not int(os.environ.get("NODE_RANK", 0))
    if leading and not (out / CHECKPOINT).is_file():
        refuse_to_overwrite(out / WEIGHTS, overwrite)
    network, parent = starting_network(settings, init)
    clips: Clips
    if source == "sim":
        from fbocc_core.training.simulated import SimulatedClips

        clips = SimulatedClips(network.architecture.image_size)
    else:
        from fbocc_core.sources.opening import open_source
        from fbocc_core.training.recorded import RecordedClips

        path = Path(source)
        recording = open_source(path, settings, split, labels)
        clips = RecordedClips(recording, path.resolve().name, labels or path, settings, network.architecture)
    if leading and overwrite:
        for earlier in (out / CHECKPOINT, *out.glob("tensorboard/events.out.*")):
            earlier.unlink(missing_ok=True)
    weights = fit(network, parent, clips, settings, out)
    if leading:
        typer.echo(f"Wrote {weights}")
