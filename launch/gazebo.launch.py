"""robot.launch.py and nav2.launch.py, on a robot with a lidar and a ring of four cameras in Gazebo."""

import atexit
import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    LogInfo,
    OpaqueFunction,
    SetLaunchConfiguration,
    Shutdown,
)
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from launch import LaunchDescription
from whynot.ros.bringup import arguments as launch_arguments
from whynot.ros.bringup.arguments import parse_bool
from whynot.ros.bringup.simulation import isolate_simulation, run_executable
from whynot.ros.bringup.validation import validate_command_line
from whynot.ros.common.parameter_sources import read_parameter_file
from whynot.simulation.gazebo.robot import BRIDGED_TOPICS, CAMERA_TOPICS, GAZEBO_COMMAND, SENSOR_MOUNTS
from whynot.simulation.isolation import isolate_gazebo

CONFIG_DIRECTORY = Path(__file__).parents[1] / "config"
FIXED_FRAMES = {"map_frame", "robot_frame"}  # Fixed by the world file and Nav2's parameters.


def generate_launch_description():
    robot_launch_file, nav2_launch_file = (
        str(Path(__file__).with_name(f"{name}.launch.py")) for name in ("robot", "nav2")
    )
    arguments = launch_arguments.get_gazebo_arguments()
    inherited_names = (
        launch_arguments.get_simulated_robot_names(CONFIG_DIRECTORY)
        | launch_arguments.get_nav2_arguments(CONFIG_DIRECTORY).keys()
    )
    declared_names = (inherited_names - FIXED_FRAMES) | arguments.keys()
    return LaunchDescription(
        [
            OpaqueFunction(function=lambda _: validate_command_line(__file__, declared_names, sys.argv)),
            *(DeclareLaunchArgument(name, **spec._asdict()) for name, spec in arguments.items()),
            OpaqueFunction(function=lambda context: isolate_simulation(context.launch_configurations)),
            OpaqueFunction(function=lambda context: make_simulation_actions(context.launch_configurations)),
            IncludeLaunchDescription(robot_launch_file, launch_arguments=[("use_sim_time", "true")]),
            IncludeLaunchDescription(
                nav2_launch_file, launch_arguments=[("use_sim_time", "true"), ("enable_stamped_cmd_vel", "true")]
            ),
        ]
    )


def make_simulation_actions(arguments):
    temp_directory = TemporaryDirectory(prefix="whynot_gazebo_")
    atexit.register(temp_directory.cleanup)
    world_directory = Path(temp_directory.name, "world")
    exports = " ".join(f"{name}={value}" for name, value in isolate_gazebo().items())
    actions = [
        LogInfo(msg=write_world(arguments, world_directory)),
        LogInfo(msg=f"For `gz` commands, run: export {exports}"),
        make_gazebo_process("-s", "-r", "--headless-rendering", str(world_directory / "world.sdf")),
        make_bridge_node(arguments),
        *(make_static_transform_node(mount, arguments) for mount in SENSOR_MOUNTS),
    ]
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if has_display if arguments["gui"] == "auto" else parse_bool(arguments["gui"]):
        actions.append(make_gazebo_process("-g"))
    if parse_bool(arguments["camera"]):
        actions.append(set_default("ring_topics", ",".join(CAMERA_TOPICS)))
        actions.append(set_default("pictures", "true"))
    if arguments["world"].startswith("maze:") and not has_custom_estimator(arguments):
        actions.append(set_default("estimator", "maze"))
    return actions


def set_default(name, value):
    return SetLaunchConfiguration(name, LaunchConfiguration(name, default=value))


def has_custom_estimator(arguments):
    """Return True if `params_file` chooses an estimator, which a launch argument would override."""
    sections = read_parameter_file(
        launch_arguments.resolve_parameter_file(arguments.get("params_file", CONFIG_DIRECTORY / "whynot.yaml"))
    )
    return any(
        assignment.name == "estimator" and assignment.value != "default"
        for section in sections
        if section.matches(arguments["namespace"], "whynot_estimator")
        for assignment in section.assignments
    )


def write_world(arguments, output_directory):
    world_config = {name: arguments[name] for name in ("world", "theme", "camera", "speed_up")}
    world_config |= {name: arguments[name].split(",") for name in ("start", "guide_to") if arguments[name]}
    return run_executable("gazebo_world", str(output_directory), json.dumps(world_config))


def make_gazebo_process(*options):
    """Run Gazebo directly. ros_gz_sim's launch file uses a shell, which does not forward the stop signal."""
    return ExecuteProcess(
        cmd=[*GAZEBO_COMMAND, *options], name="gz", output="screen", on_exit=Shutdown(reason="Gazebo stopped")
    )


def make_bridge_node(arguments):
    sensor_bridges = [f"{name}@{ros_type}[{gazebo_type}" for name, (ros_type, gazebo_type) in BRIDGED_TOPICS.items()]
    return Node(
        package="ros_gz_bridge",
        executable="parameter_bridge",
        namespace=arguments["namespace"],
        arguments=[*sensor_bridges, "cmd_vel@geometry_msgs/msg/TwistStamped]gz.msgs.Twist"],
        remappings=[(name, arguments.get(f"{name}_topic", name)) for name in ("scan", "odom", "tf", "cmd_vel")],
        output="screen",
        on_exit=Shutdown(reason="the bridge stopped"),
    )


def make_static_transform_node(mount, arguments):
    options = zip(("--frame-id", "--child-frame-id", "--z", "--roll", "--yaw"), mount, strict=True)
    return Node(
        package="tf2_ros",
        executable="static_transform_publisher",
        name=f"{mount.child}_mounting",
        namespace=arguments["namespace"],
        arguments=[str(token) for option in options for token in option],
        remappings=[("/tf_static", arguments.get("tf_static_topic", "tf_static"))],
    )
