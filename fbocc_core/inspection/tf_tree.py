"""A bag's tf tree, and which of its frames are the world and the base."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from fbocc_core.inspection.listing import Topic
from fbocc_core.inspection.report import rate_of
from fbocc_core.sensors.headers import SECOND, stamp_of
from fbocc_core.sensors.topics import ODOMETRY, TF
from fbocc_core.sensors.transforms import TransformTree
from fbocc_core.sources.bags.poses import BASE_NAMES, WORLD_NAMES, is_static
from fbocc_core.sources.bags.reader import BagReader

_SPAN_NS = 30 * SECOND


class TfTree:
    def __init__(self, bag: BagReader) -> None:
        self.transforms = TransformTree()
        self._stamps: dict[str, list[int]] = defaultdict(list)  # by the frames that /tf gives
        self._lags: dict[str, float] = {}
        self._moving: set[str] = set()
        topics, end_ns, firsts = bag.topics_of(TF), None, dict[str, object]()
        for _, message in bag.messages(list(filter(is_static, topics))):
            self.transforms.add_transforms(message, static=True)
        for record, message in bag.messages([topic for topic in topics if not is_static(topic)]):
            if record.log_ns > (end_ns := end_ns or record.log_ns + _SPAN_NS):
                break
            self.transforms.add_transforms(message)
            for item in message.transforms:
                child = item.child_frame_id.lstrip("/")
                self._stamps[child].append(stamp_of(item))
                self._lags.setdefault(child, (record.log_ns - stamp_of(item)) / SECOND)
                if firsts.setdefault(child, item.transform) != item.transform:
                    self._moving.add(child)

    def lines(self) -> list[str]:
        parents = self.transforms.parents

        def below(frame: str, depth: int) -> Iterator[str]:
            if depth == 0:
                yield frame
            elif frame in self._moving:
                yield f"{'  ' * depth}{frame}  moving, {rate_of(self._stamps[frame]) or 0:.0f} Hz"
            else:
                yield f"{'  ' * depth}{frame}  {describe_pose(self.pose(parents[frame], frame))}"
            for child in sorted(child for child, parent in parents.items() if parent == frame):
                yield from below(child, depth + 1)

        return [line for root in sorted(set(parents.values()) - parents.keys()) for line in below(root, 0)]

    def pose(self, target: str, source: str) -> np.ndarray:
        return self.transforms.guess(target, source, 0)[0]

    def joined(self, frame: str) -> list[str]:
        """The frames of the same tree, the frame's own ancestors first."""
        above = self.transforms.ancestry(frame)
        others = (name for name in sorted(self.transforms.parents) if name not in above)
        return [*above, *(name for name in others if self.transforms.ancestry(name)[-1] == above[-1])]

    def housing(self, sensor: str, others: Collection[str]) -> str:
        """The highest frame that the sensor is fixed to, short of another sensor's."""
        above = self.transforms.ancestry(sensor)
        return next((f for f, parent in pairwise(above) if f in self._stamps or parent in others), above[-1])

    def lag(self, frame: str) -> float | None:
        """The log time less the stamp, of the transforms that move this frame."""
        return next(
            (self._lags[name] for name in self.transforms.ancestry(frame) if name in self._moving), None
        )

    def bases(self, sensor: str, sensors: Collection[str]) -> list[str]:
        """The frames that could be the base, the likeliest first. A sensor's frame need not be level."""
        joined, above = self.joined(sensor), self.transforms.ancestry(sensor)
        named = [frame for frame in joined if _leaf(frame) in BASE_NAMES]
        # Another robot in the same world has the same names.
        named = [f for f in named if f in above or not self._moving & set(self._between(f, above))]
        named.sort(key=lambda frame: (BASE_NAMES.index(_leaf(frame)), frame not in above))
        carried = [f for f in above if f in self._moving and not _is_world(f) and f not in sensors]
        return list(dict.fromkeys([*named, *carried]))

    def worlds(self, base: str) -> list[str]:
        """The frames in which the base moves, or may, the steadiest first."""
        above = self.transforms.ancestry(base)
        # A vehicle that has yet to set off still has its pose on /tf.
        start = next((i for i, frame in enumerate(above) if frame in self._stamps), len(above))
        moved = any(frame in self._moving for frame in above)
        frames = [f for f in above[start + 1 :] if _is_world(f) or (moved and _leaf(f) not in BASE_NAMES)]
        return sorted(frames, key=_steadiness)

    def _between(self, frame: str, above: list[str]) -> list[str]:
        return [name for name in self.transforms.ancestry(frame) if name not in above]


def odometries(listing: Mapping[str, Topic], frames: Collection[str] | None) -> list[str]:
    """The Odometry topics that track one of these frames, or any: smooth before global, fused before raw."""
    found = {
        name: topic
        for name, topic in listing.items()
        if topic.kind == ODOMETRY and topic.first and (frames is None or topic.child in frames)
    }
    return sorted(
        found,
        key=lambda name: (_steadiness(found[name].frame), "filtered" not in name, -len(found[name].stamps)),
    )


def euler_of(pose: np.ndarray) -> np.ndarray:
    """Roll, pitch and yaw in radians, as `from_euler` takes them."""
    pitch = np.arctan2(-pose[2, 0], np.hypot(pose[0, 0], pose[1, 0]))
    yaw = np.arctan2(pose[1, 0], pose[0, 0])
    # Roll is what remains, which also holds when the pitch is 90 degrees and yaw is arbitrary.
    rest = Rotation.from_euler("yz", (pitch, yaw)).as_matrix().T @ pose[:3, :3]
    return np.array([np.arctan2(rest[2, 1], rest[1, 1]), pitch, yaw])


def describe_pose(pose: np.ndarray) -> str:
    position, angles = pose[:3, 3].round(2) + 0.0, np.degrees(euler_of(pose)).round(1) + 0.0
    return "at {:g} {:g} {:g} m, rpy {:g} {:g} {:g} deg".format(*position, *angles)


def mounting_line(frame: str, base_from_frame: np.ndarray) -> str:
    numbers = np.r_[base_from_frame[:3, 3], euler_of(base_from_frame)].round(6) + 0.0
    return " ".join([frame, *(f"{number:.7g}" for number in numbers)])


def _leaf(frame: str) -> str:
    return frame.rpartition("/")[2]


def _is_world(frame: str) -> bool:
    return _leaf(frame) in WORLD_NAMES


def _steadiness(frame: str) -> float:
    """An unknown name ranks after odom, and before the frames that are known to jump."""
    return WORLD_NAMES.index(_leaf(frame)) if _is_world(frame) else 1.5
