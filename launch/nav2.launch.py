"""The Nav2 servers that whynot needs, for a robot without its own Nav2. It publishes velocities on cmd_vel."""

import sys
from pathlib import Path, PurePosixPath

from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from launch import LaunchDescription
from whynot.ros.bringup import arguments as launch_arguments
from whynot.ros.bringup.arguments import NAV2_TOPICS, WEB_NODE, WEB_OVERRIDES, parse_bool
from whynot.ros.bringup.validation import is_top_level, validate_command_line

CONFIG_DIRECTORY = Path(__file__).parents[1] / "config"
SERVERS_BY_PACKAGE = {  # In activation order.
    "nav2_map_server": "costmap_filter_info_server",
    "nav2_controller": "controller_server",
    "nav2_planner": "planner_server",
    "nav2_behaviors": "behavior_server",
    "nav2_velocity_smoother": "velocity_smoother",
    "nav2_bt_navigator": "bt_navigator",
}
KEEPOUT_TOPICS = ("whynot/keepout_info", "whynot/keepout_mask")


def generate_launch_description():
    arguments = launch_arguments.get_nav2_arguments(CONFIG_DIRECTORY)
    return LaunchDescription(
        [
            OpaqueFunction(function=lambda _: validate_command_line(__file__, arguments, sys.argv)),
            *(DeclareLaunchArgument(name, **spec._asdict()) for name, spec in arguments.items()),
            OpaqueFunction(function=lambda context: make_nodes(context.launch_configurations)),
            OpaqueFunction(function=lambda context: make_web_nodes(context.launch_configurations)),
        ]
    )


def make_web_nodes(arguments):
    """A file that includes this one passes `web` to robot.launch.py too, which then serves the page."""
    if not (parse_bool(arguments["web"]) and is_top_level(__file__, sys.argv)):
        return []
    parameters = launch_arguments.get_parameter_overrides(WEB_OVERRIDES, WEB_NODE, arguments)
    return [
        Node(
            package="whynot_nav",
            executable=WEB_NODE,
            namespace=arguments["namespace"],
            parameters=[{"use_sim_time": parse_bool(arguments["use_sim_time"]), **parameters}],
            remappings=[(topic, arguments[f"{topic}_topic"]) for topic in ("tf", "tf_static")],
            additional_env={"OMP_NUM_THREADS": "1"},
            output="screen",
        )
    ]


def make_nodes(arguments):
    parameter_file = launch_arguments.resolve_parameter_file(arguments["nav2_params_file"])
    flags = {
        name: parse_bool(arguments[name]) for name in ("use_sim_time", "enable_stamped_cmd_vel") if arguments[name]
    }
    resolved_topics = {
        name: str(PurePosixPath("/", arguments["namespace"], arguments[f"{name}_topic"])) for name in NAV2_TOPICS
    }
    input_remappings = [
        ("odom", resolved_topics["odom"]),
        *((f"/{NAV2_TOPICS[name]}", resolved_topics[name]) for name in ("scan", "nav2_map", "tf", "tf_static")),
    ]
    input_remappings += [(f"/{name}", str(PurePosixPath("/", arguments["namespace"], name))) for name in KEEPOUT_TOPICS]
    # Named after the output, so that a real robot's velocity smoother does not subscribe to a simulation's controller.
    velocity_remappings = [
        ("cmd_vel", f"{resolved_topics['cmd_vel']}_nav"),
        ("cmd_vel_smoothed", resolved_topics["cmd_vel"]),
    ]
    node_options = {"namespace": arguments["namespace"], "output": "screen"}
    return [
        *(
            Node(
                package=package,
                executable=server,
                parameters=[parameter_file, flags],
                remappings=input_remappings + velocity_remappings,
                **node_options,
            )
            for package, server in SERVERS_BY_PACKAGE.items()
        ),
        Node(
            package="nav2_lifecycle_manager",
            executable="lifecycle_manager",
            name="lifecycle_manager_navigation",
            parameters=[parameter_file, {**flags, "autostart": True, "node_names": list(SERVERS_BY_PACKAGE.values())}],
            **node_options,
        ),
    ]
