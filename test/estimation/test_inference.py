import math

import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Navigator
from whynot.errors import EstimatorError


class ConstantEstimator:
    def __init__(self, output):
        self._output = output

    def estimate(self, observation, subgoals):
        return self._output


class FailingEstimator:
    def estimate(self, observation, subgoals):
        return observation.views[99]


def decide(estimator):
    return Navigator(estimator=estimator).decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (20, 1.25))


@pytest.mark.parametrize(
    ("output", "expected_pattern"),
    [
        (None, "p_success, success_cost, exploration_cost"),
        ([(0.5, 1)] * 3, "p_success, success_cost, exploration_cost"),
        ([(0.5, 1, 10**400)] * 3, "p_success, success_cost, exploration_cost"),
        ([(0.5, 1, 1)], "3 subgoals"),
        ([(1.5, 1, 1)] * 3, r"p_success=1\.5"),
        ([(0.5, math.nan, 1)] * 3, "success_cost=nan"),
        ([(0.5, 1, -1)] * 3, "exploration_cost=-1"),
        ([(0.5, 1, 1e30)] * 3, r"exploration_cost=1e\+30"),
    ],
)
def test_estimate_subgoals_invalid_output_raises(output, expected_pattern):
    with pytest.raises(EstimatorError, match=expected_pattern):
        decide(ConstantEstimator(output))


def test_estimate_subgoals_exception_names_estimator_and_line():
    with pytest.raises(EstimatorError, match=r"FailingEstimator .*test_inference\.py:\d+: KeyError: 99"):
        decide(FailingEstimator())
