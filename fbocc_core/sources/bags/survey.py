"""What a bag holds: its sensors, its pose source and its frames. Gaps are named before a run starts."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from fbocc_core.config.sensors import SensorsConfig, numbers_by_name
from fbocc_core.errors import InputError
from fbocc_core.sensors import topics as kinds
from fbocc_core.sensors.calibration import Calibration
from fbocc_core.sensors.headers import SECOND, frame_of, stamp_of
from fbocc_core.sensors.images import is_depth
from fbocc_core.sensors.rig import Rig
from fbocc_core.sensors.topics import Topics
from fbocc_core.sensors.transforms import PoseUnavailable
from fbocc_core.sources.bags.poses import WORLD_NAMES, find_poses, is_static
from fbocc_core.sources.bags.reader import BagReader
from fbocc_core.sources.bags.storage import Record, log
from fbocc_core.sources.bags.trajectory import Trajectory, read_trajectory

_PICTURES = (kinds.IMAGE, kinds.COMPRESSED_IMAGE)
_CLOCK_NS = 60 * SECOND  # clocks further apart than this are different clocks
_LATE_POSES_NS = 10 * SECOND  # how long after its bag a pose file may start
_PACKETS = "holds undecoded lidar packets. Play them through the lidar's driver, and record its PointCloud2"
_ADVICE = {
    "CustomMsg": "is in Livox's own format. Record the driver's PointCloud2 (xfer_format 0)",
    "LaserScan": "is a 2D scan, which shows no ground. A 3D lidar or cameras are needed",
    "PointCloud": "is the old PointCloud type. Convert it to PointCloud2",
}


@dataclass(frozen=True)
class Survey:
    config: SensorsConfig  # with the frames and the odometry topic that were found
    topics: Topics
    pose_topics: tuple[str, ...]
    early: tuple[Record, ...]  # the first calibrations and transforms, however late they were recorded
    trajectory: Trajectory | None  # from sensors.pose_file


def survey(bag: BagReader, config: SensorsConfig) -> Survey:
    config = with_absolute_topics(config)
    topics = choose_sensors(bag, config)
    if not (config.lidars or config.cameras):
        _refuse_twins(bag, topics)
    firsts = {
        topic: bag.first(topic) for topic in (*topics.lidars, *topics.cameras, *topics.cameras.values())
    }
    frames = {topic: frame_of(firsts[topic][1]) for topic in topics.lidars}
    for camera, info in topics.cameras.items():
        try:
            calibration = Calibration.from_message(firsts[info][1], kinds.is_rectified(config, camera))
        except InputError as error:
            raise InputError(f"{info}: {error} Or list the other sensors in the config.") from None
        frames[camera] = frame_of(firsts[camera][1]) or calibration.frame
    config, tree, pose_topics, first_poses, pose_clock = find_poses(bag, config, set(frames.values()))
    leader = next(iter(frames))
    (log_ns, _, _), message = firsts[leader]
    offset = numbers_by_name(config.clock_offsets).get(leader.lstrip("/"), [0.0])[0]
    if (
        pose_clock is not None
        and abs(apart := pose_clock - (stamp_of(message) - log_ns) - offset * SECOND) > _CLOCK_NS
    ):
        raise InputError(
            f"{leader} is stamped by another clock than the poses. Synchronise the clocks, "
            f"or set sensors.clock_offsets to about ['{leader} {apart / SECOND + offset:.3f}']."
        )
    trajectory = None
    if config.pose_file:
        trajectory = _read_pose_file(config.pose_file, stamp_of(message) + round(offset * SECOND))
    for topic, frame in frames.items():
        try:
            Rig(config, tree).ego_from(frame, stamp_of(message), guessing=True)
        except PoseUnavailable as error:
            raise InputError(
                f"{topic}: {error}. To leave a sensor out, list the others in the config."
            ) from None
    statics = [record.kept() for record, _ in islice(bag.messages(list(filter(is_static, pose_topics))), 256)]
    infos = [firsts[info][0].kept() for info in topics.cameras.values()]
    # Last first, so that the first word on each frame is the one that stands at the start.
    return Survey(config, topics, pose_topics, (*infos, *reversed([*statics, *first_poses])), trajectory)


def _read_pose_file(name: str, first_ns: int) -> Trajectory:
    trajectory = read_trajectory(Path(name))
    start_ns, end_ns = trajectory.stamps[0], trajectory.stamps[-1]
    if not start_ns - _LATE_POSES_NS <= first_ns <= end_ns:
        raise InputError(
            f"sensors.pose_file: {name} runs from {start_ns / SECOND:.1f} to {end_ns / SECOND:.1f} s, and "
            f"the bag starts at {first_ns / SECOND:.1f} s. Each bag needs its own."
        )
    return trajectory


def with_absolute_topics(config: SensorsConfig) -> SensorsConfig:
    lists = {name: getattr(config, name) for name in ("lidars", "cameras", "camera_infos")}
    named: dict[str, object] = {
        name: tuple("/" + t.lstrip("/") for t in value) for name, value in lists.items()
    }
    return config.model_copy(
        update=named | {"odometry": config.odometry and "/" + config.odometry.lstrip("/")}
    )


def _require(bag: BagReader, setting: str, topics: Collection[str], *msgtypes: str) -> None:
    there = bag.topics_of(*msgtypes)
    if missing := [topic for topic in topics if topic not in there]:
        name = msgtypes[0].rpartition("/")[2]
        raise InputError(
            f"sensors.{setting}: it has no {name} on {missing[0]}, only on: {', '.join(there) or 'nothing'}."
        )


def choose_sensors(bag: BagReader, config: SensorsConfig) -> Topics:
    if config.lidars or config.cameras:
        topics = kinds.choose_topics(config, bag.types)
        _require(bag, "lidars", topics.lidars, kinds.CLOUD)
        _require(bag, "cameras", topics.cameras, *_PICTURES)
        _require(bag, "camera_infos", topics.cameras.values(), kinds.CAMERA_INFO)
        return topics
    pictures = [topic for topic in kinds.picture_topics(bag.types) if not is_depth(bag.first(topic)[1])]
    infos = bag.topics_of(kinds.CAMERA_INFO)
    # Of one camera's twins, one that was recorded only now and then will not do.
    info_of = {topic: kinds.info_topic(topic, infos) for topic in pictures}
    most = {info_of[topic]: bag.counts[topic] for topic in sorted(pictures, key=bag.counts.__getitem__)}
    steady = [topic for topic in pictures if bag.counts[topic] >= 0.8 * most[info_of[topic]]]
    worlds = {config.odom_frame, *WORLD_NAMES} - {config.base_frame}
    clouds = [topic for topic in bag.topics_of(kinds.CLOUD) if frame_of(bag.first(topic)[1]) not in worlds]
    topics = kinds.choose_topics(config, {topic: bag.types[topic] for topic in (*clouds, *steady, *infos)})
    uncalibrated = [topic for topic in pictures if info_of[topic] is None]
    if not topics.lidars and not topics.cameras:
        raise InputError(_why_no_sensor(bag, uncalibrated))
    if uncalibrated:
        log.warning("Leaving out images with no CameraInfo beside them: %s.", ", ".join(uncalibrated))
    return topics


def _refuse_twins(bag: BagReader, topics: Topics) -> None:
    by_frame: dict[str, str] = {}
    for topic in topics.lidars:
        twin = by_frame.setdefault(frame_of(bag.first(topic)[1]), topic)
        if twin != topic:
            raise InputError(
                f"{twin} and {topic} share a frame, so they may be one lidar. Choose with sensors.lidars."
            )


def _why_no_sensor(bag: BagReader, uncalibrated: list[str]) -> str:
    if not bag.types:
        return "It holds no messages."
    reasons = ["It has no lidar's PointCloud2, and no camera with a CameraInfo."]
    if uncalibrated:
        reasons.append(
            f"{', '.join(uncalibrated)}: no CameraInfo was recorded beside the images. Record it too."
        )
    if depth := [topic for topic in bag.topics_of(*_PICTURES) if topic not in uncalibrated]:
        reasons.append(f"{', '.join(depth)}: depth, not pictures.")
    if clouds := bag.topics_of(kinds.CLOUD):
        reasons.append(
            f"{', '.join(clouds)}: taken for a map, radar or depth. To use one, list it in sensors.lidars."
        )
    for topic, msgtype in sorted(bag.types.items()):
        name = msgtype.rpartition("/")[2]
        if advice := _ADVICE.get(name) or (_PACKETS if "Packet" in name or "Scan" in name else ""):
            reasons.append(f"{topic} ({msgtype}) {advice}.")
    listed = [f"{topic} ({msgtype})" for topic, msgtype in sorted(bag.types.items())[:12]]
    return " ".join(reasons) if len(reasons) > 1 else f"{reasons[0]} Its topics are {', '.join(listed)}."
