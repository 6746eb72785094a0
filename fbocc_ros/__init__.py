"""The ROS 2 node and its adapters. The algorithms are in fbocc_core."""

import pkgutil

# Run from the source tree, this finds fbocc_ros.msg, which the build generates elsewhere.
__path__ = pkgutil.extend_path(__path__, __name__)
