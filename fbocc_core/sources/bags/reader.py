"""One recording, from one file or many, as a stream of messages."""

import heapq
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from fbocc_core.errors import InputError
from fbocc_core.sensors.headers import Message
from fbocc_core.sensors.topics import TF
from fbocc_core.sources.bags import db3, mcap, ros1
from fbocc_core.sources.bags.storage import ZSTD_MAGIC, Record, Storage, decompress, log, zstd
from fbocc_core.sources.messages import typestore

_SUFFIXES = (".mcap", ".db3", ".bag", ".bag.active", ".mcap.zstd", ".db3.zstd")
_FORMATS: dict[bytes, Callable[[Path], Storage]] = {
    mcap.MAGIC: mcap.McapStorage,
    ros1.MAGIC: ros1.Ros1Storage,
    db3.MAGIC: db3.Db3Storage,
}


def storage_files(folder: Path) -> list[Path]:
    """The bag files that lie directly in a folder."""
    files = sorted(path for path in folder.iterdir() if path.name.endswith(_SUFFIXES) and path.is_file())
    names = {path.name for path in files}
    # macOS leaves "._" files. `rosbag reindex` leaves a backup, and playing a compressed bag a plain copy.
    return [
        path
        for path in files
        if not path.name.startswith("._")
        and not (path.suffix == ".zstd" and path.stem in names)
        and not (".orig." in path.name and path.name.replace(".orig.", ".") in names)
    ]


class BagReader:
    """metadata.yaml is not needed: the files say the same, and a killed recorder writes none."""

    def __init__(self, files: list[Path]) -> None:
        self._storages = []
        for path in files:
            try:
                self._storages.append(_open(path))
            except InputError as error:
                if path is files[-1] and not self._storages:
                    raise
                log.warning("%s Going on with the bag's other files.", error)
        self._storages.sort(key=lambda storage: storage.start_ns)
        self.types: dict[str, str] = {}  # of the topics that hold messages
        self.counts: Counter[str] = Counter()
        for storage in self._storages:
            for number, channel in storage.channels.items():
                if storage.counts[number]:
                    self.types[channel.topic] = channel.msgtype
                    self.counts[channel.topic] += storage.counts[number]

    def topics_of(self, *msgtypes: str) -> list[str]:
        return sorted(topic for topic, msgtype in self.types.items() if msgtype in msgtypes)

    def records(self, topics: Collection[str], start_ns: int = 0) -> Iterator[Record]:
        """In the order of log time. A file is opened only when its time has come."""
        streams = [_after_marker(storage, topics, start_ns) for storage in self._storages]
        for _, record in heapq.merge(*streams, key=lambda pair: pair[0]):
            if record is not None:
                yield record

    def messages(self, topics: Collection[str], start_ns: int = 0) -> Iterator[tuple[Record, Message]]:
        """Messages that cannot be decoded are reported and left out."""
        reported = set()
        for record in self.records(topics, start_ns):
            topic = record.channel.topic
            try:
                message = deserialize(record)
            except Exception as error:  # rosbags raises whatever the damaged bytes lead to
                if topic not in reported:
                    log.warning("Leaving out messages on %s that cannot be decoded: %s", topic, error)
                reported.add(topic)
                continue
            yield record, message

    def first(self, topic: str) -> tuple[Record, Message]:
        if (first := next(self.messages([topic]), None)) is None:
            raise InputError(f"No message on {topic} can be decoded as {self.types[topic]}.")
        return first


def deserialize(record: Record) -> Message:
    data, (_, msgtype, encoding) = record.data, record.channel
    if encoding == "ros1":
        return _ros1_types().deserialize_ros1(data, msgtype)
    if encoding != "cdr":
        raise InputError(f"they are encoded as '{encoding}', not as ROS messages")
    return typestore().deserialize_cdr(decompress(data, "zstd") if data[:4] == ZSTD_MAGIC else data, msgtype)


def _after_marker(
    storage: Storage, topics: Collection[str], start_ns: int
) -> Iterator[tuple[int, Record | None]]:
    yield storage.start_ns, None
    yield from ((record.log_ns, record) for record in storage.records(topics, start_ns))


def _open(path: Path) -> Storage:
    with path.open("rb") as file:
        head = file.read(16)
    if head.startswith(ZSTD_MAGIC) and path.suffix == ".zstd":
        return _open(_unpacked(path))
    for magic, storage in _FORMATS.items():
        if head.startswith(magic):
            return storage(path)
    if not head:
        raise InputError(f"{path} is empty.")
    if re.match(rb"\x00[\x00\x01]\x00\x00", head):
        raise InputError(
            f"{path} is no bag: it looks like one serialised message. Record a bag of its topic."
        )
    raise InputError(f"{path} is no bag: it does not start like an MCAP, .db3 or ROS 1 file.")


@cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="fbocc-")


def _unpacked(path: Path) -> Path:
    """A file compressed as a whole has no random access. The copy lasts until the process ends."""
    plain = Path(tempfile.mkdtemp(dir=_scratch().name)) / path.stem
    with zstd.open(path) as source, plain.open("wb") as target:
        try:
            shutil.copyfileobj(source, target)
        except (EOFError, zstd.ZstdError):
            log.warning("%s is truncated or damaged. Reading what could be unpacked.", path)
    return plain


@cache
def _ros1_types() -> Typestore:
    types = get_typestore(Stores.ROS1_NOETIC)
    types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF))
    return types
