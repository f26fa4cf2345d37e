"""The arguments of each launch file. `ros2 launch` may run outside whynot's venv, so this imports no library."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from whynot.errors import ConfigError

# The nodes on each side of a slow network link.
NODES_BY_SIDE = {"robot": ("mapper", "planner"), "desk": ("estimator", "explainer", "recorder")}
NODES = NODES_BY_SIDE["both"] = NODES_BY_SIDE["robot"] + NODES_BY_SIDE["desk"]
WEB_NODE = "web"  # Runs on either side.
SIMULATION_NODES = ("simulator", "follower")
ROBOT_TOPICS = ("scan", "map", "tf", "tf_static")
# Nav2's map argument has its own name, or a file that includes both launch files would pass it to robot.launch.py too.
NAV2_TOPICS = {"nav2_map": "whynot/map", **{name: name for name in ("scan", "odom", "cmd_vel", "tf", "tf_static")}}
SIMULATED_PREFIX = "simulated_"  # Of the topics and actions that command a simulated robot.

_BOOLEAN_CHOICES = ("true", "false", "True", "False")  # Other packages' launch files pass either case.


class LaunchArgumentSpec(NamedTuple):
    """The keyword arguments of DeclareLaunchArgument."""

    description: str
    default_value: str = ""
    choices: Sequence[str] | None = None


class ParameterOverride(NamedTuple):
    """A launch argument that, if given, overrides the parameter of the same name in `nodes`."""

    nodes: Sequence[str]
    parse: Callable[[str], Any]
    description: str


def parse_bool(text: str) -> bool:
    if text not in _BOOLEAN_CHOICES:
        raise ConfigError(f"expected true or false, not {text!r}")
    return text.lower() == "true"


def _parse_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _parse_numbers(text: str) -> list[float]:
    return [float(item) for item in _parse_list(text)]


WEB_OVERRIDES = {
    "web_host": ParameterOverride([WEB_NODE], str, "Address of the live page; 0.0.0.0 opens it to the network"),
    "web_port": ParameterOverride([WEB_NODE], int, "TCP port of the live page"),
}
_ALL_NODES = (*NODES, *SIMULATION_NODES, WEB_NODE)
ROBOT_OVERRIDES = {
    "map_frame": ParameterOverride(_ALL_NODES, str, "TF frame of the map"),
    "robot_frame": ParameterOverride(_ALL_NODES, str, "TF frame at the center of the robot's base"),
    "robot_radius": ParameterOverride(
        ["planner"], float, "Robot radius in metres; at least that of Nav2's global costmap"
    ),
    "footprint": ParameterOverride(["planner"], str, "Robot outline as in Nav2, [[x, y], ...]; overrides robot_radius"),
    "keepout_topic": ParameterOverride(
        ["planner"], str, "Topic of a keepout mask that must arrive before the robot moves"
    ),
    "extra_scan_topics": ParameterOverride(
        ["mapper"], _parse_list, "Additional LaserScan or PointCloud2 topics, comma-separated"
    ),
    "panorama_topic": ParameterOverride(["estimator"], str, "Image topic of an equirectangular camera"),
    "ring_topics": ParameterOverride(
        ["estimator"], _parse_list, "Image topics of a ring of cameras, comma-separated; excludes panorama_topic"
    ),
    "camera_latency": ParameterOverride(["estimator"], float, "Seconds from an image's exposure to its timestamp"),
    "camera_masks": ParameterOverride(
        ["estimator"], _parse_list, "One mask image per camera, comma-separated; black pixels are ignored"
    ),
    "map_source": ParameterOverride(
        ["mapper"], str, "auto builds a map from scans if there is no SLAM; slam never does"
    ),
    "nav2_action": ParameterOverride(["mapper", "planner"], str, "Name of Nav2's NavigateToPose action"),
    "publish_only": ParameterOverride(["planner"], parse_bool, "Plan and explain, but never move the robot"),
    "questions": ParameterOverride(["planner"], int, "Maximum number of questions to the operator per trip"),
    "answer_timeout": ParameterOverride(["planner"], float, "Seconds to wait for the reply to a question"),
    "estimator": ParameterOverride(
        ["estimator"], str, "A shipped model's name, geometric, a model file or package.module:name"
    ),
    "prior_map": ParameterOverride(["estimator"], str, "Map file of an inaccurate floor plan, in the map frame"),
    "record_to": ParameterOverride(["recorder"], str, "Directory in which to record each trip"),
    "pictures": ParameterOverride(["recorder"], parse_bool, "Record the panoramas too, which may show bystanders"),
    **WEB_OVERRIDES,
}
_START_DESCRIPTION = "Start pose x,y,yaw in the world's map. By default, one is sampled"
_GUIDE_TO_DESCRIPTION = "Position x,y that a maze's marks lead to. By default, one is sampled"
SIM_OVERRIDES = {
    "world": ParameterOverride(["simulator"], str, "building:SEED, maze:SEED or a map's YAML file"),
    "start": ParameterOverride(["simulator"], _parse_numbers, _START_DESCRIPTION),
    "guide_to": ParameterOverride(["simulator"], _parse_numbers, _GUIDE_TO_DESCRIPTION),
    "camera": ParameterOverride(["simulator"], parse_bool, "Publish panoramas"),
    "laser_driver": ParameterOverride(["simulator"], str, "Imitate a real driver: rplidar, lds, lds02 or hokuyo"),
    "speed_up": ParameterOverride(["simulator"], float, "Real-time factor: simulated seconds per real second"),
}

_NAMESPACE_ARGUMENT = LaunchArgumentSpec("Namespace of every node and topic, including tf")
_USE_SIM_TIME_ARGUMENT = LaunchArgumentSpec("Use the time on /clock", "false", _BOOLEAN_CHOICES)
_WEB_ARGUMENT = LaunchArgumentSpec("Serve the live page, from which the robot can be moved", "false", _BOOLEAN_CHOICES)


def get_robot_arguments(config_directory: Path) -> dict[str, LaunchArgumentSpec]:
    return {
        "namespace": _NAMESPACE_ARGUMENT,
        "use_sim_time": _USE_SIM_TIME_ARGUMENT,
        "params_file": LaunchArgumentSpec("whynot's parameter file", str(config_directory / "whynot.yaml")),
        "side": LaunchArgumentSpec(
            "Side of a slow link: robot starts the mapper and planner, desk the rest", "both", list(NODES_BY_SIDE)
        ),
        "rviz": LaunchArgumentSpec("Open RViz", "false", _BOOLEAN_CHOICES),
        "web": _WEB_ARGUMENT,
        **_make_topic_arguments({name: name for name in ROBOT_TOPICS}),
        **_make_override_arguments(ROBOT_OVERRIDES),
    }


def get_sim_arguments() -> dict[str, LaunchArgumentSpec]:
    return {"namespace": _NAMESPACE_ARGUMENT, **_make_override_arguments(SIM_OVERRIDES)}


def get_simulated_robot_names(config_directory: Path) -> set[str]:
    """Return the arguments of robot.launch.py that a simulation forwards. It sets its own Nav2 action."""
    return get_robot_arguments(config_directory).keys() - {"nav2_action"}


def get_gazebo_arguments() -> dict[str, LaunchArgumentSpec]:
    return {
        "namespace": _NAMESPACE_ARGUMENT,
        "world": LaunchArgumentSpec("maze:SEED, building:SEED or a map's YAML file", "maze:0"),
        "start": LaunchArgumentSpec(_START_DESCRIPTION),
        "guide_to": LaunchArgumentSpec(_GUIDE_TO_DESCRIPTION),
        "theme": LaunchArgumentSpec("Visual theme: office, or cellar, which no shipped model was trained on", "office"),
        "camera": LaunchArgumentSpec("Mount the ring of cameras", "true", _BOOLEAN_CHOICES),
        "gui": LaunchArgumentSpec(
            "Open Gazebo's window; auto does if there is a display. Closing it ends the launch",
            "auto",
            ("auto", *_BOOLEAN_CHOICES),
        ),
        "speed_up": LaunchArgumentSpec("Maximum real-time factor: simulated seconds per real second", "1"),
    }


def get_nav2_arguments(config_directory: Path) -> dict[str, LaunchArgumentSpec]:
    return {
        "namespace": _NAMESPACE_ARGUMENT,
        "use_sim_time": _USE_SIM_TIME_ARGUMENT,
        "nav2_params_file": LaunchArgumentSpec("Nav2's parameter file", str(config_directory / "nav2.yaml")),
        "enable_stamped_cmd_vel": LaunchArgumentSpec(
            "true for TwistStamped, false for Twist. By default, the installed Nav2's own default"
        ),
        **_make_topic_arguments(NAV2_TOPICS),
        "web": _WEB_ARGUMENT,
        **_make_override_arguments(WEB_OVERRIDES),
    }


def select_robot_nodes(arguments: Mapping[str, str]) -> list[str]:
    """Return the nodes that robot.launch.py starts."""
    nodes = [node for node in NODES_BY_SIDE[arguments["side"]] if node != "recorder" or arguments["record_to"]]
    return [*nodes, WEB_NODE] if parse_bool(arguments["web"]) else nodes


def get_parameter_overrides(
    overrides: Mapping[str, ParameterOverride], node: str, arguments: Mapping[str, str]
) -> dict[str, Any]:
    """Return the parameters of `node` that were given as launch arguments, parsed to their types."""
    parameters = {}
    for name, override in overrides.items():
        if node in override.nodes and arguments[name]:
            try:
                parameters[name] = override.parse(arguments[name])
            except ValueError as error:
                raise ConfigError(f"bad launch argument {name}:={arguments[name]}: {error}") from None
    return parameters


def resolve_namespace(arguments: Mapping[str, str]) -> PurePosixPath:
    """Return the nodes' absolute namespace, including any that an including launch file has pushed."""
    return PurePosixPath("/", arguments.get("ros_namespace") or "", arguments["namespace"])


def write_robot_overrides(nodes: Sequence[str], arguments: Mapping[str, str]) -> Path:
    """Write the launch arguments' parameters to a temporary file, with a section for each node, and return its path."""
    common_parameters = {"use_sim_time": parse_bool(arguments["use_sim_time"])}
    sections = {
        str(resolve_namespace(arguments) / f"whynot_{node}"): {
            "ros__parameters": common_parameters | get_parameter_overrides(ROBOT_OVERRIDES, node, arguments)
        }
        for node in nodes
    }
    with NamedTemporaryFile("w", encoding="utf-8", prefix="launch_params_", delete=False) as file:
        json.dump(sections, file, ensure_ascii=False, indent=2)  # This is YAML in which every string is quoted.
    return Path(file.name)


def resolve_parameter_file(argument: str) -> Path:
    """Return the path of an existing parameter file. launch_ros would only warn of a missing one, and use defaults."""
    if not (path := Path(argument).expanduser()).is_file():
        raise ConfigError(f"there is no parameter file {path}")
    return path


def _make_topic_arguments(defaults: Mapping[str, str]) -> dict[str, LaunchArgumentSpec]:
    return {
        f"{name}_topic": LaunchArgumentSpec(f"Topic that `{default}` is remapped to", default)
        for name, default in defaults.items()
    }


def _make_override_arguments(overrides: Mapping[str, ParameterOverride]) -> dict[str, LaunchArgumentSpec]:
    return {name: LaunchArgumentSpec(override.description) for name, override in overrides.items()}
