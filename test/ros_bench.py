"""A bench for the node: it runs in its own process, and this one plays the robot over real DDS."""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict, deque
from dataclasses import replace
from pathlib import Path

import numpy as np
import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from fbocc_core.frame import Camera, Lidar
from fbocc_core.geometry.lens import Lens
from fbocc_core.geometry.poses import BODY_FROM_OPTICAL, from_euler
from fbocc_core.sensors.headers import SECOND, stamp_of
from fbocc_core.sensors.images import ArrayImage
from fbocc_core.sources import messages
from fbocc_core.sources.result_messages import GRID_TYPE, OUTPUTS
from fbocc_ros.messages import message_class

ROOT = Path(__file__).parents[1]
PATIENCE = 120.0  # seconds; the first start compiles kernels, and only a failing test waits it out
WALL_Y = 6.1
MOUNTINGS = {"lidar": from_euler((0, 0, 1.8)), "camera": from_euler((1.5, 0, 1.5)) @ BODY_FROM_OPTICAL}
SETTINGS = {
    "grid": {"range": 12.8},
    "model": {"weights": "none"},
    "sensors": {
        "odometry": "odom",
        "mountings": ["lidar 0 0 1.8 0 0 0", "camera 1.5 0 1.5 -1.5707963 0 -1.5707963"],
    },
}
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

# Keep to this machine (the second name is Humble's), and away from a robot that may be running on it.
os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(60 + os.getpid() % 40))
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
# In DDS's small default buffer a burst overwrites itself, and what is sent again comes seconds late.
os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(ROOT / "config" / "node_shared_memory.xml")
_numbers = itertools.count()


def street_scan() -> np.ndarray:
    """Flat ground and a wall on the left. It looks the same wherever the vehicle is along x."""
    azimuth, elevation = np.meshgrid(np.radians(np.arange(0, 360, 0.75)), np.radians(np.linspace(-30, 5, 32)))
    rays = np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)], axis=-1).reshape(-1, 3)
    with np.errstate(divide="ignore"):
        reach = np.stack([-1.8 / rays[:, 2], WALL_Y / rays[:, 1]])
    reach = np.where(reach > 0, reach, np.inf).min(axis=0)
    return (rays[reach < 60] * reach[reach < 60, None]).astype(np.float32)


def cells(grid) -> np.ndarray:
    return np.asarray(grid.data, np.int8).reshape(grid.info.height, grid.info.width)


class Bench:
    """Use it as a context manager. Everything is in a namespace of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.namespace = folder, f"/bench{os.getpid()}_{next(_numbers)}"
        self.context = rclpy.Context()
        rclpy.init(context=self.context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node("bench", namespace=self.namespace, context=self.context)
        self.received: dict[str, deque] = defaultdict(lambda: deque(maxlen=20))
        self.statuses: dict = {}
        self.processes: list[subprocess.Popen] = []
        self.robots: list[Robot] = []
        self.listen("traversability")
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._note_statuses, 10)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self._closed = threading.Event()
        self._spinner = threading.Thread(target=self._spin, daemon=True)
        self._spinner.start()

    def __enter__(self) -> "Bench":
        return self

    def __exit__(self, *_) -> None:
        for robot in self.robots:
            robot.stop()
        for process in self.processes:
            try:
                self.interrupt(process)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
        self._closed.set()
        self._spinner.join()
        for node in self.executor.get_nodes():
            node.destroy_node()
        self.executor.shutdown()
        self.context.shutdown()

    @property
    def log(self) -> str:
        return (self.folder / "log.txt").read_text(errors="replace") if self.processes else ""

    def run(self, *command: str) -> subprocess.Popen:
        environment = os.environ | {"ROS_LOG_DIR": str(self.folder), "OMP_NUM_THREADS": "1"}
        del environment["FASTRTPS_DEFAULT_PROFILES_FILE"]  # the programs choose their own
        environment["ROS_PYTHON_CHECK_FIELDS"] = "1"  # as Humble always does
        with (self.folder / "log.txt").open("a") as log:
            process = subprocess.Popen(
                command, stdout=log, stderr=log, env=environment, start_new_session=True
            )
        self.processes.append(process)
        return process

    def start(self, *parameters: str, program: str = "occupancy", **groups: dict) -> subprocess.Popen:
        """`groups` add to the settings in the config file, and `parameters` read "name:=value"."""
        config = self.folder / f"{program}.yaml"
        settings = {group: SETTINGS.get(group, {}) | groups.get(group, {}) for group in SETTINGS | groups}
        config.write_text(yaml.safe_dump(settings))
        options = [word for parameter in (f"config:={config}", *parameters) for word in ("-p", parameter)]
        script = str(ROOT / "scripts" / program)
        return self.run(sys.executable, script, "--ros-args", "-r", f"__ns:={self.namespace}", *options)

    def interrupt(self, process: subprocess.Popen) -> int:
        """Ctrl-C, which a terminal sends to the whole process group."""
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
        return process.wait(PATIENCE)

    def another_node(self, name: str):
        node = rclpy.create_node(name, namespace=self.namespace, context=self.context)
        self.executor.add_node(node)
        return node

    def drive(self, *faults: str, **options) -> "Robot":
        self.robots.append(Robot(self.node, set(faults), **options))
        return self.robots[-1]

    def listen(self, output: str, kind: str = "", callback=None) -> None:
        kind = kind or OUTPUTS[output]
        qos, queue = LATCHED if kind == GRID_TYPE else 5, self.received[output]
        callback = callback or (lambda message: queue.append(message))
        self.node.create_subscription(message_class(kind), f"occupancy/{output}", callback, qos)

    def wait(self, condition):
        end = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < end, f"It never happened. The node's log:\n{self.log}"
            time.sleep(0.02)
        return value

    def next(self, output: str, condition=lambda _: True):
        """The next message that meets the condition."""
        queue = self.received[output]
        queue.clear()
        return self.wait(lambda: next(filter(condition, list(queue)), None))

    def stamped(self, output: str, stamp_ns: int):
        return self.wait(
            lambda: next((m for m in list(self.received[output]) if stamp_of(m) == stamp_ns), None)
        )

    def passable(self):
        """Wait for two grids in a row with room to drive, since one may have been on its way already."""
        self.next("traversability", lambda grid: (cells(grid) == 0).sum() > 1000)
        return self.next("traversability", lambda grid: (cells(grid) == 0).sum() > 1000)

    def impassable(self):
        return self.next("traversability", lambda grid: not (cells(grid) == 0).any())

    def status(self, name: str, saying: str = ""):
        """Wait for fresh diagnostics of the output or of a sensor, with these words."""
        self.statuses.clear()

        def found():
            matches = (s for key, s in list(self.statuses.items()) if key.endswith(name))
            return next((status for status in matches if saying in status.message), None)

        return self.wait(found)

    def figures(self, name: str) -> dict[str, float]:
        return {item.key: float(item.value) for item in self.status(name).values}

    def call(self, service: str, kind, **fields):
        client = self.node.create_client(kind, f"occupancy/{service}")
        self.wait(client.service_is_ready)
        future = client.call_async(kind.Request(**fields))
        self.wait(future.done)
        self.node.destroy_client(client)
        return future.result()

    def set(self, name: str, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call("set_parameters_atomically", SetParametersAtomically, parameters=parameters).result

    def transition(self, label: str) -> bool:
        request = ChangeState.Request()
        request.transition.label = label
        return self.call("change_state", ChangeState, transition=request.transition).success

    def _note_statuses(self, array) -> None:
        self.statuses.update(
            {s.name: s for s in array.status if s.hardware_id.startswith(self.namespace + "/")}
        )

    def _spin(self) -> None:
        while not self._closed.is_set():
            self.executor.spin_once(timeout_sec=0.1)


class Robot:
    """Drives along the wall at 1 m/s, and publishes a lidar, a camera and its pose. Change `faults` at will.

    Faults: no lidar, no camera, no pose, no images (but CameraInfo), late pose, duplicates, reordered,
    garbage, empty scans, camera clock, paused, slam (a cloud in the map frame).
    """

    def __init__(self, node, faults, reliable=True, tf=False, clock=False, rate=10.0) -> None:
        self.faults, self.rate = faults, rate
        self.stamp_ns, self.x = time.time_ns(), 0.0
        self.sent_at: dict[int, float] = {}  # when recent scans were published, by stamp
        self._node, self._tf = node, tf
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        self._qos = QoSProfile(depth=10, reliability=reliability)
        self._publishers = {"/clock": node.create_publisher(Clock, "/clock", 1)} if clock else {}
        self._late: list[tuple[int, str, object]] = []
        self._lidar = Lidar("lidar", 0, np.eye(4), MOUNTINGS["lidar"], street_scan())
        picture = ArrayImage(np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8))
        self._camera = Camera(
            "camera", 0, np.eye(4), MOUNTINGS["camera"], Lens(64, 48, 40, 40, 32, 24), picture
        )
        self._jumps: deque[tuple[float, float]] = deque()
        if tf:
            self._send("/tf_static", messages.tf_message(0, "base_link", MOUNTINGS))
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def jump(self, seconds: float = 0.0, metres: float = 0.0) -> None:
        self._jumps.append((seconds, metres))

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def unplug(self) -> None:
        self.stop()
        while self._publishers:
            self._node.destroy_publisher(self._publishers.popitem()[1])

    def _run(self) -> None:
        due = time.monotonic()
        for tick in itertools.count():
            due += 1 / self.rate
            if self._stopped.wait(due - time.monotonic()):
                return
            if "paused" not in self.faults:
                seconds, metres = self._jumps.popleft() if self._jumps else (0, 0)
                self.stamp_ns += round((1 / self.rate + seconds) * SECOND)
                self.x += 1 / self.rate + metres
                self._late += [
                    (tick + delay, *item) for delay, *item in self._messages(tick, set(self.faults))
                ]
            if "/clock" in self._publishers:
                self._publishers["/clock"].publish(Clock(clock=Time(nanoseconds=self.stamp_ns).to_msg()))
            for _, topic, message in sorted((m for m in self._late if m[0] <= tick), key=lambda m: m[0]):
                self._send(topic, message)
            self._late = [item for item in self._late if item[0] > tick]

    def _messages(self, tick: int, faults: set[str]):
        """Each with the ticks that it is late by."""
        stamp_ns, pose = self.stamp_ns, from_euler((self.x, 0, 0))
        if "no pose" not in faults:
            delay = 3 * ("late pose" in faults)
            if self._tf:
                yield delay, "/tf", messages.tf_message(stamp_ns, "odom", {"base_link": pose})
            else:
                yield delay, "odom", messages.odometry_message(stamp_ns, pose)
        if "no camera" not in faults:
            camera = replace(self._camera, stamp_ns=stamp_ns + 100 * SECOND * ("camera clock" in faults))
            image = messages.image_message(camera)
            if "garbage" in faults and tick % 2:
                image.encoding = "nonsense"
            yield 0, "camera/camera_info", messages.camera_info_message(camera)
            if "no images" not in faults or tick == 0:  # the first makes the topic exist
                yield 0, "camera/image_raw", image
        if "no lidar" not in faults:
            points = self._lidar.points[: 0 if "empty scans" in faults else None]
            cloud = messages.lidar_message(replace(self._lidar, stamp_ns=stamp_ns, points=points))
            if "garbage" in faults and tick % 3 == 0:
                cloud.data = cloud.data[:1000]
            if "slam" in faults:
                yield (
                    0,
                    "a_cloud",
                    messages.lidar_message(replace(self._lidar, name="map", stamp_ns=stamp_ns)),
                )
            delay = 2 * ("reordered" in faults and tick % 4 == 0)
            yield from [(delay, "lidar/points", cloud)] * (1 + ("duplicates" in faults))

    def _send(self, topic: str, message) -> None:
        if topic not in self._publishers:
            qos = {"/tf": 100, "/tf_static": LATCHED}.get(topic, self._qos)
            self._publishers[topic] = self._node.create_publisher(
                message_class(message.__msgtype__), topic, qos
            )
        if topic == "lidar/points":
            self.sent_at[stamp_of(message)] = time.monotonic()
            if len(self.sent_at) > 100:
                del self.sent_at[next(iter(self.sent_at))]
        self._publishers[topic].publish(messages.serialize(message))


def publish_frame(messages) -> None:
    """The scan goes once all else has been delivered, so that its frame is whole on any machine."""
    scans = [message for message in messages if "points" in message[0].topic_name]
    others = [message for message in messages if message not in scans]
    for group in (others, scans):
        for publisher, data in group:
            publisher.publish(data)
        for publisher, _ in group if group is others else ():
            assert publisher.wait_for_all_acked(Duration(seconds=PATIENCE))
