"""The lifecycle node `occupancy`. Configuring loads the pipeline, and activating connects it."""

import gc
import logging
import sys
from collections.abc import Callable
from functools import wraps

from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from std_srvs.srv import Trigger

from fbocc_core.calibration import checker
from fbocc_core.config import Config
from fbocc_core.config.sensors import SensorsConfig
from fbocc_core.errors import InputError
from fbocc_core.mapping.costmap import costmap_side
from fbocc_core.pipeline import Pipeline
from fbocc_ros.inputs import check_setup
from fbocc_ros.outputs import Outputs
from fbocc_ros.parameters import Parameters
from fbocc_ros.perception import Perception
from fbocc_ros.process import log_to_ros, ros_process, stop_on_signal

TICK = 0.025  # seconds: the precision of the sync deadline and of the watchdog
TIMING = {"sync", "deadline", "slop", "timeout"}  # the sensor settings that do not describe the rig
log = logging.getLogger(__name__)


def transition(
    action: Callable[["OccupancyNode"], None],
) -> Callable[["OccupancyNode", LifecycleState], TransitionCallbackReturn]:
    """rclpy would swallow an exception without a word."""

    @wraps(action)
    def callback(node: "OccupancyNode", _: LifecycleState) -> TransitionCallbackReturn:
        try:
            action(node)
        except Exception as error:
            log.error("%s", error, exc_info=not isinstance(error, InputError | OSError))
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    return callback


class OccupancyNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("occupancy", automatically_declare_parameters_from_overrides=True)
        self._loaded: tuple[Pipeline, Outputs] | None = None
        self._perception: Perception | None = None
        self.settings = Parameters(self, self._configure_costmap)
        self.create_service(Trigger, "~/reset", self._reset)
        # On the steady clock, so that the watchdog runs while /clock stands still.
        self.create_timer(TICK, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    @transition
    def on_configure(self) -> None:
        config = self._config()
        check_setup(config.sensors)
        pipeline = Pipeline.from_config(config)
        pipeline.warm_up()
        if config.node.calibration_period:
            checker.warm_up()
        self._loaded = pipeline, Outputs(self, config.sensors.base_frame, config.sensors.odom_frame)
        self.settings.in_use = True
        gc.freeze()  # a collection that walks all of torch's and Numba's objects would stall a frame

    @transition
    def on_activate(self) -> None:
        assert self._loaded
        self._loaded[0].reset()
        self._loaded[0].configure_costmap(self.settings.config)
        self._perception = Perception(self, self._config(), *self._loaded)

    @transition
    def on_deactivate(self) -> None:
        self._disconnect()
        gc.collect()  # its callbacks form cycles that hold megabytes, and Python would seldom look for them

    @transition
    def on_cleanup(self) -> None:
        self.release()

    on_shutdown = on_cleanup

    def release(self) -> None:
        self._disconnect()
        if self._loaded:
            self._loaded[1].close()
        self._loaded, self.settings.in_use = None, False
        gc.unfreeze()

    def _disconnect(self) -> None:
        perception, self._perception = self._perception, None
        if perception:
            perception.close()

    def _config(self) -> Config:
        config = self.settings.config
        if not config.node.from_player:
            return config
        timing = SensorsConfig(**config.sensors.model_dump(include=TIMING))
        return config.model_copy(update={"sensors": timing})

    def _tick(self) -> None:
        if self._perception:
            self._perception.tick()

    def _configure_costmap(self, config: Config) -> None:
        if self._loaded:
            costmap_side(config)  # refuses a costmap over the size limit, while the caller can still be told
        if self._perception:
            self._perception.configure_costmap(config)

    def _reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if self._perception:
            self._perception.reset()
        response.success, response.message = True, "The next frame starts with an empty map."
        return response


def main() -> None:
    sys.setswitchinterval(0.001)  # the pipeline waits this long for the GIL after each kernel
    with ros_process("occupancy"):
        node = OccupancyNode()
        log_to_ros(node.get_logger().name)
        if node.settings.config.node.autostart:
            for step in (node.trigger_configure, node.trigger_activate):
                if step() != TransitionCallbackReturn.SUCCESS:
                    sys.exit(2)
        stopped, executor = stop_on_signal(), SingleThreadedExecutor()
        executor.add_node(node)
        try:
            while not stopped():
                _spin_once(executor)
        finally:
            node.release()


def _spin_once(executor: SingleThreadedExecutor) -> None:
    try:
        executor.spin_once()
    except Exception:
        # One bad message or request, such as an invalid transition, must not take the watchdog down.
        log.exception("A callback failed.")
