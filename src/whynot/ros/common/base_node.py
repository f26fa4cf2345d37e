"""The base class of every node: validated parameters, transforms, diagnostics and the handling of invalid messages."""

import time
import traceback
from collections.abc import Callable
from inspect import isawaitable
from typing import Any, NamedTuple

import rclpy.node
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.client import Client
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.publisher import Publisher
from rclpy.subscription import Subscription
from rclpy.timer import Timer
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from whynot.errors import WhynotError
from whynot.ros import conversions, topics
from whynot.ros.common.diagnostics import DiagnosticUpdater
from whynot.ros.common.logger import EscapingLogger
from whynot.ros.common.parameters import FrameParameters, declare_parameters
from whynot.ros.common.service_qos import SERVICE_QOS
from whynot.ros.topics import ServiceSpec, TopicSpec
from whynot.sensors import messages
from whynot.sensors.transforms import LiveTransformBuffer, TransformUnavailableError
from whynot.terminal import escape_controls

_TRANSFORM_TIMEOUT_S = 2.0
_MIN_BACKWARD_CLOCK_JUMP_S = 0.5
_DIAGNOSTICS_PERIOD_S = 1.0
_DIAGNOSTICS_FLUSH_TIMEOUT_S = 1.0


class _PendingMessage(NamedTuple):
    topic: TopicSpec
    callback: Callable[[Any], None]
    message: Any
    deadline_s: float  # In monotonic time. Until then, the message may wait for a transform.


class BaseNode[Parameters: FrameParameters](rclpy.node.Node):
    """A node whose `parameters` are an instance of a pydantic model. Run it with `spin.run_node`."""

    def __init__(self, name: str, parameters: type[Parameters]) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self._logger = EscapingLogger(self.get_logger().name)
        self.parameters = declare_parameters(self, parameters, name)
        self.transforms = LiveTransformBuffer()
        self._deferred_messages: list[_PendingMessage] = []  # These arrived before their transforms.
        self._last_clock_time_s = 0.0
        self.diagnostics = DiagnosticUpdater(name, lambda text: self.get_logger().warning(text))
        self.checks = self.diagnostics.checks
        self.checks["clock"] = self._check_clock_started
        self._diagnostics_publisher = self.add_publisher(topics.DIAGNOSTICS)
        self.create_wall_timer(_DIAGNOSTICS_PERIOD_S, lambda: self._publish_diagnostics(self.diagnostics.run_checks()))

    def get_time_s(self) -> float:
        """Return the ROS time, which is simulated if `use_sim_time` is set."""
        return self.get_clock().now().nanoseconds / 1e9

    def make_header(self, stamp_s: float | None = None, frame: str | None = None) -> Header:
        """Return a header, by default with the current time and the map frame."""
        stamp = conversions.time_to_ros(self.get_time_s() if stamp_s is None else stamp_s)
        return Header(stamp=stamp, frame_id=frame or self.parameters.map_frame)

    def add_publisher(self, topic: TopicSpec) -> Publisher:
        return self.create_publisher(topic.type, topic.name, topic.get_qos(subscriber=False))

    def add_client(self, service: ServiceSpec) -> Client:
        return self.create_client(service.type, service.name, qos_profile=SERVICE_QOS)

    def add_service(self, service: ServiceSpec, handler: Callable[[Any], Any]) -> None:
        """Serve `service` with `handler`, which maps a request to a response.

        If `handler` is a coroutine function, other requests are served while it waits.
        """

        async def callback(request: Any, _: Any) -> Any:
            return await response if isawaitable(response := handler(request)) else response

        group = ReentrantCallbackGroup()
        self.create_service(service.type, service.name, callback, qos_profile=SERVICE_QOS, callback_group=group)

    def create_wall_timer(self, period_s: float, callback: Callable[[], None]) -> Timer:
        """Create a timer that runs in real time, even if the simulated clock stops."""
        return self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def subscribe(self, topic: TopicSpec, callback: Callable[[Any], None]) -> Subscription:
        """Subscribe to `topic`, dropping each message for which `callback` raises a WhynotError.

        After a TransformUnavailableError, the message is first retried as transforms arrive, up to a timeout. Any
        other exception is a bug, and propagates to `spin.run_node`, which reports it and stops the node.
        """
        return self._create_guarded_subscription(topic, callback, raw=False)

    def subscribe_raw(self, topic: TopicSpec, callback: Callable[[bytes], None]) -> None:
        """Subscribe without deserializing, for large messages that are rarely needed."""
        self._create_guarded_subscription(topic, callback, raw=True)

    def subscribe_to_transforms(self, on_update: Callable[[float], None] = lambda _: None) -> None:
        """Keep `transforms` up to date, and call `on_update` with the latest stamp of each batch of dynamic ones."""

        def handle_dynamic(message: TFMessage) -> None:
            # rclpy delivers one message in each round of callbacks, so a busy node would fall behind.
            batch = list(message.transforms)
            while len(batch) < topics.TF.depth and (taken := subscription.handle.take_message(TFMessage, False)):
                batch += taken[0].transforms
            if stamps_s := self._process_transforms(batch, static=False):
                on_update(max(stamps_s))

        def handle_static(message: TFMessage) -> None:
            self._process_transforms(message.transforms, static=True)

        subscription = self.subscribe(topics.TF, handle_dynamic)
        self.subscribe(topics.TF_STATIC, handle_static)

    def log_dropped_message(self, topic: TopicSpec, error: WhynotError) -> None:
        """Report an invalid message in the diagnostics and, throttled, in the log."""
        self.diagnostics.warn(f"Ignoring a message on '{topic.name}': {error}")

    def report_internal_error(self, error: Exception) -> None:
        """Report a bug with its traceback, at error level in the log and in the diagnostics."""
        trace = "".join(traceback.format_exception(error)).rstrip()
        self.get_logger().error(f"Internal error, which is a bug in whynot. The node is stopping.\n{trace}")
        status = self.diagnostics.make_status("internal error", escape_controls(trace), DiagnosticStatus.ERROR)
        self._publish_diagnostics([status])  # Without running the checks, since one of them may be what raised.

    def flush_diagnostics(self) -> None:
        """Wait briefly for subscribers to acknowledge the diagnostics, which are otherwise lost at exit."""
        self._diagnostics_publisher.wait_for_all_acked(Duration(seconds=_DIAGNOSTICS_FLUSH_TIMEOUT_S))

    def on_clock_jump(self) -> None:
        """Handle a backward jump of the clock. Only a node that subscribes to transforms detects one."""

    def on_shutdown(self) -> bool:
        """Take one step of a safe shutdown, and return True when it is complete. The node spins between calls."""
        return True

    def destroy_node(self) -> None:
        for action in list(self.waitables):  # rclpy leaks these, and with them DDS's files in /dev/shm.
            action.destroy()
        super().destroy_node()

    def _check_clock_started(self) -> str | None:
        return None if self.get_time_s() else "use_sim_time is set, and nothing has come on /clock"

    def _publish_diagnostics(self, statuses: list[DiagnosticStatus]) -> None:
        self._diagnostics_publisher.publish(DiagnosticArray(header=self.make_header(), status=statuses))

    def _create_guarded_subscription(
        self, topic: TopicSpec, callback: Callable[[Any], None], *, raw: bool
    ) -> Subscription:
        def handle_message(message: Any) -> None:
            self._dispatch_message(_PendingMessage(topic, callback, message, time.monotonic() + _TRANSFORM_TIMEOUT_S))

        return self.create_subscription(topic.type, topic.name, handle_message, topic.get_qos(subscriber=True), raw=raw)

    def _dispatch_message(self, pending: _PendingMessage) -> None:
        topic = pending.topic
        try:
            pending.callback(pending.message)
        except WhynotError as error:
            if not isinstance(error, TransformUnavailableError) or time.monotonic() > pending.deadline_s:
                self.log_dropped_message(topic, error)
            elif sum(deferred.topic == topic for deferred in self._deferred_messages) < topic.depth:
                self._deferred_messages.append(pending)

    def _process_transforms(self, transform_messages: list[Any], *, static: bool) -> list[float]:
        """Add transforms to the buffer, retry the deferred messages, and return the stamps that were added."""
        stamps_s = []
        now_s = self.get_time_s() or None  # A simulated clock reads 0 until its first message.
        for message in transform_messages:
            try:
                transform = messages.transform_from_ros(message)
                parent, child = message.header.frame_id, message.child_frame_id
                self.transforms.add_transform(parent, child, transform, static=static, now_s=now_s)
                stamps_s.append(transform.stamp_s)
            except WhynotError as error:
                self.log_dropped_message(topics.TF_STATIC if static else topics.TF, error)
        if self._detect_clock_jump():  # After adding, since some of these transforms predate the jump.
            return []
        deferred_messages, self._deferred_messages = self._deferred_messages, []
        for pending in deferred_messages:
            self._dispatch_message(pending)
        return stamps_s

    def _detect_clock_jump(self) -> bool:
        """Return True, after discarding all that depends on time, if the clock jumped back since the last call."""
        previous_time_s, self._last_clock_time_s = self._last_clock_time_s, self.get_time_s()
        jump_s = previous_time_s - self._last_clock_time_s
        if jump_s <= _MIN_BACKWARD_CLOCK_JUMP_S:
            return False
        self.diagnostics.warn(f"The clock jumped back by {jump_s:.1f} s, so the dynamic transforms are discarded")
        self.transforms.clear_dynamic()
        self._deferred_messages.clear()
        self.on_clock_jump()
        return True
