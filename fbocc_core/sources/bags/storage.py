"""What the files of a bag have in common."""

import bz2
import heapq
import logging
import struct
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame

from fbocc_core.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

log = logging.getLogger(__name__)

MAX_BLOCK_BYTES = 1 << 31
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_DECOMPRESSORS = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}
DAMAGE = (struct.error, ValueError, KeyError, OSError, RuntimeError, OverflowError, zstd.ZstdError)


class Channel(NamedTuple):
    topic: str
    msgtype: str  # as ROS 2 spells it
    encoding: str  # cdr or ros1, if it can be read


class Record(NamedTuple):
    log_ns: int
    channel: Channel
    data: bytes | memoryview

    def kept(self) -> "Record":
        """A copy that can be pickled, and does not hold on to its whole chunk."""
        return self._replace(data=bytes(self.data))


class Block(NamedTuple):
    """A chunk, or a message outside any."""

    start_ns: int
    end_ns: int
    offset: int
    channel_ids: frozenset[int]


Entry = tuple[int, int, memoryview]  # log time, channel id, payload


def channel(topic: str, msgtype: str, encoding: str) -> Channel:
    package, _, name = (
        msgtype.replace("/msg/", "/").replace("tf/tfMessage", "tf2_msgs/TFMessage").partition("/")
    )
    return Channel("/" + topic.lstrip("/"), f"{package}/msg/{name}", encoding)


def decompress(data: bytes | memoryview, method: str) -> memoryview:
    """As much as there is, even if the end is missing."""
    if method in ("", "none"):
        return memoryview(data)
    return memoryview(_DECOMPRESSORS[method]().decompress(data, MAX_BLOCK_BYTES))


class Storage(ABC):
    """One file. It keeps no handle open, so it can be pickled and read by several streams at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.channels: dict[int, Channel] = {}
        self.counts: Counter[int] = Counter()
        self.start_ns = 0

    @abstractmethod
    def records(self, topics: Collection[str], start_ns: int) -> Iterator[Record]:
        """In the order of log time."""

    def _ids(self, topics: Collection[str]) -> set[int]:
        return {number for number, known in self.channels.items() if known.topic in topics}

    def _warn_cut_short(self) -> None:
        log.warning(
            "%s is truncated or damaged. Reading the %d whole messages that it holds.",
            self.path,
            self.counts.total(),
        )


class ChunkedStorage(Storage):
    """Read by its index where that is whole, and else by walking through it once."""

    def __init__(self, path: Path, first_offset: int) -> None:
        super().__init__(path)
        self._size = path.stat().st_size
        self._blocks: list[Block] = []
        self._closed_properly = False
        with path.open("rb") as file:
            try:
                self._read_index(file)
            except DAMAGE:
                self._closed_properly = False
                self._blocks.clear()
            if not self._blocks:
                self._walk(file, first_offset)
        self._blocks.sort(key=lambda block: (block.start_ns, block.offset))
        self.start_ns = self._blocks[0].start_ns if self._blocks else 0

    def records(self, topics: Collection[str], start_ns: int) -> Iterator[Record]:
        wanted = self._ids(topics)
        heap: list[tuple[int, int, int, int, memoryview]] = []  # chunks may overlap in time
        with self.path.open("rb") as file:
            for block in self._blocks:
                if block.end_ns < start_ns or wanted.isdisjoint(block.channel_ids):
                    continue
                while heap and heap[0][0] < block.start_ns:
                    yield self._pop(heap)
                for order, (log_ns, number, data) in enumerate(self._entries(file, block.offset)):
                    if number in wanted and log_ns >= start_ns:
                        heapq.heappush(heap, (log_ns, block.offset, order, number, data))
        while heap:
            yield self._pop(heap)

    @abstractmethod
    def _read_index(self, file: BinaryIO) -> None:
        """Fill in the channels, counts and blocks."""

    @abstractmethod
    def _record_end(self, file: BinaryIO, offset: int) -> int:
        """Where the top-level record at this offset ends."""

    @abstractmethod
    def _read_block(self, file: BinaryIO, offset: int) -> list[Entry]:
        """The whole messages in the top-level record at this offset. Channels met on the way are noted."""

    def _read(self, file: BinaryIO, offset: int, length: int) -> memoryview:
        if length > MAX_BLOCK_BYTES:
            raise InputError(f"a record of {length:,} bytes is over the limit of {MAX_BLOCK_BYTES:,}")
        file.seek(offset)
        return memoryview(file.read(max(0, min(length, self._size - offset))))

    def _pop(self, heap: list[tuple[int, int, int, int, memoryview]]) -> Record:
        log_ns, _, _, number, data = heapq.heappop(heap)
        return Record(log_ns, self.channels[number], data)

    def _entries(self, file: BinaryIO, offset: int) -> list[Entry]:
        try:
            return self._read_block(file, offset)
        except DAMAGE as error:
            log.warning(
                "%s is damaged at byte %d (%s). The messages there are lost.", self.path, offset, error
            )
            return []

    def _walk(self, file: BinaryIO, offset: int) -> None:
        self.counts.clear()
        while offset < self._size:
            try:
                end = self._record_end(file, offset)
            except DAMAGE:
                break
            if entries := self._entries(file, offset):
                times, numbers = [entry[0] for entry in entries], [entry[1] for entry in entries]
                self._blocks.append(Block(min(times), max(times), offset, frozenset(numbers)))
                self.counts.update(numbers)
            offset = end
        if not self._closed_properly:
            self._warn_cut_short()
