import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Navigator, Recorder
from whynot.errors import InvalidInputError, InvalidStateError
from whynot.explaining.explanation import runner_up
from whynot.inspection import Scene, attribute, rules_behind, shapley

GOAL = (15, 6)


def test_recorded_scene_restores_panoramas_of_earlier_frames(maze_trip):
    live_scene = maze_trip.scenes[-1]

    scene = Scene.recorded(maze_trip.path, live_scene.decision.id, "maze")

    assert len({view.pose for view in scene.observation.views.values()}) > 1
    assert scene.subgoal_ids == live_scene.subgoal_ids
    np.testing.assert_allclose(scene.estimates, live_scene.estimates, rtol=1e-4)
    assert scene.reproduces_decision()


def test_recorded_scene_with_unknown_decision_lists_valid_ids(maze_trip):
    with pytest.raises(InvalidInputError, match=rf"999.* 0 to {maze_trip.scenes[-1].decision.id}$"):
        Scene.recorded(maze_trip.path, 999)


def test_scene_of_earlier_decision_raises():
    navigator, grid = Navigator(estimator="geometric"), grid_from_ascii(CORRIDOR)
    earlier_decision = navigator.decide(grid, CORRIDOR_POSE, GOAL)
    navigator.decide(grid, CORRIDOR_POSE, (15, 7))
    with pytest.raises(InvalidStateError):
        Scene.of(navigator, earlier_decision)


@pytest.fixture(scope="module")
def advised_scenes(tmp_path_factory):
    """For each kind of advice: a recorded scene in which the advisor named the runner-up, and that subgoal's id."""
    grid, scenes = grid_from_ascii(CORRIDOR), {}
    advised_id = runner_up(Navigator(estimator="tree").decide(grid, CORRIDOR_POSE, GOAL))
    for kind in "indirect", "direct":
        path = tmp_path_factory.mktemp(kind) / "a.trip"
        options = {"questions": 1, "ask": "first", "advice": kind, "advisor": lambda _: f"Subgoal {advised_id}"}
        Navigator(estimator="tree", recorder=Recorder(path), **options).decide(grid, CORRIDOR_POSE, GOAL)
        scenes[kind] = Scene.recorded(path, 0, "tree"), advised_id
    return scenes


@pytest.mark.parametrize("kind", ["indirect", "direct"])
def test_replan_applies_recorded_advice(advised_scenes, kind):
    scene, _ = advised_scenes[kind]
    assert scene.replan().cost_if_first == pytest.approx(scene.decision.cost_if_first)


@pytest.mark.parametrize("kind", ["indirect", "direct"])
def test_rules_behind_applies_recorded_advice(advised_scenes, kind):
    scene, _ = advised_scenes[kind]
    traces = rules_behind(scene.estimator, scene)
    assert [trace.expected_cost for trace in traces] == pytest.approx([trace.recorded_cost for trace in traces])


@pytest.mark.parametrize("kind", ["indirect", "direct"])
def test_attribution_text_with_advice_quotes_it(advised_scenes, kind):
    scene, advised_id = advised_scenes[kind]
    text = attribute(scene, advised_id, pixels=64).text
    assert f"'Subgoal {advised_id}'" in text
    assert "another estimator" not in text
    assert kind == "direct" or "from advice" in text


def test_shapley_text_with_advice_quotes_it(advised_scenes):
    scene, advised_id = advised_scenes["indirect"]
    assert f"'Subgoal {advised_id}'" in shapley(scene.decision).text
