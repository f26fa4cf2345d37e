"""Keepouts, the budget and a blocked door."""

import signal
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("whynot_nav")

from geometry_msgs.msg import PoseArray
from support.apartment import GOAL, START
from support.node_stack import MAP_HEADER
from whynot_nav.msg import State

from whynot import GridMap
from whynot.keepout.regions import KeepoutZone, find_keepout_at
from whynot.ros import conversions, topics
from whynot.ros.conversions import point_to_ros
from whynot.ros.nav2.server import ErrorCode
from whynot.ros.testing.launcher import NODES
from whynot.sensors.messages import point_from_ros

# Across the straight path from the start to the upper door, which is the only door to the goal.
STAIRS = KeepoutZone(name="stairs", polygon=[(4.0, 3.4), (5.0, 3.4), (5.0, 7.0), (4.0, 7.0)])
# Across the return path.
SPILL = KeepoutZone(name="spill", polygon=[(2.6, 1.5), (2.9, 1.5), (2.9, 4.2), (2.6, 4.2)])
UPPER_DOOR = (7.0, 5.75)
GOAL_BEHIND_DOOR = (8.5, 5.0)
MASK_TOPIC = topics.KEEPOUT._replace(name="mask")
PLANNER = {"boundary": "[[0, 0], [13, 0], [13, 7], [0, 7]]", "max_distance": 40, "keepout_topic": MASK_TOPIC.name}
POSITIONS_BY_KEEPOUT = {"'stairs'": (4.5, 5), "keepout mask": (7.05, 1.7), "boundary": (20, 0), "costmap": (1.1, 6.1)}


def make_occupied_grid(shape, origin):
    return conversions.grid_to_ros(GridMap(np.full(shape, 100), 0.05, (*origin, 0.0)), MAP_HEADER)


LOWER_DOOR_MASK = make_occupied_grid((30, 2), (7.0, 1.0))


def add_zone(stack, zone):
    assert stack.client.call(topics.NEVER_GO, name=zone.name, polygon=[*map(point_to_ros, zone.polygon)]).success


def count_violations(odometry, *zones):
    return sum(bool(find_keepout_at(zones, point_from_ros(message.pose.pose.position), 0.1)) for message in odometry)


def wait_for_explanation(stack, keyword, **fields):
    """Return why_not's response once its text has `keyword`, since a keepout applies only from the next decision."""

    def try_query():
        response = stack.client.call(topics.WHY_NOT, **fields)
        return keyword in response.text and response

    return stack.client.wait_until(f"an explanation that cites {keyword}", try_query)


@pytest.fixture(scope="module")
def stack(open_stack):
    with open_stack() as stack:
        stack.start_nodes(*NODES, planner=PLANNER)
        yield stack


@pytest.fixture(scope="module")
def outbound_trip(stack):
    """A trip past the stairs, which starts before the mask is published and while a person blocks the upper door."""
    trip = SimpleNamespace(odometry=stack.client.subscribe(topics.ODOMETRY))
    mask_publisher, people_publisher = stack.create_publisher(MASK_TOPIC), stack.create_publisher(topics.PEOPLE)
    add_zone(stack, STAIRS)
    stack.create_publisher(topics.COSTMAP).publish(make_occupied_grid((4, 4), (1.0, 6.0)))
    stack.publish_and_wait_for_ack(people_publisher, PoseArray(poses=[conversions.pose_to_ros((*UPPER_DOOR, 0))]))
    result_future = stack.start_trip(GOAL_BEHIND_DOOR)
    stack.wait_for_state(State.HOLDING, "keepout mask")
    trip.displacement_without_mask_m = stack.measure_displacement(1.5)

    mask_publisher.publish(LOWER_DOOR_MASK)
    trip.blocked_state = stack.wait_for_state(State.WAITING, "off limits")
    stack.advance_clock(8)
    trip.explanations = {
        keyword: wait_for_explanation(stack, keyword, place=[point_to_ros(position)])
        for keyword, position in POSITIONS_BY_KEEPOUT.items()
    }
    people_publisher.publish(PoseArray())
    stack.assert_trip_ends(result_future, State.SUCCEEDED)
    return trip


@pytest.fixture(scope="module")
def return_trip(stack, outbound_trip):
    """A trip back to the start, during which a zone is added and Nav2 publishes a plan through the stairs."""
    odometry, plan_publisher = stack.client.subscribe(topics.ODOMETRY), stack.create_publisher(topics.NAV2_PLAN)
    stack.publish_and_wait_for_ack(plan_publisher, plan_publisher.msg_type())
    result_future = stack.start_trip(START)
    stack.wait_for_motion(0.1)
    add_zone(stack, SPILL)

    def publish_plan_and_check_log():
        plan_publisher.publish(conversions.path_to_ros(np.linspace(stack.position, (4.5, 5.0), 50), MAP_HEADER))
        stack.advance_clock(0.5)
        return "Nav2's plan" in stack.launcher.read_log("planner")

    stack.client.wait_until("the planner to stop Nav2", publish_plan_and_check_log)
    stack.assert_trip_ends(result_future, State.SUCCEEDED)
    return SimpleNamespace(odometry=list(odometry))


@pytest.fixture
def paused_trip(stack, return_trip):
    """The result future of a trip from the start pose, after the mask has been published."""
    with stack.reset_after_test():
        stack.client.call(topics.PAUSE)
        yield stack.start_trip(GOAL)


def test_planner_before_required_mask_holds_robot(outbound_trip):
    assert outbound_trip.displacement_without_mask_m == 0


def test_planner_person_in_only_door_waits_without_collision(stack, outbound_trip):
    assert not outbound_trip.blocked_state.target
    stack.assert_no_collision()


@pytest.mark.parametrize("keyword", POSITIONS_BY_KEEPOUT)
def test_why_not_position_in_keepout_cites_it(outbound_trip, keyword):
    assert outbound_trip.explanations[keyword].kind == "off_limits"


def test_trip_with_zone_on_shortest_path_avoids_it(outbound_trip):
    assert count_violations(outbound_trip.odometry, STAIRS) == 0


@pytest.mark.usefixtures("outbound_trip")
def test_zone_markers_after_never_go_show_zone_name(stack):
    assert "stairs" in [marker.text for marker in stack.client.wait_for_message(topics.ZONE_MARKERS).markers]


def test_trip_with_new_zone_and_violating_nav2_plan_avoids_zones(return_trip):
    assert count_violations(return_trip.odometry, STAIRS, SPILL) == 0


@pytest.mark.usefixtures("return_trip")
def test_published_mask_marks_zones_and_boundary(stack):
    mask = conversions.grid_from_ros(stack.client.wait_for_message(topics.WHYNOT_KEEPOUT))
    in_zone, outside_boundary = (2.75, 3), (13.5, 3)
    values = [mask.cells[mask.world_to_cell(position)] for position in (in_zone, outside_boundary, START)]
    assert values == [100, 100, -1]


def test_goal_outside_boundary_is_rejected_without_ending_trip(stack, paused_trip):
    assert "boundary" in stack.assert_goal_is_rejected((13.5, 3.0), ErrorCode.GOAL_OCCUPIED).error_msg
    assert not paused_trip.done()


def test_never_go_at_robot_position_fails_with_start_occupied(stack, paused_trip):
    zone = stack.client.call(topics.NEVER_GO, place=[point_to_ros(stack.position)]).zone
    result = stack.assert_trip_ends(paused_trip, State.FAILED, ErrorCode.START_OCCUPIED)
    assert f"'{zone.name}'" in result.error_msg
    assert stack.client.call(topics.LIFT, name=zone.name).success


def test_lift_same_zone_twice_fails(stack):
    zone = stack.client.call(topics.NEVER_GO, place=[point_to_ros((10.0, 1.0))]).zone
    assert [stack.client.call(topics.LIFT, name=zone.name).success for _ in range(2)] == [True, False]


@pytest.fixture(scope="module")
def restart(open_stack):
    """A planner that was killed during a pause, with a mask and a zone, and restarted without `keepout_topic`."""
    with open_stack() as stack:
        client = stack.client
        stack.start_nodes(*NODES, planner=PLANNER)
        stack.create_publisher(MASK_TOPIC).publish(LOWER_DOOR_MASK)
        client.call(topics.PAUSE)
        client.send_goal(GOAL)
        stack.wait_for_state(State.PAUSED)
        subgoal_id = client.wait_until("a chosen subgoal", lambda: stack.decisions and stack.decisions[-1].order)[0]
        assert client.call(topics.NEVER_GO, name="lab", subgoal=subgoal_id, radius=0.3).success
        explanation = wait_for_explanation(stack, "'lab'", subgoal=subgoal_id)

        stack.launcher.stop("planner", stop_signal=signal.SIGKILL)
        stack.start_nodes("planner", planner={"max_duration": 2, "max_distance": 20})
        stack.wait_for_state(State.HOLDING, topics.FORGET_KEEPOUT.name)  # The default topic has no publisher.
        stack.create_publisher(topics.KEEPOUT).publish(LOWER_DOOR_MASK)
        stack.wait_for_state(State.PAUSED, "during a pause")
        zones = stack.call_restarted_service(topics.LIST_ZONES).zones
        yield SimpleNamespace(stack=stack, explanation=explanation, zones=zones)


def test_why_not_subgoal_in_zone_cites_it(restart):
    assert restart.explanation.kind == "off_limits"


def test_planner_after_restart_keeps_zones(restart):
    assert [zone.name for zone in restart.zones] == ["lab"]


def test_goal_beyond_max_distance_is_rejected_with_timeout(restart):
    assert "max_distance" in restart.stack.assert_goal_is_rejected((40.0, 0.0), ErrorCode.TIMEOUT).error_msg


def test_max_duration_after_restored_pause_counts_only_from_resume(restart):
    stack = restart.stack
    result_future = stack.start_trip(UPPER_DOOR)
    assert stack.measure_displacement(4) == 0  # The pause persists across the restart and the new goal.
    assert not result_future.done()
    stack.client.call(topics.RESUME)
    assert "max_duration" in stack.assert_trip_ends(result_future, State.FAILED, ErrorCode.TIMEOUT).error_msg
    stack.assert_robot_stops()
