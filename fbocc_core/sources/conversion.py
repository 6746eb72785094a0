"""Any source as ROS 2 bags."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from fbocc_core.frame import Frame
from fbocc_core.sources.bag_writer import BagWriter
from fbocc_core.sources.messages import FrameMessages


def write_bags(frames: Iterable[Frame], out: Path, folder_each: bool) -> int:
    """Write a bag at `out`, or one for each sequence below it. Returns the number of frames."""
    count = 0
    for sequence, drive in groupby(frames, key=lambda frame: frame.sequence):
        messages_of = FrameMessages()
        with BagWriter(out / sequence if folder_each else out) as bag:
            for frame in drive:
                count += 1
                for topic, stamp_ns, message in messages_of(frame):
                    bag.write(topic, stamp_ns, message)
    return count
