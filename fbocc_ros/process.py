"""What the node's and the player's processes have in common."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rclpy
from ament_index_python.packages import get_package_share_path
from rclpy.logging import get_logger
from rclpy.signals import SignalHandlerOptions

from fbocc_core.errors import InputError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
log = logging.getLogger(__name__)


class _RosLog(logging.Handler):
    """The core logs with Python's logging, since it knows no ROS."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.logger = get_logger(name)

    def emit(self, record: logging.LogRecord) -> None:
        # Three calls, because rclpy ties each line of code to one severity.
        if record.levelno >= logging.ERROR:
            self.logger.error(self.format(record))
        elif record.levelno >= logging.WARNING:
            self.logger.warning(self.format(record))
        else:
            self.logger.info(self.format(record))


def log_to_ros(name: str) -> None:
    logging.getLogger().handlers = [_RosLog(name)]
    for package in ("fbocc_core", "fbocc_ros"):
        logging.getLogger(package).setLevel(logging.INFO)


@contextmanager
def ros_process(name: str) -> Iterator[None]:
    """Bad input ends it with its message and exit 2."""
    if "FASTDDS_DEFAULT_PROFILES_FILE" not in os.environ:
        profile = get_package_share_path("fbocc_ros") / "config" / "node_shared_memory.xml"
        os.environ.setdefault("FASTRTPS_DEFAULT_PROFILES_FILE", str(profile))
    # rclpy's own handlers would shut the context down before the last message is out.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    log_to_ros(name)
    try:
        yield
    except (InputError, OSError) as error:
        log.error("%s", error)
        sys.exit(2)
    except KeyboardInterrupt:
        pass
    finally:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # launch repeats the terminal's Ctrl-C
        rclpy.try_shutdown()


def stop_on_signal() -> Callable[[], bool]:
    """From now on Ctrl-C and SIGTERM interrupt no callback. The function says whether one has come."""
    received: list[int] = []  # not an Event, whose lock the interrupted thread may be holding
    for number in STOP_SIGNALS:
        signal.signal(number, lambda which, _: received.append(which))
    return lambda: bool(received)
