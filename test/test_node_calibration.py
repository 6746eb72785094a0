"""The calibration check in the node, over real DDS."""

import time
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("fbocc_ros.msg", reason="needs ROS 2 and the built package: run `make test`")

from diagnostic_msgs.msg import DiagnosticStatus
from test_check import drive, turned
from test_node_matches_offline import compressed, rig_of

from fbocc_core.calibration import checker
from fbocc_core.pipeline import Pipeline
from fbocc_core.sensors.topics import IMAGE
from fbocc_ros.calibration import CalibrationWatch


def test_a_turned_camera_raises_the_alarm_and_the_other_does_not(bench):
    frames = [replace(frame, cameras=tuple(map(compressed, frame.cameras))) for frame in drive()]
    believed = rig_of(turned(frames, "camera_1", (0, 1, 0))[0])
    bench.listen("calibration_overlay", IMAGE)
    bench.start(sensors=believed, mapping={"timeout": 25.0}, node={"calibration_period": 0.4})
    bench.connect(frames[0])

    for frame in frames:
        bench.send(frame)
        overlay = bench.stamped("calibration_overlay", frame.stamp_ns)

    bench.wait(lambda: bench.figures("calibration")["samples"] == len(frames))
    assert bench.status("calibration of camera_1", "bad: it is turned").level == DiagnosticStatus.WARN
    assert bench.figures("calibration of camera_1")["rotation error (deg)"] == pytest.approx(1, abs=0.2)
    assert bench.status("calibration of camera_0", "good").level == DiagnosticStatus.OK
    assert "calibration of camera_1 is bad" in bench.log and "camera_0 is bad" not in bench.log
    picture = np.frombuffer(overlay.data, np.uint8).reshape(overlay.height, overlay.width, 3)
    left, right = (half[:28].mean(axis=(0, 1)) for half in np.split(picture.astype(int), 2, axis=1))
    assert right[0] - right[1] > left[0] - left[1] + 2  # the captions: green, and red
    assert bench.transition("deactivate") and bench.transition("activate")
    assert "Traceback" not in bench.log


def test_the_check_makes_way_for_a_step(bench):
    frame, watch = drive()[0], CalibrationWatch(bench.node, 1.0, "base_link")
    result = Pipeline().step(frame)
    checker.warm_up()

    def samples():
        return watch.statuses()[-1].values["samples"]

    with watch.paused():
        watch.offer(frame, result)
        time.sleep(1)
        assert samples() == 0
    bench.wait(lambda: samples() == 1)
    watch.close()
