"""The cameras with the lidar drawn over them, to judge calibration and timing by eye."""

from typing import Any

from cv_bridge import CvBridge

from fbocc_core.frame import Frame
from fbocc_core.result import Result
from fbocc_core.sources.result_messages import ResultMessages
from fbocc_core.viz.overlay import lidar_overlay


def build(messages: ResultMessages, frame: Frame, result: Result) -> Any | None:
    if not frame.cameras:
        return None
    # Naming the encoding here would call cv_bridge's compiled part, which crashes beside pip's NumPy 2.
    image = CvBridge().cv2_to_imgmsg(lidar_overlay(frame.cameras, result))
    image.header, image.encoding = messages.header(result, messages.base_frame), "rgb8"
    return image
