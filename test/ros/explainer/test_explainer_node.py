import pytest

pytest.importorskip("whynot_nav")

from whynot_nav import msg

from whynot import Decision
from whynot.ros import conversions, topics
from whynot.ros.explainer.node import ExplainerNode

TRIP = msg.Trip(id=7)


def test_decision_markers_late_subscriber_receives_latest_decision(ros_graph):
    node = ros_graph.add_node(ExplainerNode())
    decision = Decision(id=0, subgoals=(), between=(), goal=(3.0, 4.0))
    message = conversions.decision_to_ros(decision, msg.Estimates(judged=msg.Subgoals(trip=TRIP)))
    node.add_publisher(topics.TRIP).publish(TRIP)
    ros_graph.wait_until("the trip", lambda: node._active_trip_id)
    node.add_publisher(topics.DECISION).publish(message)
    ros_graph.wait_until("the decision", lambda: node._undrawn_decision)

    marker_arrays = ros_graph.subscribe(topics.MARKERS, max_count=1)

    ros_graph.wait_until(
        "the goal's marker", lambda: any(marker.ns == "goal" for array in marker_arrays for marker in array.markers)
    )
