import numpy as np
import pytest

from whynot.evaluation.metrics import (
    DistanceReduction,
    compute_building_interval,
    find_unaided_results,
    get_penalized_distances,
)
from whynot.evaluation.results import EpisodeResult, Setup

BASELINE_M = np.tile([100.0, 10.0], 200)
DISTANCES_M = np.tile([80.0, 12.0], 200) * np.repeat([0.95, 1.05], 200)


@pytest.fixture(scope="module")
def reduction():
    return DistanceReduction.from_distances(DISTANCES_M, BASELINE_M)


def make_results(**setup_fields):
    return [EpisodeResult.model_construct(setup=Setup(**setup_fields))]


def test_distance_reduction_is_of_total_distance(reduction):
    assert reduction.fraction == pytest.approx(18 / 110)


def test_distance_reduction_counts_longer_episodes(reduction):
    assert reduction.regression_fraction == 0.5


def test_distance_reduction_interval_contains_estimate(reduction):
    low, high = reduction.confidence_interval
    assert 0.14 < low < reduction.fraction < high < 0.19


def test_compute_building_interval_two_different_buildings_includes_zero():
    assert compute_building_interval(DISTANCES_M, BASELINE_M, ["a"] * 200 + ["b"] * 200)[0] < 0


def test_compute_building_interval_identical_buildings_is_wider_than_episode_interval(reduction):
    low, _ = compute_building_interval(DISTANCES_M, BASELINE_M, ["a", "a", "b", "b"] * 100)
    assert low < reduction.confidence_interval[0]


def test_compute_building_interval_one_building_returns_none():
    assert compute_building_interval(DISTANCES_M, BASELINE_M, ["a"] * 400) is None


@pytest.mark.parametrize(("reached", "known_map_m", "expected_m"), [(True, 1, 1), (False, 20, 31), (False, None, 1)])
def test_get_penalized_distances_penalizes_only_missed_reachable_goal(reached, known_map_m, expected_m):
    result = EpisodeResult.model_construct(reached=reached, distance_m=1, optimistic_m=30, known_map_m=known_map_m)
    assert get_penalized_distances([result]) == [expected_m]


def test_find_unaided_results_returns_same_setup_without_questions():
    aided, unaided = make_results(asking={"questions": 2}, mistakes=0.1), make_results(calibration=True)
    assert find_unaided_results(aided, [unaided, make_results(estimator="geometric"), aided]) is unaided


def test_find_unaided_results_no_match_returns_none():
    aided = make_results(asking={"questions": 2})
    assert find_unaided_results(aided, [aided, make_results(estimator="geometric")]) is None
