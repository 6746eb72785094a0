"""Each topic of a bag: its rate, its stamps and its part in a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from fbocc_core.config.sensors import SensorsConfig
from fbocc_core.errors import InputError
from fbocc_core.inspection.report import Report, Row, describe_lens, describe_points, offsets_from, rate_of
from fbocc_core.sensors import topics as kinds
from fbocc_core.sensors.calibration import Calibration, fit_lens
from fbocc_core.sensors.clouds import decode_cloud
from fbocc_core.sensors.headers import SECOND, Message, frame_of, stamp_of
from fbocc_core.sensors.images import is_depth, read_image
from fbocc_core.sensors.topics import Topics
from fbocc_core.sources.bags.reader import BagReader

PICTURES = (kinds.IMAGE, kinds.COMPRESSED_IMAGE)
_STAMPED = (kinds.CLOUD, *PICTURES, kinds.CAMERA_INFO, kinds.ODOMETRY)
_SPAN_NS = 10 * SECOND  # of the bag's start, for rates and offsets
_MOST = 500  # messages of a topic


@dataclass
class Topic:
    kind: str
    first: Message | None = None  # for the types that a run may use, where it can be decoded
    stamps: list[int] = field(default_factory=list)  # from the headers, or else the log times
    lags: list[int] = field(default_factory=list)  # the log times less the headers' stamps

    @property
    def frame(self) -> str:
        return frame_of(self.first) if self.first else ""

    @property
    def child(self) -> str:
        """The frame that an Odometry tracks."""
        return self.first.child_frame_id.lstrip("/") if self.first else ""

    @property
    def lag(self) -> float:
        return float(np.median(self.lags)) / SECOND if self.lags else 0.0


def list_topics(bag: BagReader) -> dict[str, Topic]:
    listing = {name: Topic(kind) for name, kind in sorted(bag.types.items())}
    stamped, end_ns = bag.topics_of(*_STAMPED), None

    def note(name: str, log_ns: int, message: Message) -> None:
        topic = listing[name]
        topic.first = topic.first or message
        if len(topic.stamps) < _MOST:
            topic.stamps.append(stamp_of(message))
            topic.lags.append(log_ns - stamp_of(message))

    for record in bag.records(listing.keys() - set(stamped)):
        if record.log_ns > (end_ns := end_ns or record.log_ns + _SPAN_NS):
            break
        listing[record.channel.topic].stamps.append(record.log_ns)
    end_ns = None
    for record, message in bag.messages(stamped):
        if record.log_ns > (end_ns := end_ns or record.log_ns + _SPAN_NS):
            break
        note(record.channel.topic, record.log_ns, message)
    for name in (name for name in stamped if not listing[name].stamps):  # it started late
        for record, message in islice(bag.messages([name]), 20):
            note(name, record.log_ns, message)
    return listing


def fault_of(listing: Mapping[str, Topic], name: str, info: str | None, config: SensorsConfig) -> str:
    """Why a sensor's messages would all be dropped. Empty if they are fine."""
    topic = listing[name]
    try:
        if topic.first is None:
            raise InputError("Its messages cannot be decoded.")
        if len(topic.stamps) > 2 and len(set(topic.stamps)) == 1:
            raise InputError("Its header stamps never change. Make the driver stamp its messages.")
        if info is None:
            decode_cloud(topic.first)
        else:
            _lens_of(listing, name, info, config)
    except InputError as error:
        return str(error)
    return ""


def report_topics(
    report: Report, bag: BagReader, listing: Mapping[str, Topic], used: Topics, config: SensorsConfig
) -> None:
    sensors = [*used.lidars, *used.cameras]
    for name in sorted(listing, key=lambda name: sensors.index(name) if name in sensors else len(sensors)):
        topic, offset = listing[name], None
        if name in sensors:
            offsets = offsets_from(listing[sensors[0]].stamps, topic.stamps)
            offset = float(np.median(offsets))
            _report_timing(report, name, offsets, config)
        role, detail = _describe(listing, name, used, config)
        report.rows.append(Row(name, role, bag.counts[name], rate_of(topic.stamps), offset, detail))
    for name, info in used.cameras.items():
        if baseline := np.linalg.norm(Calibration.from_message(listing[info].first, False).baseline):
            report.notes.append(
                f"{name} is the second camera of a stereo pair, {baseline:.3f} m from the first."
            )


def _report_timing(report: Report, name: str, offsets: np.ndarray, config: SensorsConfig) -> None:
    shifted = any(line.split()[0].lstrip("/") == name[1:] for line in config.clock_offsets)
    if not shifted and (share := np.mean(np.abs(offsets) > config.slop)) > 0.1:
        report.gaps.append(
            f"{name} has no message within sensors.slop of {share:.0%} of the leading sensor's, so those "
            "frames go without it. Raise sensors.slop, or the sensor's rate."
        )


def _describe(
    listing: Mapping[str, Topic], name: str, used: Topics, config: SensorsConfig
) -> tuple[str, str]:
    topic = listing[name]
    if topic.first is None:
        return ("tf", "") if topic.kind == kinds.TF else ("-", topic.kind)
    where = f"in '{topic.frame}'"
    if name in used.lidars:
        cloud = decode_cloud(topic.first)
        return "lidar", f"{describe_points(len(cloud.points), cloud.times is not None)}, {where}"
    if name in used.cameras:
        return "camera", f"{_lens_of(listing, name, used.cameras[name], config)}, {where}"
    if topic.kind == kinds.ODOMETRY:
        return "poses" if name == config.odometry else "-", f"Odometry of '{topic.child}' {where}"
    if topic.kind == kinds.CAMERA_INFO:
        return "lens" if name in used.cameras.values() else "-", "CameraInfo"
    if topic.kind == kinds.CLOUD:
        return "-", f"a cloud {where} that is not taken for a lidar's own"
    if is_depth(topic.first) or not kinds.picture_topics({name: topic.kind}):
        return "-", "depth or a derived image, not a camera"
    if kinds.info_topic(name, used.cameras.values()):
        return "-", "another form of a camera's image"
    return "-", "an image that is left out"


def _lens_of(listing: Mapping[str, Topic], name: str, info: str, config: SensorsConfig) -> str:
    if listing[info].first is None:
        raise InputError(f"{info} cannot be decoded.")
    image, rectified = read_image(listing[name].first), kinds.is_rectified(config, name)
    lens = fit_lens(Calibration.from_message(listing[info].first, rectified).lens, image.width, image.height)
    return describe_lens(lens) + ", rectified" * rectified
