"""The planner's files, and what it remembers across a restart. The node runs in this process, with a temporary home."""

import shutil

import numpy as np
import pytest
from support.stored_files import STORED_DIRECTORY

pytest.importorskip("whynot_nav")

from std_msgs.msg import Header
from whynot_nav.msg import State

from whynot import GridMap, NeverGo
from whynot.errors import FileError, WhynotError
from whynot.ros import conversions, topics
from whynot.ros.estimator.node import EstimatorNode
from whynot.ros.planner.node import PlannerNode


def with_parameters(*assignments):
    arguments = [word for assignment in assignments for word in ("-p", assignment)]
    return pytest.mark.parametrize("ros_graph", [arguments], indirect=True)


@pytest.fixture(autouse=True)
def home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def robot_directory(ros_graph, home_directory):
    """The real robot's default directory."""
    (directory := home_directory / ".ros/whynot_zones" / ros_graph.node.get_namespace().strip("/")).mkdir(parents=True)
    return directory


def restart_planner(ros_graph, planner):
    ros_graph.executor.remove_node(planner)
    planner.destroy_node()
    return ros_graph.add_node(PlannerNode())


def list_zone_names(ros_graph):
    return [zone.name for zone in ros_graph.call(topics.LIST_ZONES).zones]


def wait_for_keepout_check(ros_graph, planner, expected_text):
    ros_graph.wait_until(expected_text, lambda: expected_text in (planner.checks["keepout"]() or "no fault"))


def publish_mask(ros_graph, cells):
    publisher = ros_graph.node.create_publisher(
        topics.KEEPOUT.type, topics.KEEPOUT.name, topics.KEEPOUT.get_qos(subscriber=False)
    )
    publisher.publish(conversions.grid_to_ros(GridMap(np.array(cells), 1.0), Header(frame_id="map")))
    return publisher


@with_parameters("zones:=~/stairs.json")
def test_zones_parameter_takes_a_file_that_is_reloaded_when_edited(ros_graph, home_directory):
    NeverGo(path := home_directory / "stairs.json").add("stairs", place=(3, 0))
    planner, content = ros_graph.add_node(PlannerNode()), path.read_text()
    assert list_zone_names(ros_graph) == ["stairs"]

    path.write_text(content[:-1])
    wait_for_keepout_check(ros_graph, planner, "stairs.json")
    assert not ros_graph.call(topics.NEVER_GO, place=[conversions.point_to_ros((9, 9))]).success
    assert not ros_graph.call(topics.CONFIRM_ZONES).success

    path.write_text(content.replace('"stairs"', '"steps"'))
    wait_for_keepout_check(ros_graph, planner, "no fault")
    assert ros_graph.call(topics.NEVER_GO, name="plant", place=[conversions.point_to_ros((9, 9))]).success
    assert [zone.name for zone in NeverGo(path)] == ["steps", "plant"]


@with_parameters("zones:=~/stiars.json")
def test_zones_parameter_rejects_a_missing_file(ros_graph):
    with pytest.raises(FileError, match=r"stiars\.json"):
        PlannerNode()


@with_parameters("zones:=~/office")
def test_zones_parameter_rejects_a_directory_whose_file_the_namespace_would_miss(ros_graph, home_directory):
    NeverGo(home_directory / "office/zones.json").add("stairs", place=(3, 0))
    with pytest.raises(WhynotError, match=r"zones\.json"):
        PlannerNode()


@pytest.mark.parametrize(
    "ros_graph",
    [["-p", "use_sim_time:=true", "-p", "estimator:=geometric", *extra] for extra in ([], ["-p", "zones:=~/link"])],
    indirect=True,
)
def test_simulation_leaves_robot_state_files_unchanged(ros_graph, home_directory, robot_directory):
    NeverGo(robot_directory).add("stairs", place=(3, 0))
    (home_directory / "link").symlink_to(robot_directory.parent)
    (interventions := home_directory / ".ros/whynot_interventions" / robot_directory.name).mkdir(parents=True)
    (interventions / "intervention-1.json").write_text("A node that reads this does not start.")
    original_files = {path: path.read_bytes() for path in robot_directory.iterdir()}
    ros_graph.add_node(EstimatorNode())
    ros_graph.add_node(PlannerNode())

    assert not ros_graph.call(topics.LIFT, name="stairs").success
    assert ros_graph.call(topics.NEVER_GO, name="plant", place=[conversions.point_to_ros((9, 9))]).success
    assert ros_graph.call(topics.PAUSE).success

    assert {path: path.read_bytes() for path in robot_directory.iterdir()} == original_files
    assert len(NeverGo(home_directory / ".ros/whynot_simulation/whynot_zones" / robot_directory.name)) == 1


def test_stored_pause_lasts_until_resume(ros_graph, robot_directory):
    shutil.copy(STORED_DIRECTORY / "planner.json", robot_directory)
    states, planner = ros_graph.subscribe(topics.STATE), ros_graph.add_node(PlannerNode())
    ros_graph.wait_until("the state", lambda: states)
    assert states[0].state == State.PAUSED
    wait_for_keepout_check(ros_graph, planner, "/keepout_filter_mask")

    ros_graph.call(topics.RESUME)
    ros_graph.wait_until("the state", lambda: states[-1].state == State.IDLE)
    states.clear()
    restart_planner(ros_graph, planner)

    assert ros_graph.wait_until("the state", lambda: states)[0].state == State.IDLE


def test_pause_unwritable_state_file_pauses_with_warning(ros_graph, robot_directory):
    ros_graph.add_node(PlannerNode())
    (robot_directory / "planner.json").mkdir()
    reply = ros_graph.call(topics.PAUSE)
    assert reply.success and reply.message.startswith("Paused. This will not outlast a restart")


def test_obeyed_mask_is_required_after_restart_until_forgotten(ros_graph):
    planner, masks = ros_graph.add_node(PlannerNode()), ros_graph.subscribe(topics.WHYNOT_KEEPOUT, max_count=1)
    publisher = publish_mask(ros_graph, [[100]])
    ros_graph.wait_until("the mask", lambda: masks and 100 in masks[0].data)
    assert not ros_graph.call(topics.FORGET_KEEPOUT).success
    ros_graph.node.destroy_publisher(publisher)

    planner = restart_planner(ros_graph, planner)
    wait_for_keepout_check(ros_graph, planner, "whynot/forget_keepout_mask")

    assert ros_graph.call(topics.FORGET_KEEPOUT).success
    wait_for_keepout_check(ros_graph, planner, "no fault")
    planner = restart_planner(ros_graph, planner)
    list_zone_names(ros_graph)
    assert planner.checks["keepout"]() is None


def test_mask_with_mid_tone_cell_holds_until_replaced(ros_graph):
    planner = ros_graph.add_node(PlannerNode())
    publisher = publish_mask(ros_graph, [[100, 0, 0, 0, 70]])
    wait_for_keepout_check(ros_graph, planner, "(4.50, 0.50)")
    ros_graph.node.destroy_publisher(publisher)
    publish_mask(ros_graph, [[100, 0, 0, 0, 100]])
    wait_for_keepout_check(ros_graph, planner, "no fault")


@with_parameters("nav2_action:=/base/navigate_to_pose")
def test_geofence_subscribes_to_plan_in_nav2_namespace(ros_graph):
    assert "/base/plan" in [subscription.topic_name for subscription in ros_graph.add_node(PlannerNode()).subscriptions]
