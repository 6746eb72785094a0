"""`fbocc convert`."""

from pathlib import Path
from typing import Annotated

import typer

from fbocc_core.cli.shared import (
    AnnotationsPath,
    ConfigPath,
    Overwrite,
    SourcePath,
    Split,
    progress,
    refuse_to_overwrite,
)
from fbocc_core.errors import InputError


def command(
    source: SourcePath,
    out: Annotated[
        Path,
        typer.Option(metavar="BAG", file_okay=False, help="Several drives get a bag each in it."),
    ],
    config_path: ConfigPath = None,
    split: Split = None,
    annotations: AnnotationsPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Write any source as a ROS 2 bag (MCAP), with tf, odometry and CameraInfo."""
    if out.resolve() in (source.resolve(), *source.resolve().parents):
        raise InputError(f"The source lies in {out}, and could be lost. Choose another --out.")
    refuse_to_overwrite(out, overwrite)

    from fbocc_core.config.loading import load_config
    from fbocc_core.sources.conversion import write_bags
    from fbocc_core.sources.opening import open_source

    recording = open_source(source, load_config(config_path), split, annotations, boxes=False)
    frames = progress(recording, "Converting", recording.frame_count())
    count = write_bags(frames, out, folder_each=len(recording.sequences) > 1)
    typer.echo(f"Wrote {count} frames to {out}")
