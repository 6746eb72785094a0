"""rosbag2's SQLite files."""

import sqlite3
from array import array
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.sources.bags.storage import Record, Storage, channel, log

MAGIC = b"SQLite format 3\0"


class Db3Storage(Storage):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        rows, whole = array("q"), True
        with closing(self._connect()) as database:
            try:
                topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
                self.channels = {number: channel(*fields) for number, *fields in topics}
            except sqlite3.Error as error:
                raise InputError(
                    f"{path} is no ROS 2 bag, or is cut short before any message: {error}."
                ) from None
            try:
                # In the order written, since the index by time of a truncated file ends anywhere.
                for row in database.execute("SELECT timestamp, id, topic_id FROM messages NOT INDEXED"):
                    rows.extend(row)
            except (sqlite3.Error, TypeError):
                whole = False
            promised = database.execute("PRAGMA page_size").fetchone()[0] * self._pages()
        table = np.frombuffer(rows, np.int64, len(rows) // 3 * 3).reshape(-1, 3)
        self._table = table[np.argsort(table[:, 0], kind="stable")]
        self.counts.update(self._table[:, 2].tolist())
        self.start_ns = int(self._table[0, 0]) if len(table) else 0
        if not whole or path.stat().st_size < promised:
            self._warn_cut_short()

    def records(self, topics: Collection[str], start_ns: int) -> Iterator[Record]:
        table = self._table[np.searchsorted(self._table[:, 0], start_ns) :]
        with closing(self._connect()) as database:
            for log_ns, row, number in map(
                np.ndarray.tolist, table[np.isin(table[:, 2], [*self._ids(topics)])]
            ):
                try:
                    (data,) = database.execute("SELECT data FROM messages WHERE id = ?", (row,)).fetchone()
                except (sqlite3.Error, TypeError) as error:
                    log.warning("%s is damaged at message %d (%s), which is lost.", self.path, row, error)
                    continue
                yield Record(log_ns, self.channels[number], data)

    def _pages(self) -> int:
        with self.path.open("rb") as file:
            return int.from_bytes(file.read(32)[28:], "big")

    def _connect(self) -> sqlite3.Connection:
        # A recorder that was killed leaves its last messages in the write-ahead log.
        journal = self.path.with_name(self.path.name + "-wal")
        mode = "mode=ro" if journal.is_file() and journal.stat().st_size else "immutable=1"
        try:
            database = sqlite3.connect(
                f"{self.path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False
            )
            database.execute("PRAGMA writable_schema = ON")  # accept a file shorter than its header says
        except sqlite3.Error as error:
            raise InputError(f"Cannot open {self.path}: {error}.") from None
        return database
