"""Options and checks that several commands have in common."""

from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from fbocc_core.errors import InputError

T = TypeVar("T")

SourcePath = Annotated[
    Path,
    typer.Argument(metavar="SOURCE", help="A bag, a nuScenes or KITTI folder, or the simulator's output."),
]
ConfigPath = Annotated[Path | None, typer.Option("--config", help="A YAML file of settings.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]
Split = Annotated[
    str | None, typer.Option(help="Only the scenes of 'train' or 'val', by Occ3D's annotations.json.")
]


def refuse_to_overwrite(path: Path | None, overwrite: bool) -> None:
    if path is not None and not overwrite and (any(path.iterdir()) if path.is_dir() else path.exists()):
        raise InputError(f"{path} already holds something. Choose another path, or pass --overwrite.")


def progress(items: Iterable[T], description: str, total: int) -> Generator[T, None, None]:
    from rich.console import Console
    from rich.progress import track

    yield from track(items, description, total, console=Console(stderr=True), refresh_per_second=4)
