"""`fbocc inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from fbocc_core.cli.shared import ConfigPath, Overwrite, SourcePath, progress, refuse_to_overwrite
from fbocc_core.errors import InputError


def command(
    source: SourcePath,
    write_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a config for the node and the other commands.")
    ] = None,
    lidar_poses: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For a bag with no poses: estimate them with KISS-ICP, into FILE."),
    ] = None,
    config_path: ConfigPath = None,
    overwrite: Overwrite = False,
) -> None:
    """List a recording's sensors, rates and frames, and what it lacks."""
    outputs = [path.resolve() for path in (write_config, lidar_poses) if path]
    for path in outputs:
        refuse_to_overwrite(path, overwrite)

    from fbocc_core.config.loading import load_config
    from fbocc_core.inspection.bag import inspect_bag
    from fbocc_core.inspection.config_file import config_text
    from fbocc_core.inspection.data_set import inspect_data_set
    from fbocc_core.labels.archive import write_whole
    from fbocc_core.sources.opening import bags_at, open_source

    config, bags = load_config(config_path), bags_at(source)
    taken = [*outputs, *(file.resolve() for files in bags.values() for file in files)]
    if any(taken.count(path) > 1 for path in outputs):
        raise InputError("--write-config and --lidar-poses each need a file of their own.")
    if lidar_poses and len(bags) != 1:
        raise InputError(f"--lidar-poses is for one bag, and {source} holds {len(bags)}.")
    if bags:
        odometry = None
        if lidar_poses:
            from fbocc_core.inspection.lidar_odometry import estimate_poses

            odometry = (lambda s: estimate_poses(progress(s, "KISS-ICP", s.frame_count())), lidar_poses)
        report = inspect_bag(*next(iter(bags.items())), config.sensors, odometry)
        if len(bags) > 1:
            report.notes.append(f"This is the first of {len(bags)} bags.")
    else:
        report = inspect_data_set(open_source(source, config))
    typer.echo(report)
    if write_config:
        if bags and not report.settings:
            raise InputError(f"{source} has no usable sensor, so no config is written.")
        write_whole(write_config, config_text(report, config).encode())
        if report.refusal:
            typer.echo(f"\nWrote {write_config}, but it cannot work until that is cured.")
            raise typer.Exit(1)
        typer.echo(f"\nWrote {write_config}. Pass it with --config.")
