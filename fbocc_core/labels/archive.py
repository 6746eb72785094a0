"""Files that are whole or absent, and npz files with ISA-L: zipfile only knows zlib, which is far slower."""

import io
import os
import struct
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib

from fbocc_core.errors import InputError

MAX_ARRAY_BYTES = 256_000_000
DAMAGE: Any = (zipfile.BadZipFile, isal_zlib.error, struct.error, NotImplementedError)
_ZIP_VERSION, _UTF8_NAMES, _DEFLATE, _FIRST_DAY_OF_1980 = 20, 0x800, 8, 0x21


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which becomes `path` if all goes well and is removed if not."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file, so it cannot be replaced. Choose another path.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(data)


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    """What np.savez_compressed writes."""
    members, directory, offset = [], b"", 0
    for key, value in arrays.items():
        name, plain = f"{key}.npy".encode(), _npy_bytes(np.asarray(value, order="C"))
        packed = isal_zlib.compress(plain, 1, wbits=-15)
        entry = struct.pack("<5H", _ZIP_VERSION, _UTF8_NAMES, _DEFLATE, 0, _FIRST_DAY_OF_1980)
        entry += struct.pack("<3I2H", isal_zlib.crc32(plain), len(packed), len(plain), len(name), 0)
        directory += struct.pack("<4sH26s10xI", b"PK\1\2", _ZIP_VERSION, entry, offset) + name
        members += [local := b"PK\3\4" + entry + name, packed]
        offset += len(local) + len(packed)
    end = struct.pack("<4s4x2H2I2x", b"PK\5\6", len(arrays), len(arrays), len(directory), offset)
    return b"".join((*members, directory, end))


def _npy_bytes(array: np.ndarray) -> bytes:
    """What np.save writes, with fewer copies."""
    if array.dtype.hasobject:
        raise ValueError("An array of objects would need pickle.")
    head = io.BytesIO()
    np.lib.format.write_array_header_1_0(head, np.lib.format.header_data_from_array_1_0(array))
    return head.getvalue() + array.reshape(-1).view(np.uint8).data


class NpzReader(Mapping[str, np.ndarray]):
    """Unpacks an array when it is asked for. A broken file raises one of DAMAGE."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        with zipfile.ZipFile(stream) as archive:
            self._members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

    def __getitem__(self, key: str) -> np.ndarray:
        member = self._members[key]
        if max(member.file_size, member.compress_size) > MAX_ARRAY_BYTES:
            raise ValueError(f"'{key}' is over the limit of {MAX_ARRAY_BYTES:,} bytes")
        self._stream.seek(member.header_offset)
        name_and_extra = struct.unpack("<26x2H", self._stream.read(30))
        self._stream.seek(sum(name_and_extra), os.SEEK_CUR)
        data = self._stream.read(member.compress_size)
        if member.compress_type == _DEFLATE:
            data = isal_zlib.decompressobj(-15).decompress(data, member.file_size + 1)
        if isal_zlib.crc32(data) != member.CRC:
            raise zipfile.BadZipFile(f"the checksum of '{key}' is wrong")
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)
