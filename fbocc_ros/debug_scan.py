"""The scans as the pipeline sees them: deskewed, and without the vehicle's own returns."""

from typing import Any

import numpy as np
from sensor_msgs_py.point_cloud2 import create_cloud_xyz32

from fbocc_core.frame import Frame
from fbocc_core.result import Result
from fbocc_core.sources.result_messages import ResultMessages


def build(messages: ResultMessages, frame: Frame, result: Result) -> Any | None:
    if not any(len(scan.points) for scan in result.scans):
        return None
    points = np.vstack([scan.points for scan in result.scans])
    return create_cloud_xyz32(messages.header(result, messages.base_frame), messages.in_base_frame(points))
