"""Collects the static keepouts (the boundary, the mask and the zones), and serves requests to change them."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from pydantic import Field
from whynot_nav.srv import Lift, ListZones, NeverGo

from whynot.config import Settings
from whynot.errors import InvalidStateError, WhynotError
from whynot.io import StrictModel
from whynot.keepout import zone_store
from whynot.keepout.conversions import build_nav2_keepout_mask, load_static_keepouts
from whynot.keepout.map_verifier import describe_remedy
from whynot.keepout.regions import Keepouts
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import RosName
from whynot.ros.common.services import add_limited_service
from whynot.ros.common.state_paths import DEFAULT_ZONES_DIRECTORY, SIMULATION_DIRECTORY, get_zones_path
from whynot.ros.nav2.keepout import KeepoutMaskSubscriber
from whynot.ros.planner.idle_map import IdleMapSubscriber
from whynot.ros.planner.state_store import PlannerStateStore
from whynot.ros.rviz import markers
from whynot.sensors.messages import point_from_ros


class KeepoutParameters(StrictModel):
    boundary: str = Field(
        "", description='A polygon that the robot must stay inside, in the map frame: "[[x, y], ...]".'
    )
    keepout_topic: RosName | Literal[""] = Field(
        "",
        description="The topic of a keepout mask to wait for. By default `keepout_filter_mask` is awaited if anybody"
        " publishes it, or if the robot has obeyed a mask before.",
    )
    zones: str = Field(
        DEFAULT_ZONES_DIRECTORY,
        min_length=1,
        description="A JSON file of keepout (never-go) zones, or a directory with a subdirectory for each namespace's"
        f" zones and planner state. With `use_sim_time`, the default is under `{SIMULATION_DIRECTORY}`.",
    )


class KeepoutManager:
    """Call `refresh` regularly and `verify_map` with each map of a trip, and then read `keepouts` and `fault`.

    Args:
        get_subgoals: Returns the latest decision's subgoals, for zones that are given by subgoal id.
        on_change: Called when `keepouts` has changed or has been confirmed.
    """

    def __init__(
        self,
        node: BaseNode,
        parameters: KeepoutParameters,
        settings: Settings,
        store: PlannerStateStore,
        get_subgoals: Callable[[], Sequence[Subgoal]],
        on_change: Callable[[], None],
    ) -> None:
        self._node, self._get_subgoals, self._on_change = node, get_subgoals, on_change
        self._boundary = load_static_keepouts(None, parameters.boundary)
        zones_path = get_zones_path(node, parameters.zones)
        self._zones = zone_store.NeverGo(zones_path, frame=node.parameters.map_frame)
        node.get_logger().info(f"Never-go zones in {zones_path}: {len(self._zones)}")
        self._mask_subscriber = KeepoutMaskSubscriber(node, parameters.keepout_topic, store)
        self._idle_map = IdleMapSubscriber(node, settings, self.verify_map)
        self._mask_keepouts: Keepouts = ()
        self.keepouts: Keepouts = (*self._zones, *self._boundary)
        self._source_fault: str | None = None
        self._map_fault: str | None = None
        node.checks["keepout"] = lambda: self.fault
        self._mask_publisher = node.add_publisher(topics.WHYNOT_KEEPOUT)
        self._marker_publisher = node.add_publisher(topics.ZONE_MARKERS)
        self._publish_keepouts()
        add_limited_service(node, topics.NEVER_GO, self._handle_add_zone)
        add_limited_service(node, topics.LIFT, self._handle_remove_zone)
        add_limited_service(node, topics.CONFIRM_ZONES, self._handle_confirm_zones)
        add_limited_service(node, topics.FORGET_KEEPOUT, self._handle_forget_mask)
        node.add_service(topics.LIST_ZONES, self._handle_list_zones)

    @property
    def fault(self) -> str | None:
        """Why the robot must not move."""
        return self._source_fault or self._map_fault

    def refresh(self) -> None:
        """Reload the mask and the zones file. A source that cannot be read keeps its keepouts, and sets `fault`."""
        self._source_fault = None
        try:
            self._mask_keepouts = self._mask_subscriber.get_keepouts()
        except WhynotError as error:
            self._source_fault = str(error)
        try:
            self._zones.refresh()
        except WhynotError as error:
            self._source_fault = str(error)
        if (keepouts := (*self._zones, *self._boundary, *self._mask_keepouts)) != self.keepouts:
            self.keepouts, self._map_fault = keepouts, None
            self._on_change()
            self._publish_keepouts()
        self._idle_map.set_enabled(self._zones.map_verifier.needs_map(self.keepouts))

    def verify_map(self, raw_map: PlanningMap) -> bool:
        """Bind new keepouts to `raw_map`, and return True if the others were drawn on it too."""
        mismatch = self._zones.map_verifier.find_map_mismatch(raw_map, self.keepouts)
        self._map_fault = mismatch and f"{mismatch}; {describe_remedy(topics.CONFIRM_ZONES.name)}"
        return mismatch is None

    def require_inherited_mask(self, keepouts: Keepouts) -> None:
        """Wait for a mask if the `keepouts` of a trip that a restart cut short had one, even if its server is gone."""
        if any(keepout.source == "keepout" for keepout in keepouts):
            self._mask_subscriber.require_mask()

    def _publish_keepouts(self) -> None:
        header = self._node.make_header()
        self._mask_publisher.publish(conversions.grid_to_ros(build_nav2_keepout_mask(self.keepouts), header))
        self._marker_publisher.publish(markers.make_keepout_markers(self.keepouts, header))

    def _handle_add_zone(self, request: NeverGo.Request, response: NeverGo.Response) -> str:
        shape: dict[str, Any] = {}
        if request.subgoal != NeverGo.Request.NONE:
            shape["subgoal"] = zone_store.get_subgoal_by_id(request.subgoal, self._get_subgoals())
        if request.place:
            shape["place"] = point_from_ros(request.place[0])
        if request.polygon:
            shape["polygon"] = [*map(point_from_ros, request.polygon)]
        zone = self._zones.add(request.name, radius=request.radius, **shape)
        response.zone = conversions.zone_to_ros(zone)
        self.refresh()
        return f"I will never go {zone.location_text}, until it is lifted."

    def _handle_remove_zone(self, request: Lift.Request, _: Any) -> str:
        self._zones.lift(request.name)
        self.refresh()
        return f"The zone '{request.name}' is lifted."

    def _handle_confirm_zones(self, *_: Any) -> str:
        self.refresh()
        if self._source_fault:  # Keepouts that the user cannot see yet would be left unconfirmed.
            raise InvalidStateError(self._source_fault)
        self._zones.map_verifier.unbind_keepouts(self.keepouts)
        self._map_fault = None
        self._on_change()
        return "The zones, the boundary and the keepout mask are confirmed for the present map."

    def _handle_forget_mask(self, *_: Any) -> str:
        response_text = self._mask_subscriber.forget_mask()
        self.refresh()
        return response_text

    def _handle_list_zones(self, _: Any) -> ListZones.Response:
        self.refresh()
        return ListZones.Response(zones=[*map(conversions.zone_to_ros, self._zones)])
