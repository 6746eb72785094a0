"""Results as a ROS 2 bag, on the topics that the node publishes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.rosbag2 import Reader, ReaderError
from rosbags.typesys import get_types_from_msg

from fbocc_core.errors import InputError
from fbocc_core.frame import Frame
from fbocc_core.result import Result
from fbocc_core.sources import messages
from fbocc_core.sources.bag_writer import BagWriter, bag_files
from fbocc_core.sources.result_messages import (
    GRID_TYPE,
    OUTPUTS,
    VOXELS_TYPE,
    ResultMessages,
    voxels_definition,
)

TOPICS = {name: f"/occupancy/{name}" for name in OUTPUTS}


@contextmanager
def result_bag(path: Path) -> Iterator[Callable[[Frame, Result], None]]:
    """Poses go on /tf, so that the bag plays in RViz by itself."""
    if bag_files(path) and not _holds_only_results(path):
        raise InputError(f"{path} is not a bag from `fbocc run`, so it is kept. Choose another --bag.")
    messages.typestore().register(get_types_from_msg(voxels_definition(), VOXELS_TYPE))
    builder = ResultMessages(messages.make, messages.BASE_FRAME, messages.ODOM_FRAME)

    def write(_: Frame, result: Result) -> None:
        stamp_ns, poses = result.stamp_ns, {builder.base_frame: result.world_from_ego}
        bag.write(messages.TF_TOPIC, stamp_ns, messages.tf_message(stamp_ns, builder.world_frame, poses))
        for name, topic in TOPICS.items():
            if (message := builder.build(name, result)) is not None:
                bag.write(topic, stamp_ns, message, latched=OUTPUTS[name] == GRID_TYPE)

    with BagWriter(path) as bag:
        yield write


def _holds_only_results(path: Path) -> bool:
    try:
        with Reader(path) as bag:
            return {TOPICS["voxels"]} <= set(bag.topics) <= {*TOPICS.values(), messages.TF_TOPIC}
    except (ReaderError, OSError):
        return False
