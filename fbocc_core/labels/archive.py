"""Writing files that are whole or absent, and npz files quickly."""

import io
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

_ZIP_VERSION, _UTF8_NAMES, _DEFLATE, _FIRST_DAY_OF_1980 = 20, 0x800, 8, 0x21


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which becomes `path` if all goes well and is removed if not."""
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
    """What np.savez_compressed writes. zipfile takes no other compressor than zlib, which is far slower."""
    members, directory = bytearray(), bytearray()
    for key, value in arrays.items():
        buffer = io.BytesIO()
        np.lib.format.write_array(buffer, np.asarray(value), allow_pickle=False)
        name, plain = f"{key}.npy".encode(), buffer.getbuffer()
        packed = isal_zlib.compress(plain, 1, wbits=-15)
        entry = struct.pack("<5H", _ZIP_VERSION, _UTF8_NAMES, _DEFLATE, 0, _FIRST_DAY_OF_1980)
        entry += struct.pack("<3I2H", isal_zlib.crc32(plain), len(packed), len(plain), len(name), 0)
        directory += struct.pack("<4sH26s10xI", b"PK\1\2", _ZIP_VERSION, entry, len(members)) + name
        members += b"PK\3\4" + entry + name + packed
    end = struct.pack("<4s4x2H2I2x", b"PK\5\6", len(arrays), len(arrays), len(directory), len(members))
    return b"".join((members, directory, end))
