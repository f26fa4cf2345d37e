"""Declares ROS parameters from a nested pydantic model, which holds their defaults, descriptions and limits."""

import sys
from typing import Annotated

from pydantic import Field
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from whynot.errors import ConfigError, WhynotError
from whynot.io import StrictModel
from whynot.io.flat_config import build_config, flatten_config, list_config_fields
from whynot.ros import topics
from whynot.ros.common.node_models import load_parameter_models
from whynot.ros.common.parameter_names import BUILT_IN_PARAMETER_PREFIXES, NODE_PREFIX
from whynot.ros.common.parameter_validation import ParameterValidator

RosName = Annotated[str, Field(pattern=r"^(~/|/)?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$")]


class FrameParameters(StrictModel):
    """The base class of every node's parameter model."""

    map_frame: str = Field("map", min_length=1, description="TF frame of the map, the subgoals and the plan.")
    robot_frame: str = Field("base_link", min_length=1, description="TF frame at the center of the robot's base.")


class Nav2ActionParameters(StrictModel):
    nav2_action: RosName = Field(topics.NAV2_ACTION, description="Name of Nav2's NavigateToPose action.")


class CmdVelParameters(StrictModel):
    enable_stamped_cmd_vel: bool = Field(
        True, description="Use `TwistStamped` on `cmd_vel` if true, and `Twist` if false."
    )


def load_parameter_names() -> dict[str, list[str]]:
    """Return the flat parameter names of every node, by its default node name."""
    return {NODE_PREFIX + name: list(list_config_fields(model)) for name, model in load_parameter_models().items()}


def declare_parameters[Model: StrictModel](node: Node, model: type[Model], default_name: str) -> Model:
    """Validate the node's parameter overrides, and declare each leaf of `model` as a read-only parameter.

    Args:
        node: Created with `automatically_declare_parameters_from_overrides`.
        default_name: The node's name before any remapping.

    Raises:
        ConfigError: A value is invalid, or ROS would silently drop a parameter that is meant for whynot.
    """
    fields = list_config_fields(model)
    parameter_names = load_parameter_names() | {default_name: list(fields)}
    validator = ParameterValidator(parameter_names, default_name, node.get_name(), node.get_namespace())
    overrides = {}
    try:
        validator.validate_command_line(sys.argv)
        for name, parameter in node.get_parameters_by_prefix("").items():
            if name.startswith(BUILT_IN_PARAMETER_PREFIXES):
                continue
            node.undeclare_parameter(name)
            if name in fields:
                overrides[name] = parameter.value
            else:  # `rclpy.init` may have been given other arguments than sys.argv.
                validator.validate_foreign_name(name, node.get_name())
        parameters = build_config(model, overrides)
    except WhynotError as error:
        raise ConfigError(f"bad parameters: {error}") from error
    for name, value in flatten_config(parameters).items():
        description = fields[name].info.description
        descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=value in (None, []))
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    return parameters
