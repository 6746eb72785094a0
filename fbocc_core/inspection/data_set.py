"""Inspecting nuScenes, KITTI or the simulator's output, whose sensors and frames are fixed."""

from collections import defaultdict
from itertools import islice

import numpy as np

from fbocc_core.frame import Camera, Lidar
from fbocc_core.inspection.report import Report, Row, describe_sensor, rate_of
from fbocc_core.inspection.samples import ground_of, report_body, sample_frames
from fbocc_core.inspection.tf_tree import describe_pose
from fbocc_core.sensors.headers import SECOND
from fbocc_core.sources.base import Source
from fbocc_core.sources.messages import BASE_FRAME, ODOM_FRAME, mountings

_FRAMES = 50


def inspect_data_set(source: Source) -> Report:
    first = source.sequences[0]
    frames = list(islice(source.frames(first), _FRAMES))
    report = Report(f"The first {len(frames)} frames of '{first}'")
    report.notes.append(f"Sequences: {len(source.sequences)}. Frames in all: {source.frame_count()}.")
    readings: dict[str, list[tuple[Camera | Lidar, int]]] = defaultdict(list)
    poses: dict[str, np.ndarray] = {}
    for frame in frames:
        poses |= mountings(frame)
        sensors: list[Camera | Lidar] = [*frame.lidars, *frame.cameras]
        for sensor in sensors:
            readings[sensor.name].append((sensor, sensor.stamp_ns - frame.stamp_ns))
    for name, taken in readings.items():
        sensor, rate = taken[0][0], rate_of([reading.stamp_ns for reading, _ in taken])
        offset = float(np.median([apart for _, apart in taken])) / SECOND
        role = type(sensor).__name__.lower()
        report.rows.append(Row(name, role, len(taken), rate, offset, describe_sensor(sensor)))
        if len(taken) < len(frames):
            report.gaps.append(f"{name} is missing from {len(frames) - len(taken)} of these frames.")
    placed = [f"    {name}  {describe_pose(pose)}" for name, pose in poses.items()]
    report.tree = [ODOM_FRAME, f"  {BASE_FRAME}  moving", *placed]
    if not any(frame.lidars for frame in frames):
        report.gaps.append("It has no lidar, so nothing is measured, and `check` and `label` cannot use it.")
        return report
    samples = sample_frames(source.frames(first))
    if ground := ground_of(samples):
        report.notes.append(
            f"The ego frame is {ground.height:.2f} m above the ground. The data set fixes that."
        )
    cameras = [poses[row.name][:3, 3] for row in report.rows if row.role == "camera"]
    report_body(report, samples, np.eye(4), np.reshape(cameras, (-1, 3)))
    return report
