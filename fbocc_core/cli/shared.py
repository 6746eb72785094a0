"""Options and checks that several commands have in common."""

from collections.abc import Generator, Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Literal, TypeVar

import typer

from fbocc_core.errors import InputError

T = TypeVar("T")

SourcePath = Annotated[
    Path,
    typer.Argument(metavar="SOURCE", help="A bag, a nuScenes or KITTI folder, or the simulator's output."),
]
LabelsOut = Annotated[
    Path, typer.Option(metavar="DIR", file_okay=False, help="Gets <sequence>/<frame>/labels.npz.")
]
ConfigPath = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A YAML file of settings.")]
Weights = Annotated[str | None, typer.Option(metavar="FILE|none", help="By default the bundled ones.")]
Device = Annotated[str | None, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str | None, typer.Option(help="auto, fp32, bf16 or fp16.")]
Split = Annotated[Literal["train", "val"] | None, typer.Option(help="Only those of Occ3D's scenes.")]
AnnotationsPath = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", exists=True, dir_okay=False, help="Occ3D's annotations.json, if not beside the data."
    ),
]
JsonPath = Annotated[
    Path | None, typer.Option("--json", metavar="FILE", dir_okay=False, help="Write the figures as JSON.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]


def refuse_to_overwrite(path: Path | None, overwrite: bool) -> None:
    """Or to begin work that could not be written."""
    if path is None:
        return
    if not overwrite and (any(path.iterdir()) if path.is_dir() else path.exists()):
        raise InputError(f"{path} already holds something. Choose another path, or pass --overwrite.")
    require_writable(path)


def require_writable(path: Path) -> None:
    path = path.resolve()
    folder = path if path.is_dir() else next(parent for parent in path.parents if parent.exists())
    try:
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another path.") from None


def progress(items: Iterable[T], description: str, total: int) -> Generator[T, None, None]:
    from rich.console import Console
    from rich.progress import track

    yield from track(items, description, total, console=Console(stderr=True), refresh_per_second=4)
