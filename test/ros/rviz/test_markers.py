from collections import defaultdict

import pytest

pytest.importorskip("whynot_nav")

from std_msgs.msg import Header
from visualization_msgs.msg import Marker

from whynot.explaining.explanation import why_not
from whynot.planning.decision import Decision
from whynot.ros.rviz.markers import make_decision_markers, make_explanation_markers

HEADER = Header(frame_id="map")
COSTS = {"success_cost": 10, "exploration_cost": 8, "robot_distance": 3}
DECISION = Decision.from_dict(
    {
        "pose": (0, 0, 0),
        "subgoals": [
            {"id": 4, "p_success": 0.9, "position": (3, 0), **COSTS},
            {"id": 7, "p_success": 0.2, "position": (0, 3), **COSTS},
        ],
        "between": [[0, 6], [6, 0]],
        "set_aside": [{"id": 9, "reason": "dead_end", "position": (-2, 0), "robot_distance": 2}],
    }
)


def group_by_namespace(marker_array):
    """Check the invariants of every array, and return its visible markers by namespace."""
    clear_marker, *markers = marker_array.markers
    assert clear_marker.action == Marker.DELETEALL
    assert all(marker.header.frame_id == "map" for marker in marker_array.markers)
    assert all(marker.lifetime.sec for marker in markers)
    assert len({(marker.ns, marker.id) for marker in marker_array.markers}) == len(marker_array.markers)
    groups = defaultdict(list)
    for marker in markers:
        groups[marker.ns].append(marker)
    return dict(groups)


def get_vertices(segments):
    return [(point.x, point.y) for point in (segments[0].points[0], *(segment.points[1] for segment in segments))]


@pytest.fixture(scope="module")
def decision_markers():
    return group_by_namespace(make_decision_markers(DECISION, DECISION.order, HEADER))


@pytest.fixture(scope="module")
def explanation():
    return why_not(DECISION, 7)


def test_decision_markers_label_every_subgoal(decision_markers):
    assert [marker.text for marker in decision_markers["numbers"]] == ["4", "7", "9"]


def test_decision_markers_likelier_subgoal_is_brighter(decision_markers):
    likely, unlikely = decision_markers["subgoals"]
    assert likely.color.g > unlikely.color.g


def test_decision_markers_excluded_subgoal_is_gray(decision_markers):
    (marker,) = decision_markers["set_aside"]
    assert marker.color.r == marker.color.g == marker.color.b


def test_decision_markers_plan_follows_order_with_thinner_segments(decision_markers):
    segments = decision_markers["order"]
    assert get_vertices(segments) == [(0, 0), (3, 0), (0, 3)]
    assert segments[0].scale.x > segments[1].scale.x


def test_explanation_markers_show_both_plans(explanation):
    markers = group_by_namespace(make_explanation_markers(explanation, HEADER, 20))
    assert get_vertices(markers["actual"]) == [(0, 0), (3, 0), (0, 3)]
    assert get_vertices(markers["counterfactual"]) == [(0, 0), (0, 3), (3, 0)]


def test_explanation_markers_label_change_at_its_subgoal(explanation):
    (change,) = explanation.changes
    _, label = group_by_namespace(make_explanation_markers(explanation, HEADER, 20))["changes"]
    assert f"{change.after:.0%}" in label.text
    assert label.pose.position.x == DECISION.positions[change.subgoal][0]


def test_explanation_markers_for_chosen_subgoal_have_no_counterfactual():
    markers = group_by_namespace(make_explanation_markers(why_not(DECISION, 4), HEADER, 20))
    assert not {"counterfactual", "changes"} & markers.keys()


def test_explanation_markers_show_summary_above_queried_subgoal(explanation):
    _, label = group_by_namespace(make_explanation_markers(explanation, HEADER, 20))["summary"]
    assert label.text.replace("-", " ").split() == explanation.summary.split()
    assert label.pose.position.y > DECISION.positions[explanation.subgoal][1]
