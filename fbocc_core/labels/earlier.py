"""The label files that a command finds in its output folder."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fbocc_core.errors import InputError
from fbocc_core.labels.files import FILE_NAME, read_header


def earlier_files(folder: Path, command: str) -> dict[Path, dict[str, str]]:
    """Each with its provenance. A command replaces only what it wrote itself."""
    found = {}
    for path in folder.glob(f"*/*/{FILE_NAME}"):
        found[path] = read_header(path).provenance
        if found[path].get("command") != command:
            raise InputError(f"{path} is not from `{command}`, so it is kept. Choose another --out.")
    return found


def remove_files(paths: Iterable[Path]) -> None:
    """With their frames' and sequences' folders, unless those hold anything else."""
    for path in paths:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()
            path.parent.parent.rmdir()
