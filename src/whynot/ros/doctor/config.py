"""whynot's configuration: from its nodes if they are running, and otherwise from the launch arguments."""

import difflib
from pathlib import Path, PurePosixPath
from typing import Literal

from whynot.config import Settings
from whynot.errors import ConfigError
from whynot.io import expand_user
from whynot.io.flat_config import build_config, flatten_config, list_config_fields
from whynot.ros import topics
from whynot.ros.common.parameter_names import MISSPELLING_SIMILARITY
from whynot.ros.common.parameter_sources import read_parameter_file, select_effective_values
from whynot.ros.common.parameter_validation import ParameterValidator
from whynot.ros.common.parameters import FrameParameters, Nav2ActionParameters, RosName, load_parameter_names
from whynot.ros.doctor.graph_snapshot import (
    CLOUD_TYPE,
    GRID_TYPE,
    MAPPER_NODE,
    NAV2_NODES,
    PLANNER_NODE,
    SCAN_TYPE,
    SLAM_NODE,
    TF_TYPE,
    WHYNOT_NODES,
    GraphSnapshot,
    may_be_slam_map,
)
from whynot.ros.planner.input_monitor import InputParameters

_CONFIGURED_NODES = (MAPPER_NODE, PLANNER_NODE)  # These have every parameter that the checks use.


class DoctorConfig(FrameParameters):
    """The flat names are those of robot.launch.py's arguments and of the nodes' parameters."""

    settings: Settings = Settings()
    inputs: InputParameters = InputParameters()
    nav2: Nav2ActionParameters = Nav2ActionParameters()
    namespace: RosName | Literal["", "/"] = ""
    use_sim_time: bool = False
    map_source: Literal["auto", "slam"] = "auto"
    keepout_topic: RosName | Literal[""] = ""
    scan_topic: RosName = topics.SCAN.name
    map_topic: RosName = topics.MAP.name
    tf_topic: RosName = topics.TF.name
    tf_static_topic: RosName = topics.TF_STATIC.name

    def resolve(self, name: str) -> str:
        """Return the absolute form of a name in whynot's namespace."""
        return str(PurePosixPath("/", self.namespace, name))

    def resolve_nav2(self, name: str) -> str:
        """Return the absolute form of a name in the namespace of `nav2_action`."""
        return str(PurePosixPath(self.resolve(self.nav2.nav2_action)).parent / name)

    def find_nodes(self, snapshot: GraphSnapshot) -> list[str]:
        """Return this robot's running whynot, SLAM and Nav2 nodes."""
        nodes = [*map(self.resolve, (*WHYNOT_NODES, SLAM_NODE)), *map(self.resolve_nav2, NAV2_NODES)]
        return [node for node in nodes if node in snapshot.parameters]


_FLAT_NAMES = list_config_fields(DoctorConfig).keys()


def parse_launch_arguments(arguments: list[str]) -> DoctorConfig:
    """Build the configuration from `name:=value` arguments, including any `params_file`.

    An argument that the checks do not use is ignored, unless its name looks like a misspelling of one that they do.

    Raises:
        WhynotError: An argument is invalid, or the nodes would reject the parameter file.
    """
    if malformed := [argument for argument in arguments if ":=" not in argument]:
        raise ConfigError(f"expected an argument of robot.launch.py, such as scan_topic:=scan, not {malformed[0]!r}")
    values = {
        name: value
        for name, _, value in (argument.partition(":=") for argument in arguments)
        if value and difflib.get_close_matches(name, [*_FLAT_NAMES, "params_file"], cutoff=MISSPELLING_SIMILARITY)
    }
    parameter_file = values.pop("params_file", None)
    config = build_config(DoctorConfig, values)
    if parameter_file is None:
        return config
    return build_config(DoctorConfig, _read_parameter_values(expand_user(parameter_file), config.namespace) | values)


def get_running_config(launch_config: DoctorConfig, snapshot: GraphSnapshot) -> DoctorConfig:
    """Override `launch_config` with the parameters and the topics of the nodes that are running."""
    mapper, planner = map(launch_config.resolve, _CONFIGURED_NODES)
    values = flatten_config(launch_config) | snapshot.parameters.get(mapper, {}) | snapshot.parameters.get(planner, {})
    extra_scan_topics = [launch_config.resolve(name) for name in values.get("extra_scan_topics") or ()]
    for endpoint in snapshot.endpoints:  # Remappings are not parameters, so only the endpoints show them.
        if endpoint.node not in (mapper, planner):
            continue
        if endpoint.type in (SCAN_TYPE, CLOUD_TYPE) and endpoint.topic not in extra_scan_topics:
            values["scan_topic"] = endpoint.topic
        elif endpoint.type == TF_TYPE:
            values["tf_static_topic" if endpoint.latched else "tf_topic"] = endpoint.topic
        elif endpoint.node == mapper and endpoint.type == GRID_TYPE and may_be_slam_map(endpoint.topic):
            values["map_topic"] = endpoint.topic
    return build_config(DoctorConfig, {name: values[name] for name in _FLAT_NAMES})


def _read_parameter_values(path: Path, namespace: str) -> dict[str, str]:
    """Validate a parameter file as the planner does, and return its values for the names that the checks use."""
    sections = read_parameter_file(path)
    namespace = str(PurePosixPath("/", namespace))
    ParameterValidator(load_parameter_names(), PLANNER_NODE, PLANNER_NODE, namespace).validate_sections(sections)
    return {
        name: value
        for node in _CONFIGURED_NODES
        for name, value in select_effective_values(sections, namespace, node).items()
        if name in _FLAT_NAMES
    }
