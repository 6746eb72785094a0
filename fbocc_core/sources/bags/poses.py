"""Finding a bag's pose source, and its world and base frames."""

import math
from typing import NamedTuple

from fbocc_core.config.sensors import SensorsConfig, numbers_by_name
from fbocc_core.errors import InputError
from fbocc_core.sensors.headers import SECOND, Message, stamp_of
from fbocc_core.sensors.rig import FOOTPRINT_FRAME, Rig
from fbocc_core.sensors.topics import ODOMETRY, TF
from fbocc_core.sensors.transforms import PoseUnavailable, TransformTree
from fbocc_core.sources.bags.reader import BagReader
from fbocc_core.sources.bags.storage import Record, log

WORLD_NAMES = ("odom", "odom_combined", "world", "map")  # the steadiest first
BASE_NAMES = ("base_link", FOOTPRINT_FRAME, "base", "body")
_PATIENCE_NS = 30 * SECOND  # how much of a bag's tf is searched at first


class PoseSource(NamedTuple):
    config: SensorsConfig  # with the frames and the odometry topic that were found
    tree: TransformTree  # as it is near the start
    topics: tuple[str, ...]
    firsts: list[Record]  # the first word on each moving frame
    clock_ns: int | None  # the poses' stamps less their log times; None for a vehicle that stands still


def is_static(topic: str) -> bool:
    return topic.endswith("tf_static")


def add_pose(tree: TransformTree, config: SensorsConfig, topic: str, message: Message) -> None:
    if topic == config.odometry:
        tree.add_odometry(message, config.odom_frame, config.base_frame)
    else:
        tree.add_transforms(message, is_static(topic))


def children(message: Message) -> set[str]:
    """The frames whose poses a TFMessage or an Odometry gives."""
    return {item.child_frame_id.lstrip("/") for item in getattr(message, "transforms", [message])}


def find_poses(bag: BagReader, config: SensorsConfig, sensor_frames: set[str]) -> PoseSource:
    """tf if it has the vehicle's pose, or else the bag's only Odometry topic."""
    try:
        return _find_poses(bag, config, sensor_frames, _PATIENCE_NS)
    except InputError:
        return _find_poses(bag, config, sensor_frames, math.inf)


def _find_poses(
    bag: BagReader, config: SensorsConfig, sensor_frames: set[str], patience_ns: float
) -> PoseSource:
    tf_topics, odometries = bag.topics_of(TF), bag.topics_of(ODOMETRY)
    tree = TransformTree(config.timeout)
    clocks: dict[str, int] = {}  # by moving frame
    for _, message in bag.messages([topic for topic in tf_topics if is_static(topic)]):
        tree.add_transforms(message, static=True)
    needed = sensor_frames - numbers_by_name(config.mountings).keys()
    firsts: list[Record] = []
    for record, message in bag.messages([topic for topic in tf_topics if not is_static(topic)]):
        tree.add_transforms(message)
        if children(message) - clocks.keys():
            firsts.append(record.kept())
            clocks |= dict.fromkeys(children(message), stamp_of(message.transforms[0]) - record.log_ns)
        joined = all(config.odom_frame in tree.ancestry(frame) for frame in (config.base_frame, *needed))
        if joined or (firsts and record.log_ns - firsts[0].log_ns > patience_ns):
            break
    if config.pose_file:
        config = config.model_copy(update={"odometry": ""})
        return PoseSource(config, tree, tuple(tf_topics), firsts, None)
    if not config.odometry:
        found = _with_frames(config, tree, needed, set(clocks))
        if _has_pose(found, tree):
            chain = tree.ancestry(found.base_frame)
            moving = [clocks[frame] for frame in chain if frame in clocks]
            if found.odom_frame != config.odom_frame or found.base_frame != config.base_frame:
                log.warning(
                    "Taking '%s' as the world and '%s' as the base.", found.odom_frame, found.base_frame
                )
            return PoseSource(found, tree, tuple(tf_topics), firsts, moving[0] if moving else None)
        if len(odometries) != 1:
            raise InputError(_why_no_pose(config, tree, odometries))
        config = config.model_copy(update={"odometry": odometries[0]})
    if config.odometry not in odometries:
        there = ", ".join(odometries) or "nothing"
        raise InputError(f"sensors.odometry: it has no Odometry on {config.odometry}, only on: {there}.")
    record, message = bag.first(config.odometry)
    add_pose(tree, config, config.odometry, message)
    if not _has_pose(config, tree):
        found = _with_frames(config, tree, {message.child_frame_id.lstrip("/")}, set())
        config = config.model_copy(update={"base_frame": found.base_frame})
    if not _has_pose(config, tree):
        raise InputError(
            f"{config.odometry} tracks '{message.child_frame_id}', which nothing joins to "
            f"'{config.base_frame}'. Add it to sensors.mountings, or make it sensors.base_frame."
        )
    return PoseSource(
        config,
        tree,
        (*tf_topics, config.odometry),
        [*firsts, record.kept()],
        stamp_of(message) - record.log_ns,
    )


def _has_pose(config: SensorsConfig, tree: TransformTree) -> bool:
    try:
        Rig(config, tree).world_from_ego(0, guessing=True)
    except PoseUnavailable:
        return False
    return True


def _with_frames(
    config: SensorsConfig, tree: TransformTree, anchors: set[str], moving: set[str]
) -> SensorsConfig:
    """Replace a default frame that the tree lacks by the one that plainly plays its part."""
    defaults, parents = SensorsConfig(), tree.parents
    known = {*parents, *parents.values(), *anchors}
    world, base = config.odom_frame, config.base_frame
    if base == defaults.base_frame and base not in (*known, world) and not config.mountings:
        roots = {tree.ancestry(frame)[-1] for frame in anchors}
        near = [frame for frame in known if tree.ancestry(frame)[-1] in roots]
        base = _by_name(near, BASE_NAMES) or base
    if world == defaults.odom_frame and world not in known:
        chain = tree.ancestry(base)
        above = next((chain[index + 1 :] for index, frame in enumerate(chain) if frame in moving), [])
        above = [frame for frame in above if frame.rpartition("/")[2] not in BASE_NAMES]
        world = _by_name(above, WORLD_NAMES) or (above[0] if above else world)
    return config.model_copy(update={"odom_frame": world, "base_frame": base})


def _by_name(frames: list[str], names: tuple[str, ...]) -> str | None:
    """The one frame with the first of these names that occurs, under any prefix such as 'robot/'."""
    for name in names:
        if matches := [frame for frame in frames if frame.rpartition("/")[2] == name]:
            return matches[0] if len(matches) == 1 else None
    return None


def _why_no_pose(config: SensorsConfig, tree: TransformTree, odometries: list[str]) -> str:
    if odometries:
        return f"Its tf has no vehicle pose. Choose one of {', '.join(odometries)} with sensors.odometry."
    cures = (
        "KISS-ICP can estimate them from a lidar: `fbocc inspect BAG --lidar-poses poses.txt --write-config "
        f"rig.yaml`. If the vehicle stood still, set sensors.odom_frame to '{config.base_frame}'."
    )
    if not tree.parents:
        return f"It has no poses: neither /tf nor an Odometry topic. Record one of them too. {cures}"
    links = ", ".join(f"{parent} > {child}" for child, parent in sorted(tree.parents.items())[:20])
    return (
        f"It has no poses: nothing in its tf joins '{config.odom_frame}' to '{config.base_frame}' "
        f"(it has {links}). Record odometry too, or set sensors.odom_frame and sensors.base_frame. {cures}"
    )
