"""What only the ROS node needs."""

from fbocc_core.config.group import Group


class NodeConfig(Group):
    pass
