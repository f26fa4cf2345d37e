"""Saliency ("evidence") that the explainer requests from the estimator node, for the maze model."""

from types import SimpleNamespace

import pytest

pytest.importorskip("whynot_nav")

from support.node_stack import make_click

from whynot.explaining.explanation import runner_up
from whynot.ros import topics
from whynot.sensors.messages import image_from_ros
from whynot.simulation.traversability import draw_episodes


@pytest.fixture(scope="module")
def saliency_run(open_stack):
    """The output for two why_not requests, of which only the second sets `evidence`, and then for a click."""
    (episode,) = draw_episodes([], "maze", 1, radius=0.22, seed=1)
    maze = {"world": episode.map, "start": [*episode.start, 0.0], "guide_to": [*episode.goal]}
    with open_stack() as stack:
        client = stack.client
        stack.start_nodes(
            *("estimator", "simulator", "mapper", "planner", "explainer"),
            simulator=maze | {"camera": True, "speed_up": 1},
            estimator={"estimator": "maze"},
            planner={"publish_only": True},
        )
        texts, images = client.subscribe(topics.EVIDENCE), client.subscribe(topics.EVIDENCE_PICTURE, max_count=1)
        marker_arrays = client.subscribe(topics.EVIDENCE_MARKERS, max_count=1)
        client.send_goal(episode.goal)
        client.wait_until("three decisions", lambda: len(stack.decisions) > 2)

        run = SimpleNamespace(decision=stack.latest_decision)
        request = {"subgoal": runner_up(run.decision), "decision": run.decision.id}
        run.default_response = client.call(topics.WHY_NOT, **request)
        run.response = client.call(topics.WHY_NOT, **request, evidence=True)
        client.wait_until("the saliency image", lambda: texts and images and images[0].width == 512)
        client.wait_until("the saliency markers", lambda: marker_arrays and marker_arrays[0].markers[1:])
        run.texts, run.image, run.markers = [text.data for text in texts], images[0], marker_arrays[0].markers[1:]

        stack.create_publisher(topics.CLICK).publish(make_click(run.decision.target))
        client.wait_until("the click's saliency", lambda: len(texts) > len(run.texts))
        run.click_text = texts[-1].data
    return run


def test_why_not_by_default_has_no_evidence(saliency_run):
    assert not saliency_run.default_response.evidence


def test_why_not_with_evidence_publishes_text_for_changed_estimate(saliency_run):
    subject = f"Subgoal {saliency_run.response.changes[0].subgoal}'s "
    assert saliency_run.response.evidence.startswith(f"The evidence for {subject}")
    (text,) = saliency_run.texts
    assert text.startswith(f"In decision {saliency_run.decision.id}: {subject}")
    assert "With its picture made plain" in text
    assert "decision itself" not in text


def test_why_not_with_evidence_publishes_image_and_markers(saliency_run):
    assert image_from_ros(saliency_run.image)[:128].std() > 5
    assert {marker.ns for marker in saliency_run.markers} == {"evidence", "camera"}


def test_click_on_chosen_subgoal_publishes_evidence_for_p_success(saliency_run):
    assert f"Subgoal {saliency_run.decision.order[0]}'s likelihood is" in saliency_run.click_text
