"""Paths of the nodes' persistent state. A node on simulated time never uses the real robot's default directories."""

import os
from pathlib import Path

from whynot.errors import ConfigError
from whynot.io import expand_user, wrap_read_errors
from whynot.keepout.zone_store import ZONES_FILE_NAME
from whynot.ros.common.base_node import BaseNode

DEFAULT_ZONES_DIRECTORY = "~/.ros/whynot_zones"
DEFAULT_INTERVENTIONS_DIRECTORY = "~/.ros/whynot_interventions"
DEFAULT_WEB_DIRECTORY = "~/.ros/whynot_web"
SIMULATION_DIRECTORY = "~/.ros/whynot_simulation"

_PLANNER_STATE_FILE_NAME = "planner.json"


def get_state_directory(node: BaseNode, root: str) -> Path:
    """Return the directory of the node's namespace under `root`."""
    return _redirect_simulation(node, root) / node.get_namespace().strip("/")


def get_zones_path(node: BaseNode, zones: str) -> Path:
    """Resolve the parameter `zones`, which is a file, or the root of the namespaces' directories.

    Raises:
        FileError: The robot would start without the zones that `zones` was meant to give it.
    """
    path = _redirect_simulation(node, zones)
    with wrap_read_errors(path, "never-go zones"):
        if _is_file_name(zones):
            if not path.is_file():
                raise ConfigError("there is no such file; create it, or set zones to an existing directory")
            return path
        directory = get_state_directory(node, zones)
        is_default = expand_user(zones) == expand_user(DEFAULT_ZONES_DIRECTORY)
        if not (is_default or directory.exists()) and (path / ZONES_FILE_NAME).exists():
            raise ConfigError(
                f"{ZONES_FILE_NAME} is not in the subdirectory of the namespace {node.get_namespace()};"
                f" set zones to that file to use it, or create {directory} to start without zones"
            )
    return directory / ZONES_FILE_NAME


def get_planner_state_path(node: BaseNode, zones: str) -> Path:
    """Return a path in this robot's own directory, since a zones file may be shared or read-only."""
    root = DEFAULT_ZONES_DIRECTORY if _is_file_name(zones) else zones
    return get_state_directory(node, root) / _PLANNER_STATE_FILE_NAME


def _is_file_name(name: str) -> bool:
    path = expand_user(name)  # Before Python 3.14, Path.is_file and Path.is_dir raise PermissionError.
    return os.path.isfile(path) or (bool(path.suffix) and not os.path.isdir(path))  # noqa: PTH112, PTH113


def _redirect_simulation(node: BaseNode, name: str) -> Path:
    """Map a path in a default directory, however it is spelled, to its counterpart for simulations."""
    path = expand_user(name)
    if node.get_parameter("use_sim_time").value:
        resolved_path = Path(os.path.realpath(path))
        for default in map(
            expand_user, (DEFAULT_ZONES_DIRECTORY, DEFAULT_INTERVENTIONS_DIRECTORY, DEFAULT_WEB_DIRECTORY)
        ):
            if resolved_path.is_relative_to(resolved_default := os.path.realpath(default)):
                return expand_user(SIMULATION_DIRECTORY) / default.name / resolved_path.relative_to(resolved_default)
    return path
