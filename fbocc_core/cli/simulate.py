"""`fbocc simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from fbocc_core.cli.shared import ConfigPath, Overwrite, progress, refuse_to_overwrite


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="The folder for the drives.")],
    drives: Annotated[int, typer.Option(min=1, max=100_000, help="How many drives.")] = 4,
    frames: Annotated[int, typer.Option(min=1, max=100_000, help="Frames in each drive.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same drives.")] = 0,
    config_path: ConfigPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Write simulated drives, each with its own world and rig, and their exact labels."""
    refuse_to_overwrite(out, overwrite)

    from fbocc_core.config.loading import load_config
    from fbocc_core.labels.earlier import remove_files
    from fbocc_core.labels.files import FILE_NAME as LABELS
    from fbocc_core.labels.simulated import write_drives
    from fbocc_core.sim.source import FILE_NAME as SENSORS

    grid = load_config(config_path).grid.build()
    earlier = list(out.glob(f"*/*/{SENSORS}"))  # or a longer drive's frames would join the new one
    remove_files(path.with_name(name) for path in earlier for name in (LABELS, SENSORS))
    files = write_drives(out, grid, drives, frames, seed)
    written = sum(1 for _ in progress(files, "Simulating", drives * frames))
    typer.echo(f"Wrote {written} frames to {out}")
