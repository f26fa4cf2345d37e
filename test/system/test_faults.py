"""Nodes that are missing or killed, a Nav2 that cannot drive, and a robot unlike the default one."""

import math
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("whynot_nav")

from action_msgs.msg import GoalStatus
from support.apartment import GOAL, START
from support.node_stack import DRIVING_NODES
from whynot_nav.msg import State

from whynot.planning.decision import ExclusionReason
from whynot.ros import conversions, topics
from whynot.ros.nav2.server import ErrorCode

SLOW_ROBOT = {
    "simulator": {"sync_timeout": 3, "speed_up": 5},
    "follower": {"max_speed": 0.1},  # So that Nav2's goal outlasts each fault.
}
TWIST_VELOCITY = {"enable_stamped_cmd_vel": False}
FORWARD_LASER_ROBOT = {
    "simulator": {"start": [*START, math.pi], "laser_field_of_view": math.pi, "slam_period": 5, **TWIST_VELOCITY},
    "follower": TWIST_VELOCITY,
}


@pytest.fixture
def active_trip(stack):
    """The result future of a trip on which the robot has started to move."""
    stack.start_nodes(*DRIVING_NODES, **SLOW_ROBOT)
    result_future = stack.start_trip(GOAL)
    stack.wait_for_motion(0.1)
    return result_future


def assert_node_loss_stops_robot(stack, node, stop_signal=signal.SIGKILL):
    """Stop `node` while Nav2 executes a goal, and assert that the goal is canceled."""
    status_arrays = stack.client.subscribe(topics.get_goal_status_topic(topics.NAV2_ACTION), max_count=1)

    def get_nav2_statuses():
        return [goal.status for array in status_arrays for goal in array.status_list]

    stack.client.wait_until("a Nav2 goal", lambda: GoalStatus.STATUS_EXECUTING in get_nav2_statuses())
    stack.launcher.stop(node, stop_signal=stop_signal)
    stack.client.wait_until("the cancellation", lambda: GoalStatus.STATUS_EXECUTING not in get_nav2_statuses())
    assert GoalStatus.STATUS_SUCCEEDED not in get_nav2_statuses()
    stack.assert_robot_stops()


def count_known_cells(subgoals_message):
    return (conversions.packed_map_from_ros(subgoals_message.map).cells >= 0).sum()


def test_planner_without_nav2_holds_until_it_starts(stack):
    stack.start_nodes("simulator", "mapper", "estimator", "planner", **SLOW_ROBOT)
    stack.client.send_goal(GOAL)
    assert not stack.wait_for_state(State.HOLDING, "Nav2").target
    stack.start_nodes("follower", **SLOW_ROBOT)
    stack.wait_for_motion(0.1)


@pytest.mark.usefixtures("active_trip")
def test_estimator_killed_holds_until_restart(stack):
    assert_node_loss_stops_robot(stack, "estimator")
    stack.wait_for_state(State.HOLDING, "estimator")
    stack.start_nodes("estimator")
    stack.wait_for_motion(0.1)
    assert "Could not reach" not in stack.launcher.read_log("planner")


@pytest.mark.usefixtures("active_trip")
def test_mapper_killed_holds_until_restart_restores_map_and_subgoal_ids(stack):
    subgoals_messages = stack.client.subscribe(topics.LAST_SUBGOALS, max_count=1)
    stack.client.wait_until("subgoals", lambda: subgoals_messages)
    assert_node_loss_stops_robot(stack, "mapper")
    stack.wait_for_state(State.HOLDING, "mapper")
    known_cell_count, chosen_id = count_known_cells(subgoals_messages[0]), stack.decisions[-1].order[0]

    stack.start_nodes("mapper")
    stack.wait_for_motion(0.1)
    assert "Picking up" in stack.launcher.read_log("mapper")
    assert count_known_cells(subgoals_messages[0]) >= known_cell_count
    assert chosen_id in [subgoal.id for subgoal in subgoals_messages[0].subgoals]
    assert "Could not reach" not in stack.launcher.read_log("planner")


@pytest.mark.usefixtures("active_trip")
def test_planner_killed_is_stopped_by_watchdog_and_restarts_paused(stack):
    assert_node_loss_stops_robot(stack, "planner")
    assert "heartbeat" in stack.launcher.read_log("mapper")

    stack.decisions.clear()
    stack.start_nodes("planner")
    stack.wait_for_state(State.PAUSED, "restarted")
    stack.assert_robot_stops()
    assert stack.latest_decision.goal == GOAL
    stack.call_restarted_service(topics.RESUME)
    stack.wait_for_motion(0.1)


def test_planner_on_sigint_stops_robot_and_fails_trip(stack, active_trip):
    assert_node_loss_stops_robot(stack, "planner", signal.SIGINT)
    assert "shutting down" in stack.assert_trip_ends(active_trip, State.FAILED, ErrorCode.UNKNOWN).error_msg


def test_planner_unreachable_subgoals_are_retried_and_then_fail_trip(stack):
    planner = {"retry_after": 8, "max_target_retries": 1, "max_nav2_attempts": 1, "give_up_after": 0}
    stack.start_nodes(*DRIVING_NODES, follower={"robot_radius": 2.0}, planner=planner)  # Too wide to move.
    result = stack.assert_trip_ends(stack.start_trip(GOAL), State.FAILED, ErrorCode.NO_VALID_PATH)
    assert "tried" in result.error_msg
    assert stack.has_reported_state(State.WAITING)

    stack.advance_clock(1)  # The result may arrive before the last decisions.
    first_id = stack.decisions[0].order[0]
    assert stack.launcher.read_log("planner").count(f"Subgoal {first_id}: Nav2 stopped") == 2
    exclusion_reasons = {subgoal.id: subgoal.reason for subgoal in stack.latest_decision.set_aside}
    assert exclusion_reasons[first_id] == ExclusionReason.UNREACHABLE


def test_planner_with_publish_only_plans_without_driving(stack):
    stack.start_nodes(*DRIVING_NODES, planner={"publish_only": True}, **FORWARD_LASER_ROBOT)
    plans = stack.client.subscribe(topics.PLAN)
    goal_handle = stack.client.send_goal(GOAL)
    stack.client.wait_until("a plan", lambda: plans and plans[-1].poses)
    stack.wait_for_state(State.PLAN_ONLY)
    assert stack.measure_displacement(3) == 0
    goal_handle.cancel_goal_async()
    stack.assert_trip_ends(goal_handle.get_result_async(), State.CANCELED)


def test_trip_with_twist_base_forward_laser_and_slow_slam_succeeds(stack):
    stack.start_nodes(*DRIVING_NODES, **FORWARD_LASER_ROBOT)
    stack.assert_trip_ends(stack.start_trip(GOAL), State.SUCCEEDED)
    map_publishers = stack.client.node.get_publishers_info_by_topic(topics.MAP.name)
    assert [publisher.node_name for publisher in map_publishers] == ["whynot_simulator"]
    stack.assert_no_collision()


@pytest.mark.usefixtures("isolated_ros_domain")
def test_fault_injection_benchmark_two_trips_succeed(tmp_path):
    script_path = Path(__file__).parents[2] / "benchmarks" / "fault_injection.py"
    command = [sys.executable, script_path, "--trips", "2", "--first", "3", "--logs", tmp_path / "logs"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert "2 of 2 arrived" in process.stdout, process.stdout + process.stderr
