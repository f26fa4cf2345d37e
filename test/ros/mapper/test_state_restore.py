import pytest

pytest.importorskip("whynot_nav")

from whynot_nav import msg

from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.mapper.state_restore import RESTORE_TIMEOUT_S, StateRestorer, make_empty_subgoals

TRIP_ID = 7
LAST_SUBGOALS = msg.Subgoals(trip=msg.Trip(id=TRIP_ID), map=msg.PackedMap(width=1))


@pytest.fixture
def node(ros_graph):
    return ros_graph.add_node(BaseNode("mapper", FrameParameters))


@pytest.mark.parametrize(
    ("latched_message", "expected"),
    [(LAST_SUBGOALS, LAST_SUBGOALS), (make_empty_subgoals(TRIP_ID), None)],
    ids=["restarted", "new_trip"],
)
def test_poll_subgoals_during_trip_waits_for_latched_message(ros_graph, node, latched_message, expected):
    restorer, results = StateRestorer(node, clock=lambda: 0.0), []
    assert restorer.poll_subgoals(TRIP_ID) is None
    assert not restorer.is_done
    node.add_publisher(topics.LAST_SUBGOALS).publish(latched_message)
    ros_graph.wait_until(
        "the last subgoals", lambda: results.append(restorer.poll_subgoals(TRIP_ID)) or restorer.is_done
    )
    assert results[-1] == expected


def test_poll_subgoals_between_trips_is_done_at_once(node):
    restorer = StateRestorer(node, clock=lambda: 0.0)
    assert restorer.poll_subgoals(0) is None
    assert restorer.is_done


def test_poll_subgoals_after_timeout_is_done(node):
    restorer = StateRestorer(node, clock=iter([0.0, RESTORE_TIMEOUT_S + 1]).__next__)
    assert restorer.poll_subgoals(TRIP_ID) is None
    assert restorer.is_done
