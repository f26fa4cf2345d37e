"""The nodes as separate processes that communicate over DDS, with a client that controls their simulated clock."""

import math
from contextlib import contextmanager, suppress

from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PointStamped
from rclpy.duration import Duration
from std_msgs.msg import Header
from support.apartment import START
from support.forked_nodes import ForkingLauncher
from whynot_nav.msg import State

from whynot import Recording
from whynot.errors import FileError
from whynot.ros import conversions, topics
from whynot.ros.nav2.server import ErrorCode
from whynot.ros.testing.client import open_client
from whynot.ros.testing.launcher import NodeLauncher
from whynot.sensors.messages import point_from_ros, time_from_ros

DRIVING_NODES = ("simulator", "mapper", "estimator", "planner", "follower")
MAP_HEADER = Header(frame_id="map")

_MAX_CLOCK_LEAD_S = 0.5  # Simulated time may run this far ahead of the latest odometry that the test has received.
_ACK_TIMEOUT_S = 180
_NO_RATE_LIMIT = {"max_request_rate": 1e6}  # Tests poll the services.
_GOAL_STATUSES = {
    State.SUCCEEDED: GoalStatus.STATUS_SUCCEEDED,
    State.FAILED: GoalStatus.STATUS_ABORTED,
    State.CANCELED: GoalStatus.STATUS_CANCELED,
}


class NodeStack:
    """Simulated time advances only while the test waits, and not while it sends a goal or calls a service.

    So under any CPU load, the robot is near the position that the test last received.

    Attributes:
        states: The messages on `whynot/state`, oldest first.
        decisions: The messages on `whynot/decision`, oldest first.
    """

    def __init__(self, launcher, client, map_path, output_directory):
        self.launcher, self.client, self.output_directory = launcher, client, output_directory
        self.states = client.subscribe(topics.STATE._replace(depth=100))
        self.decisions = client.subscribe(topics.DECISION)
        self.odometry = client.subscribe(topics.ODOMETRY, max_count=1)
        self._run_until_publisher = self._create_unmatched_publisher(topics.RUN_UNTIL)
        self._is_clock_frozen = False
        self._run_until_s = 0.0
        client.check = self._check_nodes_and_advance_clock
        client.call, client.send_goal = map(self.freeze_clock(), (client.call, client.send_goal))
        self._default_parameters = {
            "simulator": {
                "world": str(map_path),
                "start": [*START, 0.0],
                "laser_range": 4,
                "speed_up": 20,
                "camera": False,
            },
            "estimator": {"estimator": "geometric", **_NO_RATE_LIMIT},
            "planner": _NO_RATE_LIMIT,
            "explainer": _NO_RATE_LIMIT,
        }

    @property
    def time_s(self):
        return time_from_ros(self.odometry[-1].header.stamp)

    @property
    def position(self):
        return point_from_ros(self.odometry[-1].pose.pose.position)

    @property
    def latest_decision(self):
        return conversions.decision_from_ros(self.decisions[-1])

    def start_nodes(self, *nodes, **overrides):
        """Start `nodes` and wait until they are ready. Each keyword gives the parameters of the node that it names."""
        for node in nodes:
            self.launcher.start(node, self._default_parameters.get(node, {}) | overrides.get(node, {}))
        self.client.wait_until("the nodes to start", self.launcher.all_ready)
        self.client.wait_until("odometry", lambda: self.odometry or "simulator" not in nodes)

    @contextmanager
    def reset_after_test(self):
        """Share the running nodes with one test, and then cancel its trip and its pause."""
        while len(self.states) > 1:  # The present state is kept, since it is published only on a change.
            self.states.popleft()
        yield self
        self.client.call(topics.CANCEL)
        self.client.call(topics.RESUME)
        self.wait_for_state(State.IDLE)  # The last message, so that none of this test's reaches the next.

    @contextmanager
    def freeze_clock(self):
        was_frozen, self._is_clock_frozen = self._is_clock_frozen, True
        try:
            yield
        finally:
            self._is_clock_frozen = was_frozen

    def create_publisher(self, topic):
        """Return a publisher, once it has a subscriber."""
        publisher = self._create_unmatched_publisher(topic)
        self.client.wait_until(f"a subscriber of {topic.name}", publisher.get_subscription_count)
        return publisher

    def publish_and_wait_for_ack(self, publisher, message):
        """Block the clock until every subscriber has `message`, which may take seconds with a new publisher."""
        publisher.publish(message)
        assert publisher.wait_for_all_acked(Duration(seconds=_ACK_TIMEOUT_S))

    def call_restarted_service(self, service):
        """Call `service` with retries. A killed node's service looks ready for a while, and drops each request."""
        service_client = self.client.node.create_client(service.type, service.name)

        def try_call():
            future = service_client.call_async(service.type.Request())
            with suppress(TimeoutError):
                self.client.wait_until("a response", future.done, timeout_s=2)
            return future.result()

        with self.freeze_clock():
            return self.client.wait_until(f"a response from {service.name}", try_call)

    def wait_for_result(self, goal_handle):
        """Return the action's response, with `status` and `result`."""
        return self.client.wait_for_result("the action's result", goal_handle.get_result_async())

    def wait_for_state(self, expected_state, keyword=""):
        """Wait until the planner's present state is `expected_state` with `keyword` in its reason, and return it."""

        def find_present_state():
            return self.states and _is_match(self.states[-1], expected_state, keyword) and self.states[-1]

        try:
            return self.client.wait_until(f"state {expected_state} with {keyword!r}", find_present_state)
        except TimeoutError as error:
            error.add_note(f"The last states were {[(state.state, state.reason) for state in self.states][-10:]}")
            raise

    def has_reported_state(self, expected_state, keyword=""):
        """Return whether any message in `states` has `expected_state`, with `keyword` in its reason."""
        return any(_is_match(message, expected_state, keyword) for message in self.states)

    def wait_for_log(self, node, text):
        self.client.wait_until(f"the {node} to log {text!r}", lambda: text in self.launcher.read_log(node))

    def wait_for_motion(self, distance_m=0.5):
        start_position = self.position
        self.client.wait_until("motion", lambda: math.dist(start_position, self.position) > distance_m)

    def wait_for_due_decisions(self):
        """Freeze the clock during a trip, until the planner has made every decision that is due."""

        def is_up_to_date():
            decision_time_s = time_from_ros(self.decisions[-1].header.stamp)
            return self.time_s > self._run_until_s - 0.05 and decision_time_s > self.time_s - 0.45

        with self.freeze_clock():
            self.client.wait_until("the last decision", is_up_to_date)

    def advance_clock(self, duration_s):
        end_time_s = self.time_s + duration_s
        self.client.wait_until("the clock to advance", lambda: self.time_s > end_time_s)

    def measure_displacement(self, duration_s):
        """Advance the clock by `duration_s`, and return the robot's displacement in meters."""
        start_position = self.position
        self.advance_clock(duration_s)
        return math.dist(start_position, self.position)

    def assert_robot_stops(self):
        self.advance_clock(2.5)
        assert self.measure_displacement(2.5) == 0

    def assert_no_collision(self):
        assert "Bumped" not in self.launcher.read_log("simulator")

    def assert_trip_ends(self, result_future, expected_state, expected_error_code=ErrorCode.NONE):
        """Wait for the trip to end, compare the action's result and `whynot/state`, and return the result."""
        response = self.client.wait_for_result("the end of the trip", result_future)
        expected_outcome = _GOAL_STATUSES[expected_state], expected_error_code
        assert (response.status, response.result.error_code) == expected_outcome, response.result.error_msg
        state = self.wait_for_state(expected_state)
        assert state.error_code == expected_error_code
        assert not state.target
        return response.result

    def assert_goal_is_rejected(self, goal, expected_error_code, **options):
        """Send `goal`, and return the result with which it is aborted."""
        response = self.wait_for_result(self.client.send_goal(goal, **options))
        assert (response.status, response.result.error_code) == (GoalStatus.STATUS_ABORTED, expected_error_code)
        return response.result

    def start_trip(self, goal, **options):
        """Send `goal`, and return the future of the action's result."""
        return self.client.send_goal(goal, **options).get_result_async()

    def _create_unmatched_publisher(self, topic):
        return self.client.node.create_publisher(topic.type, topic.name, topic.get_qos(subscriber=False))

    def _check_nodes_and_advance_clock(self):
        self.launcher.check()
        if self.odometry and not self._is_clock_frozen and self.time_s + _MAX_CLOCK_LEAD_S > self._run_until_s:
            self._run_until_s = self.time_s + _MAX_CLOCK_LEAD_S
            self._run_until_publisher.publish(topics.RUN_UNTIL.type(clock=conversions.time_to_ros(self._run_until_s)))


@contextmanager
def open_node_stack(map_path, output_directory, *, fork=True):
    """Yield a stack with no node started. On exit, stop the nodes and assert that none logged a traceback.

    Args:
        fork: False to start each node in a new interpreter, as a launch file does.
    """
    launcher = (ForkingLauncher if fork else NodeLauncher)(output_directory)
    try:
        with launcher, open_client(launcher.namespace) as client:
            yield NodeStack(launcher, client, map_path, output_directory)
    finally:
        print(logs := "\n".join(log_path.read_text() for log_path in output_directory.glob("*.log")))
    assert "Traceback" not in logs


def make_click(position):
    return PointStamped(header=MAP_HEADER, point=conversions.point_to_ros(position))


def read_recorded_decisions(directory):
    """Yield the decisions that a running recorder has written to `directory` so far."""
    for path in directory.glob("*.trip"):
        with suppress(FileError):  # Its first frame is still being written.
            yield from list(Recording(path).decisions())


def _is_match(message, expected_state, keyword):
    return message.state == expected_state and keyword in message.reason
