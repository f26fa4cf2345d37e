from pathlib import Path

import pytest

from whynot.errors import ConfigError
from whynot.ros.bringup import arguments
from whynot.ros.bringup.validation import validate_command_line, validate_inherited

ROOT = Path(__file__).parents[2]
LAUNCH_FILE = str(ROOT / "launch" / "robot.launch.py")
DECLARED_ARGUMENTS = arguments.get_robot_arguments(ROOT)


@pytest.mark.parametrize("target", [["whynot_nav", "robot.launch.py"], [LAUNCH_FILE]])
@pytest.mark.parametrize(
    ("argument", "expected_hint"),
    [("publish_onyl:=true", "'publish_only'"), ("boundary:=[]", "params_file"), ("tries:=2", "'max_nav2_attempts'")],
)
def test_validate_command_line_undeclared_argument_raises(target, argument, expected_hint):
    with pytest.raises(ConfigError, match=expected_hint):
        validate_command_line(
            LAUNCH_FILE, DECLARED_ARGUMENTS, ["ros2", "launch", *target, "sigterm_timeout:=9", argument]
        )


def test_validate_command_line_including_file_accepts_any_argument():
    validate_command_line(
        LAUNCH_FILE, DECLARED_ARGUMENTS, ["ros2", "launch", "my_robot", "robot.launch.py", "model:=waffle"]
    )


def test_validate_inherited_unrelated_names_are_accepted():
    validate_inherited({"robot_name": "a", "use_rviz": "true", "slam_params_file": "b", "publish_only": ""})


def test_validate_inherited_similar_name_beside_correct_one_is_accepted():
    validate_inherited({"robot_radius_m": "0.3", "robot_radius": "0.3"})


@pytest.mark.parametrize("name", ["publish_onyl", "PUBLISH_ONLY", "keepout_topics", "robot_raduis", "boundary"])
def test_validate_inherited_misspelled_safety_argument_raises(name):
    with pytest.raises(ConfigError, match=f"'{name}'"):
        validate_inherited(dict.fromkeys(DECLARED_ARGUMENTS, "") | {name: "1"})
