"""Where frames are at a given time: the protocol that tf2 also serves, and a tree that needs no ROS."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from fbocc_core.geometry.poses import from_quaternion, interpolate
from fbocc_core.sensors.headers import SECOND, Message, frame_of, stamp_of

HISTORY_NS = 10 * SECOND
JUMP_NS = SECOND // 2  # a stamp further back than this is a clock that restarted, not a late message
REACH_NS = SECOND // 4  # how far a guess may extrapolate
_TRACKED = "the odometry"  # its link is kept apart, since tf may give its frame another parent


class PoseUnavailable(LookupError):
    """The transform is not known, or not yet. The message says why."""


class PoseLookup(Protocol):
    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray:
        """Return target_from_source (4, 4) at once, or raise PoseUnavailable.

        The names are never empty, never equal and have no leading slash.
        """

    def restart(self) -> None:
        """The sensors' clock jumped back: make sure that earlier stamps are accepted again."""


@dataclass
class _Sample:
    """Most samples are never looked up, so the matrix is made late."""

    translation: tuple[float, ...]
    rotation: tuple[float, ...]

    @cached_property
    def matrix(self) -> np.ndarray:
        return from_quaternion(self.translation, self.rotation)


@dataclass
class _Link:
    parent: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    samples: list[_Sample] = field(default_factory=list)


class TransformTree:
    """Fed with /tf and /tf_static, or with Odometry. It keeps ten seconds, and never extrapolates."""

    def __init__(self, max_gap: float = 1.0) -> None:
        self._links: dict[str, _Link] = {}  # by child frame
        self._tracked: tuple[str, str] | None = None  # the world and the moving frame of the Odometry
        self.before_jump: Callable[[int], None] = lambda stamp_ns: None  # the last chance to use the old lap
        self._max_gap_ns = round(max_gap * SECOND)

    @property
    def parents(self) -> dict[str, str]:
        return {child: link.parent for child, link in self._links.items() if child != _TRACKED}

    def add_transforms(self, message: Message, static: bool = False) -> None:
        """A tf2_msgs/TFMessage."""
        for item in message.transforms:
            pose = item.transform
            self._add(
                frame_of(item), item.child_frame_id, stamp_of(item), pose.translation, pose.rotation, static
            )

    def add_odometry(self, message: Message, odom_frame: str, base_frame: str) -> None:
        """A nav_msgs/Odometry: the pose of its child frame (the base frame if it names none) in the world."""
        pose = message.pose.pose
        self._tracked = odom_frame, message.child_frame_id.lstrip("/") or base_frame
        self._add(odom_frame, _TRACKED, stamp_of(message), pose.position, pose.orientation, False)

    def add_trajectory(self, odom_frame: str, base_frame: str, stamps: list[int], rows: np.ndarray) -> None:
        """All of the base frame's poses at once: rising stamps, and rows of a position and a quaternion."""
        self._tracked = odom_frame, base_frame
        samples = [_Sample(tuple(row[:3]), tuple(row[3:])) for row in rows.tolist()]
        self._links[_TRACKED] = _Link(odom_frame, False, stamps, samples)

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray:
        return self._chain(target, source, stamp_ns, guess=False)[0]

    def guess(self, target: str, source: str, stamp_ns: int) -> tuple[np.ndarray, bool]:
        """For recordings: the best pose that there is, and whether it is near enough to data to trust."""
        return self._chain(target, source, stamp_ns, guess=True)

    def restart(self) -> None:
        """Each link notices a jump by itself."""

    def ancestry(self, frame: str) -> list[str]:
        """The frame, its parent, and so on up to its root."""
        names = [frame]
        while names[-1] in self._links and self._links[names[-1]].parent not in names:
            names.append(self._links[names[-1]].parent)
        return names

    def _add(self, parent: str, child: str, stamp_ns: int, t: Message, q: Message, static: bool) -> None:
        sample, child = _Sample((t.x, t.y, t.z), (q.x, q.y, q.z, q.w)), child.lstrip("/")
        valid = math.isfinite(sum(sample.translation)) and 0.9 < math.hypot(*sample.rotation) < 1.1
        if not valid or not parent or child in ("", parent):
            return  # as tf2 does
        link = self._links.get(child)
        if link is not None and link.static and not static and link.parent == parent:
            if sample == link.samples[0]:
                return  # a fixed mounting that is also repeated on /tf
            link = None
        if link is not None and not static and stamp_ns < link.stamps[-1] - JUMP_NS:
            self.before_jump(stamp_ns)
            link = None
        if link is None or static or link.parent != parent:
            link = self._links[child] = _Link(parent, static)
        index = bisect_left(link.stamps, stamp_ns)
        if link.stamps[index : index + 1] != [stamp_ns]:
            link.stamps.insert(index, stamp_ns)
            link.samples.insert(index, sample)
        if (old := bisect_left(link.stamps, stamp_ns - HISTORY_NS) - 2) > 0:
            del link.stamps[:old], link.samples[:old]

    def _chain(self, target: str, source: str, stamp_ns: int, guess: bool) -> tuple[np.ndarray, bool]:
        if self._tracked is not None and target == self._tracked[0] and _TRACKED in self._links:
            world_from_tracked, trusted = self._link_at(_TRACKED, stamp_ns, guess)
            return world_from_tracked @ self._in_tree(self._tracked[1], source, stamp_ns, guess)[0], trusted
        return self._in_tree(target, source, stamp_ns, guess)

    def _in_tree(self, target: str, source: str, stamp_ns: int, guess: bool) -> tuple[np.ndarray, bool]:
        up_target, up_source = self.ancestry(target), self.ancestry(source)
        common = next((name for name in up_source if name in up_target), None)
        if common is None:
            raise PoseUnavailable(f"no transform joins '{source}' to '{target}'")
        common_from, trusted = [np.eye(4), np.eye(4)], True
        for side, names in enumerate((up_target, up_source)):
            for child in names[: names.index(common)]:
                parent_from_child, near = self._link_at(child, stamp_ns, guess)
                common_from[side], trusted = parent_from_child @ common_from[side], trusted and near
        return (common_from[1] if common == target else np.linalg.solve(*common_from)), trusted

    def _link_at(self, child: str, stamp_ns: int, guess: bool) -> tuple[np.ndarray, bool]:
        link = self._links[child]
        stamps, index = link.stamps, 0 if link.static else bisect_left(link.stamps, stamp_ns)
        if link.static or stamps[index : index + 1] == [stamp_ns]:
            return link.samples[index].matrix, True
        if not (0 < index < len(stamps) and stamps[index] - stamps[index - 1] <= self._max_gap_ns):
            nearest = min(
                {max(index - 1, 0), min(index, len(stamps) - 1)}, key=lambda i: abs(stamps[i] - stamp_ns)
            )
            away = stamps[nearest] - stamp_ns
            if not guess:
                raise PoseUnavailable(
                    f"the nearest transform from '{link.parent}' to '{child}' is "
                    f"{abs(away) / SECOND:.3f} s {'later' if away > 0 else 'earlier'}"
                )
            index = nearest + 1 if away > 0 else nearest
            if abs(away) > REACH_NS or not 0 < index < len(stamps):
                return link.samples[nearest].matrix, False
        fraction = (stamp_ns - stamps[index - 1]) / (stamps[index] - stamps[index - 1])
        return interpolate(link.samples[index - 1].matrix, link.samples[index].matrix, fraction), True
