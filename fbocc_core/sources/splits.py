"""Occ3D's train and validation splits."""

import json
from pathlib import Path

from fbocc_core.errors import InputError


def split_scenes(split: str, *places: Path) -> dict[str, list[str]]:
    """Each scene's sample tokens, from the annotations.json at, in or beside the first place that has one."""
    if split not in ("train", "val"):
        raise InputError(f"There is no split '{split}'. Choose 'train' or 'val'.")
    candidates = (
        candidate
        for place in places
        for candidate in (place, place / "annotations.json", place.absolute().parent / "annotations.json")
    )
    path = next((path for path in candidates if path.suffix == ".json" and path.is_file()), None)
    if path is None:
        looked = " or ".join(map(str, places))
        raise InputError(
            f"--split needs Occ3D's annotations.json, which comes with gts. Put it in or beside {looked}."
        )
    try:
        # Most of the file is poses and file names, which need not stay in memory.
        table = json.loads(path.read_bytes(), object_hook=lambda row: None if "timestamp" in row else row)
        return {scene: list(table["scene_infos"][scene]) for scene in table[f"{split}_split"]}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not Occ3D's annotations.json ({error!r}). Download it again.") from None
