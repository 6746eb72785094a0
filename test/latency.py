"""The node's start and latency with six raw 1600 x 900 cameras and a 32-beam lidar at 10 Hz.

It is a benchmark: run it on a quiet machine with ROS 2 sourced, and 200 MB free in /dev/shm.
"""

import argparse
import os
import struct
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from ros_bench import PATIENCE, ROOT, Bench, without_tf

from fbocc_core.allocator import keep_freed_memory
from fbocc_core.config import Config
from fbocc_core.config.loading import load_config
from fbocc_core.frame import Frame
from fbocc_core.geometry.lens import Lens
from fbocc_core.inspection.tf_tree import mounting_line
from fbocc_core.pipeline import Pipeline
from fbocc_core.sensors.headers import SECOND, stamp_of
from fbocc_core.sensors.images import ArrayImage
from fbocc_core.sim.camera import ring_of_cameras
from fbocc_core.sim.drive import Drive, random_plan
from fbocc_core.sim.lidar import random_lidar
from fbocc_core.sim.styles import STYLES
from fbocc_core.sources import messages
from fbocc_ros.messages import message_class

RATE, WIDTH, HEIGHT = 10, 1600, 900


def simulate(count: int) -> list[Frame]:
    """A drive whose frames all show the first one's pictures, since their content costs nothing."""
    cameras = ring_of_cameras(6, Lens(320, 180, 250, 250, 159.5, 89.5))
    plan = replace(random_plan((5,), count, (320, 180)), style=STYLES["residential"], speed=8.0, rate=RATE)
    drive = Drive(replace(plan, cameras=cameras, lidar=random_lidar(np.random.default_rng(0), 32)), "drive")
    enlarged = [
        replace(camera, lens=camera.lens.resized(WIDTH, HEIGHT), image=ArrayImage(pixels))
        for camera in drive.step(0).frame.cameras
        for pixels in [camera.image.rgb(WIDTH, HEIGHT)]
    ]
    drive.plan = replace(drive.plan, cameras=[])
    frames = []
    for frame in (drive.step(index).frame for index in range(count)):
        now = {"stamp_ns": frame.stamp_ns, "world_from_ego": frame.world_from_ego}
        frames.append(replace(frame, cameras=tuple(replace(camera, **now) for camera in enlarged)))
    return frames


def library_steps(frames: list[Frame], config: Config) -> list[float]:
    pipeline, seconds = Pipeline.from_config(config), []
    pipeline.warm_up()
    for frame in frames:
        start = time.monotonic()
        pipeline.step(frame)
        seconds.append(time.monotonic() - start)
    return seconds


class Sensors:
    """Publishes frames that were serialised beforehand, each in one burst that ends with its scan."""

    def __init__(self, bench: Bench, frames: list[Frame]) -> None:
        first = without_tf(frames[0])
        self._publishers = {
            topic: bench.node.create_publisher(message_class(message.__msgtype__), topic.lstrip("/"), 5)
            for topic, _, message in first
        }
        self._first = {topic: messages.serialize(message) for topic, _, message in first}
        self._changes = [
            {topic: messages.serialize(m) for topic, _, m in without_tf(replace(frame, cameras=()))}
            for frame in frames
        ]
        self._stamp_ns, self._due = time.time_ns(), time.monotonic()
        self.sent_at: dict[int, float] = {}  # when each scan left, by its stamp

    def send(self, index: int) -> int:
        """Returns the stamp."""
        self._stamp_ns += SECOND // RATE
        self._due = max(self._due + 1 / RATE, time.monotonic())
        time.sleep(max(0, self._due - time.monotonic()))
        stamp = struct.pack("<iI", *divmod(self._stamp_ns, SECOND))  # the first field, after CDR's four bytes
        for topic, data in (self._first | self._changes[index]).items():
            stamped = b"".join((data[:4], stamp, memoryview(data)[12:]))
            self.sent_at[self._stamp_ns] = time.monotonic()
            self._publishers[topic].publish(stamped)
        return self._stamp_ns


def measure_node(bench: Bench, frames: list[Frame], config: Config, step: float) -> None:
    sensors, came_at = Sensors(bench, frames), dict[int, float]()
    bench.listen("costmap", callback=lambda grid: came_at.setdefault(stamp_of(grid), time.monotonic()))
    lines = [mounting_line(name, pose) for name, pose in messages.mountings(frames[0]).items()]
    settings = config.model_dump(mode="json", exclude={"sensors", "format_version"})
    bench.environment, started = {}, time.monotonic()
    node = bench.start(sensors={"mountings": lines}, **settings)
    while not came_at:  # the vehicle stands until then
        assert node.poll() is None and time.monotonic() < started + PATIENCE, bench.log
        sensors.send(0)
    first_ns, driving = next(iter(came_at)), time.monotonic()
    stamps = [sensors.send(index) for index in range(len(frames))]
    seconds, figures = time.monotonic() - driving, bench.figures("output")
    missed = max(bench.figures(f"camera_{i}/image_raw")["frames without it"] for i in range(6))
    latencies = [came_at[stamp] - sensors.sent_at[stamp] for stamp in stamps if stamp in came_at]

    report("Node, scan sent to costmap received", [came_at[first_ns] - sensors.sent_at[first_ns], *latencies])
    print(f"Median over the library's step: {1000 * (np.median(latencies) - step):+.1f} ms")
    print(f"Costmaps: {len(latencies)} of {len(stamps)} frames, {len(latencies) / seconds:.1f} Hz")
    print(f"Frames that a camera missed: at most {missed:.0f}")
    print(f"Start to first costmap: {came_at[first_ns] - started:.1f} s")
    stages = (f"{key.split()[0]} {value:.1f}" for key, value in figures.items() if "median" in key)
    print("The node's own medians, ms:", ", ".join(stages))


def report(name: str, seconds: list[float]) -> None:
    first, median, worst = 1000 * np.array([seconds[0], *np.percentile(seconds[1:], (50, 99))])
    print(f"{name}: median {median:.1f} ms, 99th percentile {worst:.1f} ms, first frame {first:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=150)
    parser.add_argument("--config", type=Path, help="settings other than the defaults and the sensors'")
    options = parser.parse_args()
    keep_freed_memory()
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(ROOT / "config" / "shared_memory.xml")  # as drivers do
    frames, config = simulate(options.frames), load_config(options.config)
    steps = library_steps(frames, config)  # first, so that the node finds the kernels compiled
    report("Library, one step", steps)
    with tempfile.TemporaryDirectory() as folder, Bench(Path(folder)) as bench:
        measure_node(bench, frames, config, float(np.median(steps[1:])))


if __name__ == "__main__":
    main()
