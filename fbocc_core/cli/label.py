"""`fbocc label`."""

from contextlib import closing
from typing import Annotated

import typer

from fbocc_core.cli.shared import (
    AnnotationsPath,
    ConfigPath,
    LabelsOut,
    Overwrite,
    SourcePath,
    Split,
    progress,
    require_writable,
)


def command(
    source: SourcePath,
    out: LabelsOut,
    weights: Annotated[
        str | None,
        typer.Option(metavar="FILE|none", help="Classifies unlabelled points. By default the bundled ones."),
    ] = None,
    split: Split = None,
    annotations: AnnotationsPath = None,
    config_path: ConfigPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Make occupancy labels from a recording's own lidar. Repeat the command to resume."""
    from fbocc_core.config.loading import load_config
    from fbocc_core.labels.folder import LabelFolder
    from fbocc_core.labels.labelling import Labeller
    from fbocc_core.sources.opening import open_source

    require_writable(out)
    config = load_config(config_path, {"model.weights": weights})
    folder = LabelFolder(out, config, overwrite)
    recording = open_source(source, config, split, annotations)
    labeller = Labeller(recording, config, folder)
    total = sum(len(recording.frame_names(sequence)) for sequence in recording.sequences)
    missing = sum(map(len, labeller.missing.values()))
    with closing(labeller.run()) as names:
        written = sum(1 for _ in progress(names, "Labelling", missing))
    kept = f", which already held the other {total - missing}" if total > missing else ""
    typer.echo(f"Wrote {written} frames to {out}{kept}")
    if written:
        typer.echo(f"Classes: {', '.join(sorted(labeller.teachers)) or 'none'}")
    if written < missing:
        typer.echo(f"Error: {missing - written} of {total} frames got no labels: see above.", err=True)
        raise typer.Exit(1)
