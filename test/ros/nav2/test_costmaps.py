import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

pytest.importorskip("whynot_nav")

from map_msgs.msg import OccupancyGridUpdate
from std_msgs.msg import Header

from whynot import GridMap
from whynot.errors import WhynotError
from whynot.keepout.regions import find_keepout_at
from whynot.mapping.planning_map import PlanningMap
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.nav2.costmaps import CostmapSubscriber


class CostmapHarness:
    def __init__(self, ros_graph):
        self.ros_graph = ros_graph
        self.node = ros_graph.add_node(BaseNode("mapper", FrameParameters))
        self.subscriber = CostmapSubscriber(self.node, (topics.COSTMAP.name,))
        self.raw_map = PlanningMap(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (20, 1))
        self.costmap_publisher = self.node.add_publisher(topics.COSTMAP)
        self.update_publisher = self.node.add_publisher(topics.get_costmap_updates_topic(topics.COSTMAP.name))
        ros_graph.wait_until("the subscriber", self.update_publisher.get_subscription_count)

    def publish_costmap(self, frame="map"):
        grid = GridMap(np.array([[0, 0, 0], [100, 99, -1]]), 1.0, (5, 0, 0))
        self.costmap_publisher.publish(conversions.grid_to_ros(grid, Header(frame_id=frame)))

    def publish_update(self, column, values):
        self.update_publisher.publish(OccupancyGridUpdate(x=column, y=1, width=len(values), height=1, data=values))

    def get_obstacle_xs(self):
        keepouts = self.subscriber.get_keepouts(self.raw_map)
        return [x for x in (5.5, 6.5, 7.5) if find_keepout_at(keepouts, (x, 1.5))]

    def wait_for_obstacles(self, expected_xs):
        self.ros_graph.wait_until(f"obstacles at {expected_xs}", lambda: self.get_obstacle_xs() == expected_xs)


@pytest.fixture
def harness(ros_graph):
    harness = CostmapHarness(ros_graph)
    harness.publish_costmap()
    harness.wait_for_obstacles([5.5])
    return harness


def test_update_within_costmap_sets_and_clears_obstacles(harness):
    harness.publish_update(2, [100])
    harness.wait_for_obstacles([5.5, 7.5])
    harness.publish_update(0, [0, 0])
    harness.wait_for_obstacles([7.5])


def test_update_outside_costmap_warns_with_nav2_parameter(ros_graph, harness):
    harness.publish_update(3, [100])
    diagnostics = harness.node.diagnostics
    ros_graph.wait_until("the warning", lambda: "always_send_full_costmap" in diagnostics.run_checks()[-1].message)


def test_get_keepouts_costmap_in_unknown_frame_raises(ros_graph, harness):
    harness.publish_costmap(frame="unknown_frame")
    with pytest.raises(WhynotError, match="unknown_frame"):
        ros_graph.wait_until("the error", lambda: not harness.get_obstacle_xs())
