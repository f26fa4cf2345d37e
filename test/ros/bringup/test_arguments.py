import json
import subprocess
import sys
from pathlib import Path

import pytest

import whynot
from whynot.errors import ConfigError
from whynot.ros.bringup.arguments import (
    ROBOT_OVERRIDES,
    SIM_OVERRIDES,
    get_parameter_overrides,
    select_robot_nodes,
    write_robot_overrides,
)


def test_get_parameter_overrides_returns_typed_values_for_node():
    arguments = dict.fromkeys(ROBOT_OVERRIDES, "") | {"robot_radius": "1", "ring_topics": "a,b", "publish_only": "True"}
    assert get_parameter_overrides(ROBOT_OVERRIDES, "planner", arguments) == {"robot_radius": 1.0, "publish_only": True}
    assert get_parameter_overrides(ROBOT_OVERRIDES, "estimator", arguments) == {"ring_topics": ["a", "b"]}


@pytest.mark.parametrize(
    ("namespaces", "expected_prefix"),
    [
        ({"namespace": ""}, ""),
        ({"namespace": "one", "ros_namespace": "/fleet"}, "/fleet/one"),
        ({"namespace": "/one", "ros_namespace": "/fleet"}, "/one"),
    ],
)
def test_write_robot_overrides_addresses_each_node_by_full_name(namespaces, expected_prefix):
    arguments = dict.fromkeys(ROBOT_OVERRIDES, "") | {"use_sim_time": "false", "robot_radius": "0.3"} | namespaces
    path = write_robot_overrides(["mapper", "planner"], arguments)
    sections = json.loads(path.read_text())
    path.unlink()
    assert sections == {
        f"{expected_prefix}/whynot_mapper": {"ros__parameters": {"use_sim_time": False}},
        f"{expected_prefix}/whynot_planner": {"ros__parameters": {"use_sim_time": False, "robot_radius": 0.3}},
    }


@pytest.mark.parametrize(
    ("side", "web", "expected_nodes"),
    [
        ("both", "false", ["mapper", "planner", "estimator", "explainer"]),
        ("robot", "true", ["mapper", "planner", "web"]),
        ("desk", "True", ["estimator", "explainer", "web"]),
    ],
)
def test_select_robot_nodes_adds_web_only_on_request(side, web, expected_nodes):
    assert select_robot_nodes({"side": side, "web": web, "record_to": ""}) == expected_nodes


def test_get_parameter_overrides_invalid_boolean_raises():
    arguments = dict.fromkeys(ROBOT_OVERRIDES, "")
    with pytest.raises(ConfigError, match="publish_only:=yes"):
        get_parameter_overrides(ROBOT_OVERRIDES, "planner", arguments | {"publish_only": "yes"})


def test_get_parameter_overrides_splits_lists_at_commas():
    arguments = dict.fromkeys(ROBOT_OVERRIDES | SIM_OVERRIDES, "") | {
        "start": "3, 3,0",
        "extra_scan_topics": "rear, cloud",
    }
    assert get_parameter_overrides(SIM_OVERRIDES, "simulator", arguments) == {"start": [3.0, 3.0, 0.0]}
    assert get_parameter_overrides(ROBOT_OVERRIDES, "mapper", arguments) == {"extra_scan_topics": ["rear", "cloud"]}


def test_overrides_are_parameters_of_their_nodes():
    pytest.importorskip("whynot_nav")
    from whynot.ros.common.parameters import load_parameter_names

    parameter_names = load_parameter_names()
    for name, override in (ROBOT_OVERRIDES | SIM_OVERRIDES).items():
        assert all(name in parameter_names[f"whynot_{node}"] for node in override.nodes), name


def test_launch_modules_import_without_libraries_or_side_effects(tmp_path):
    code = """
import os
os.access = lambda path, mode: "whynot-cache" in str(path)
import whynot.ros.bringup.arguments, whynot.ros.bringup.validation
import whynot.simulation.gazebo.robot, whynot.simulation.isolation
assert "NUMBA_CACHE_DIR" not in os.environ  # The nodes would inherit it, and find the directory empty.
"""
    environment = {"PYTHONPATH": str(Path(whynot.__file__).parents[1]), "XDG_CACHE_HOME": f"{tmp_path}/whynot-cache"}
    subprocess.run([sys.executable, "-S", "-c", code], env=environment, check=True)
