"""ROS 1 bags, format 2.0."""

from collections.abc import Iterator
from pathlib import Path
from struct import iter_unpack, unpack, unpack_from
from typing import BinaryIO

from fbocc_core.sensors.headers import SECOND
from fbocc_core.sources.bags.storage import Block, ChunkedStorage, Entry, channel, decompress

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"


class Ros1Storage(ChunkedStorage):
    def __init__(self, path: Path) -> None:
        super().__init__(path, len(MAGIC))

    def _read_index(self, file: BinaryIO) -> None:
        bag = self._header(file, len(MAGIC))[0]
        start = _number(bag["index_pos"])
        if not 0 < start <= self._size:
            return
        for header, body in _split(self._read(file, start, self._size - start)):
            self._note(header, body)
            if header["op"] == _CHUNK_INFO:
                counts = dict(iter_unpack("<II", body))
                times = _time(header["start_time"]), _time(header["end_time"])
                self._blocks.append(Block(*times, _number(header["chunk_pos"]), frozenset(counts)))
                self.counts.update(counts)
        if len(self._blocks) != _number(bag["chunk_count"]):
            raise ValueError("the index is cut short")
        self._closed_properly = True

    def _record_end(self, file: BinaryIO, offset: int) -> int:
        _, start, length = self._header(file, offset)
        return start + length

    def _read_block(self, file: BinaryIO, offset: int) -> list[Entry]:
        header, start, length = self._header(file, offset)
        if header["op"] == _CHUNK:
            method = header["compression"].decode()
            # A recorder that was killed leaves its last chunk's length at 0. If it is not compressed,
            # its records simply follow.
            length = length or (0 if method == "none" else self._size - start)
            data = decompress(self._read(file, start, length), method)
        else:
            data = self._read(file, offset, start + length - offset)
        entries = []
        for header, body in _split(data):
            self._note(header, body)
            if header["op"] == _MESSAGE:
                entries.append((_time(header["time"]), _number(header["conn"]), body))
        return entries

    def _header(self, file: BinaryIO, offset: int) -> tuple[dict[str, bytes], int, int]:
        """A record's fields, and where its body starts, and how long that is."""
        (size,) = unpack("<I", self._read(file, offset, 4))
        data = self._read(file, offset + 4, size + 4)
        (length,) = unpack_from("<I", data, size)
        if "op" not in (header := _fields(data[:size])):
            raise ValueError("a record has no opcode")
        return header, offset + size + 8, length

    def _note(self, header: dict[str, bytes], body: memoryview) -> None:
        if header["op"] == _CONNECTION:
            msgtype = _fields(body)["type"].decode()
            self.channels[_number(header["conn"])] = channel(header["topic"].decode(), msgtype, "ros1")


def _sized(data: memoryview) -> Iterator[memoryview]:
    """The whole ones among length-prefixed pieces."""
    position = 0
    while position + 4 <= len(data):
        (length,) = unpack_from("<I", data, position)
        position += 4 + length
        if position <= len(data):
            yield data[position - length : position]


def _split(data: memoryview) -> Iterator[tuple[dict[str, bytes], memoryview]]:
    pieces = _sized(data)
    return ((_fields(header), body) for header, body in zip(pieces, pieces, strict=False))


def _fields(data: memoryview) -> dict[str, bytes]:
    pairs = (bytes(piece).partition(b"=") for piece in _sized(data))
    return {name.decode(): value for name, _, value in pairs}


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _time(data: bytes) -> int:
    return _number(data[:4]) * SECOND + _number(data[4:])
