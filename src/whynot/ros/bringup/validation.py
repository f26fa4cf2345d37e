"""Rejects launch arguments that would be ignored. Like `arguments`, this imports no library."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from whynot.errors import ConfigError
from whynot.ros.bringup.arguments import ROBOT_OVERRIDES
from whynot.ros.common.parameter_names import DISTINCTIVE_PARAMETERS, MISSPELLING_SIMILARITY, RENAMED_PARAMETERS

# Read by launch and launch_ros themselves.
_BUILT_IN_ARGUMENTS = (
    "launch-prefix",
    "launch-prefix-filter",
    "emulate_tty",
    "sigterm_timeout",
    "sigkill_timeout",
    "ros_namespace",
)
# If one of these is lost, the robot can move where it must not.
_SAFETY_NAMES = sorted({*DISTINCTIVE_PARAMETERS, "robot_radius", "footprint"})
_SUGGESTION_SIMILARITY = 0.7


def is_top_level(launch_file: str, argv: Sequence[str]) -> bool:
    """Return True if `argv` is a `ros2 launch` of `launch_file` itself, and not of a file that includes it."""
    path = Path(launch_file)
    return ("whynot_nav", path.name) in pairwise(argv) or any(
        argument.endswith(path.name) and Path(argument).resolve() == path.resolve() for argument in argv
    )


def validate_command_line(launch_file: str, declared_names: Collection[str], argv: Sequence[str]) -> None:
    """Raise ConfigError if `argv` is a `ros2 launch` of `launch_file` itself, with an undeclared argument."""
    if not is_top_level(launch_file, argv):  # The command line is an including file's, which may take any argument.
        return
    for name in (argument.partition(":=")[0] for argument in argv if ":=" in argument):
        if name not in declared_names and name not in _BUILT_IN_ARGUMENTS:
            raise ConfigError(
                f"{Path(launch_file).name} has no argument '{name}'. {_format_hint(name, declared_names)}"
            )


def validate_inherited(configurations: Mapping[str, object]) -> None:
    """Raise ConfigError if an including file passes a misspelled safety argument, and not also the correct one.

    An included file sees all of its parent's launch configurations, so other unknown names must be accepted.
    """
    for name in configurations.keys() - ROBOT_OVERRIDES.keys():
        for intended in difflib.get_close_matches(name.lower(), _SAFETY_NAMES, 1, MISSPELLING_SIMILARITY):
            if intended not in ROBOT_OVERRIDES:
                raise ConfigError(f"the launch argument '{name}' would be ignored. Set '{intended}' in params_file.")
            if not configurations.get(intended):
                raise ConfigError(f"the launch argument '{name}' would be ignored. Did you mean '{intended}'?")


def _format_hint(name: str, declared_names: Collection[str]) -> str:
    if name in RENAMED_PARAMETERS:
        return f"That node parameter was renamed to '{RENAMED_PARAMETERS[name]}', and goes in params_file."
    similar_names = difflib.get_close_matches(name.lower(), declared_names, 1, _SUGGESTION_SIMILARITY)
    return f"Did you mean '{similar_names[0]}'?" if similar_names else "A node parameter goes in params_file."
