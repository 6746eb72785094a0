"""`fbocc bench`."""

import json
from importlib.util import find_spec
from itertools import islice
from typing import Annotated

import typer

from fbocc_core.cli.shared import (
    ConfigPath,
    Device,
    JsonPath,
    Overwrite,
    Precision,
    SourcePath,
    Weights,
    refuse_to_overwrite,
)


def command(
    source: SourcePath,
    frames: Annotated[int, typer.Option(min=1, help="At most this many.")] = 200,
    weights: Weights = None,
    config_path: ConfigPath = None,
    device: Device = None,
    precision: Precision = None,
    json_path: JsonPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Time each stage of the pipeline, beside OctoMap on the same scans."""
    from fbocc_core.config.loading import load_config
    from fbocc_core.labels.archive import write_whole
    from fbocc_core.offline.benchmark import time_octomap, time_pipeline, time_run
    from fbocc_core.offline.folder import describe_run
    from fbocc_core.pipeline import Pipeline
    from fbocc_core.sources.opening import open_source

    refuse_to_overwrite(json_path, overwrite)
    config = load_config(
        config_path, {"model.weights": weights, "model.device": device, "model.precision": precision}
    )
    recording, pipeline = open_source(source, config, boxes=False), Pipeline.from_config(config)
    figures, scans = time_pipeline(pipeline, islice(recording, frames))
    figures["run_ms_per_frame"] = time_run(pipeline, recording, frames)
    if not find_spec("octomap"):
        typer.echo("OctoMap is left out. It needs the 'bench' extra: pip install octomap-python", err=True)
    elif scans:
        figures["stages"]["octomap"] = time_octomap(scans, pipeline.grid)
    figures |= describe_run(config, pipeline.predictor.name if pipeline.predictor else "none")
    figures["command"] = "fbocc bench"
    typer.echo(f"{'ms':<10}{'median':>9}{'99%':>9}")
    for stage, times in figures["stages"].items():
        typer.echo(f"{stage:<10}{times['median_ms']:>9.1f}{times['p99_ms']:>9.1f}")
    typer.echo(f"As `fbocc run`, with files read and written: {figures['run_ms_per_frame']:.1f} ms a frame")
    typer.echo(
        f"{figures['frames']} frames on {figures['hardware']}, in at most {figures['peak_memory_mb']} MB"
    )
    if json_path:
        write_whole(json_path, json.dumps(figures, indent=2).encode())
