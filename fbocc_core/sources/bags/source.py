"""Bags as a source: their messages go through the same assembler as the node's."""

import logging
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path

from fbocc_core.config.sensors import SensorsConfig
from fbocc_core.errors import InputError
from fbocc_core.frame import Frame
from fbocc_core.sensors.assembler import FrameAssembler
from fbocc_core.sensors.headers import SECOND, Message
from fbocc_core.sensors.transforms import HISTORY_NS, TransformTree
from fbocc_core.sources.bags.poses import add_pose, children, is_static
from fbocc_core.sources.bags.reader import BagReader, deserialize, storage_files
from fbocc_core.sources.bags.storage import Record
from fbocc_core.sources.bags.survey import survey
from fbocc_core.sources.base import Source

log = logging.getLogger(__name__)


def find_bags(path: Path) -> dict[str, list[Path]]:
    """Each recording's files, by name: a file, the files in a folder, or the bags in folders below it."""
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        return {path.name.removesuffix(".active").removesuffix(".zstd").rsplit(".", 1)[0]: [path]}
    if files := storage_files(path):
        return {path.resolve().name: files}
    folders = [below for pattern in ("*", "*/*") for below in sorted(path.glob(pattern)) if below.is_dir()]
    found = {"_".join(folder.relative_to(path).parts): storage_files(folder) for folder in folders}
    return {name: files for name, files in found.items() if files and not name.startswith(".")}


@dataclass
class _Index:
    """What one pass through a bag learns, so that later ones can start in the middle."""

    names: list[str] = field(default_factory=list)
    log_times: list[int] = field(default_factory=list)  # when each frame was complete
    restart_times: list[int] = field(default_factory=list)  # when the stamps jumped back
    sticky: list[Record] = field(default_factory=list)  # changes of calibration, and a pose now and then
    pose_times: dict[str, int] = field(default_factory=dict)  # when each frame's pose last went there


class _Recording:
    def __init__(self, name: str, files: list[Path], config: SensorsConfig) -> None:
        self.name, self.bag = name, BagReader(files)
        self.where = files[0] if len(files) == 1 else files[0].parent
        try:
            self.survey = survey(self.bag, config)
        except InputError as error:
            raise InputError(
                f"Cannot use the bag {self.where}. {error} `fbocc inspect` tells more."
            ) from None
        self._index: _Index | None = None

    @property
    def index(self) -> _Index:
        if self._index is None:
            index = _Index()
            for log_ns, frame in self._stream(0, 0, index):
                index.names.append(frame.name)
                index.log_times.append(log_ns)
            self._index = index
        return self._index

    def frames(self, start: int) -> Iterator[Frame]:
        if start == 0:
            return (frame for _, frame in self._stream(0, 0, None))
        if start >= len(self.index.names):
            return iter(())
        # Early enough to meet the frame before, and every message and pose that the two waited for.
        lead_in_ns = round((3 * self.survey.config.timeout + 0.5) * SECOND)
        start_ns = max(self.index.log_times[start - 1] - lead_in_ns, 1)
        frames = (
            frame
            for _, frame in self._stream(start_ns, bisect_left(self.index.restart_times, start_ns), None)
        )
        return dropwhile(lambda frame: frame.name != self.index.names[start], frames)

    def _stream(self, start_ns: int, restarts: int, index: _Index | None) -> Iterator[tuple[int, Frame]]:
        config, topics, pose_topics = self.survey.config, self.survey.topics, self.survey.pose_topics
        tree = TransformTree(config.timeout)
        if self.survey.trajectory:
            tree.add_trajectory(config.odom_frame, config.base_frame, *self.survey.trajectory)
        assembler = FrameAssembler(config, topics, tree, self.name, offline=True)
        assembler.restarts, tree.before_jump = restarts, assembler.finish_lap

        def feed(log_ns: int, topic: str, message: Message) -> None:
            if topic in pose_topics:
                add_pose(tree, config, topic, message)
            else:
                assembler.add(topic, message, log_ns)

        passed = [record for record in self.index.sticky if record.log_ns < start_ns] if start_ns else []
        for record in (*self.survey.early, *passed):
            feed(0, record.channel.topic, deserialize(record))
        count, log_ns = 0, start_ns
        wanted = {*topics.lidars, *topics.cameras, *topics.cameras.values(), *pose_topics}
        for record, message in self.bag.messages(wanted, start_ns):
            log_ns, topic = record.log_ns, record.channel.topic
            changes = assembler.calibration_changes
            feed(log_ns, topic, message)
            if index is not None:
                moved = children(message) if topic in pose_topics else set()
                stale = any(
                    index.pose_times.get(child, -HISTORY_NS) + HISTORY_NS <= log_ns for child in moved
                )
                if stale or is_static(topic) or assembler.calibration_changes != changes:
                    index.sticky.append(record.kept())
                    index.pose_times |= dict.fromkeys(moved, log_ns)
                index.restart_times += [log_ns] * (assembler.restarts - len(index.restart_times))
            for frame in assembler.poll(log_ns):
                count += 1
                yield log_ns, frame
        for frame in assembler.flush():
            count += 1
            yield log_ns, frame
        if start_ns == 0:
            self._report(assembler, count, log_ns)

    def _report(self, assembler: FrameAssembler, count: int, end_ns: int) -> None:
        if count == 0:
            raise InputError(f"The bag {self.where} gives no frames. {assembler.waiting_for(end_ns)}.")
        if assembler.lost_poses:
            log.warning(
                "%s: the pose source was dead for %d of %d frames. "
                "They have the last known pose, and no history.",
                *(self.where, assembler.lost_poses, count),
            )
        for status in assembler.statistics(end_ns):
            if status.dropped or status.missed > (0 if status.problem else 0.05 * count):
                log.warning(
                    "%s was missing from %d of %d frames, and %d of its %d messages were dropped.",
                    *(status.topic, status.missed, count, status.dropped, status.received),
                )


class BagSource(Source):
    def __init__(self, bags: Mapping[str, list[Path]], config: SensorsConfig) -> None:
        names = [re.sub(r"[^\w.+ -]|^\.", "_", name) or "bag" for name in bags]
        names = [name if names.count(name) == 1 else f"{name}_{number}" for number, name in enumerate(names)]
        self._recordings = {
            n: _Recording(n, files, config) for n, files in zip(names, bags.values(), strict=True)
        }

    @property
    def sequences(self) -> list[str]:
        return list(self._recordings)

    def frame_names(self, sequence: str) -> list[str]:
        """The frames' stamps. The first call reads through the bag."""
        return self._recordings[sequence].index.names

    def frames(self, sequence: str, start: int = 0) -> Iterator[Frame]:
        return self._recordings[sequence].frames(start)

    def frame_count(self) -> int:
        surveyed = ((recording.bag, recording.survey.topics) for recording in self._recordings.values())
        return sum(bag.counts[(*topics.lidars, *topics.cameras)[0]] for bag, topics in surveyed)
