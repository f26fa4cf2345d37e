"""The mapper node: subscribes to scans, transforms and SLAM's map, and publishes subgoals.

It also hosts the watchdog that stops the robot if the planner fails.
"""

import sys

from pydantic import Field
from std_msgs.msg import Bool, String
from whynot_nav import msg

from whynot.config import Settings
from whynot.errors import WhynotError
from whynot.keepout.overlay import apply_keepouts
from whynot.mapping.grid import GridMap, Pose
from whynot.mapping.planning_map import PlanningMap
from whynot.navigation.snapshot import MapSnapshot
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters, Nav2ActionParameters, RosName
from whynot.ros.common.spin import run_node
from whynot.ros.conversions import TripInfo
from whynot.ros.mapper.laser_inputs import LaserInputs, LaserParameters
from whynot.ros.mapper.map_source import MapSource, MapSourceParameters
from whynot.ros.mapper.state_restore import StateRestorer
from whynot.ros.mapper.subgoal_extractor import SubgoalExtractor
from whynot.ros.nav2.costmaps import CostmapSubscriber
from whynot.ros.nav2.watchdog import Watchdog
from whynot.sensors import messages
from whynot.warmup import warm_up

_SLAM_DISCOVERY_DELAY_S = 2.0  # Wall time before the first scan is mapped, so that no map is published beside SLAM's.
_STAMP_TOLERANCE_S = 1e-6


class MapperParameters(FrameParameters):
    nav2: Nav2ActionParameters = Nav2ActionParameters()
    lasers: LaserParameters = LaserParameters()
    mapping: MapSourceParameters = MapSourceParameters()
    update_period: float = Field(
        0.5, gt=0, description="Seconds between publications of the map and its subgoals, and so between decisions."
    )
    update_at_openings: bool = Field(
        True,
        description="Publish subgoals as soon as a scan reveals a new frontier, without waiting for `update_period`.",
    )
    costmap_topics: tuple[RosName, ...] = Field(
        (topics.COSTMAP.name,), description="Nav2 costmap topics. A cell is an obstacle while it is lethal in any."
    )


class MapperNode(BaseNode[MapperParameters]):
    def __init__(self) -> None:
        super().__init__("whynot_mapper", MapperParameters)
        warm_up()
        parameters = self.parameters
        self._lasers = LaserInputs(
            self, parameters.lasers, map_frame=parameters.map_frame, robot_frame=parameters.robot_frame
        )
        self._map_source = MapSource(
            self, parameters.mapping, map_frame=parameters.map_frame, sensor_models=self._lasers.sensor_models
        )
        self._watchdog = Watchdog(self, parameters.nav2.nav2_action)
        self._costmaps = CostmapSubscriber(self, parameters.costmap_topics)
        self._subgoal_extractor = SubgoalExtractor()
        self._state_restorer = StateRestorer(self)
        self._costmap_fault: str | None = None
        self._settings: Settings | None = None  # Received from the planner.
        self._merge_subgoals = False  # Received from the estimator.
        self._trip: TripInfo | None = None
        self._has_received_trip_message = False
        self._last_publish_stamp_s: float | None = None
        self._subgoals_publisher = self.add_publisher(topics.SUBGOALS)
        self.checks["costmap"] = lambda: self._costmap_fault
        self.checks["planner"] = lambda: None if self.count_publishers(topics.TRIP.name) else "not running"
        self.subscribe(topics.SETTINGS, self._on_settings)
        self.subscribe(topics.MERGE_SUBGOALS, self._on_merge_subgoals)
        self.subscribe(topics.TRIP, self._on_trip)
        self.subscribe_to_transforms()
        self._start_timer = self.create_wall_timer(_SLAM_DISCOVERY_DELAY_S, self._start_mapping)

    def _start_mapping(self) -> None:
        self._start_timer.cancel()
        self._lasers.subscribe(self._on_scan)

    def _on_settings(self, message: String) -> None:
        self._settings = conversions.settings_from_ros(message.data)

    def _on_merge_subgoals(self, message: Bool) -> None:
        self._merge_subgoals = message.data

    def _on_trip(self, message: msg.Trip) -> None:
        if self._trip is None or self._trip.id != message.id:
            self._subgoal_extractor = SubgoalExtractor()
        self._trip = conversions.trip_from_ros(message)
        if self._trip:
            self._settings = self._trip.settings
        self._last_publish_stamp_s = None
        self._has_received_trip_message = True

    def _on_scan(self, topic_name: str, message: messages.Message) -> None:
        if self._settings is None:  # Self hits cannot be filtered without the robot's footprint.
            return
        scan, pose = self._lasers.read_message(topic_name, message, self._settings)
        is_restored = self._try_restore_state()
        self._map_source.add_scan(scan)
        self._lasers.publish_fault()
        if not is_restored:
            return
        stamp_s = messages.time_from_ros(message.header.stamp)
        if self._is_update_due(stamp_s):
            self._publish_update(pose, stamp_s)
        elif snapshot := self._detect_new_frontier(pose):
            self._publish_update(pose, stamp_s, snapshot)

    def _try_restore_state(self) -> bool:
        """Restore the map and subgoals of a trip that predates this node. Return False while still waiting for them."""
        if self._state_restorer.is_done or not self._has_received_trip_message:
            return True
        if last_subgoals := self._state_restorer.poll_subgoals(self._trip.id if self._trip else 0):
            self._map_source.restore_map(conversions.packed_map_from_ros(last_subgoals.map))
            self._subgoal_extractor = SubgoalExtractor(conversions.map_snapshot_from_ros(last_subgoals).subgoals)
            self.get_logger().info("Picking up the trip that is under way")
        return self._state_restorer.is_done

    def _is_update_due(self, stamp_s: float) -> bool:
        if self._last_publish_stamp_s is None:
            return True
        return abs(stamp_s - self._last_publish_stamp_s) >= self.parameters.update_period - _STAMP_TOLERANCE_S

    def _detect_new_frontier(self, pose: Pose) -> MapSnapshot | None:
        if not (self._trip and self.parameters.update_at_openings):
            return None
        return self._subgoal_extractor.update_if_new_frontier(
            lambda: self._make_snapshot(self._map_source.grid, pose), merge=self._merge_subgoals
        )

    def _publish_update(self, pose: Pose, stamp_s: float, snapshot: MapSnapshot | None = None) -> None:
        """Publish the map and its subgoals, which are extracted now unless `snapshot` already has them.

        The map is published without keepouts, so that none can return through Nav2's costmap as an obstacle.
        """
        self._last_publish_stamp_s = stamp_s
        header = self.make_header(stamp_s)
        grid = self._map_source.publish_map(header)
        if snapshot is None and (new_snapshot := self._make_snapshot(grid, pose)):
            snapshot = self._subgoal_extractor.update(new_snapshot, merge=self._merge_subgoals)
        if snapshot and self._trip and grid is not None:
            trip = self._trip._replace(keepouts=snapshot.keepouts)
            self._subgoals_publisher.publish(conversions.subgoals_to_ros(snapshot.subgoals, trip, grid, pose, header))

    def _make_snapshot(self, grid: GridMap | None, pose: Pose) -> MapSnapshot | None:
        """Return a snapshot with the trip's and the costmaps' keepouts and no subgoals, or None if none can be made."""
        if grid is None or self._trip is None:
            return None
        raw_map = PlanningMap(grid, pose, self._trip.goal, self._trip.settings)
        try:
            keepouts = (*self._trip.keepouts, *self._costmaps.get_keepouts(raw_map))
        except WhynotError as error:
            self._costmap_fault = str(error)
            return None
        self._costmap_fault = None
        return MapSnapshot(raw_map, keepouts, apply_keepouts(raw_map, keepouts), [])


def main() -> int:
    return run_node(MapperNode)


if __name__ == "__main__":
    sys.exit(main())
