"""What only the ROS node needs."""

from fbocc_core.config.group import Group, setting


class NodeConfig(Group):
    autostart: bool = setting(True, "Become active at start. With false, a lifecycle manager does that.")
    calibration_period: float = setting(
        2.0, "Between the frames that the calibration check samples: 0 turns it off.", "s", ge=0.0, le=600.0
    )
    from_player: bool = setting(
        False, "Set by `source:=`. The player applies the topics, frames and mountings, so the node does not."
    )
