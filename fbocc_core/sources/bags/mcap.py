"""MCAP files, of the ros2 or the ros1 profile."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from struct import iter_unpack, unpack_from
from typing import BinaryIO

from fbocc_core.sources.bags.storage import Block, ChunkedStorage, Entry, channel, decompress

MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _CHUNK_INDEX, _STATISTICS = 3, 4, 5, 6, 8, 11
_PREFIX = 9  # an opcode and a length


class McapStorage(ChunkedStorage):
    def __init__(self, path: Path) -> None:
        self._schemas: dict[int, str] = {}
        super().__init__(path, len(MAGIC))

    def _read_index(self, file: BinaryIO) -> None:
        footer = self._read(file, self._size - 28, 28)
        self._closed_properly = footer[20:] == MAGIC
        (start,) = unpack_from("<Q", footer)
        if not self._closed_properly or not start:
            return
        for opcode, body in _split(self._read(file, start, self._size - start)):
            self._note(opcode, body)
            if opcode == _CHUNK_INDEX:
                start_ns, end_ns, offset = unpack_from("<3Q", body)
                numbers = frozenset(number for number, _ in iter_unpack("<HQ", _sized(body, 32)))
                self._blocks.append(Block(start_ns, end_ns, offset, numbers or frozenset(self.channels)))
            elif opcode == _STATISTICS:
                self.counts.update(dict(iter_unpack("<HQ", _sized(body, 42))))
        if not self.counts or not self.channels or not self._schemas:
            self._blocks.clear()  # these parts of a summary are optional

    def _record_end(self, file: BinaryIO, offset: int) -> int:
        opcode, length = unpack_from("<BQ", self._read(file, offset, _PREFIX))
        if opcode == 0:
            raise ValueError("zeros where a record should be")
        return offset + _PREFIX + length

    def _read_block(self, file: BinaryIO, offset: int) -> list[Entry]:
        length = self._record_end(file, offset) - offset
        data = self._read(file, offset, length)
        if data[0] == _CHUNK:
            whole, body = len(data) == length, data[_PREFIX:]
            (checksum,) = unpack_from("<I", body, 24)
            method = _sized(body, 28)
            start = 40 + len(method)
            data = decompress(
                body[start : start + unpack_from("<Q", body, start - 8)[0]], str(method, "utf-8")
            )
            if whole and checksum and zlib.crc32(data) != checksum:
                raise ValueError("wrong checksum")
        entries = []
        for opcode, body in _split(data):
            self._note(opcode, body)
            if opcode == _MESSAGE:
                number, _, log_ns = unpack_from("<HIQ", body)
                entries.append((log_ns, number, body[22:]))
        return entries

    def _note(self, opcode: int, body: memoryview) -> None:
        if opcode == _SCHEMA:
            self._schemas[unpack_from("<H", body)[0]] = str(_sized(body, 2), "utf-8")
        elif opcode == _CHANNEL:
            number, schema = unpack_from("<HH", body)
            topic = _sized(body, 4)
            encoding = str(_sized(body, 8 + len(topic)), "utf-8")
            self.channels[number] = channel(str(topic, "utf-8"), self._schemas.get(schema, ""), encoding)


def _split(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The opcode and body of each whole record."""
    position = 0
    while position + _PREFIX <= len(data):
        opcode, length = unpack_from("<BQ", data, position)
        position += _PREFIX + length
        if position <= len(data):
            yield opcode, data[position - length : position]


def _sized(body: memoryview, position: int) -> memoryview:
    return body[position + 4 : position + 4 + unpack_from("<I", body, position)[0]]
