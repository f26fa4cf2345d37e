"""Restricts a simulation's ROS and Gazebo traffic to localhost. Standard library only: launch files import this."""

import os
import secrets
import sys

# Each of these can take discovery past ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST.
_ROS_DISCOVERY_VARIABLES = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT",
    "ROS2_EASY_MODE",
    "FASTDDS_BUILTIN_TRANSPORTS",
    "FASTDDS_ENVIRONMENT_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "CYCLONEDDS_URI",
)
_GAZEBO_DISCOVERY_VARIABLES = ("GZ_RELAY", "GZ_TRANSPORT_IMPLEMENTATION")
_DEFAULT_RMW = "rmw_fastrtps_cpp"
# Middlewares known to obey the discovery range. rmw_zenoh ignores it, and follows its router to any other.
_LOCALHOST_RMWS = (_DEFAULT_RMW, "rmw_fastrtps_dynamic_cpp", "rmw_cyclonedds_cpp")


def isolate_ros() -> list[str]:
    """Restrict ROS discovery to this computer, for this process and its children. Call before `rclpy.init`.

    The domain is kept, so that a terminal with ROS's default settings still reaches the simulation.

    Returns:
        The environment variables that were overridden, which another terminal must unset to reach the simulation.
    """
    overridden = [name for name in _ROS_DISCOVERY_VARIABLES if os.environ.pop(name, "")]
    if os.environ.get("RMW_IMPLEMENTATION", "") not in ("", *_LOCALHOST_RMWS):
        os.environ["RMW_IMPLEMENTATION"] = _DEFAULT_RMW
        overridden.append("RMW_IMPLEMENTATION")
    # Fast DDS also loads a profile file from the working directory, unless it is told to skip it.
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", SKIP_DEFAULT_XML_FILE="1")
    return overridden


def isolate_node_process() -> None:
    """Apply `isolate_ros` in a node's `main`. rcl picks its middleware on import, so a change restarts the process."""
    if "RMW_IMPLEMENTATION" in isolate_ros():
        os.execv(sys.executable, sys.orig_argv)


def isolate_gazebo() -> dict[str, str]:
    """Give this process and its children a new Gazebo partition on loopback, and return the variables that are set."""
    for name in _GAZEBO_DISCOVERY_VARIABLES:
        os.environ.pop(name, None)
    variables = {"GZ_IP": "127.0.0.1", "GZ_PARTITION": f"whynot_{secrets.token_hex(4)}"}
    os.environ.update(variables)
    return variables
