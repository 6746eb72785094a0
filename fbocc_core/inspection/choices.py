"""The sensor settings for a bag. Where `fbocc run` would refuse to choose, this chooses and says so."""

from typing import Any

import numpy as np

from fbocc_core.config.sensors import SensorsConfig, numbers_by_name
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL
from fbocc_core.inspection.listing import PICTURES, fault_of, list_topics
from fbocc_core.inspection.report import Report, rate_of
from fbocc_core.inspection.tf_tree import TfTree, mounting_line, odometries
from fbocc_core.sensors import topics as kinds
from fbocc_core.sensors.images import is_depth
from fbocc_core.sensors.rig import Rig
from fbocc_core.sensors.topics import Topics
from fbocc_core.sensors.transforms import PoseUnavailable
from fbocc_core.sources.bags.reader import BagReader
from fbocc_core.sources.bags.survey import choose_sensors, with_absolute_topics

_OTHER_CLOCK = 2.0  # seconds; less may be a driver's latency, which the stamps rightly leave out
_SLOW = 0.3


class Choices:
    """Each step refines `config`. What the user's own config says is kept."""

    def __init__(self, bag: BagReader, config: SensorsConfig, report: Report) -> None:
        self.config, self.listing, self.tf = with_absolute_topics(config), list_topics(bag), TfTree(bag)
        self.topics = Topics()
        self.has_poses = False
        self.invented_base = False  # whether the bag has no base frame, so that the lidar stands in
        self.bag, self._report, self._given = bag, report, config.model_fields_set

    def set(self, **values: Any) -> None:
        self.config = self.config.model_copy(update=values)

    @property
    def frames(self) -> dict[str, str]:
        """Each sensor's frame id, by topic."""
        lidars = {topic: self.listing[topic].frame for topic in self.topics.lidars}
        cameras = self.topics.cameras.items()
        return lidars | {
            topic: self.listing[topic].frame or self.listing[info].frame for topic, info in cameras
        }

    def mounting(self, frame: str) -> np.ndarray | None:
        """In the base frame."""
        rig = Rig(self.config.model_copy(update={"base_height": 0}), self.tf.transforms)
        try:
            return rig.ego_from(frame, 0, True)
        except PoseUnavailable:
            return None

    def choose_sensors(self) -> None:
        """Raises InputError if there is none."""
        found, listing = choose_sensors(self.bag, self.config), self.listing
        # The fastest leads, so that no scan goes unused. Of one lidar's forms, the plainest name wins.
        lidars = self.config.lidars or sorted(
            found.lidars, key=lambda t: (-round(rate_of(listing[t].stamps) or 0), len(t))
        )
        self._use(Topics(tuple(lidars), found.cameras))
        for topic, frame in self.frames.items():
            twin = next(
                other for other, its_frame in self.frames.items() if its_frame == frame or other == topic
            )
            if fault := fault_of(listing, topic, found.cameras.get(topic), self.config):
                self._leave_out(topic, fault)
            elif topic in lidars and twin != topic and "lidars" not in self._given:
                self._leave_out(topic, f"It shares a frame with {twin}. List both if they are two lidars.")
        infos = self.bag.topics_of(kinds.CAMERA_INFO)
        for topic in kinds.picture_topics({t: listing[t].kind for t in self.bag.topics_of(*PICTURES)}):
            if (
                topic not in found.cameras
                and not kinds.info_topic(topic, infos)
                and not (listing[topic].first and is_depth(listing[topic].first))
            ):
                self._report.gaps.append(
                    f"{topic} is left out: no CameraInfo is beside it. Record one, "
                    "or name it in sensors.camera_infos."
                )

    def choose_base(self) -> None:
        if self._given & {"base_frame", "mountings"}:
            return
        frames = list(self.frames.values())
        tracked = [self.listing[t].child or self.config.base_frame for t in odometries(self.listing, None)]
        joined = [base for frame in frames for base in self.tf.bases(frame, frames)]
        joined += [f for f in tracked if f not in frames and set(self.tf.joined(f)) & set(frames)]
        # With a base that no sensor is joined to, mountings are what is missing.
        apart = [*(b for f in self.tf.transforms.parents for b in self.tf.bases(f, frames)), *tracked]
        if bases := list(dict.fromkeys(joined or [frame for frame in apart if frame not in frames])):
            self.set(base_frame=bases[0])
            self._note("base frame", "base_frame", bases)
        elif self.topics.lidars and frames[0]:
            self.invented_base = True
            # A lidar's housing faces forward more often than the frame of its points does.
            self.move_base(self.tf.pose(self.tf.housing(frames[0], frames[1:]), frames[0]))

    def move_base(self, new_from_old: np.ndarray) -> None:
        """Move an invented base frame, which starts as the leading lidar's. It holds all joined to it."""
        lidar = next(iter(self.frames.values()))
        base_from_lidar = new_from_old @ (self.mounting(lidar) if self.config.mountings else np.eye(4))
        joined = [frame for frame in dict.fromkeys(self.frames.values()) if frame in self.tf.joined(lidar)]
        self.set(mountings=tuple(mounting_line(f, base_from_lidar @ self.tf.pose(lidar, f)) for f in joined))

    def choose_poses(self) -> None:
        config = self.config
        carriers = [config.base_frame, *numbers_by_name(config.mountings)]
        worlds = [world for frame in carriers for world in self.tf.worlds(frame)]
        topics = odometries(
            self.listing, {"", *(name for frame in carriers for name in self.tf.joined(frame))}
        )
        self.has_poses = True
        if config.pose_file or config.odometry or config.odom_frame == config.base_frame:
            return
        if "odom_frame" in self._given and config.odom_frame in self.tf.joined(config.base_frame):
            return
        if worlds:
            self.set(odom_frame=worlds[0])
            self._note("world frame, from tf,", "odom_frame", list(dict.fromkeys(worlds)))
            if topics:
                self._report.without_tf["odometry"] = topics[0]
        elif topics:
            self.set(odometry=topics[0], odom_frame=self.listing[topics[0]].frame or config.odom_frame)
            self._note("pose source", "odometry", topics)
        else:
            self.has_poses = False
        if self.config.odom_frame.rpartition("/")[2] == "map":
            self._report.gaps.append(
                "Its only poses are in 'map'. Where they jump, the grid's history is lost."
            )

    def check_mountings(self) -> None:
        mountings = {topic: self.mounting(frame) for topic, frame in self.frames.items()}
        # Leaving a sensor out must not leave the rig without its measurements.
        can_go_on = any(mountings[topic] is not None for topic in self.topics.lidars or mountings)
        for (topic, frame), pose in zip(self.frames.items(), mountings.values(), strict=True):
            if pose is None:
                cure = (
                    f"Nothing joins '{frame}' to '{self.config.base_frame}'. Publish it on /tf_static, "
                    f"or add '{frame} x y z roll pitch yaw' to sensors.mountings."
                    if frame
                    else "Its messages have no frame_id. Set one in the driver."
                )
                self._leave_out(topic, cure) if can_go_on else self._report.gaps.append(f"{topic}: {cure}")
            elif topic in self.topics.cameras and frame == self.config.base_frame:
                self._report.gaps.append(f"{topic} is stamped with the base frame. Give it an optical frame.")
            elif topic in self.topics.cameras and pose[2, 2] > np.cos(np.radians(40)):
                self._report.gaps.append(
                    f"{topic} looks at the sky, so '{frame}' is probably not an optical frame (z forward). "
                    f"If so, add '{mounting_line(frame, pose @ BODY_FROM_OPTICAL)}' to sensors.mountings."
                )

    def match_clocks(self) -> None:
        if not self.frames:
            return
        config, given = self.config, numbers_by_name(self.config.clock_offsets)
        carriers = [config.base_frame, *numbers_by_name(config.mountings)]
        lags = (
            [self.listing[config.odometry].lag]
            if config.odometry in self.listing
            else map(self.tf.lag, carriers)
        )
        leader = next(iter(self.frames))
        own = self.listing[leader].lag - given.get(leader[1:], [0])[0]
        reference = own if config.pose_file else next((lag for lag in lags if lag is not None), own)
        for topic in (topic for topic in self.frames if topic[1:] not in given):
            behind = self.listing[topic].lag - reference
            if abs(behind) > _OTHER_CLOCK:
                self.set(clock_offsets=(*self.config.clock_offsets, f"{topic} {behind:.3f}"))
                self._report.gaps.append(
                    f"{topic} is stamped by another clock, {-behind:+.3f} s off. Synchronise the clocks: "
                    "sensors.clock_offsets corrects it only roughly, and until that clock restarts."
                )
            elif abs(behind) > _SLOW:
                self._report.gaps.append(
                    f"{topic} arrives {behind:+.2f} s from when its stamps suggest. If its clock is off, "
                    f"add '{topic} {behind:.3f}' to sensors.clock_offsets. If not, raise sensors.deadline."
                )

    def _use(self, topics: Topics) -> None:
        self.topics = topics
        self.set(
            lidars=topics.lidars, cameras=tuple(topics.cameras), camera_infos=tuple(topics.cameras.values())
        )

    def _leave_out(self, topic: str, reason: str) -> None:
        self._report.gaps.append(f"{topic} is left out. {reason}")
        cameras = {name: info for name, info in self.topics.cameras.items() if name != topic}
        self._use(Topics(tuple(name for name in self.topics.lidars if name != topic), cameras))

    def _note(self, what: str, setting: str, candidates: list[str]) -> None:
        others = (
            f" For {' or '.join(candidates[1:])} instead, set sensors.{setting}." if candidates[1:] else ""
        )
        self._report.notes.append(f"The {what} is '{candidates[0]}'.{others}")
