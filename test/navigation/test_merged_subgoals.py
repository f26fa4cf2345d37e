import numpy as np
import pytest

import whynot
from whynot.inspection.scene import load_recorded_scenes

POSE, GOAL = (1.0, 1.5, 0.0), (18.0, 15.0)


class UniformEstimator:
    revision = "uniform"

    def estimate(self, observation, subgoals):
        return [whynot.Estimate(0.5, subgoal.unseen_distance, 1.0) for subgoal in subgoals]


class MergingEstimator(UniformEstimator):
    merge_subgoals = True


def make_corridor_with_three_distant_doors():
    cells = np.pad(np.zeros((30, 200), np.int8), 1, constant_values=100)
    for column in (150, 165, 180):
        cells[-1, column : column + 10] = 0
    return whynot.GridMap(cells, 0.1)


@pytest.mark.parametrize(
    ("estimator", "expected_count"),
    [(MergingEstimator(), 1), (UniformEstimator(), 3), ("default", 1), ("default_v1", 3)],
)
def test_navigator_merges_subgoals_only_if_estimator_asks(estimator, expected_count):
    navigator = whynot.Navigator(estimator=estimator)
    decision = navigator.decide(make_corridor_with_three_distant_doors(), POSE, GOAL)
    assert len(navigator.subgoals) == len(decision.subgoals) == expected_count


def make_corridor_with_door_beside_dead_end():
    cells = np.pad(np.zeros((30, 200), np.int8), ((1, 30), (1, 1)), constant_values=100)
    cells[31:, 180:190] = 0
    cells[31:55, 145:170] = -1  # Enclosed by known walls.
    cells[34:, 180:190] = -1
    return whynot.GridMap(cells, 0.1)


@pytest.mark.parametrize("make_grid", [make_corridor_with_three_distant_doors, make_corridor_with_door_beside_dead_end])
@pytest.mark.parametrize("estimator", [MergingEstimator(), UniformEstimator()])
def test_recorded_scene_has_frontiers_of_original_decision(make_grid, estimator, tmp_path):
    navigator = whynot.Navigator(estimator=estimator, recorder=whynot.Recorder(tmp_path / "doors.trip"))
    navigator.decide(make_grid(), POSE, GOAL)

    (scene,) = load_recorded_scenes(whynot.Recording(tmp_path / "doors.trip"), [0], estimator)

    recorded, original = (
        {subgoal.id: len(subgoal.frontier) for subgoal in subgoals if not subgoal.is_dead_end}
        for subgoals in (scene.subgoals, navigator.subgoals)
    )
    assert recorded == original
