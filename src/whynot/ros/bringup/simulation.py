"""The launch actions with which sim.launch.py and gazebo.launch.py isolate a simulation from any real robot."""

import subprocess
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from ament_index_python import get_package_prefix
from launch.actions import LogInfo, SetLaunchConfiguration, Shutdown
from launch_ros.actions import Node, SetRemap

from whynot.errors import ConfigError
from whynot.ros.bringup.arguments import SIMULATED_PREFIX, resolve_namespace
from whynot.simulation.isolation import isolate_ros

_NAVIGATE_ACTION = "navigate_to_pose"
_MOTION_ACTIONS = (_NAVIGATE_ACTION, "follow_path", "spin", "backup")  # Nav2's, each of which moves a robot.
# Early Jazzy releases cannot remap an action by its own name.
_ACTION_ENDPOINTS = ("send_goal", "cancel_goal", "get_result", "feedback", "status")


def isolate_simulation(arguments: Mapping[str, Any]) -> list[Any]:
    """Restrict discovery to this computer, and return the actions that must precede the simulation's nodes.

    They rename the velocity topic and Nav2's actions, so that no command reaches a robot on this computer, and start
    the guard that ends the launch if such a robot appears on the simulation's other topics.

    Raises:
        ConfigError: A real robot or another simulation already uses those topics.
    """
    overridden_variables = isolate_ros()
    topic_names = [arguments.get(f"{name}_topic", name) for name in ("scan", "odom", "tf")]
    namespace = resolve_namespace(arguments)
    run_executable("simulation_guard", "--before-start", *topic_names, "--ros-args", "-r", f"__ns:={namespace}")
    velocity_topic = PurePosixPath(arguments.get("cmd_vel_topic", "cmd_vel"))
    actions = [
        SetLaunchConfiguration("nav2_action", SIMULATED_PREFIX + _NAVIGATE_ACTION),
        SetLaunchConfiguration("cmd_vel_topic", str(velocity_topic.with_name(SIMULATED_PREFIX + velocity_topic.name))),
        *(
            SetRemap(f"{action}/_action/{endpoint}", f"{SIMULATED_PREFIX}{action}/_action/{endpoint}")
            for action in _MOTION_ACTIONS
            for endpoint in _ACTION_ENDPOINTS
        ),
        Node(
            package="whynot_nav",
            executable="simulation_guard",
            namespace=arguments["namespace"],
            arguments=topic_names,
            output="screen",
            on_exit=Shutdown(reason="the simulation guard stopped"),
        ),
    ]
    if overridden_variables:
        command = f"unset {' '.join(overridden_variables)}; ros2 daemon stop"
        actions.append(LogInfo(msg=f"The simulation stays on this computer. In each terminal for it, run: {command}"))
    return actions


def run_executable(name: str, *arguments: str) -> str:
    """Run an executable of this package, under the Python that has whynot's libraries, and return its output."""
    command = Path(get_package_prefix("whynot_nav"), "lib", "whynot_nav", name)
    process = subprocess.run([command, *arguments], capture_output=True, text=True)
    if process.returncode:
        raise ConfigError(process.stderr.strip())
    return process.stdout.strip()
