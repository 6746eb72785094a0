"""The occupancy node, and on request RViz and a player for a recording."""

import os
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction, SetEnvironmentVariable, Shutdown
from launch_ros.actions import LifecycleNode, Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, Event, LaunchContext, LaunchDescription

NAMES = ("bundled", "none", "demo")  # values that are no paths
ARGUMENTS = {
    "config": ("", "A YAML file of settings, the same that `fbocc run --config` takes."),
    "weights": ("", "A weights file, 'bundled' or 'none'. By default the config's."),
    "source": ("", "A bag, a nuScenes or KITTI folder, the simulator's output or 'demo', played in a loop."),
    "rate": ("1.0", "The player's speed."),
    "rviz": ("false", "Start RViz."),
    "use_sim_time": ("", "Follow /clock. By default true with a source, else false."),
    "namespace": ("", "The namespace of the nodes, and of the sensor topics that are looked for."),
    "autostart": ("true", "Bring the node to active. With false, a lifecycle manager does that."),
}


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=nodes)])


def nodes(context: LaunchContext) -> list[Action]:
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    common = {"namespace": given["namespace"], "output": "screen"}
    clock = {
        "use_sim_time": is_true(given["use_sim_time"]) if given["use_sim_time"] else bool(given["source"])
    }
    config = path_parameters({"config": given["config"]})

    settings = {"node.autostart": is_true(given["autostart"]), "node.from_player": bool(given["source"])}
    settings |= path_parameters({"model.weights": given["weights"]})
    actions = [
        LifecycleNode(
            package="fbocc_ros",
            executable="occupancy",
            name="occupancy",
            parameters=[clock | config | settings],
            on_exit=end_all,
            **common,
        )
    ]
    if given["source"]:
        playing = {"rate": float(given["rate"])} | path_parameters({"source": given["source"]})
        actions.append(
            Node(
                package="fbocc_ros",
                executable="player",
                parameters=[config | playing],
                on_exit=end_all,
                **common,
            )
        )
    if is_true(given["rviz"]):
        view = Path(get_package_share_directory("fbocc_ros"), "config", "occupancy.rviz")
        actions.append(
            Node(
                package="rviz2", executable="rviz2", arguments=["-d", str(view)], parameters=[clock], **common
            )
        )
    if given["source"] == "demo":  # its /clock and /tf must not reach a real robot
        actions.insert(0, SetEnvironmentVariable("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST"))
        if os.environ.get("ROS_DISTRO") == "humble":  # it knows only the older name
            actions.insert(0, SetEnvironmentVariable("ROS_LOCALHOST_ONLY", "1"))
    return actions


def end_all(_: Event, context: LaunchContext) -> list[Action]:
    return [] if context.is_shutdown else [Shutdown()]


def path_parameters(values: dict[str, str]) -> dict[str, ParameterValue]:
    """Those that were given, absolute and typed as text: KITTI's folder `08` must not become a number."""
    return {
        name: ParameterValue(
            text if text in NAMES else str(Path(text).expanduser().absolute()), value_type=str
        )
        for name, text in values.items()
        if text
    }


def is_true(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ValueError(f"'{text}' is neither true nor false.")
    return text.lower() in ("true", "1")
