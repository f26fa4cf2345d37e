"""Subscribes to the mapper's lasers, and publishes the fault that stops the robot if one fails."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from pydantic import Field
from std_msgs.msg import String

from whynot.config import Settings
from whynot.io import StrictModel
from whynot.mapping.grid import Pose
from whynot.mapping.scan import Scan
from whynot.mapping.sensor_model import SensorModel, SensorModels
from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.laser_subscriber import LaserSubscriber
from whynot.ros.common.parameters import RosName
from whynot.sensors.lasers import LaserReader
from whynot.sensors.messages import Message, time_from_ros
from whynot.sensors.point_clouds import HeightBand


class LaserParameters(StrictModel):
    height_band: HeightBand = HeightBand()
    extra_scan_topics: tuple[RosName, ...] = Field(
        (), description="LaserScan or PointCloud2 topics to map besides `scan`. The robot stops if any of them fails."
    )
    sensor_timeout: float = Field(
        1.5,
        gt=0,
        le=9,
        description="Seconds by which one laser may lag behind the others before the robot stops. Give the planner's"
        " `sensor_timeout` the same value.",
    )


class LaserInputs:
    """Converts the messages of all lasers to scans, and monitors the lasers for faults.

    Attributes:
        sensor_models: One model for each laser. The map must use these, since they detect a failure as it is updated.
    """

    def __init__(self, node: BaseNode, parameters: LaserParameters, *, map_frame: str, robot_frame: str) -> None:
        self.sensor_models: SensorModels = defaultdict(SensorModel)
        self._node = node
        self._parameters = parameters
        self._robot_frame = robot_frame
        self._lookup_in_map = partial(node.transforms.lookup_transform, map_frame)
        self._is_simulated = bool(node.get_parameter("use_sim_time").value)
        self._readers: dict[str, LaserReader] = {}
        self._latest_stamps_s: dict[str, float] = {}
        self._fault_publisher = node.add_publisher(topics.LASER_FAULT)
        self._published_fault: str | None = None
        node.checks["laser"] = self._find_fault

    def subscribe(self, callback: Callable[[str, Message], None]) -> None:
        """Subscribe to every laser. `callback` receives the resolved topic name and the message."""
        names = (topics.SCAN.name, *self._parameters.extra_scan_topics)
        for resolved_name, name in {self._node.resolve_topic_name(name): name for name in names}.items():
            self._readers[resolved_name] = LaserReader(resolved_name, self._robot_frame, self._parameters.height_band)
            LaserSubscriber(self._node, name, callback, topics.SCAN.depth)

    def read_message(self, topic_name: str, message: Message, settings: Settings) -> tuple[Scan, Pose]:
        """Return the scan in the map frame and the robot's pose, as `LaserReader.read_message` does."""
        scan, robot_pose = self._readers[topic_name].read_message(message, self._lookup_in_map, settings)
        self._latest_stamps_s[topic_name] = time_from_ros(message.header.stamp)
        return scan, robot_pose

    def publish_fault(self) -> None:
        """Publish the fault if it has changed. Call this after mapping each scan, and before publishing subgoals."""
        if (fault := self._find_fault() or "") != self._published_fault:
            self._published_fault = fault
            self._fault_publisher.publish(String(data=fault))

    def _find_fault(self) -> str | None:
        if not self._latest_stamps_s:  # The planner reports a robot with no scans at all.
            return None
        timeout_s = self._parameters.sensor_timeout
        for topic_name in self._readers:
            if topic_name not in self._latest_stamps_s:
                return f"no usable scan has come on '{topic_name}'"
            if max(self._latest_stamps_s.values()) - self._latest_stamps_s[topic_name] > timeout_s:
                return f"the latest usable scan on '{topic_name}' is over {timeout_s:g} s old"
            if (model := self.sensor_models.get(topic_name)) and model.failure:
                return f"the laser on '{topic_name}' has failed: {model.failure}"
        # With no map to contradict it, a failed laser looks like open space. A simulated one never fails at startup.
        has_returned = any(model.has_returned for model in self.sensor_models.values())
        if self.sensor_models and not has_returned and not self._is_simulated:
            return (
                f"the laser on '{next(iter(self._readers))}' has not hit anything since it started; "
                "if it works, put an object in its range"
            )
        return None
