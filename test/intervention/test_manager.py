"""Interventions through `Navigator`: in a generated building with the pretrained model, and in a corridor."""

import json
import math
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import numpy as np
import pytest

from whynot import GridMap, Navigator, why_not
from whynot.errors import EstimatorError, FileAccessError, FileFormatError, StaleExplanationError, WhynotError
from whynot.estimation.loading import PRETRAINED_DIRECTORY, load_estimator
from whynot.explaining.explanation import runner_up
from whynot.intervention.manager import NothingToAcceptError, UnknownInterventionError
from whynot.planning.ordering import ESTIMATE_PROPERTIES
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap
from whynot.training.ensembling import build_ensemble

CORRIDOR_POSE = (6, 2, 0)
CORRIDOR_GOAL = (15, 8)
WEST_SUBGOAL_ID = 1
# Arguments: the interventions directory, and a .npy file of corridor cells.
ACCEPT_AND_KILL_SCRIPT = f"""
import os, signal, sys, numpy as np, whynot
navigator = whynot.Navigator(interventions=sys.argv[1])
decision = navigator.decide(whynot.GridMap(np.load(sys.argv[2]), 0.1), {CORRIDOR_POSE}, {CORRIDOR_GOAL})
navigator.accept(whynot.why_not(decision, decision.order[1]), keep=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def make_robot(building_seed):
    traversability_map = TraversabilityMap(load_world(f"building:{building_seed}"), 0.22)
    episode = traversability_map.sample_episode(np.random.default_rng(0), min_separation_m=20)
    return GridRobot(traversability_map, episode, RobotConfig(camera=False))


@pytest.fixture(scope="module")
def robot():
    """A robot at the start of its episode. Tests must not move it."""
    return make_robot(2)


@pytest.fixture(scope="module")
def other_robot():
    """Like `robot`, in a different building."""
    return make_robot(3)


@pytest.fixture(scope="module")
def model():
    return load_estimator()


def decide(navigator, robot):
    return navigator.decide(robot.mapper.grid, robot.pose, robot.episode.goal)


def get_estimates(decision):
    return {subgoal.id: {name: getattr(subgoal, name) for name in ESTIMATE_PROPERTIES} for subgoal in decision.subgoals}


def explain_runner_up(decision):
    return why_not(decision, runner_up(decision))


def accept_runner_up(robot, estimator, *, keep=False, directory=None):
    """Return a new navigator, its first decision, and the intervention that selects that decision's runner-up."""
    navigator = Navigator(estimator=estimator, interventions=directory)
    decision = decide(navigator, robot)
    return navigator, decision, navigator.accept(explain_runner_up(decision), keep=keep)


def make_corridor(west_column=20, east_column=100, *, is_west_closed=False):
    """Return a corridor that is known between the two columns, and unknown beyond them."""
    cells = np.full((40, 160), -1, np.int8)
    cells[10:30, west_column:east_column], cells[[9, 30], west_column:east_column] = 0, 100
    if is_west_closed:
        cells[9:31, west_column] = 100
    return GridMap(cells, 0.1)


def explain_west_subgoal(navigator, goal=CORRIDOR_GOAL, west_column=45):
    explanation = why_not(navigator.decide(make_corridor(west_column), CORRIDOR_POSE, goal), WEST_SUBGOAL_ID)
    assert explanation.changes
    return explanation


@pytest.mark.parametrize("estimator_name", ["default", "geometric"])
def test_accept_selects_subgoal_and_changes_only_stated_estimates(robot, model, estimator_name):
    estimator = model if estimator_name == "default" else estimator_name
    original = decide(Navigator(estimator=estimator), robot)
    explanations = [why_not(original, subgoal_id) for subgoal_id in original.order[1:7]]
    explanations = [explanation for explanation in explanations if explanation.changes]
    assert len(explanations) >= 2
    for explanation in explanations:
        navigator = Navigator(estimator=estimator)
        decide(navigator, robot)
        expected_estimates = get_estimates(original)
        for change in navigator.accept(explanation).changes:
            expected_estimates[change.subgoal][change.property] = change.after

        decision = decide(navigator, robot)

        assert decision.order[0] == explanation.subgoal
        estimates = get_estimates(decision)
        for subgoal_id in estimates.keys() & expected_estimates.keys():
            for name, expected in expected_estimates[subgoal_id].items():
                assert estimates[subgoal_id][name] == pytest.approx(expected, abs=0.06 if "cost" in name else 0.006)


def test_accept_earlier_explanation_redirects_robot_which_still_arrives(model):
    robot, navigator, decisions = make_robot(2), Navigator(estimator=model), []
    agent = NavigatorAgent(navigator, decisions.append)
    for _ in range(3):
        robot.follow_path(agent(robot))
    first = decisions[0]
    for subgoal_id in sorted(first.order[1:], key=first.cost_if_first.get):
        with suppress(StaleExplanationError, NothingToAcceptError):
            navigator.accept(why_not(first, subgoal_id))
            break
    assert [intervention.subgoal for intervention in navigator.interventions] == [subgoal_id]
    next_index = len(decisions)

    assert run_episode(robot, agent).reached

    assert decisions[next_index - 1].order[0] != subgoal_id == decisions[next_index].order[0]
    position = first.positions[subgoal_id]
    initial_distance_m = math.dist(position, decisions[next_index].pose[:2])
    assert min(math.dist(position, point) for point in robot.path) < initial_distance_m - 1


def test_accept_follows_receding_frontier():
    navigator = Navigator(estimator="geometric")
    navigator.accept(explain_west_subgoal(navigator))
    decision = navigator.decide(make_corridor(25), CORRIDOR_POSE, CORRIDOR_GOAL)
    assert WEST_SUBGOAL_ID not in decision.ids
    assert decision.target[0] < 3


def test_accept_has_no_effect_after_dead_end():
    navigator, dead_end = Navigator(estimator="geometric"), make_corridor(25, is_west_closed=True)
    navigator.accept(explain_west_subgoal(navigator))
    navigator.decide(make_corridor(25), CORRIDOR_POSE, CORRIDOR_GOAL)

    decision = navigator.decide(dead_end, CORRIDOR_POSE, CORRIDOR_GOAL)

    expected = Navigator(estimator="geometric").decide(dead_end, CORRIDOR_POSE, CORRIDOR_GOAL)
    assert get_estimates(decision) == get_estimates(expected)


def test_accept_chosen_subgoal_raises():
    navigator = Navigator(estimator="geometric")
    decision = navigator.decide(make_corridor(), CORRIDOR_POSE, (12, 15))
    with pytest.raises(NothingToAcceptError, match="Subgoal 0"):
        navigator.accept(why_not(decision, 0))


def test_accept_non_explanation_raises():
    navigator = Navigator(estimator="geometric")
    navigator.decide(make_corridor(), CORRIDOR_POSE, CORRIDOR_GOAL)
    with pytest.raises(WhynotError, match="12345"):
        navigator.accept(12345)


def test_accept_same_explanation_twice_raises(robot, model):
    navigator, first, _ = accept_runner_up(robot, model)
    for _ in range(2):  # Before and after the next decision.
        with pytest.raises(NothingToAcceptError):
            navigator.accept(explain_runner_up(first))
        decide(navigator, robot)


def test_accept_explanation_from_other_trip_is_stale(robot, other_robot):
    explanation = explain_runner_up(decide(Navigator(estimator="geometric"), robot))
    navigator = Navigator(estimator="geometric")
    decide(navigator, other_robot)
    with pytest.raises(StaleExplanationError, match="trip"):
        navigator.accept(explanation)


@pytest.mark.parametrize(
    ("grid", "goal", "expected_pattern"),
    [
        pytest.param(make_corridor(40, is_west_closed=True), (12, 15), "Subgoal 1", id="frontier_closed"),
        pytest.param(make_corridor(40), (12, 16), "another goal", id="goal_changed"),
    ],
)
def test_accept_after_map_or_goal_change_is_stale(grid, goal, expected_pattern):
    navigator = Navigator(estimator="geometric")
    explanation = explain_west_subgoal(navigator, (12, 15), west_column=40)
    navigator.decide(grid, CORRIDOR_POSE, goal)
    with pytest.raises(StaleExplanationError, match=expected_pattern):
        navigator.accept(explanation)
    assert list(navigator.interventions) == []


@pytest.mark.parametrize("west_columns", [(35, 25, 15, 5), (5,)], ids=["same_id", "new_id"])
def test_accept_after_frontier_recedes_selects_successor(west_columns):
    navigator, goal = Navigator(estimator="geometric"), (13, 2)
    explanation = explain_west_subgoal(navigator, goal)
    for west_column in west_columns:
        assert navigator.decide(make_corridor(west_column), CORRIDOR_POSE, goal).target[0] > 9

    intervention = navigator.accept(explanation)

    decision = navigator.decide(make_corridor(5), CORRIDOR_POSE, goal)
    assert decision.order[0] == intervention.subgoal
    assert decision.target[0] < 1


def test_accept_any_acceptable_subgoal_selects_it(robot):
    options = {"estimator": "geometric", "weighed_subgoals": 2}
    original = decide(Navigator(**options), robot)
    explanations = [why_not(original, subgoal_id) for subgoal_id in original.ids]
    assert {"changes", "set_aside"} <= {explanation.kind for explanation in explanations if explanation.acceptable}
    for explanation in explanations:
        navigator = Navigator(**options)
        decide(navigator, robot)
        with nullcontext() if explanation.acceptable else pytest.raises(NothingToAcceptError):
            navigator.accept(explanation)
            assert decide(navigator, robot).order[0] == explanation.subgoal


def test_accept_after_goal_becomes_reachable_is_stale():
    navigator, goal = Navigator(estimator="geometric"), (13, 2)
    explanation = explain_west_subgoal(navigator, goal)
    assert navigator.decide(make_corridor(45, 150), CORRIDOR_POSE, goal).arrival
    with pytest.raises(StaleExplanationError, match="goal"):
        navigator.accept(explanation)


def test_accept_after_frontier_splits_selects_likelier_part():
    class FrontierLengthEstimator:
        def estimate(self, observation, subgoals):
            return [(min(0.9, subgoal.length / 2), subgoal.unseen_distance, 5.0) for subgoal in subgoals]

    navigator = Navigator(estimator=FrontierLengthEstimator())
    explanation = explain_west_subgoal(navigator)
    cells = make_corridor(15).cells.copy()
    cells[30:34, 36:48] = -1  # A short frontier next to the old one, which inherits its id.
    navigator.decide(GridMap(cells, 0.1), (5.5, 2, 0), CORRIDOR_GOAL)
    assert navigator.accept(explanation).subgoal == 2
    assert navigator.decide(GridMap(cells, 0.1), (5.5, 2, 0), CORRIDOR_GOAL).order[0] == 2


def test_accept_write_failure_changes_nothing(robot, model, tmp_path):
    navigator = Navigator(estimator=model, interventions=tmp_path / "parent" / "interventions")
    original = decide(navigator, robot)
    (tmp_path / "parent").touch()
    with pytest.raises(FileAccessError):
        navigator.accept(explain_runner_up(original))
    assert get_estimates(decide(navigator, robot)) == get_estimates(original)


def test_accept_survives_sigkill(model, tmp_path):
    grid, directory = make_corridor(45), tmp_path / "interventions"
    np.save(cells_path := tmp_path / "cells.npy", grid.cells)

    process = subprocess.run([sys.executable, "-c", ACCEPT_AND_KILL_SCRIPT, directory, cells_path])

    assert process.returncode == -signal.SIGKILL
    navigator = Navigator(estimator=model, interventions=directory)
    (intervention,) = navigator.interventions
    assert navigator.decide(grid, CORRIDOR_POSE, CORRIDOR_GOAL).order[0] == intervention.subgoal


def test_accept_concurrently_in_one_directory_loses_none(robot, tmp_path):
    navigators = [Navigator(estimator="geometric", interventions=tmp_path) for _ in range(8)]
    decisions = [decide(navigator, robot) for navigator in navigators]
    explanation = explain_runner_up(decisions[0])
    with ThreadPoolExecutor(len(navigators)) as executor:
        accepted = list(executor.map(lambda navigator: navigator.accept(explanation), navigators))
    stored = Navigator(estimator="geometric", interventions=tmp_path).interventions.expired
    assert stored == sorted(accepted, key=lambda intervention: intervention.id)


def test_undo_default_restores_estimates_before_latest(robot, model):
    navigator, original, first_intervention = accept_runner_up(robot, model)
    intermediate = decide(navigator, robot)
    second_intervention = navigator.accept(why_not(intermediate, original.order[0]))
    assert decide(navigator, robot).order[0] == original.order[0]
    assert list(navigator.interventions) == [first_intervention, second_intervention]

    assert navigator.interventions.undo() == second_intervention

    assert get_estimates(decide(navigator, robot)) == get_estimates(intermediate)


def test_undo_all_oldest_first_restores_base_estimator(robot, model):
    navigator, original, first_intervention = accept_runner_up(robot, model)
    second_intervention = navigator.accept(why_not(decide(navigator, robot), original.order[0]))

    for intervention in first_intervention, second_intervention:
        assert navigator.interventions.undo(intervention.id) == intervention

    assert get_estimates(decide(navigator, robot)) == get_estimates(original)
    assert navigator.interventions.estimator is model


def test_undo_without_interventions_raises():
    with pytest.raises(UnknownInterventionError):
        Navigator(estimator="geometric").interventions.undo()


def test_undo_kept_intervention_deletes_its_file(robot, model, tmp_path):
    accept_runner_up(robot, model, keep=True, directory=tmp_path)
    Navigator(estimator=model, interventions=tmp_path).interventions.undo()
    assert list(tmp_path.glob("*.json")) == []


def test_intervention_not_kept_expires_with_its_trip(robot, model, tmp_path):
    _, original, intervention = accept_runner_up(robot, model, directory=tmp_path)
    navigator = Navigator(estimator=model, interventions=tmp_path)
    assert (list(navigator.interventions), navigator.interventions.expired) == ([], [intervention])
    assert decide(navigator, robot) == original


def test_keep_expired_intervention_applies_to_later_trip(robot, model, tmp_path):
    _, _, intervention = accept_runner_up(robot, model, directory=tmp_path)
    Navigator(estimator=model, interventions=tmp_path).interventions.keep()
    assert decide(Navigator(estimator=model, interventions=tmp_path), robot).order[0] == intervention.subgoal


def test_keep_unknown_id_raises_with_valid_ids(robot, model):
    navigator, _, _ = accept_runner_up(robot, model)
    with pytest.raises(UnknownInterventionError, match=r"7.* 1$"):
        navigator.interventions.keep(7)


@pytest.fixture(scope="module")
def kept_west_directory(model, tmp_path_factory):
    """A directory with one kept intervention, which selects the corridor's west subgoal."""
    directory = tmp_path_factory.mktemp("interventions")
    navigator = Navigator(estimator=model, interventions=directory)
    decision = navigator.decide(make_corridor(45), CORRIDOR_POSE, CORRIDOR_GOAL)
    navigator.accept(why_not(decision, decision.order[1]), keep=True)
    return directory


def is_heading_west(navigator, west_column, x, goal=CORRIDOR_GOAL):
    return navigator.decide(make_corridor(west_column), (x, 2, 0), goal).target[0] < 5


def test_kept_intervention_applies_from_nearby_pose(model, kept_west_directory):
    assert not is_heading_west(Navigator(estimator=model), 45, 6.7)
    navigator = Navigator(estimator=model, interventions=kept_west_directory)
    assert is_heading_west(navigator, 45, 6.7)
    assert is_heading_west(navigator, 25, 5.2)


def test_kept_intervention_does_not_apply_to_other_goal(model, kept_west_directory):
    assert not is_heading_west(Navigator(estimator=model, interventions=kept_west_directory), 45, 6.7, goal=(25, 3))


def test_kept_intervention_of_other_model_is_inactive_and_preserved(model, kept_west_directory, caplog):
    assert list(Navigator(estimator="geometric", interventions=kept_west_directory).interventions) == []
    assert model.revision in caplog.text
    assert len(Navigator(estimator=model, interventions=kept_west_directory).interventions) == 1


@pytest.mark.parametrize(
    ("corrupt", "expected_error", "expected_pattern"),
    [
        (lambda data: data | {"version": 2}, FileFormatError, "version"),
        (lambda data: data | {"changes": [data["changes"][0] | {"property": "color"}]}, FileFormatError, "p_success"),
        (lambda data: data | {"corrections": [data["corrections"][0] | {"encoding": [1]}]}, WhynotError, None),
    ],
    ids=["version", "property", "encoding_size"],
)
def test_manager_corrupt_file_raises(model, kept_west_directory, tmp_path, corrupt, expected_error, expected_pattern):
    (valid_path,) = kept_west_directory.glob("*.json")
    (tmp_path / valid_path.name).write_text(json.dumps(corrupt(json.loads(valid_path.read_text()))))
    with pytest.raises(expected_error, match=expected_pattern):
        Navigator(estimator=model, interventions=tmp_path)


@pytest.mark.parametrize("operation", ["keep", "save_model", "accept_and_keep"])
def test_persisting_without_correctable_estimator_raises(robot, tmp_path, operation):
    navigator, original, _ = accept_runner_up(robot, "geometric")
    explanation = why_not(decide(navigator, robot), original.order[0])
    operations = {
        "keep": navigator.interventions.keep,
        "save_model": lambda: navigator.interventions.save_model(tmp_path / "model"),
        "accept_and_keep": lambda: navigator.accept(explanation, keep=True),
    }
    with pytest.raises(EstimatorError, match="Correctable"):
        operations[operation]()
    assert len(navigator.interventions) == 1


@pytest.fixture(scope="module")
def saved_model(robot, model, tmp_path_factory):
    """A navigator with one intervention, and the path of the model that it saved."""
    navigator, _, _ = accept_runner_up(robot, model)
    path = tmp_path_factory.mktemp("model") / "corrected.safetensors"
    navigator.interventions.save_model(path)
    return navigator, path


def test_save_model_applies_correction_only_to_accepted_state(robot, other_robot, model, saved_model):
    navigator, path = saved_model
    (intervention,), corrected_model = navigator.interventions, load_estimator(path)
    assert decide(Navigator(estimator=corrected_model), robot).order[0] == intervention.subgoal
    assert decide(Navigator(estimator=corrected_model), other_robot) == decide(Navigator(estimator=model), other_robot)


def test_save_model_existing_file_raises(saved_model):
    navigator, path = saved_model
    for existing_path in path, PRETRAINED_DIRECTORY / "default.safetensors":
        with pytest.raises(WhynotError, match=existing_path.name):
            navigator.interventions.save_model(existing_path)


def test_build_ensemble_model_with_interventions_raises(saved_model, tmp_path):
    _, path = saved_model
    with pytest.raises(WhynotError, match=rf"{path.name}.*interventions"):
        build_ensemble([path], tmp_path / "ensemble")


def test_begin_trip_continuation_preserves_keep_by_other_process(robot, model, tmp_path):
    navigator, _, intervention = accept_runner_up(robot, model, directory=tmp_path)
    Navigator(estimator=model, interventions=tmp_path).interventions.keep(intervention.id)
    navigator.interventions.begin_trip(1, is_continuation=True)
    assert len(Navigator(estimator=model, interventions=tmp_path).interventions) == 1


def test_begin_trip_continuation_preserves_undo_by_other_process(robot, model, tmp_path):
    navigator, _, intervention = accept_runner_up(robot, model, directory=tmp_path)
    Navigator(estimator=model, interventions=tmp_path).interventions.undo(intervention.id)
    navigator.interventions.begin_trip(1, is_continuation=True)
    assert list(tmp_path.glob("*.json")) == []


class MergingEstimator:
    """Has subgoals merged, and prefers the east."""

    merge_subgoals = True

    def estimate(self, observation, subgoals):
        return [(0.9 if subgoal.position[0] > 20 else 0.2, subgoal.unseen_distance, 5.0) for subgoal in subgoals]


def test_accept_after_subgoal_is_merged_selects_its_frontier_again():
    cells = np.full((40, 300), -1, np.int8)
    cells[10:30, 20:280], cells[[9, 30], 20:280] = 0, 100
    cells[9, 50:60] = -1  # A south door, 3 m from the corridor's west end.
    grid, goal, navigator = GridMap(cells, 0.1), (10, 30), Navigator(estimator=MergingEstimator())
    decision = navigator.decide(grid, (6, 2, 0), goal)
    door_id = next(subgoal_id for subgoal_id, (x, _) in decision.positions.items() if 4 < x < 7)
    assert len(navigator.decide(grid, (16, 2, 0), goal).ids) == len(decision.ids) - 1

    navigator.accept(why_not(decision, door_id))

    assert navigator.decide(grid, (16, 2, 0), goal).target[0] < 7
    assert navigator.decide(grid, (7, 2, 0), goal).target == decision.positions[door_id]
