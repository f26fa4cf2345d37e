import re
from pathlib import Path

import pytest
import yaml

pytest.importorskip("whynot_nav")

from whynot.io.flat_config import build_config
from whynot.ros.common.node_models import load_parameter_models
from whynot.ros.doctor.config import parse_launch_arguments

CONFIG_DIRECTORY = Path(__file__).parents[2] / "config"


def load_configs(name):
    """Return the validated parameters of each node in a shipped parameter file."""
    models = load_parameter_models()
    sections = yaml.safe_load((CONFIG_DIRECTORY / f"{name}.yaml").read_text())
    return [
        build_config(models[pattern.removeprefix("/**/whynot_")], section["ros__parameters"])
        for pattern, section in sections.items()
    ]


def test_default_file_values_equal_model_defaults():
    for config in load_configs("whynot"):
        assert config == type(config)()


@pytest.mark.parametrize("robot", ["turtlebot4", "jackal"])
def test_robot_file_values_are_valid(robot):
    assert load_configs(robot)


@pytest.mark.parametrize(("robot", "expected_radius_m"), [("turtlebot4", 0.215), ("jackal", 0.333)])
def test_robot_file_documented_command_applies_file(robot, expected_radius_m, monkeypatch):
    monkeypatch.chdir(CONFIG_DIRECTORY)
    config = parse_launch_arguments(re.findall(r"\S+:=\S+", Path(f"{robot}.yaml").read_text()))
    assert (config.settings.robot_radius, config.map_source) == (expected_radius_m, "slam")
