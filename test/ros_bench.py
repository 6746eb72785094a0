"""A bench for the node: it runs in its own process, and this one plays the robot over real DDS.

Either process may stall at any moment, and topics may overtake each other. So a test waits for a state that
lasts, and asserts only what follows from a message's own stamp and content.
"""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path

import numpy as np
import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.duration import Duration
from rclpy.exceptions import InvalidHandle
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from ros_robot import Robot

from fbocc_core.sensors.headers import stamp_of
from fbocc_core.sensors.topics import TF
from fbocc_core.sources import messages
from fbocc_core.sources.result_messages import GRID_TYPE, OUTPUTS
from fbocc_ros.messages import message_class
from fbocc_ros.outputs import LATCHED, Outputs
from fbocc_ros.perception import Perception

ROOT = Path(__file__).parents[1]
PATIENCE = 300.0  # seconds; the first start compiles kernels, and only a failing test waits it out
SETTINGS = {
    "grid": {"range": 12.8},
    "model": {"weights": "none"},
    "sensors": {
        "odometry": "odom",
        "mountings": ["lidar 0 0 1.8 0 0 0", "camera 1.5 0 1.5 -1.5707963 0 -1.5707963"],
    },
}

# Keep to this machine (the second name is Humble's), and away from a robot that may be running on it.
os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(60 + os.getpid() % 40))
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
# In DDS's small default buffer a burst overwrites itself, and what is sent again comes seconds late.
os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(ROOT / "config" / "node_shared_memory.xml")
_numbers = itertools.count()


def cells(grid) -> np.ndarray:
    return np.asarray(grid.data, np.int8).reshape(grid.info.height, grid.info.width)


def without_tf(frame) -> list[messages.Outgoing]:
    return [outgoing for outgoing in messages.FrameMessages()(frame) if outgoing.message.__msgtype__ != TF]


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
        self.environment = {"OMP_NUM_THREADS": "1", "ROS_PYTHON_CHECK_FIELDS": "1"}  # Humble always checks
        self._clients: dict = {}
        self._sensors: dict = {}
        self._hosted: list[Perception] = []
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
        for perception in self._hosted:
            perception.close()
        for node in self.executor.get_nodes():
            node.destroy_node()
        self.executor.shutdown()
        self.context.shutdown()

    @property
    def log(self) -> str:
        return (self.folder / "log.txt").read_text(errors="replace") if self.processes else ""

    def run(self, *command: str) -> subprocess.Popen:
        environment = os.environ | self.environment | {"ROS_LOG_DIR": str(self.folder)}
        del environment["FASTRTPS_DEFAULT_PROFILES_FILE"]  # the programs choose their own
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

    def host(self, pipeline) -> None:
        """Run the active part of the node in this process, around a pipeline of the test's own."""
        node = rclpy.create_node("occupancy", namespace=self.namespace, context=self.context)
        self._hosted.append(Perception(node, pipeline.config, pipeline, Outputs(node, "base_link", "odom")))
        node.create_timer(0.025, self._hosted[-1].tick)
        self.executor.add_node(node)

    def drive(self, *faults: str, **options) -> Robot:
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
            crashed = any(process.poll() for process in self.processes)
            assert not crashed and time.monotonic() < end, f"It never happened. The node's log:\n{self.log}"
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

    def figures(self, name: str, *keys: str) -> dict[str, float]:
        """Wait for diagnostics that have these values."""

        def found():
            figures = {item.key: float(item.value) for item in self.status(name).values}
            return figures.keys() >= set(keys) and figures

        return self.wait(found)

    def call(self, service: str, kind, **fields):
        if service not in self._clients:
            client = self._clients[service] = self.node.create_client(kind, f"occupancy/{service}")
            # Until the server has found a new client it drops its answers. So first ask for nothing, often.
            nothing = {"transition": Transition(label="none")} if kind is ChangeState else {}
            asked = []

            def answered() -> bool:
                if client.service_is_ready():
                    asked.append(client.call_async(kind.Request(**nothing)))
                    time.sleep(0.05 * len(asked))
                return any(future.done() for future in asked)

            self.wait(answered)
        future = self._clients[service].call_async(kind.Request(**fields))
        self.wait(future.done)
        return future.result()

    def set(self, name: str, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call("set_parameters_atomically", SetParametersAtomically, parameters=parameters).result

    def transition(self, label: str) -> bool:
        return self.call("change_state", ChangeState, transition=Transition(label=label)).success

    def connect(self, frame) -> None:
        """Wait until frames like this one, and the node's answers, need be sent only once."""
        for topic, _, message in without_tf(frame):
            if topic not in self._sensors:
                # At depth 1 a message is acknowledged at once, and not at the next heartbeat, 3 s later.
                kind = message_class(message.__msgtype__)
                self._sensors[topic] = self.node.create_publisher(kind, topic.lstrip("/"), 1)
        self.wait(lambda: all(publisher.get_subscription_count() for publisher in self._sensors.values()))
        self.wait(lambda: all(self.node.count_publishers(f"occupancy/{name}") for name in self.received))
        # Subscriptions are announced in order: a node that serves the newest knows the others.
        heard = []
        self.node.create_subscription(DiagnosticArray, "/diagnostics", lambda m: heard.extend(m.status), 1)
        self.wait(lambda: any(status.hardware_id.startswith(self.namespace + "/") for status in heard))

    def send(self, frame) -> None:
        """Each message goes once the last has arrived, and the scan is last: the frame will be whole."""
        for topic, _, message in without_tf(frame):
            self._sensors[topic].publish(messages.serialize(message))
            assert self._sensors[topic].wait_for_all_acked(Duration(seconds=PATIENCE))

    def _note_statuses(self, array) -> None:
        self.statuses.update(
            {s.name: s for s in array.status if s.hardware_id.startswith(self.namespace + "/")}
        )

    def _spin(self) -> None:
        while not self._closed.is_set():
            with suppress(InvalidHandle):  # another thread has just destroyed a publisher
                self.executor.spin_once(timeout_sec=0.1)
