"""`fbocc import-weights`."""

from pathlib import Path
from typing import Annotated

import typer

from fbocc_core.cli.shared import Overwrite, refuse_to_overwrite
from fbocc_core.errors import InputError


def command(
    checkpoint: Annotated[Path, typer.Argument(metavar="FILE.pth", help="NVIDIA's FB-OCC R50 checkpoint.")],
    out: Annotated[Path, typer.Option(metavar="FILE.safetensors", help="The weights file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Convert the published FB-OCC checkpoint to a weights file."""
    if out.is_dir() or out.suffix.lower() in (".pth", ".onnx") or out.resolve() == checkpoint.resolve():
        raise InputError("--out takes a new file's name, such as fbocc-r50.safetensors.")
    refuse_to_overwrite(out, overwrite)

    from fbocc_core.labels.archive import write_whole
    from fbocc_core.models.card import R50Card
    from fbocc_core.models.r50.checkpoint import convert, read_checkpoint
    from fbocc_core.models.weights import serialise

    card = R50Card()
    write_whole(out, serialise(convert(read_checkpoint(checkpoint), checkpoint), card))
    typer.echo(f"Wrote {out}: {card.origin}.\nIts licence is {card.licence}.")
