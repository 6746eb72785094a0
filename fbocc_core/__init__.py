"""Cameras and lidar to a 3D semantic occupancy grid and a costmap. No ROS needed."""

import os

# Read when torch loads. Its threads would spin for milliseconds after each layer, and with any other busy
# process on the cores, they then wait for each other so long that a step takes several times its time.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
