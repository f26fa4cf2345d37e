"""Operator commands and invalid input during a trip. The tests share one stack, and start wherever the robot is."""

import math

import pytest

pytest.importorskip("whynot_nav")

from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient
from sensor_msgs.msg import Image, LaserScan
from std_msgs.msg import Header
from support.apartment import GOAL, GOAL_IN_WALL, SEALED_GOAL, START
from support.node_stack import DRIVING_NODES, MAP_HEADER
from tf2_msgs.msg import TFMessage
from whynot_nav.msg import State

from whynot.ros import conversions, topics
from whynot.ros.nav2.server import ErrorCode

GIVE_UP_AFTER_S = 3
GOAL_TOLERANCE_M = 0.3


@pytest.fixture(scope="module")
def shared_stack(open_stack):
    with open_stack() as stack:
        stack.start_nodes(*DRIVING_NODES, planner={"give_up_after": GIVE_UP_AFTER_S})
        yield stack


@pytest.fixture
def stack(shared_stack):
    with shared_stack.reset_after_test():
        yield shared_stack


@pytest.fixture(scope="module")
def nav2_client(shared_stack):
    """Another client of the follower, such as an operator's RViz."""
    action_client = ActionClient(shared_stack.client.node, NavigateToPose, topics.NAV2_ACTION)
    shared_stack.client.wait_until("Nav2", action_client.server_is_ready)
    return action_client


def get_distant_goal(stack):
    return max(START, GOAL, key=lambda goal: math.dist(goal, stack.position))


def start_driving(stack, **options):
    """Send a distant goal, and return its handle once the robot moves."""
    goal_handle = stack.client.send_goal(get_distant_goal(stack), **options)
    stack.wait_for_motion(0.3)
    return goal_handle


def make_pose(position):
    return PoseStamped(header=MAP_HEADER, pose=conversions.pose_to_ros((*position, 0.0)))


def send_nav2_goal(stack, nav2_client, position):
    future = nav2_client.send_goal_async(NavigateToPose.Goal(pose=make_pose(position)))
    return stack.client.wait_for_result("Nav2 to accept the goal", future)


def assert_preempted(stack, goal_handle):
    response = stack.wait_for_result(goal_handle)
    assert (response.status, response.result.error_code) == (GoalStatus.STATUS_ABORTED, ErrorCode.NONE)
    assert "replaced" in response.result.error_msg


def publish_until_logged(stack, topic, message, *, frame, node, expected_text):
    """Publish `message` repeatedly, since sensor topics are best-effort."""
    publisher = stack.create_publisher(topic)

    def publish_and_check_log():
        message.header = Header(stamp=stack.odometry[-1].header.stamp, frame_id=frame)
        publisher.publish(message)
        return expected_text in stack.launcher.read_log(node)

    stack.client.wait_until(f"the {node} to log {expected_text!r}", publish_and_check_log)


def test_simulator_at_run_until_time_stops_clock(stack):
    start_driving(stack)
    with stack.freeze_clock():
        stack.wait_for_due_decisions()
        last_odometry, stop_time_s = stack.odometry[-1], stack.time_s
        stack.client.wait_until("repeated odometry", lambda: stack.odometry[-1] is not last_odometry)
        assert stack.time_s == stop_time_s


def test_pause_during_trip_stops_robot_until_resume(stack):
    start_driving(stack)
    assert stack.client.call(topics.PAUSE).success
    assert not stack.wait_for_state(State.PAUSED).target
    stack.assert_robot_stops()
    assert stack.client.call(topics.RESUME).success
    stack.wait_for_motion(0.3)


def test_planner_while_paused_publishes_decisions_and_feedback(stack):
    feedback = []
    stack.client.call(topics.PAUSE)
    stack.client.send_goal(get_distant_goal(stack), on_feedback=feedback.append)
    stack.advance_clock(2)
    decision_count, feedback_count = len(stack.decisions), len(feedback)
    assert stack.measure_displacement(3) == 0
    assert len(stack.decisions) > decision_count
    assert len(feedback) > feedback_count


def test_status_topic_while_paused_carries_sentence(stack):
    statuses = stack.client.subscribe(topics.STATUS, max_count=1)
    assert stack.client.call(topics.PAUSE).message == "Paused"
    stack.client.wait_until("the pause's status", lambda: statuses and statuses[0].data == "Paused")
    stack.client.call(topics.RESUME)
    stack.client.wait_until("the idle status", lambda: statuses[0].data == "Waiting for a goal")


@pytest.mark.parametrize("interface", ["action", "service"])
def test_cancel_during_trip_ends_in_canceled_and_stops_robot(stack, interface):
    goal_handle = start_driving(stack)
    with stack.freeze_clock():
        if interface == "service":
            assert stack.client.call(topics.CANCEL).success
        else:
            goal_handle.cancel_goal_async()
        stack.assert_trip_ends(goal_handle.get_result_async(), State.CANCELED)
    stack.assert_robot_stops()


def test_cancel_without_trip_fails(stack):
    assert not stack.client.call(topics.CANCEL).success


def test_goal_in_other_frame_preempts_trip(stack):
    dock_transform = conversions.transform_to_ros((2.0, 4.0, math.pi / 2), MAP_HEADER, "dock")
    stack.publish_and_wait_for_ack(stack.create_publisher(topics.TF_STATIC), TFMessage(transforms=[dock_transform]))
    preempted_handle = start_driving(stack)
    result_future = stack.start_trip((1.5, 1.0), frame="dock")
    with stack.freeze_clock():
        assert_preempted(stack, preempted_handle)
    stack.assert_trip_ends(result_future, State.SUCCEEDED)
    stack.assert_robot_stops()
    assert math.dist(stack.position, (1.0, 5.5)) <= GOAL_TOLERANCE_M


def test_goal_on_rviz_topic_preempts_trip(stack):
    preempted_handle, goal = start_driving(stack), (3.0, 5.0)
    with stack.freeze_clock():
        stack.create_publisher(topics.GOAL).publish(make_pose(goal))
        assert_preempted(stack, preempted_handle)
    stack.wait_for_state(State.SUCCEEDED)
    stack.assert_robot_stops()
    assert math.dist(stack.position, goal) <= GOAL_TOLERANCE_M


def test_planner_nav2_goal_canceled_by_other_client_pauses_until_resume(stack):
    start_driving(stack)

    def cancel_and_check_state():  # Repeated, since the planner may be replacing the goal that is canceled.
        stack.client.call(topics.get_cancel_service(topics.NAV2_ACTION))
        return stack.has_reported_state(State.PAUSED, "cancelled")

    stack.client.wait_until("the planner to pause", cancel_and_check_state)
    stack.assert_robot_stops()
    stack.client.call(topics.RESUME)
    stack.wait_for_motion(0.3)


def test_planner_nav2_goal_from_other_client_pauses_and_lets_it_finish(stack, nav2_client):
    start_position = stack.position
    start_driving(stack)
    stack.wait_for_motion(1.2)
    with stack.freeze_clock():
        # Otherwise a goal that the planner has already sent could replace the other client's.
        stack.wait_for_due_decisions()
        stack.client.call(topics.LIST_ZONES)
        other_handle = send_nav2_goal(stack, nav2_client, start_position)
        stack.wait_for_state(State.PAUSED, "gave")
    assert stack.wait_for_result(other_handle).status == GoalStatus.STATUS_SUCCEEDED

    outside_handle = send_nav2_goal(stack, nav2_client, (50.0, 0.0))
    assert stack.wait_for_result(outside_handle).result.error_code == ErrorCode.GOAL_OUTSIDE_MAP


def test_mapper_repeated_empty_scan_logs_one_warning(stack):
    scan, expected_text = LaserScan(range_max=5.0), "needs ranges"
    publish_until_logged(stack, topics.SCAN, scan, frame="laser", node="mapper", expected_text=expected_text)
    assert stack.launcher.read_log("mapper").count(expected_text) == 1


def test_mapper_scan_in_unknown_frame_logs_frame(stack):
    publish_until_logged(stack, topics.SCAN, LaserScan(), frame="nowhere", node="mapper", expected_text="'nowhere'")


def test_goal_in_wall_fails_with_goal_occupied(stack):
    result = stack.assert_trip_ends(stack.start_trip(GOAL_IN_WALL), State.FAILED, ErrorCode.GOAL_OCCUPIED)
    assert "(0.12, 3.50)" in result.error_msg and "obstacle" in result.error_msg


def test_trip_with_invalid_goals_and_image_succeeds(stack):
    stack.client.call(topics.PAUSE)  # So that the trip outlasts the invalid input.
    result_future = stack.start_trip(get_distant_goal(stack))
    assert "finite" in stack.assert_goal_is_rejected((math.nan, 1.0), ErrorCode.UNKNOWN).error_msg
    stack.assert_goal_is_rejected((1.0, 1.0), ErrorCode.TF_ERROR, frame="nowhere")
    truncated_image = Image(height=8, width=16, step=48, encoding="rgb8", data=bytes(10))
    publish_until_logged(
        stack, topics.PANORAMA, truncated_image, frame="camera", node="estimator", expected_text="16 by 8 rgb8"
    )
    stack.client.call(topics.RESUME)
    stack.assert_trip_ends(result_future, State.SUCCEEDED)


def test_sealed_goal_fails_with_no_valid_path_after_give_up_after(stack):
    result = stack.assert_trip_ends(stack.start_trip(SEALED_GOAL), State.FAILED, ErrorCode.NO_VALID_PATH)
    assert "no opening" in result.error_msg
    assert any(stack.has_reported_state(state, f"{GIVE_UP_AFTER_S} s") for state in (State.WAITING, State.RECOVERING))

    stack.advance_clock(1)  # The result may arrive before the last decisions.
    last = stack.decisions[-1]
    first_without_path = next(
        message for message in stack.decisions if message.trip == last.trip and not message.target
    )
    assert last.header.stamp.sec - first_without_path.header.stamp.sec >= GIVE_UP_AFTER_S - 1  # Whole seconds.
