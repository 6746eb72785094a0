"""A JSON list of flat objects, read a piece at a time."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

Row = dict[str, Any]
_PIECE_BYTES = 1 << 15  # small, so that rows are freed before the garbage collector looks at them
_MAX_ROW_BYTES = 1 << 20


def rows(path: Path) -> Iterator[Row]:
    """The rows of a table. None holds a nested object, so a piece can end after any closing brace."""
    decoder, rest, closed = codecs.getincrementaldecoder("utf-8-sig")(), "", False
    with path.open("rb") as file:
        while not closed:
            piece = file.read(_PIECE_BYTES)
            rest, closed = rest + decoder.decode(piece), not piece
            end = rest.rfind("}") + 1
            try:
                whole = from_json("[" + rest[:end].lstrip("[, \t\r\n") + "]", cache_strings="keys")
            except ValueError:
                if closed or len(rest) > _MAX_ROW_BYTES:
                    raise ValueError(f"{path.name} is no valid JSON") from None
                continue  # that brace was inside a string
            rest = rest[end:]
            yield from whole
    if not rest.rstrip().endswith("]"):
        raise ValueError(f"{path.name} is cut short")
