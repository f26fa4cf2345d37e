"""Parameter files and `-p` options, parsed by the real rcl and given to a node with the planner's parameters."""

import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("whynot_nav")

import rclpy
from rclpy.signals import SignalHandlerOptions

from whynot.errors import WhynotError
from whynot.io.flat_config import flatten_config, list_config_fields
from whynot.ros.common.node_models import load_parameter_models
from whynot.ros.common.parameter_names import DISTINCTIVE_PARAMETERS, RENAMED_PARAMETERS
from whynot.ros.common.parameter_sources import Section, read_parameter_file, select_effective_values
from whynot.ros.common.parameters import declare_parameters
from whynot.ros.testing.launcher import isolate_ros_domain

CONFIG_DIRECTORY = Path(__file__).parents[3] / "config"
NAV2_SECTIONS = (CONFIG_DIRECTORY / "nav2.yaml").read_text()
BOUNDARY = 'boundary: "[[0, 0], [9, 0], [9, 9]]"'
PLANNER = "/**/whynot_planner"
SECTION_LAYOUTS = {"own": (PLANNER, ""), "wildcard": ("/**", ""), "shared_wildcard": ("/**", NAV2_SECTIONS)}


def make_section(pattern, *parameters):
    return f"{pattern}:\n  ros__parameters:\n" + "".join(f"    {parameter}\n" for parameter in parameters)


def get_defaults(node):
    return flatten_config(load_parameter_models()[node]())


def create_node(name, arguments, namespace):
    isolate_ros_domain()
    context = rclpy.Context()
    rclpy.init(args=arguments, context=context, signal_handler_options=SignalHandlerOptions.NO)
    options = {"automatically_declare_parameters_from_overrides": True, "start_parameter_services": False}
    return rclpy.create_node(name, context=context, namespace=namespace, **options)


@pytest.fixture
def load_parameters(tmp_path, monkeypatch):
    """Return the flat parameters that a node in the namespace /r1 gets from a file's text and further arguments."""

    def load(text, *arguments, node="planner", namespace="/r1"):
        (path := tmp_path / "robot.yaml").write_text(text)
        argv = [node, "--ros-args", "--disable-external-lib-logs", "--params-file", str(path), *arguments]
        monkeypatch.setattr(sys, "argv", argv)
        ros_node = create_node(f"whynot_{node}", argv, namespace)
        try:
            return flatten_config(declare_parameters(ros_node, load_parameter_models()[node], f"whynot_{node}"))
        finally:
            ros_node.destroy_node()
            ros_node.context.shutdown()

    return load


@pytest.mark.parametrize(("pattern", "other_sections"), SECTION_LAYOUTS.values(), ids=SECTION_LAYOUTS)
@pytest.mark.parametrize(
    ("name", "expected_hint"),
    [
        ("boundaries", "boundary"),
        ("BOUNDARY", "boundary"),
        ("max_dist", "max_distance"),
        ("keepout_mask_topic", "keepout_topic"),
        ("limits.boundary", "boundary"),
    ],
)
def test_declare_parameters_misspelled_name_raises_with_suggestion(
    load_parameters, pattern, other_sections, name, expected_hint
):
    with pytest.raises(WhynotError, match=rf"robot\.yaml:3: .*'{name}'.*'{expected_hint}'"):
        load_parameters(make_section(pattern, f"{name}: x") + other_sections)


LOST_PARAMETERS = {
    "empty_file": ("", "empty"),
    "unrelated_name": (make_section(PLANNER, "geofence: x") + NAV2_SECTIONS, "'geofence'"),
    "unrelated_wildcard": (make_section("/**", "geofence: x"), "'geofence'"),
    "another_nodes_typo": (make_section("/**/whynot_mapper", "resolutoin: 0.1"), "'resolution'"),
    "wrong_node": (make_section("/**/whynot_recorder", BOUNDARY), "'boundary'.*whynot_planner"),
    "executable_name": (make_section("/**/planner", "robot_radius: 0.5"), r"'/\*\*/whynot_planner'"),
    "executable_name_old_parameter": (make_section("/**/planner", "tries: 2"), "'tries'"),
    "mapper_executable": (make_section("/**/mapper", "map_source: slam"), r"'/\*\*/whynot_mapper'"),
    "misspelled_node": (make_section("/**/whynot_planer", "robot_radius: 0.5"), r"'/\*\*/whynot_planner'"),
    "package_name": (make_section("/**/whynot_nav", "robot_radius: 0.5"), "'robot_radius'"),
    "namespace_alone": (make_section("/r1", "max_distance: 5.0"), "'max_distance'"),
    "nav2_section": (make_section("/**/planner_server", "a: 1", "b: 2", BOUNDARY), "'[a-z]+'.*whynot_planner"),
    "no_namespace": (make_section("whynot_planner", BOUNDARY), "'boundary'"),
    "other_namespace": (make_section("/r2/whynot_planner", BOUNDARY), "'/r1/whynot_planner'"),
    "other_wildcard": (make_section("/r2/**", BOUNDARY), "'boundary'"),
    "fleet_without_us": (
        make_section(PLANNER, "questions: 2") + make_section("/r_1/whynot_planner", BOUNDARY),
        "'[a-z]+'.*whynot_planner",
    ),
    "fleet_without_our_planner": (
        make_section("/r1/whynot_mapper", "resolution: 0.1") + make_section("/r_1/whynot_planner", BOUNDARY),
        "'[a-z]+'.*whynot_planner",
    ),
    "repeated_key": (make_section(PLANNER, "publish_only: true", "publish_only: false"), r"yaml:3.*yaml:4"),
    "repeated_section": (
        make_section(PLANNER, "publish_only: true") + make_section(PLANNER, "publish_only: false"),
        "'publish_only'",
    ),
    "wildcard_last": (
        make_section(PLANNER, "publish_only: true") + make_section("/**", "publish_only: false"),
        "'publish_only'",
    ),
    "nested_node": (make_section("/**", "whynot_planner:", "  publish_only: true"), "'whynot_planner.publish_only'"),
}


@pytest.mark.parametrize(("text", "expected_pattern"), LOST_PARAMETERS.values(), ids=LOST_PARAMETERS)
def test_declare_parameters_file_with_lost_parameter_raises(load_parameters, text, expected_pattern):
    with pytest.raises(WhynotError, match=expected_pattern):
        load_parameters(text)


@pytest.mark.parametrize("text", [f"{PLANNER}:\n  {BOUNDARY}", f"{PLANNER}:\n  ros_parameters:\n    {BOUNDARY}"])
def test_rcl_missing_ros_parameters_key_raises(load_parameters, text):
    with pytest.raises(RuntimeError, match="Cannot have a value before ros__parameters"):
        load_parameters(text)


@pytest.mark.parametrize(
    ("arguments", "expected_pattern"),
    [
        (["-p", "boundaries:=x"], "'boundary'"),
        (["-p", "resolution:=0.1"], "whynot_mapper"),
        (["-p", "planner:publish_only:=true"], "'publish_only'"),
        (["-p", "questions:=1", "-p", "questions:=2"], "'questions'"),
        (["-r", "publish_only:=true"], "'-p publish_only:='"),
        (["-r", "__node:=renamed"], r"'/\*\*/renamed'"),
        (["-p", "publish_only:=true"], "'publish_only'"),  # rcl merges it into the file's first section, which loses.
    ],
)
def test_declare_parameters_command_line_with_lost_parameter_raises(load_parameters, arguments, expected_pattern):
    with pytest.raises(WhynotError, match=expected_pattern):
        load_parameters(
            make_section("/**", "map_frame: map") + make_section(PLANNER, "publish_only: false"), *arguments
        )


VALID_FILES = {
    "own_section": make_section(PLANNER, "max_distance: 5.0"),
    "wildcard": make_section("/**", "use_sim_time: false", "max_distance: 5.0", "resolution: 0.1"),
    "override": make_section("/**", "max_distance: 9.0") + make_section(PLANNER, "max_distance: 5.0"),
    "split_section": make_section(PLANNER, "max_distance: 5.0") + make_section(PLANNER, "questions: 2"),
    "nested_namespace": "r1:\n  whynot_planner:\n    ros__parameters: {max_distance: 5.0}",
    "nav2": make_section("/**", "autostart: true", "robot_base_frame: base")
    + NAV2_SECTIONS
    + make_section(PLANNER, "max_distance: 5.0"),
    "other_programs": make_section("ekf_node", "frequency: 30.0", "frequency: 20.0", "sensor_timeout: 0.1")
    + make_section("recorder", "storage_id: mcap")
    + make_section("global_costmap", "robot_radius: 0.3")
    + make_section(PLANNER, "max_distance: 5.0"),
    "fleet": make_section(PLANNER, "max_distance: 9.0")
    + make_section("/r1/whynot_planner", "max_distance: 5.0")
    + make_section("/r2/whynot_planner", BOUNDARY)
    + make_section("/r2/whynot_mapper", "resolution: 0.1"),
}


@pytest.mark.parametrize("text", VALID_FILES.values(), ids=VALID_FILES)
def test_declare_parameters_valid_file_is_applied(load_parameters, text):
    assert load_parameters(text)["max_distance"] == 5


@pytest.mark.parametrize("text", VALID_FILES.values(), ids=VALID_FILES)
def test_declare_parameters_valid_file_leaves_other_node_at_defaults(load_parameters, text):
    assert load_parameters(text, node="explainer") == get_defaults("explainer")


@pytest.mark.parametrize("text", VALID_FILES.values(), ids=VALID_FILES)
def test_select_effective_values_valid_file_matches_rcl(tmp_path, text):
    (path := tmp_path / "robot.yaml").write_text(text)
    assert select_effective_values(read_parameter_file(path), "/r1", "whynot_planner")["max_distance"] == "5.0"


@pytest.mark.parametrize(("old_name", "new_name"), RENAMED_PARAMETERS.items())
@pytest.mark.parametrize(("pattern", "other_sections"), SECTION_LAYOUTS.values(), ids=SECTION_LAYOUTS)
def test_declare_parameters_renamed_parameter_raises_with_new_name(
    load_parameters, pattern, other_sections, old_name, new_name
):
    with pytest.raises(WhynotError, match=f"'{old_name}'.*'{new_name}'"):
        load_parameters(make_section(pattern, f"{old_name}: 1") + other_sections)


def test_declare_parameters_renamed_parameter_of_other_program_is_accepted(load_parameters):
    assert load_parameters(make_section("lidar_driver", "retries: 1")) == get_defaults("planner")


@pytest.mark.parametrize("name", ["whynot", "jackal", "turtlebot4"])
def test_declare_parameters_shipped_file_can_be_overridden(load_parameters, name):
    assert (
        load_parameters((CONFIG_DIRECTORY / f"{name}.yaml").read_text(), "-p", "goal_tolerance:=0.7", namespace="/")[
            "goal_tolerance"
        ]
        == 0.7
    )


def test_declare_parameters_renamed_planner_reads_its_section(load_parameters):
    text = make_section("/**/renamed", "publish_only: true")
    assert load_parameters(text, "-r", "__node:=renamed")["publish_only"]


def test_declare_parameters_renamed_planner_section_is_accepted_by_mapper(load_parameters):
    text = make_section("/**/renamed", "publish_only: true")
    assert load_parameters(text, node="mapper") == get_defaults("mapper")


def test_distinctive_parameters_belong_to_planner():
    assert list_config_fields(load_parameter_models()["planner"]).keys() >= DISTINCTIVE_PARAMETERS


@given(
    tokens=st.lists(st.sampled_from(["*", "**", "a", "node"]), min_size=1, max_size=3),
    namespace=st.sampled_from(["/", "/a", "/b", "/a/b"]),
)
def test_section_matches_agrees_with_rclpy(tmp_path_factory, tokens, namespace):
    pattern = "/" + "/".join(tokens)
    (path := tmp_path_factory.getbasetemp() / "pattern.yaml").write_text(make_section(pattern, "x: 1"))
    node = create_node("node", ["--ros-args", "--disable-external-lib-logs", "--params-file", str(path)], namespace)
    expected = node.has_parameter("x")
    node.destroy_node()
    node.context.shutdown()

    assert Section(pattern, [], "").matches(namespace, "node") == expected
