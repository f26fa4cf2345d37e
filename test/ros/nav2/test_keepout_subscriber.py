import math

import numpy as np
import pytest

pytest.importorskip("whynot_nav")

from std_msgs.msg import Header

from whynot import GridMap
from whynot.errors import ConfigError, InvalidStateError, WhynotError
from whynot.keepout.regions import find_keepout_at
from whynot.ros import conversions, topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.nav2.keepout import KeepoutMaskSubscriber
from whynot.ros.planner.state_store import PlannerStateStore
from whynot.sensors import messages


@pytest.fixture
def node(ros_graph):
    return ros_graph.add_node(BaseNode("planner", FrameParameters))


@pytest.fixture
def store(tmp_path):
    return PlannerStateStore(tmp_path / "planner.json", pytest.fail)


def get_error(subscriber):
    try:
        subscriber.get_keepouts()
    except WhynotError as error:
        return error
    return None


def test_get_keepouts_configured_topic_without_mask_raises(node, store):
    with pytest.raises(InvalidStateError, match="custom_mask"):
        KeepoutMaskSubscriber(node, "custom_mask", store).get_keepouts()


def test_get_keepouts_default_topic_raises_only_once_it_has_publisher(ros_graph, node, store):
    subscriber = KeepoutMaskSubscriber(node, "", store)
    assert subscriber.get_keepouts() == ()
    node.add_publisher(topics.KEEPOUT)
    assert isinstance(ros_graph.wait_until("the publisher", lambda: get_error(subscriber)), InvalidStateError)


def test_get_keepouts_mask_in_other_frame_follows_transform(ros_graph, node, store):
    subscriber = KeepoutMaskSubscriber(node, "", store)
    mask = conversions.grid_to_ros(GridMap(np.array([[99, 100]]), 1.0), Header(frame_id="floor"))
    node.add_publisher(topics.KEEPOUT).publish(mask)
    ros_graph.wait_until("the mask", lambda: "'floor'" in str(get_error(subscriber)))
    for x in (10, 20):
        transform = messages.transform_from_ros(conversions.transform_to_ros((x, 0, math.pi / 2), Header(), "floor"))
        node.transforms.add_transform("map", "floor", transform, static=True)
        keepouts = subscriber.get_keepouts()
        assert [bool(find_keepout_at(keepouts, (x - 0.5, y))) for y in (0.5, 1.5)] == [False, True]


def test_keepout_subscriber_on_planner_output_topic_raises(node, store):
    with pytest.raises(ConfigError, match="keepout_topic"):
        KeepoutMaskSubscriber(node, topics.WHYNOT_KEEPOUT.name, store)
