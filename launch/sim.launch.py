"""robot.launch.py, with the built-in simulator and path follower in place of a robot and Nav2."""

import sys
from pathlib import Path

from launch.actions import (
    DeclareLaunchArgument,
    IncludeLaunchDescription,
    OpaqueFunction,
    SetEnvironmentVariable,
    Shutdown,
)
from launch_ros.actions import Node

from launch import LaunchDescription
from whynot.ros.bringup import arguments as launch_arguments
from whynot.ros.bringup.simulation import isolate_simulation
from whynot.ros.bringup.validation import validate_command_line

CONFIG_DIRECTORY = Path(__file__).parents[1] / "config"


def generate_launch_description():
    robot_launch_file = str(Path(__file__).with_name("robot.launch.py"))
    arguments = launch_arguments.get_sim_arguments()
    declared_names = launch_arguments.get_simulated_robot_names(CONFIG_DIRECTORY) | arguments.keys()
    return LaunchDescription(
        [
            OpaqueFunction(function=lambda _: validate_command_line(__file__, declared_names, sys.argv)),
            *(DeclareLaunchArgument(name, **spec._asdict()) for name, spec in arguments.items()),
            OpaqueFunction(function=lambda context: isolate_simulation(context.launch_configurations)),
            SetEnvironmentVariable("OMP_NUM_THREADS", "1"),
            IncludeLaunchDescription(robot_launch_file, launch_arguments=[("use_sim_time", "true")]),
            OpaqueFunction(function=lambda context: make_simulation_nodes(context.launch_configurations)),
        ]
    )


def make_simulation_nodes(arguments):
    parameter_file = launch_arguments.resolve_parameter_file(arguments["params_file"])
    overrides = launch_arguments.SIM_OVERRIDES | launch_arguments.ROBOT_OVERRIDES
    return [
        Node(
            package="whynot_nav",
            executable=name,
            name=f"whynot_{name}",
            namespace=arguments["namespace"],
            parameters=[
                parameter_file,
                {"use_sim_time": True, **launch_arguments.get_parameter_overrides(overrides, name, arguments)},
            ],
            remappings=[(topic, arguments[f"{topic}_topic"]) for topic in (*launch_arguments.ROBOT_TOPICS, "cmd_vel")],
            output="screen",
            on_exit=Shutdown(reason=f"the {name} stopped"),
        )
        for name in launch_arguments.SIMULATION_NODES
    ]
