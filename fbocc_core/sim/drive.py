"""A vehicle with a rig, driving through a world."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fbocc_core.config import Config
from fbocc_core.frame import Camera, Frame
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import twist_between
from fbocc_core.mapping.prepare import prepare
from fbocc_core.sensors.images import ArrayImage
from fbocc_core.sim.camera import CameraModel, Light, random_cameras, random_light, ring_of_cameras
from fbocc_core.sim.lidar import SWEEP_SECONDS, LidarModel, random_lidar
from fbocc_core.sim.mesh import pick
from fbocc_core.sim.styles import STYLES, Style
from fbocc_core.sim.truth import Survey, Truth
from fbocc_core.sim.world import Surfaces, World, sample_surfaces
from fbocc_core.sources.base import Source

START_NS = 1_700_000_000 * 10**9
MAX_ROUTE = 1500.0  # metres; a longer drive goes slower, so that its world fits in memory


@dataclass(frozen=True, eq=False)
class Plan:
    """All that is chosen before a drive."""

    seed: tuple[int, ...]
    frames: int
    style: Style
    speed: float
    rate: float
    lidar: LidarModel
    cameras: list[CameraModel]
    light: Light


def random_plan(seed: tuple[int, ...], frames: int, image_size: tuple[int, int]) -> Plan:
    rng = np.random.default_rng(seed)
    style = pick(rng, list(STYLES.values()), [style.weight for style in STYLES.values()])
    speed, rate = (
        style.top_speed * rng.uniform(0.15, 1) * (rng.random() < 0.93),
        pick(rng, (2, 2, 5, 10, 10, 20)),
    )
    return Plan(
        seed,
        frames,
        style,
        speed,
        rate,
        random_lidar(rng),
        random_cameras(rng, *image_size),
        random_light(rng),
    )


@dataclass(frozen=True, eq=False)
class Step:
    frame: Frame
    moving: tuple[Surfaces, ...]
    camera_ray_ends: list[np.ndarray]  # in the world frame


class Drive:
    def __init__(self, plan: Plan, name: str) -> None:
        self.plan, self.name = plan, name
        duration = (plan.frames - 1) / plan.rate
        speed = min(plan.speed, MAX_ROUTE / max(duration, 1))
        self._route_length = speed * duration
        self.world = World(np.random.default_rng((*plan.seed, 1)), plan.style, speed, duration)

    def step(self, index: int) -> Step:
        plan, world, time = self.plan, self.world, index / self.plan.rate
        rng, stamp = np.random.default_rng((*plan.seed, 2, index)), START_NS + round(time * 1e9)
        moment, pose, later = (
            world.at(time),
            world.world_from_ego(time),
            world.world_from_ego(time + SWEEP_SECONDS),
        )
        cameras, ray_ends = [], []
        for model in plan.cameras:
            own_pose = world.world_from_ego(time + model.delay_ns / 1e9)
            picture, ends = model.render(moment, own_pose, plan.light)
            cameras.append(
                Camera(
                    model.name,
                    stamp + model.delay_ns,
                    own_pose,
                    model.ego_from_camera,
                    model.lens,
                    ArrayImage(picture),
                )
            )
            ray_ends.append(ends)
        lidar = plan.lidar.scan(rng, moment, stamp, pose, later)
        twist = twist_between(pose, later, SWEEP_SECONDS)
        frame = Frame(
            self.name,
            frame_name(index),
            stamp,
            pose,
            tuple(cameras),
            (lidar,),
            twist,
            boxes=world.boxes(time),
        )
        return Step(frame, (sample_surfaces(moment.moving.mesh),) if moment.moving else (), ray_ends)

    def labelled(self) -> Iterator[tuple[Step, Truth]]:
        survey = Survey(self.world, self._route_length, self.plan.lidar.ego_from_lidar[2, 3])
        for index in range(self.plan.frames):
            step = self.step(index)
            surfaces = (survey.foliage, self.world.surfaces, *step.moving)
            yield step, Truth(step.frame.world_from_ego, surfaces, survey, prepare(step.frame, Config()))


def frame_name(index: int) -> str:
    return f"{index:06d}"


class DemoSource(Source):
    """A sunny drive through town, with six cameras and a 64-beam lidar at 10 Hz."""

    def __init__(self, frames: int, seed: int = 4) -> None:
        cameras = ring_of_cameras(6, Lens(480, 270, 340, 340, 239.5, 134.5))
        light = Light(np.array([-0.45, 0.4, 0.8]), 0.7, 0.75, np.array([135.0, 180.0, 240.0]), 900)
        style = replace(STYLES["residential"], lanes=(2,), parking_share=0.8, sidewalk_share=1.0, bustle=0.9)
        self._plan = Plan(
            (seed,), frames, style, 8.0, 10, random_lidar(np.random.default_rng(0), 64), cameras, light
        )

    @property
    def sequences(self) -> list[str]:
        return ["demo"]

    def frame_names(self, sequence: str) -> list[str]:
        return [frame_name(index) for index in range(self._plan.frames)]

    def frames(self, sequence: str, start: int = 0) -> Iterator[Frame]:
        drive = Drive(self._plan, sequence)
        return (drive.step(index).frame for index in range(start, self._plan.frames))
