"""The planner node, in this process, against the simulator: the same inputs must give the same commands."""

import pytest

pytest.importorskip("whynot_nav")

from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionServer, CancelResponse
from sensor_msgs.msg import LaserScan
from support.timed_obstacle import make_two_room_robot
from tf2_msgs.msg import TFMessage
from whynot_nav import msg

from whynot import Navigator, TripState
from whynot.navigation.executive import NavigationExecutive
from whynot.ros import conversions, topics
from whynot.ros.planner.node import PlannerNode
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.runner import run_episode

START_TIME_S = 100.0
GIVE_UP_AFTER_S = 40.0
# The fake Nav2 sends no feedback, and the test sends estimates without the subgoals message before them.
ROS_ARGUMENTS = ["-p", f"give_up_after:={GIVE_UP_AFTER_S}", "-p", "nav2_timeout:=1e6", "-p", "input_timeout:=1e6"]


class ManualClockPlanner(PlannerNode):
    """Steps only when estimates arrive, at the time that the test sets."""

    time_s = START_TIME_S

    def __init__(self):
        super().__init__()
        for timer in self.timers:
            timer.cancel()

    def get_time_s(self):
        return self.time_s


def record_simulated_trip(robot, monkeypatch):
    """Return the snapshot, estimates, time and resulting command of every step."""
    inputs, commands, update_plan = [], [], NavigationExecutive.update_plan
    agent = NavigatorAgent(Navigator(estimator="geometric", give_up_after=GIVE_UP_AFTER_S))

    def record_inputs(executive, snapshot, estimates, now_s, **options):
        inputs.append((snapshot, estimates, now_s))
        return update_plan(executive, snapshot, estimates, now_s, **options)

    def record_command(robot):
        waypoints = agent(robot)
        commands.append(agent.command)
        return waypoints

    with monkeypatch.context() as patch:
        patch.setattr(NavigationExecutive, "update_plan", record_inputs)
        run_episode(robot, record_command)
    return [(*step_inputs, command) for step_inputs, command in zip(inputs, commands, strict=True)]


def test_state_message_has_constant_for_every_trip_state():
    assert [getattr(msg.State, state.name) for state in TripState] == list(range(len(TripState)))


@pytest.mark.parametrize("ros_graph", [ROS_ARGUMENTS], indirect=True)
@pytest.mark.parametrize(
    ("closed_interval_s", "expected_last_state"), [((3, 30), TripState.APPROACHING), ((3, 1e9), TripState.FAILED)]
)
def test_node_and_simulator_issue_same_commands(
    ros_graph, monkeypatch, tmp_path, closed_interval_s, expected_last_state
):
    monkeypatch.setenv("HOME", str(tmp_path))
    robot = make_two_room_robot(closed_interval_s)
    steps = record_simulated_trip(robot, monkeypatch)
    planner = ros_graph.add_node(ManualClockPlanner())
    nav2_goals = []
    ActionServer(
        ros_graph.node,
        NavigateToPose,
        topics.NAV2_ACTION,
        lambda handle: handle.canceled() or NavigateToPose.Result(),
        handle_accepted_callback=nav2_goals.append,
        cancel_callback=lambda _: CancelResponse.ACCEPT,
    )
    states, decisions, trips = map(ros_graph.subscribe, (topics.STATE, topics.DECISION, topics.TRIP))
    publishers = scans, transforms, estimate_publisher = [
        planner.add_publisher(topic) for topic in (topics.SCAN, topics.TF, topics.ESTIMATES)
    ]
    ros_graph.wait_until("discovery", lambda: all(p.get_subscription_count() for p in publishers))
    ros_graph.wait_until("Nav2", lambda: planner.checks["nav2"]() is None)
    ros_graph.send_goal(robot.episode.goal)
    trip = conversions.trip_from_ros(ros_graph.wait_until("the trip", lambda: trips)[-1])

    def has_sensor_data(pose, header):
        scans.publish(LaserScan(header=header))
        transforms.publish(TFMessage(transforms=[conversions.transform_to_ros(pose, header, "base_link")]))
        is_fresh = not (planner.checks["scan"]() or planner.checks["transforms"]())
        return is_fresh and planner.transforms.lookup_pose("map", "base_link")[:2] == pytest.approx(pose[:2])

    for snapshot, estimates, time_s, expected in steps:
        for handle in [handle for handle in nav2_goals if handle.is_cancel_requested]:
            nav2_goals.remove(handle)
            handle.execute()
        planner.time_s, raw_map = START_TIME_S + time_s, snapshot.raw_map
        header = planner.make_header()
        ros_graph.wait_until("sensor data", lambda: has_sensor_data(raw_map.pose, header))  # noqa: B023
        subgoals = conversions.subgoals_to_ros(snapshot.subgoals, trip, raw_map.grid, raw_map.pose, header)
        estimate_publisher.publish(
            msg.Estimates(judged=subgoals, revision="test", estimates=conversions.estimates_to_ros(estimates))
        )
        decision = ros_graph.wait_until("the decision", lambda: decisions and decisions.pop())
        ros_graph.wait_until("the state", lambda: states and states[-1] == planner._state_publisher._last_message)

        assert conversions.decision_from_ros(decision) == expected.decision
        assert (states[-1].state, states[-1].reason) == (getattr(msg.State, expected.state.name), expected.reason)
        assert [(point.x, point.y) for point in states[-1].target] == [expected.target] * bool(expected.target)

    expected_states = {command.state for *_, command in steps}
    assert {TripState.WAITING, TripState.RECOVERING} <= expected_states
    assert steps[-1][-1].state is expected_last_state
