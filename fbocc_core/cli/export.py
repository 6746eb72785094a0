"""`fbocc export`."""

from pathlib import Path
from typing import Annotated

import typer

from fbocc_core.cli.shared import ConfigPath, Overwrite, refuse_to_overwrite
from fbocc_core.errors import InputError


def command(
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="By default the config's, or the bundled ones.")
    ] = None,
    config_path: ConfigPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a network as ONNX, for the config's grid."""
    from fbocc_core.config.loading import load_config

    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError("--out takes a file whose name ends in .onnx.")
    refuse_to_overwrite(out, overwrite)
    config = load_config(config_path, {"model.weights": weights})
    if config.model.weights == "none":
        raise InputError("The weights 'none' have no network to export. Give a weights file with --weights.")

    from fbocc_core.labels.archive import write_whole
    from fbocc_core.models.exported.writing import export

    content, licence = export(config.model.weights, config.grid.build())
    write_whole(out, content)
    typer.echo(f"Wrote {out}. Its licence is {licence}.")
