"""Writing ROS 2 bags."""

import shutil
import tempfile
from pathlib import Path

from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import StoragePlugin, Writer

from fbocc_core.errors import InputError
from fbocc_core.sensors.headers import Message
from fbocc_core.sources.messages import STATIC_TF_TOPIC, serialize, typestore

_FOREVER = QosTime(9223372036, 854775807)
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _FOREVER,
    _FOREVER,
    QosLiveliness.AUTOMATIC,
    _FOREVER,
    False,
)


def bag_files(folder: Path) -> list[Path]:
    """The files of an earlier bag in this folder. Anything else there is not ours to replace."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a ROS 2 bag is a folder. Choose another path.")
    files = sorted(folder.iterdir()) if folder.exists() else []
    # Loose recordings with no metadata.yaml are somebody's collection, not an earlier output.
    suffixes = (".mcap", ".db3") if folder / "metadata.yaml" in files else ()
    if other := [path for path in files if path.name != "metadata.yaml" and path.suffix not in suffixes]:
        raise InputError(f"{folder} holds {other[0].name}, which is no part of a bag. Choose another path.")
    return files


class BagWriter:
    """An MCAP bag, as a context manager. It replaces an earlier bag at `path`, but only once it is whole.

    Messages are made with `messages.make`. Register a custom type in `messages.typestore()` first.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._connections: dict[str, Connection] = {}
        bag_files(self._path)

    def __enter__(self) -> "BagWriter":
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=self._path.parent))
        # Version 8 keeps QoS in the form that Humble reads.
        self._writer = Writer(self._scratch / self._path.name, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()
        return self

    def write(self, topic: str, stamp_ns: int, message: Message, latched: bool = False) -> None:
        """`latched` topics are replayed transient-local. /tf_static always is."""
        if topic not in self._connections:
            qos = [_LATCHED] if latched or topic == STATIC_TF_TOPIC else []
            self._connections[topic] = self._writer.add_connection(
                topic, message.__msgtype__, typestore=typestore(), offered_qos_profiles=qos
            )
        self._writer.write(self._connections[topic], max(stamp_ns, 0), serialize(message))

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            self._writer.close()
            if error_type is None:
                earlier = bag_files(self._path)
                self._path.mkdir(exist_ok=True)
                written = [file.replace(self._path / file.name) for file in self._writer.path.iterdir()]
                for file in set(earlier) - set(written):
                    file.unlink()
        finally:
            shutil.rmtree(self._scratch)
