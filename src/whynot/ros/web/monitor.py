"""Collects the topics that the live page shows. Messages are kept undecoded until a browser asks for them."""

import math
import threading
import time
from collections import deque
from dataclasses import replace
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.serialization import deserialize_message
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image
from std_msgs.msg import String
from whynot_nav import msg

from whynot.config import Settings
from whynot.errors import InvalidStateError
from whynot.estimation.protocol import View
from whynot.keepout.regions import KeepoutZone
from whynot.live.robot import UNKNOWN_STATE, Fault, PendingQuestion, RobotSnapshot, extend_traveled_path
from whynot.mapping.grid import Point, validate_point, validate_pose
from whynot.mapping.planning_map import PlanningMap
from whynot.navigation.states import TripState
from whynot.recording.events import InterventionEvent
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameter_names import NODE_PREFIX
from whynot.ros.planner.idle_map import IdleMapSubscriber
from whynot.ros.web.polling import poll_subscriptions
from whynot.sensors import messages
from whynot.sensors.transforms import TransformUnavailableError, matrix_to_pose2d

_POLL_PERIOD_S = 1.0  # Each request for a snapshot polls too.
_LIST_PERIOD_S = 3.0
_DIAGNOSTICS_DEPTH = 100  # The robot's other nodes publish there too.
_VIEWER_TIMEOUT_S = 10.0  # Images and lists are fetched until this long after a browser's last request.
_NODE_TIMEOUT_S = 4.0  # Every node publishes diagnostics once a second.
_VIEW_TIMEOUT_S = 5.0
_DECISION_HISTORY_LENGTH = 300
_PLANNER_NODE = f"{NODE_PREFIX}planner"
_STATES_BY_CODE = {getattr(msg.State, state.name): state.value for state in TripState}


class RobotMonitor:
    """`get_snapshot` and `find_decision` may be called from any thread. A lock covers every callback."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._lock = threading.Lock()
        self._snapshot = RobotSnapshot(0, UNKNOWN_STATE, "")
        self._settings = Settings()
        self._active_trip_id = 0
        self._decision_messages: deque[msg.Decision] = deque(maxlen=_DECISION_HISTORY_LENGTH)
        self._diagnostics: dict[str, tuple[float, list[Fault]]] = {}  # The time of receipt, by node name.
        self._request_time_s = self._view_time_s = self._list_time_s = -math.inf
        self._view_messages: dict[type, Any] = {}
        self._view_subscriptions: list[Subscription] = []
        self._idle_map = IdleMapSubscriber(node, self._settings, self._on_idle_map)
        self._list_clients = {
            node.add_client(topics.LIST_ZONES): self._on_zones,
            node.add_client(topics.LIST_INTERVENTIONS): self._on_interventions,
        }
        self._list_futures: dict[Any, Any] = {}  # By client.
        node.subscribe_to_transforms()
        node.subscribe(topics.SETTINGS, self._on_settings)
        node.subscribe(topics.TRIP, self._on_trip)
        node.subscribe(topics.STATE, self._on_state)
        node.subscribe(topics.SUBGOALS, self._on_subgoals)
        node.subscribe(topics.DECISION, self._on_decision)
        node.subscribe(topics.QUESTION, self._on_question)
        node.subscribe(topics.DIAGNOSTICS._replace(depth=_DIAGNOSTICS_DEPTH), self._on_diagnostics)
        node.subscribe_raw(topics.PLAN, lambda data: self._update(load_planned_path=partial(_decode_path, data)))
        node.subscribe(topics.WHYNOT_KEEPOUT, self._on_keepout_mask)
        node.create_wall_timer(_POLL_PERIOD_S, self.refresh_inputs)
        self.refresh_inputs()

    def get_snapshot(self) -> RobotSnapshot:
        with self._lock:
            poll_subscriptions(self._node)
            return self._make_snapshot()

    def find_decision(self, decision_id: int) -> msg.Decision:
        """Return a decision of the active trip. Raise InvalidStateError if it is not among the latest."""
        with self._lock:
            decision_messages = list(self._decision_messages)
        for message in reversed(decision_messages):
            if (message.trip, message.id) == (self._active_trip_id, decision_id):
                return message
        raise InvalidStateError(f"decision {decision_id} is not among the latest of the present trip; ask again")

    def refresh_inputs(self) -> None:
        """Poll the subscriptions. Only while a browser is watching, fetch the lists and receive the large topics."""
        is_watched = time.monotonic() - self._request_time_s < _VIEWER_TIMEOUT_S
        with self._lock:
            self._idle_map.set_enabled(is_watched and not self._active_trip_id)
            self._set_view_enabled(is_watched)
            poll_subscriptions(self._node)  # Last, so that the executor never runs a new subscription's callback.
        if is_watched and time.monotonic() - self._list_time_s > _LIST_PERIOD_S:
            self.fetch_lists()

    def fetch_lists(self) -> None:
        """Request the zones and the interventions, which have no topic."""
        self._list_time_s = time.monotonic()
        for client, handle_response in self._list_clients.items():
            if previous_future := self._list_futures.pop(client, None):
                client.remove_pending_request(previous_future)
            if client.service_is_ready():
                future = self._list_futures[client] = client.call_async(client.srv_type.Request())
                future.add_done_callback(lambda done, handle=handle_response: handle(done.result()))

    def _make_snapshot(self) -> RobotSnapshot:
        node, now_s = self._node, time.monotonic()
        self._request_time_s = now_s
        snapshot, faults = self._snapshot, self._list_faults(now_s)
        try:
            pose = node.transforms.lookup_pose(node.parameters.map_frame, node.parameters.robot_frame)
        except TransformUnavailableError as error:
            pose, faults = None, [*faults, Fault("pose", str(error))]
        if now_s - self._diagnostics.get(_PLANNER_NODE, (-math.inf,))[0] > _NODE_TIMEOUT_S:
            # The state is latched, so it would outlive the planner.
            snapshot = replace(snapshot, state=UNKNOWN_STATE, reason="The planner is not running, or is out of reach")
        load_view = snapshot.load_view if now_s - self._view_time_s < _VIEW_TIMEOUT_S else None
        return replace(snapshot, pose=pose, faults=faults, load_view=load_view)

    def _set_view_enabled(self, enabled: bool) -> None:
        while self._view_subscriptions and not enabled:
            self._node.destroy_subscription(self._view_subscriptions.pop())
        if enabled and not self._view_subscriptions:
            view_topics = topics.VIEW._replace(depth=1), topics.VIEW_POSE._replace(depth=1)
            self._view_subscriptions = [self._node.subscribe(topic, self._on_view) for topic in view_topics]

    def _update(self, **fields: Any) -> None:
        self._snapshot = replace(self._snapshot, **fields)

    def _list_faults(self, now_s: float) -> list[Fault]:
        faults = []
        for node_name, (time_s, node_faults) in sorted(self._diagnostics.items()):
            is_silent = now_s - time_s > _NODE_TIMEOUT_S
            faults += [Fault(node_name, f"no diagnostics for {now_s - time_s:.0f} s")] if is_silent else node_faults
        return faults

    def _on_settings(self, message: String) -> None:
        self._settings = conversions.settings_from_ros(message.data)

    def _on_trip(self, message: msg.Trip) -> None:
        goal = validate_point(messages.point_from_ros(message.goal), "the goal") if message.id else None
        if message.id != self._active_trip_id:
            self._active_trip_id = message.id
            self._update(traveled_path=() if message.id else self._snapshot.traveled_path)
            self._select_decision()
        self._update(goal=goal)

    def _on_state(self, message: msg.State) -> None:
        state = _STATES_BY_CODE.get(message.state, UNKNOWN_STATE)
        self._update(trip_id=message.trip, state=state, reason=message.reason)

    def _on_subgoals(self, message: msg.Subgoals) -> None:
        if message.trip.id == self._active_trip_id:
            pose = validate_pose(tuple(message.pose), "the pose")
            settings = self._settings
            self._update(
                traveled_path=extend_traveled_path(self._snapshot.traveled_path, pose[:2]),
                load_map=lambda: PlanningMap(conversions.packed_map_from_ros(message.map), pose, pose[:2], settings),
            )

    def _on_idle_map(self, idle_map: PlanningMap) -> None:
        self._update(load_map=partial(PlanningMap, idle_map.grid, idle_map.pose, idle_map.goal, self._settings))

    def _on_keepout_mask(self, message: OccupancyGrid) -> None:
        self._update(load_keepout_mask=partial(conversions.grid_from_ros, message))

    def _on_decision(self, message: msg.Decision) -> None:
        self._decision_messages.append(message)
        self._select_decision()

    def _select_decision(self) -> None:
        """Show the latest decision if it is the active trip's. The two topics may arrive in either order."""
        message = self._decision_messages[-1] if self._decision_messages else None
        is_current = message is not None and message.trip == self._active_trip_id
        self._update(load_decision=partial(conversions.decision_from_ros, message) if is_current else None)

    def _on_question(self, message: msg.Question) -> None:
        option_ids = tuple(option.subgoal for option in message.options)
        question = PendingQuestion(message.number, message.text, message.again or message.why, option_ids)
        self._update(question=question if message.number else None)

    def _on_view(self, message: Image | PoseStamped) -> None:
        self._view_messages[type(message)] = message
        image, pose = self._view_messages.get(Image), self._view_messages.get(PoseStamped)
        if image and pose and image.header == pose.header:
            self._view_time_s = time.monotonic()
            self._update(load_view=partial(_decode_view, image, pose))

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        if message.status and (node_name := message.status[0].name.partition(":")[0]).startswith(NODE_PREFIX):
            faults = [Fault(item.name, item.message) for item in message.status if item.level != DiagnosticStatus.OK]
            self._diagnostics[node_name] = time.monotonic(), faults

    def _on_zones(self, response: Any) -> None:
        with self._lock:
            self._update(zones=[_decode_zone(zone) for zone in response.zones])

    def _on_interventions(self, response: Any) -> None:
        with self._lock:
            self._update(interventions=[InterventionEvent.from_intervention(item) for item in response.interventions])


def _decode_path(data: bytes) -> list[Point]:
    points = (messages.point_from_ros(stamped.pose.position) for stamped in deserialize_message(data, Path).poses)
    return [validate_point(point, "a point of the plan") for point in points]


def _decode_view(image: Image, pose: PoseStamped) -> View:
    camera_pose = matrix_to_pose2d(messages.matrix_from_ros(pose.pose, "the camera pose"))
    return View(messages.image_from_ros(image), camera_pose)


def _decode_zone(zone: msg.Zone) -> KeepoutZone:
    polygon, places = (tuple(map(messages.point_from_ros, points)) for points in (zone.polygon, zone.places))
    return KeepoutZone.model_construct(name=zone.name, polygon=polygon, places=places, radius=zone.radius)
