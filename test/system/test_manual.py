"""The manual's calls to the nodes, in sim.launch.py's world. The private ROS has no `ros2`, so rclpy makes them."""

import importlib
import subprocess
import sys

import pytest
import yaml
from support.manual_pages import NODE_COMMAND_PREFIXES, PAGES, ROOT, find_commands, get_page_name, split_shell_words

pytest.importorskip("whynot_nav")

from whynot.ros import topics
from whynot.ros.testing.launcher import NODES
from whynot.sensors.messages import point_from_ros


def import_interface(type_name):
    *module_parts, class_name = type_name.split("/")
    return getattr(importlib.import_module(".".join(module_parts)), class_name)


def build_message(message_type, values):
    """Build a message from parsed YAML as `ros2` does. An unknown field raises KeyError."""

    def convert_value(field_type, value):
        if isinstance(value, list):
            return [convert_value(field_type.value_type, item) for item in value]
        if isinstance(value, dict):
            return build_message(import_interface("/".join(field_type.namespaced_name())), value)
        return float(value) if getattr(field_type, "typename", "") in ("float", "double") else value

    field_types = dict(zip(message_type.get_fields_and_field_types(), message_type.SLOT_TYPES, strict=True))
    return message_type(**{name: convert_value(field_types[name], value) for name, value in values.items()})


def find_spec(spec_type, absolute_name):
    return next(spec for spec in topics.list_specs(spec_type) if f"/{spec.name}" == absolute_name)


def run_command(stack, command):
    """Do what a command from the manual does, and assert that it succeeds."""
    client = stack.client
    match split_shell_words(command):
        case ["ros2", "action", "send_goal", name, type_name, goal_yaml]:
            assert name == f"/{topics.NAVIGATE_ACTION}"
            goal = build_message(import_interface(type_name).Goal, yaml.safe_load(goal_yaml)).pose
            marker_arrays = client.subscribe(topics.MARKERS, max_count=1)
            client.send_goal(point_from_ros(goal.pose.position), frame=goal.header.frame_id)
            # A user would see the subgoals in RViz before typing the next command.
            client.wait_until("subgoal markers", lambda: marker_arrays and len(marker_arrays[0].markers) > 2)
            client.wait_until("four decisions", lambda: len(stack.decisions) > 3)
        case ["ros2", "service", "call", name, type_name, *request_yaml]:
            service = find_spec(topics.ServiceSpec, name)
            assert service.type is import_interface(type_name)
            request = build_message(service.type.Request, yaml.safe_load(request_yaml[0]) if request_yaml else {})
            fields = {field: getattr(request, field) for field in request.get_fields_and_field_types()}
            response = client.call(service, **fields)
            assert getattr(response, "success", True) and not getattr(response, "error_code", 0), (command, response)
        case ["ros2", "topic", "echo", name, *_]:
            messages = client.subscribe(find_spec(topics.TopicSpec, name))
            # A message with empty `text` only clears the question.
            client.wait_until(name, lambda: any(getattr(message, "text", True) for message in messages))
        case ["whynot", "doctor"]:
            arguments = [sys.executable, "-m", "whynot.cli", "doctor", f"namespace:={stack.launcher.namespace}"]
            assert "scans" in subprocess.run(arguments, capture_output=True, text=True, timeout=300).stdout
        case _:
            pytest.fail(f"run_command does not support {command!r}")


@pytest.mark.parametrize("page", [page for page in PAGES if find_commands(page, "ros2 service")], ids=get_page_name)
def test_manual_page_node_commands_succeed(page, stack):
    has_questions = any("questions:=" in command for command in find_commands(page))
    # Either keeps the robot at its start pose.
    planner = {"questions": 2, "ask": "first"} if has_questions else {"publish_only": True}
    stack.launcher.start("simulator", {"speed_up": 5})  # Without the stack's defaults, which select the apartment.
    other_nodes = [node for node in NODES if node != "simulator"]
    stack.start_nodes(*other_nodes, planner=planner, estimator={"estimator": "default"})
    (goal_command,) = find_commands(ROOT / "docs/robot.md", "ros2 action")
    for command in dict.fromkeys([goal_command, *find_commands(page, NODE_COMMAND_PREFIXES)]):
        run_command(stack, command)
