import numpy as np
import pytest
from support.cli_runner import run_cli
from support.inspection import is_blank_image, read_json
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Navigator, Recorder
from whynot.errors import FileAccessError, InvalidGoalError
from whynot.inspection import Scene, choices_by_goal
from whynot.inspection.policy.goal_slice import GOAL_REACHABLE, GOAL_UNREACHABLE


@pytest.mark.parametrize("yaw", [0.0, 0.7])
def test_choices_by_goal_matches_navigator(yaw):
    grid = grid_from_ascii(CORRIDOR, origin=(3.0, -2.0, yaw))
    pose, navigator = (*grid.cell_to_world((12, 45)), 0.0), Navigator(estimator="geometric")
    scene = Scene.of(navigator, navigator.decide(grid, pose, grid.cell_to_world((80, 45))))

    goal_slice = choices_by_goal(scene, goals=80, margin=2.0)

    assert set(goal_slice.frontiers) == set(scene.subgoal_ids)
    for (row, column), chosen_id in np.ndenumerate(goal_slice.chosen_ids):
        try:
            decision = Navigator(estimator="geometric").decide(grid, pose, (goal_slice.x[column], goal_slice.y[row]))
        except InvalidGoalError:
            assert chosen_id == GOAL_UNREACHABLE
            continue
        if decision.chosen:
            expected_margin_m = decision.compute_cost_margin(decision.chosen.id)
            assert np.linalg.norm(goal_slice.frontiers[chosen_id] - decision.target, axis=1).min() < 1e-6
            assert goal_slice.cost_margins_m[row, column] == pytest.approx(expected_margin_m)
        else:
            assert chosen_id == (GOAL_REACHABLE if decision.arrival else GOAL_UNREACHABLE)


@pytest.mark.parametrize("options", ["--count 20", "--count 1 --margin 0"])
def test_goals_command_writes_figure_and_json_once(working_directory, options):
    navigator = Navigator(estimator="geometric", recorder=Recorder("a.trip"))
    navigator.decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (4.5, 8.0))
    arguments = f"inspect goals a.trip --estimator geometric {options}".split()

    run_cli(*arguments)

    assert not is_blank_image("goals.png")
    expected_keys = ["estimator", "model", "x", "y", "chosen", "lead_m", "frontiers"]
    assert [list(panel) for panel in read_json("goals.json")["slices"]] == [expected_keys] * 2
    with pytest.raises(FileAccessError, match=r"goals\.png"):
        run_cli(*arguments)
