"""A blocking client of the running nodes: sends goals, collects messages and calls services."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient
from rclpy.action.client import ClientGoalHandle
from rclpy.task import Future
from std_msgs.msg import Header
from whynot_nav.srv import WhyNot

from whynot.ros import conversions, topics
from whynot.ros.common.executor import NodeExecutor
from whynot.ros.common.service_qos import ACTION_QOS, SERVICE_QOS
from whynot.ros.common.spin import create_standalone_node
from whynot.ros.topics import ServiceSpec, TopicSpec


class BlockingClient:
    """Spins `node` only while a method waits. Each wait calls `check` repeatedly, which may raise to abort it."""

    def __init__(self, node: Any, check: Callable[[], None]) -> None:
        self.node, self.check = node, check
        self.executor = NodeExecutor(context=node.context)
        self.executor.add_node(node)
        self._navigate_client = ActionClient(node, NavigateToPose, topics.NAVIGATE_ACTION, **ACTION_QOS)
        self._service_clients: dict[ServiceSpec, Any] = {}

    def subscribe(self, topic: TopicSpec, *, max_count: int | None = None) -> deque[Any]:
        """Return a queue that receives the topic's messages during every wait, and keeps the last `max_count`."""
        messages: deque[Any] = deque(maxlen=max_count)
        self.node.create_subscription(
            topic.type, topic.name, lambda message: messages.append(message), topic.get_qos(subscriber=True)
        )
        return messages

    def wait_for_message(self, topic: TopicSpec) -> Any:
        """Return the first message of a new subscription, regardless of any backlog in those from `subscribe`."""
        messages: list[Any] = []
        subscription = self.node.create_subscription(
            topic.type, topic.name, messages.append, topic.get_qos(subscriber=True)
        )
        try:
            return self.wait_until(f"a message on {topic.name}", lambda: messages)[0]
        finally:
            self.node.destroy_subscription(subscription)

    def wait_until[Value](
        self, description: str, condition: Callable[[], Value | None], *, timeout_s: float = 180.0
    ) -> Value:
        """Spin until `condition` returns a truthy value, and return that value.

        Raises:
            TimeoutError: `timeout_s` elapsed. The message says that it waited for `description`.
        """
        deadline_s = time.monotonic() + timeout_s
        while not (value := condition()):
            self.check()
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"waited {timeout_s:g} s for {description}")
            self.executor.spin_once(timeout_sec=0.1)
        return value

    def wait_for_result(self, description: str, future: Future) -> Any:
        self.wait_until(description, future.done)
        return future.result()

    def send_goal(
        self, goal: Sequence[float], *, frame: str = "map", on_feedback: Callable[[Any], None] | None = None
    ) -> ClientGoalHandle:
        self.wait_until("the planner", self._navigate_client.server_is_ready)
        pose = PoseStamped(header=Header(frame_id=frame), pose=conversions.pose_to_ros((goal[0], goal[1], 0.0)))
        goal_future = self._navigate_client.send_goal_async(NavigateToPose.Goal(pose=pose), on_feedback)
        return self.wait_for_result("the planner to accept the goal", goal_future)

    def why_not(self, subgoal: int, decision: int = WhyNot.Request.LATEST) -> WhyNot.Response:
        return self.call(topics.WHY_NOT, subgoal=subgoal, decision=decision)

    def call(self, service: ServiceSpec, /, **fields: Any) -> Any:
        if service not in self._service_clients:
            self._service_clients[service] = self.node.create_client(
                service.type, service.name, qos_profile=SERVICE_QOS
            )
        client = self._service_clients[service]
        self.wait_until(f"the service {service.name}", client.service_is_ready)
        return self.wait_for_result(f"a reply from {service.name}", client.call_async(service.type.Request(**fields)))


@contextmanager
def open_client(namespace: str, check: Callable[[], None] = lambda: None) -> Iterator[BlockingClient]:
    """Create a BlockingClient with its own node and rclpy context."""
    with create_standalone_node("whynot_console", namespace=namespace) as node:
        client = BlockingClient(node, check)
        try:
            yield client
        finally:
            client.executor.shutdown()
