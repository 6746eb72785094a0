"""What only the ROS node needs."""

from fbocc_core.config.group import Group, setting


class NodeConfig(Group):
    autostart: bool = setting(True, "Become active at start. With false, a lifecycle manager does that.")
    from_player: bool = setting(
        False, "Set by `source:=`. The player applies the topics, frames and mountings, so the node does not."
    )
