"""Telling what kind of recording a path is."""

from pathlib import Path

from fbocc_core.config import Config
from fbocc_core.errors import InputError
from fbocc_core.sources.annotations import Split, read_annotations
from fbocc_core.sources.base import Source
from fbocc_core.sources.kitti import KittiSource, find_kitti_sequences
from fbocc_core.sources.nuscenes import NuScenesSource, find_nuscenes_tables


def bags_at(path: Path) -> dict[str, list[Path]]:
    """The files of each bag, by name. Empty for any other kind of source."""
    if not path.exists() or (path.is_dir() and (find_nuscenes_tables(path) or find_kitti_sequences(path))):
        return {}
    from fbocc_core.sources.bags.source import find_bags

    return find_bags(path)


def open_source(
    path: Path,
    config: Config,
    split: Split | None = None,
    annotations: Path | None = None,
    boxes: bool = True,
) -> Source:
    """`annotations` is one more place to look for Occ3D's annotations.json, such as the folder of labels.

    With no need for `boxes`, nuScenes opens and reads faster.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir() and (versions := find_nuscenes_tables(path)):
        places = (annotations, path, versions[0].parent / "gts")
        wanted = read_annotations(*places).splits[split] if split else None
        return _readable(NuScenesSource(versions, wanted, boxes), path)
    if split is not None:
        raise InputError(
            f"--split is for nuScenes, and {path} has no folder of tables such as v1.0-trainval."
        )
    if path.is_dir() and (sequences := find_kitti_sequences(path)):
        return _readable(KittiSource(sequences), path)

    from fbocc_core.sources.bags.source import BagSource, find_bags

    if bags := find_bags(path):
        return BagSource(bags, config.sensors)

    from fbocc_core.sim.source import SimulatedSource, is_simulated

    if is_simulated(path):
        return SimulatedSource(path)
    if any(path.glob("*/*/labels.npz")) or (path / "gts").is_dir():
        raise InputError(f"{path} holds labels or results, and no sensor data. Give the recording itself.")
    if (path / "metadata.yaml").is_file():
        raise InputError(f"{path} has a bag's metadata.yaml, but its .mcap or .db3 files are missing.")
    found = ", ".join(sorted(entry.name for entry in path.iterdir())[:6]) or "nothing"
    raise InputError(
        f"{path} is no recording: it holds {found}. Give a bag (.mcap, .db3, .bag or their folder), "
        "a nuScenes root (with v1.0-*/), a KITTI root or sequence (with velodyne/), "
        "or the output of `fbocc simulate`."
    )


def _readable(source: Source, path: Path) -> Source:
    """A frame goes on without a damaged file, but not every frame without all of them."""
    if not any(frame.lidars or frame.cameras for frame in source):
        raise InputError(f"No scan or image in {path} can be read. Download or unpack them again.")
    return source
