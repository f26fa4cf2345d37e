"""A node's transform buffer under outlier stamps and a clock reset, and its QoS warnings, over DDS."""

import pytest

pytest.importorskip("whynot_nav")

from rosgraph_msgs.msg import Clock
from tf2_msgs.msg import TFMessage

from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters


@pytest.mark.parametrize("ros_graph", [["-p", "use_sim_time:=true"]], indirect=True)
def test_transform_buffer_follows_clock_reset_but_not_outliers(ros_graph):
    node, stamps_s = ros_graph.add_node(BaseNode("listener", FrameParameters)), []
    node.subscribe_to_transforms(on_update=stamps_s.append)
    clock_publisher, tf_publisher = node.add_publisher(topics.CLOCK), node.add_publisher(topics.TF)

    def set_clock(time_s):
        message = Clock(clock=conversions.time_to_ros(time_s))
        ros_graph.wait_until("the clock", lambda: clock_publisher.publish(message) or node.get_time_s() == time_s)

    def publish_poses(x_by_stamp):
        transforms = [
            conversions.transform_to_ros((x, 0, 0), node.make_header(stamp_s), "base")
            for stamp_s, x in x_by_stamp.items()
        ]
        stamps_s.clear()
        ros_graph.wait_until(
            "the transforms", lambda: stamps_s or tf_publisher.publish(TFMessage(transforms=transforms))
        )

    set_clock(100.0)
    publish_poses({99.5: 1.0, 100.0: 2.0, 3.0: -99.0, 1e9: -99.0})
    assert node.transforms.lookup_pose("map", "base")[0] == 2
    assert node.transforms.lookup_pose("map", "base", 99.75)[0] == 1.5

    set_clock(3.0)
    publish_poses({3.0: 7.0})
    assert node.transforms.lookup_pose("map", "base")[0] == 7


def test_subscribe_incompatible_publisher_logs_warning(ros_graph, capfd):
    ros_graph.add_node(BaseNode("listener", FrameParameters)).subscribe(topics.TF_STATIC, lambda _: None)
    ros_graph.node.create_publisher(TFMessage, topics.TF_STATIC.name, 1)  # Volatile, but the subscription is latched.
    ros_graph.wait_until("the warning", lambda: "offering incompatible QoS" in "".join(capfd.readouterr()))
