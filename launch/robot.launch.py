"""whynot's nodes, alongside a robot's own drivers, SLAM and Nav2. Nothing moves until it is given a goal."""

import sys
from pathlib import Path

from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from launch import LaunchDescription
from whynot.ros.bringup import arguments as launch_arguments
from whynot.ros.bringup.arguments import ROBOT_TOPICS, parse_bool
from whynot.ros.bringup.validation import validate_command_line, validate_inherited

CONFIG_DIRECTORY = Path(__file__).parents[1] / "config"
EXIT_CANNOT_START = 1  # As in whynot.ros.common.spin. Respawning the node would not help.


def generate_launch_description():
    arguments = launch_arguments.get_robot_arguments(CONFIG_DIRECTORY)
    return LaunchDescription(
        [
            OpaqueFunction(function=lambda _: validate_command_line(__file__, arguments, sys.argv)),
            *(DeclareLaunchArgument(name, **spec._asdict()) for name, spec in arguments.items()),
            LogInfo(msg="Each node logs 'Ready'. The first start also compiles, for about a minute."),
            OpaqueFunction(function=lambda context: make_nodes(context.launch_configurations)),
        ]
    )


def make_nodes(arguments):
    validate_inherited(arguments)
    parameter_file = launch_arguments.resolve_parameter_file(arguments["params_file"])
    names = launch_arguments.select_robot_nodes(arguments)
    nodes = [make_supervisor(names, parameter_file, arguments)]
    return [*nodes, make_rviz_node(arguments)] if parse_bool(arguments["rviz"]) else nodes


def make_supervisor(names, parameter_file, arguments):
    """Return the action that runs each node in its own process, and respawns any that dies."""
    return Node(
        package="whynot_nav",
        executable="supervisor",
        arguments=names,
        namespace=arguments["namespace"],
        parameters=[parameter_file, launch_arguments.write_robot_overrides(names, arguments)],
        remappings=[(topic, arguments[f"{topic}_topic"]) for topic in ROBOT_TOPICS],
        additional_env={"OMP_NUM_THREADS": "1"},
        output="screen",
        respawn=True,
        respawn_delay=2.0,
        on_exit=lambda event, _: (
            Shutdown(reason="a node cannot start") if event.returncode == EXIT_CANNOT_START else None
        ),
    )


def make_rviz_node(arguments):
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=arguments["namespace"],
        arguments=["-d", str(CONFIG_DIRECTORY / "whynot.rviz"), "-f", arguments["map_frame"] or "map"],
        parameters=[{"use_sim_time": parse_bool(arguments["use_sim_time"])}],
        remappings=[(f"/{topic}" if "tf" in topic else topic, arguments[f"{topic}_topic"]) for topic in ROBOT_TOPICS],
    )
