"""The scores of an evaluation, which is also its JSON file. All are in percent, and None where undefined."""

import hashlib
import math
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from fbocc_core.classes import CLASS_COUNT, NAMES
from fbocc_core.errors import InputError
from fbocc_core.evaluation.plan import NO_POSES
from fbocc_core.evaluation.rays import THRESHOLDS, RayScores
from fbocc_core.evaluation.regions import BAND
from fbocc_core.evaluation.scoring import Totals, describe_grid
from fbocc_core.evaluation.voxel import Confusion, defined_mean, percent

SCORES_FILE = "scores.json"
Score = float | None


class VoxelScores(BaseModel):
    miou: Score
    occupied_iou: Score
    voxels: int
    iou: dict[str, Score]


class Band(VoxelScores):
    from_m: int
    to_m: int


class Rays(BaseModel):
    mean: Score
    at: dict[str, Score]  # by threshold
    iou: dict[str, dict[str, Score]]  # by threshold and class
    rays: int

    def of_class(self, name: str) -> Score:
        scores = [score for table in self.iou.values() if (score := table.get(name)) is not None]
        return sum(scores) / len(scores) if scores else None


class Scores(VoxelScores):
    format_version: Literal[1] = 1
    frames: int
    ray_iou: Rays | None
    boundary: VoxelScores
    by_range: list[Band]
    flicker: Score
    flicker_occupied: Score
    context: dict[str, str]
    notes: list[str]
    by_frame: dict[str, dict[str, Score]]

    def headlines(self) -> dict[str, Score]:
        rays = self.ray_iou
        return {
            "mIoU": self.miou,
            "Occupied IoU": self.occupied_iou,
            "RayIoU": rays.mean if rays else None,
            **{f"RayIoU {name}": score for name, score in (rays.at if rays else {}).items()},
            "Boundary mIoU": self.boundary.miou,
            "Boundary occupied IoU": self.boundary.occupied_iou,
            "Flicker": self.flicker,
            "Flicker of occupied": self.flicker_occupied,
        }

    def differences(self, earlier: "Scores") -> list[str]:
        """What makes the two incomparable."""
        return [
            f"The earlier report differs in its {name}: {earlier.context.get(name)}, against {now}."
            for name in ("mask", "grid", "frames")
            if (now := self.context.get(name)) != earlier.context.get(name)
        ]


def summarise(totals: Totals, mask: str, context: dict[str, str], rays_wanted: bool = True) -> Scores:
    regions, flips = totals.regions, totals.flips
    names = "\n".join(sorted(map(str, totals.frames))).encode(errors="replace")
    context = context | {
        "mask": mask,
        "grid": describe_grid(totals.grid),
        "classes": f"Occ3D's {CLASS_COUNT}, and free",
        "frames": f"{len(totals.frames):,} (checksum of names {hashlib.sha256(names).hexdigest()[:8]})",
    }
    notes = []
    if rays_wanted and not totals.rays.rays:
        notes.append(f"No RayIoU: it needs poses and the lidar's position. {NO_POSES}")
    if not flips.any():
        notes.append("No flicker: it needs overlapping frames of one sequence, with poses.")
    return Scores(
        **_voxel_scores(regions.sum(axis=(0, 1))),
        frames=len(totals.frames),
        ray_iou=_ray_scores(totals.rays) if totals.rays.rays else None,
        boundary=VoxelScores(**_voxel_scores(regions[:, 1].sum(axis=0))),
        by_range=[
            Band(**_voxel_scores(counts), from_m=band * BAND, to_m=(band + 1) * BAND)
            for band, counts in enumerate(regions.sum(axis=1))
        ],
        flicker=_score(percent(flips[:, 1].sum(), flips.sum())),
        flicker_occupied=_score(percent(flips[1, 1], flips[1].sum())),
        context={printable(name): printable(value) for name, value in context.items()},
        notes=notes,
        by_frame={
            printable(str(key)): {"miou": _score(miou), "occupied_iou": _score(occupied)}
            for key, (miou, occupied) in totals.frames.items()
        },
    )


def read_scores(path: Path) -> Scores:
    """From a JSON file, or a report's folder or page."""
    if path.is_dir() or path.suffix == ".html":
        path = (path if path.is_dir() else path.parent) / SCORES_FILE
    try:
        return Scores.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except (OSError, ValidationError) as error:
        cause = error.strerror if isinstance(error, OSError) else error.errors()[0]["msg"]
        raise InputError(f"{path} holds no scores ({cause}). Name an earlier --json or --report.") from None


def printable(text: str) -> str:
    """Without control characters, and without the bytes of a file name that are no text."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _score(value: float | np.ndarray) -> Score:
    return None if math.isnan(value) else float(value)


def _by_class(scores: np.ndarray) -> dict[str, Score]:
    return dict(zip(NAMES, map(_score, scores), strict=False))


def _voxel_scores(counts: np.ndarray) -> dict:
    confusion = Confusion(counts)
    return {
        "miou": _score(confusion.miou),
        "occupied_iou": _score(confusion.occupied_iou),
        "voxels": confusion.voxels,
        "iou": _by_class(confusion.iou),
    }


def _ray_scores(rays: RayScores) -> Rays:
    levels = dict(zip((f"@{metres}" for metres in THRESHOLDS), rays.iou, strict=True))
    return Rays(
        mean=_score(defined_mean(rays.iou)),
        at={name: _score(defined_mean(scores)) for name, scores in levels.items()},
        iou={name: _by_class(scores) for name, scores in levels.items()},
        rays=rays.rays,
    )
