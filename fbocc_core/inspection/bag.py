"""Inspecting a bag, whether or not `fbocc run` accepts it as it is."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from fbocc_core.config.sensors import SensorsConfig
from fbocc_core.errors import InputError
from fbocc_core.frame import Frame
from fbocc_core.geometry.poses import from_euler, relative, rigid
from fbocc_core.inspection.choices import Choices
from fbocc_core.inspection.ground import Ground
from fbocc_core.inspection.listing import report_topics
from fbocc_core.inspection.report import Report
from fbocc_core.inspection.samples import ground_of, report_body, sample_frames
from fbocc_core.inspection.tf_tree import mounting_line
from fbocc_core.labels.archive import write_whole
from fbocc_core.sources.bags.reader import BagReader
from fbocc_core.sources.bags.source import BagSource
from fbocc_core.sources.bags.survey import survey
from fbocc_core.sources.bags.trajectory import trajectory_text

Odometry = Callable[[BagSource], dict[int, np.ndarray]]  # gives world_from_ego by stamp
_UNRAISED = 1e-9  # a base height that is as good as 0, which itself would mean "ask base_footprint"
_TILTED = 3.0  # degrees


def inspect_bag(
    name: str, files: list[Path], config: SensorsConfig, lidar_poses: tuple[Odometry, Path] | None = None
) -> Report:
    """With `lidar_poses`, they are estimated by that function and written to that file."""
    bag, report = BagReader(files), Report(f"Topics of '{name}'")
    if not bag.types:
        raise InputError(f"{files[0]} holds no messages.")
    choices = Choices(bag, config, report)
    report.tree = choices.tf.lines()
    try:
        choices.choose_sensors()
        if not choices.frames:
            raise InputError("None of its sensors can be used.")
        choices.choose_base()
        choices.check_mountings()
        if not lidar_poses:
            choices.choose_poses()
        choices.match_clocks()
        _measure(report, choices, {name: files}, lidar_poses)
        survey(bag, choices.config)
    except InputError as error:
        if lidar_poses:
            raise InputError(f"Cannot estimate poses from the lidar. {error}") from None
        report.refusal = str(error)
    report_topics(report, bag, choices.listing, choices.topics, choices.config)
    if not choices.has_poses and not lidar_poses and choices.frames and "poses" not in report.refusal:
        report.gaps.append("It has no poses: no tf or Odometry moves the base frame.")
    if choices.frames:
        _conclude(report, choices)
    return report


def _measure(
    report: Report, choices: Choices, bags: dict[str, list[Path]], lidar_poses: tuple[Odometry, Path] | None
) -> None:
    """The ground and the body, from the scans."""
    config = choices.config
    if not config.lidars:
        if lidar_poses:
            raise InputError("It has no lidar.")
        report.gaps.append(
            "With no lidar, the ground and the body are not measured: set sensors.base_height and `vehicle`. "
            "`check` and `label` need a lidar."
        )
        return
    only_lidars = {"cameras": (), "camera_infos": (), "base_height": _UNRAISED, "sync": "deadline"}
    standing = {} if choices.has_poses else {"odom_frame": config.base_frame, "odometry": "", "pose_file": ""}
    source = BagSource(bags, survey(choices.bag, config.model_copy(update=only_lidars | standing)).config)
    frames: Iterable[Frame] = source if choices.has_poses else islice(source, 3)
    if lidar_poses:
        if not (poses := lidar_poses[0](source)):
            raise InputError("Its scans have too few points.")
        frames = (replace(f, world_from_ego=poses[f.stamp_ns]) for f in source if f.stamp_ns in poses)
    samples = sample_frames(frames)
    ground, new_from_old = ground_of(samples), np.eye(4)
    if choices.invented_base:
        new_from_old = _invent_base(report, ground, samples)
        choices.move_base(new_from_old)
    elif ground:
        _place_base(report, choices, ground)
    if ground is None:
        report.gaps.append(
            "No ground was found under the lidar. Check its mounting, and set sensors.base_height."
        )
    if lidar_poses:
        old_from_new = np.linalg.inv(new_from_old)
        text = trajectory_text({stamp: new_from_old @ pose @ old_from_new for stamp, pose in poses.items()})
        write_whole(lidar_poses[1], text.encode())
        choices.set(pose_file=str(lidar_poses[1].resolve()), odometry="")
        length = sum(np.linalg.norm(b[:3, 3] - a[:3, 3]) for a, b in pairwise(poses.values()))
        report.notes.append(
            f"KISS-ICP's {len(poses)} poses, over {length:.1f} m, are in {lidar_poses[1]}. They serve "
            "this bag only. Live, the node needs tf or an Odometry topic."
        )
    if ground:
        raised = from_euler((0, 0, choices.config.base_height))
        cameras = [choices.mounting(choices.frames[topic]) for topic in choices.topics.cameras]
        positions = [(raised @ pose)[:3, 3] for pose in cameras if pose is not None]
        report_body(report, samples, raised @ new_from_old, np.reshape(positions, (-1, 3)))


def _place_base(report: Report, choices: Choices, ground: Ground) -> None:
    base = choices.config.base_frame
    report.notes.append(f"'{base}' is {ground.height:.2f} +- {ground.spread:.2f} m above the ground.")
    if choices.config.base_height == 0:
        choices.set(base_height=round(ground.height, 3))
    if ground.tilt > _TILTED:
        report.gaps.append(
            f"The ground slopes by {ground.tilt:.1f} deg in '{base}'. Check the lidar's mounting."
        )


def _invent_base(report: Report, ground: Ground | None, samples: list[Frame]) -> np.ndarray:
    """Return new_from_old, for a base frame on the ground that faces the way the vehicle goes."""
    level = np.eye(4)
    if ground:
        level = rigid((0, 0, ground.height), Rotation.align_vectors([(0, 0, 1)], [ground.normal])[0])
    moves = [relative(a.world_from_ego, b.world_from_ego) for a, b in pairwise(samples)]
    # The chord of an arc, seen from its start and from its end, averages to the heading.
    chords = [level[:2, :3] @ (move[:3, 3] + move[:3, :3].T @ move[:3, 3]) for move in moves]
    heading = np.sum([chord / max(np.linalg.norm(chord), 1e-9) for chord in chords] or [np.zeros(2)], axis=0)
    known = np.linalg.norm(heading) > max(2, 0.7 * len(chords))
    where = f"{ground.height:.2f} m under the lidar, level with the ground" if ground else "at the lidar"
    facing = "the way it drives" if known else "as the lidar does, which may not be forward"
    report.gaps.append(f"It has no base frame. sensors.mountings puts one {where}, facing {facing}.")
    return from_euler((0, 0, 0), yaw=-np.arctan2(heading[1], heading[0]) if known else 0.0) @ level


def _conclude(report: Report, choices: Choices) -> None:
    values = choices.config.model_dump(include={"odom_frame", "base_frame"})
    values |= choices.config.model_dump(exclude_defaults=True)
    report.settings |= {
        f"sensors.{name}": values[name] for name in SensorsConfig.model_fields if name in values
    }
    if (report.without_tf or choices.config.odometry) and not choices.config.mountings:
        poses = {frame: choices.mounting(frame) for frame in choices.frames.values()}
        report.without_tf["mountings"] = [mounting_line(f, p) for f, p in poses.items() if p is not None]
