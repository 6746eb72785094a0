"""The calibration check in the node, over real DDS."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("fbocc_ros.msg", reason="needs ROS 2 and the built package: run `make test`")

from diagnostic_msgs.msg import DiagnosticStatus
from ros_bench import publish_frame
from test_check import drive, turned
from test_node_matches_offline import compressed

from fbocc_core.inspection.tf_tree import mounting_line
from fbocc_core.sensors.topics import IMAGE
from fbocc_core.sources.messages import mountings
from fbocc_ros.player import Player


def test_a_turned_camera_raises_the_alarm_and_the_other_does_not(bench):
    frames = [replace(frame, cameras=tuple(map(compressed, frame.cameras))) for frame in drive()]
    believed = mountings(turned(frames, "camera_1", (0, 1, 0))[0])
    lines = [mounting_line(name, pose) for name, pose in believed.items()]
    player = Player(bench.node)
    outgoing = [player.messages(frame) for frame in frames]
    bench.listen("calibration_overlay", IMAGE)
    sensors = {"mountings": lines, "deadline": 2.0, "timeout": 20.0}
    bench.start(sensors=sensors, mapping={"timeout": 25.0}, node={"calibration_period": 0.4})
    own = [publisher for publisher, _ in outgoing[0] if publisher.topic_name.startswith(bench.namespace)]
    bench.wait(lambda: all(publisher.get_subscription_count() for publisher in own))

    for frame, messages in zip(frames, outgoing, strict=True):
        publish_frame(messages)
        overlay = bench.stamped("calibration_overlay", frame.stamp_ns)

    assert bench.status("calibration of camera_1", "bad: it is turned").level == DiagnosticStatus.WARN
    assert bench.figures("calibration of camera_1")["rotation error (deg)"] == pytest.approx(1, abs=0.2)
    assert bench.status("calibration of camera_0", "good").level == DiagnosticStatus.OK
    assert "calibration of camera_1 is bad" in bench.log and "camera_0 is bad" not in bench.log
    picture = np.frombuffer(overlay.data, np.uint8).reshape(overlay.height, overlay.width, 3)
    left, right = (half[:28].mean(axis=(0, 1)) for half in np.split(picture.astype(int), 2, axis=1))
    assert right[0] - right[1] > left[0] - left[1] + 2  # the captions: green, and red
    assert bench.transition("deactivate") and bench.transition("activate")
    assert "Traceback" not in bench.log
