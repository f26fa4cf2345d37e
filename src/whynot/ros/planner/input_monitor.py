"""Checks that the planner's inputs are present and fresh: the clock, scans, transforms, subgoals and estimates."""

from pydantic import Field
from std_msgs.msg import Header, String

from whynot.io import StrictModel
from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.laser_subscriber import LaserSubscriber
from whynot.ros.topics import TopicSpec
from whynot.sensors import messages
from whynot.sensors.transforms import TransformExpiredError, TransformUnavailableError

MAX_CLOCK_OFFSET_S = 86_400.0  # A stamp this far from the node's time is not late, but from another clock.


class InputParameters(StrictModel):
    sensor_timeout: float = Field(
        1.5, gt=0, le=9, description="The robot stops if the latest scan or transform is older than this, in seconds."
    )
    input_timeout: float = Field(
        3.0, gt=0, description="The robot stops if the latest subgoals or estimates are older than this, in seconds."
    )


class InputMonitor:
    """Adds its checks to the node's diagnostics. Call `record_stamp` for each subgoals and estimates message."""

    def __init__(self, node: BaseNode, parameters: InputParameters) -> None:
        self._node, self._parameters = node, parameters
        self._stamps_s: dict[TopicSpec, float] = {}
        self._is_trip_active = False
        self._laser_fault: str | None = None
        self._scan_topic = node.resolve_topic_name(topics.SCAN.name)
        self._checks = {  # Causes come before their effects.
            "clock": node.checks["clock"],
            "scan": self._check_scan,
            "transforms": self._check_transforms,
            "laser": lambda: self._laser_fault,
            "mapper": lambda: self._check_stage(
                topics.SUBGOALS, "no fresh subgoals; is the mapper running, with a map?"
            ),
            "estimator": lambda: self._check_stage(topics.ESTIMATES, "no fresh estimates; is the estimator running?"),
        }
        node.checks.update(self._checks)
        LaserSubscriber(node, topics.SCAN.name, lambda _, scan: self.record_stamp(topics.SCAN, scan.header), depth=1)
        node.subscribe(topics.LASER_FAULT, self._on_laser_fault)
        node.subscribe_to_transforms()

    def find_fault(self) -> str | None:
        """Return why the robot must not move, or None if every input is usable."""
        return next(filter(None, (check() for check in self._checks.values())), None)

    def record_stamp(self, topic: TopicSpec, header: Header) -> None:
        self._stamps_s[topic] = messages.time_from_ros(header.stamp)

    def set_trip_active(self, is_active: bool) -> None:
        """Restart the timeouts for subgoals and estimates, which are published only during a trip."""
        self._is_trip_active = is_active
        self._stamps_s.update(dict.fromkeys((topics.SUBGOALS, topics.ESTIMATES), self._node.get_time_s()))

    def _on_laser_fault(self, message: String) -> None:
        self._laser_fault = message.data or None

    def _check_scan(self) -> str | None:
        if topics.SCAN not in self._stamps_s:
            return f"no scan has come on '{self._scan_topic}'"
        age_s, timeout_s = self._node.get_time_s() - self._stamps_s[topics.SCAN], self._parameters.sensor_timeout
        if abs(age_s) > MAX_CLOCK_OFFSET_S:
            return "the scans are stamped by another clock; use_sim_time must be the same on every node"
        if age_s < -timeout_s:
            return "the scans are stamped in the future; do the computers' clocks agree?"
        if age_s > timeout_s:
            return f"the latest scan on '{self._scan_topic}' is over {timeout_s:g} s old"
        return None

    def _check_transforms(self) -> str | None:
        node, timeout_s = self._node, self._parameters.sensor_timeout
        map_frame, robot_frame = node.parameters.map_frame, node.parameters.robot_frame
        try:
            node.transforms.lookup_transform(map_frame, robot_frame)
        except TransformUnavailableError as error:
            return str(error)
        try:
            node.transforms.lookup_transform(map_frame, robot_frame, node.get_time_s() - timeout_s)
        except TransformUnavailableError:
            return f"the transform from '{map_frame}' to '{robot_frame}' is over {timeout_s:g} s old"
        except TransformExpiredError:
            pass  # The buffer does not reach that far back, so the transforms only began within the timeout.
        return None

    def _check_stage(self, topic: TopicSpec, fault_text: str) -> str | None:
        if not self._is_trip_active:
            return None if self._node.count_publishers(topic.name) else fault_text
        age_s = abs(self._node.get_time_s() - self._stamps_s[topic])
        return fault_text if age_s > self._parameters.input_timeout else None
