"""`fbocc check`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from fbocc_core.cli.shared import ConfigPath, Overwrite, SourcePath, progress, refuse_to_overwrite


def command(
    source: SourcePath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets check.json and the overlays.")],
    config_path: ConfigPath = None,
    quick: Annotated[bool, typer.Option("--quick", help="Draw only the images that are measured.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Check each camera's calibration and timing against the lidar. Exits with 1 if any is bad."""
    refuse_to_overwrite(out, overwrite)

    from fbocc_core.config.loading import load_config
    from fbocc_core.offline import runner
    from fbocc_core.offline.check_folder import FILE_NAME, CheckFolder, needing_both
    from fbocc_core.pipeline import Pipeline
    from fbocc_core.sources.opening import open_source

    config = load_config(config_path)
    recording = open_source(source, config)
    folder = CheckFolder(out, recording, every_image=not quick)
    with (
        closing(runner.read_ahead(recording)) as frames,
        closing(progress(needing_both(frames), "Checking", recording.frame_count())) as counted,
    ):
        # No network: its voxels would follow the cameras, right or wrong.
        runner.run(counted, Pipeline(config), [folder])
    findings = folder.conclude()
    for camera, (sequence, finding) in findings.items():
        where = f" In {sequence}:" if len(recording.sequences) > 1 else ""
        name = camera.ljust(max(map(len, findings)))
        typer.echo(f"{name}  {finding.verdict:6} {where} {finding}")
    typer.echo(f"Wrote {out / FILE_NAME}, and the overlays beside it.")
    if any(finding.verdict == "bad" for _, finding in findings.values()):
        raise typer.Exit(1)
