"""`fbocc run`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fbocc_core.cli.shared import (
    AnnotationsPath,
    ConfigPath,
    Device,
    LabelsOut,
    Overwrite,
    Precision,
    SourcePath,
    Split,
    progress,
    refuse_to_overwrite,
)
from fbocc_core.errors import InputError

if TYPE_CHECKING:
    from fbocc_core.offline.runner import Tally


def command(
    source: SourcePath,
    out: LabelsOut,
    weights: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE|none", help="By default the bundled ones. Repeat it for an ensemble."),
    ] = None,
    sensors: Annotated[Literal["all", "lidar", "cameras"], typer.Option(help="Hide the others.")] = "all",
    config_path: ConfigPath = None,
    device: Device = None,
    precision: Precision = None,
    augment: Annotated[bool, typer.Option("--augment", help="Average a mirror image and scales.")] = False,
    split: Split = None,
    annotations: AnnotationsPath = None,
    video: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an MP4 video.")] = None,
    bag: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write a ROS 2 bag.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn a recording into voxel grids and costmaps."""
    from fbocc_core.config.loading import load_config
    from fbocc_core.offline import runner
    from fbocc_core.offline.folder import ResultFolder, describe_run
    from fbocc_core.pipeline import Pipeline
    from fbocc_core.sources.opening import open_source

    first, others = (weights[0], weights[1:]) if weights else (None, [])
    if others and "none" in (first, *others):
        raise InputError("--weights none means no network, so it cannot be part of an ensemble.")
    if bag and any(path and path.resolve().is_relative_to(bag.resolve()) for path in (out, video)):
        raise InputError("A bag needs a folder of its own. Put --out and --video outside --bag.")
    for path in (out, video, bag):
        refuse_to_overwrite(path, overwrite)
    model = {"weights": first, "device": device, "precision": precision}
    model_options = model | {"ensemble": others or None, "augment": augment or None}
    config = load_config(config_path, {f"model.{key}": value for key, value in model_options.items()})
    recording = open_source(source, config, split, annotations, boxes=False)
    pipeline = Pipeline.from_config(config)
    name = pipeline.predictor.name if pipeline.predictor else "none"
    outputs: list[runner.Output] = [ResultFolder(out, describe_run(config, name), sensors)]
    with ExitStack() as stack:
        if video:
            from fbocc_core.offline.film import result_video

            outputs.append(stack.enter_context(result_video(video, config)))
        if bag:
            from fbocc_core.offline.bag import result_bag

            outputs.append(stack.enter_context(result_bag(bag)))
        frames = stack.enter_context(closing(runner.read_ahead(recording)))
        counted = stack.enter_context(closing(progress(frames, "Running", recording.frame_count())))
        tally = runner.run(counted, pipeline, outputs, sensors)
    conclude(tally, *filter(None, (out, video, bag)))


def conclude(tally: "Tally", *written: Path) -> None:
    degraded = f", {tally.degraded} of them degraded," if tally.degraded else ""
    typer.echo(f"Wrote {tally.done} frames{degraded} to {' and '.join(map(str, written))}")
    if tally.lost:
        typer.echo(f"Error: {tally.lost} of {tally.lost + tally.done} frames were lost: see above.", err=True)
        raise typer.Exit(1)
