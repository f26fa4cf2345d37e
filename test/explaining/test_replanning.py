"""Explanations must hold for a navigator whose estimator gives exactly the stated values."""

import numpy as np
import pytest

from whynot import GridMap, Navigator, why_not
from whynot.estimation.protocol import Estimate
from whynot.explaining.counterfactual import CounterfactualSearch

POSE, GOAL = (15.0, 5.0, 0.0), (15.0, 40.0)
SEEDS = range(24, 34)


def make_hallway():
    """Return a hallway with six gaps in its north wall, and both ends open."""
    cells = np.full((50, 150), -1, np.int8)
    cells[20:30, 10:140], cells[[19, 30], 10:140] = 0, 100
    for column in range(20, 140, 20):
        cells[30, column : column + 5] = -1
    return GridMap(cells, 0.2)


class RandomEstimator:
    def __init__(self, seed, changes):
        self._seed, self._changes = seed, changes

    def estimate(self, observation, subgoals):
        estimates = []
        for subgoal in subgoals:
            p_success, detour, exploration = np.random.default_rng([self._seed, subgoal.id]).random(3)
            estimate = Estimate(p_success**2, subgoal.least_success_cost + 30 * detour, 15 * exploration)
            overrides = {change.property: change.after for change in self._changes if change.subgoal == subgoal.id}
            estimates.append(estimate._replace(**overrides))
        return estimates


def decide(seed, options, changes=()):
    navigator = Navigator(estimator=RandomEstimator(seed, changes), ask="first", **options)
    return navigator.decide(make_hallway(), POSE, GOAL)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"weighed_subgoals": 2}, id="selection"),
        pytest.param({"questions": 1, "advisor": lambda _: "Subgoal 2"}, id="advice"),
        pytest.param({"weighed_subgoals": 4, "questions": 1, "advisor": lambda _: "not 0"}, id="both"),
        pytest.param(
            {"weighed_subgoals": 2, "questions": 1, "advisor": lambda _: "not 0", "advice": "direct"}, id="instruction"
        ),
    ],
)
def test_why_not_changes_hold_for_navigator_where_decision_alone_fails(options):
    answer_count = query_count = naive_failure_count = 0
    for seed in SEEDS:
        decision = decide(seed, options)
        for query_id in decision.order[1:3]:
            explanation, query_count = why_not(decision, query_id), query_count + 1
            if explanation.changes:
                answer_count += 1
                assert explanation.counterfactual.order[0] == query_id
                assert decide(seed, options, explanation.changes).order[0] == query_id
            search = CounterfactualSearch(decision, query_id)
            naive_changes = search.decode_changes(search.find_sparse())
            naive_failure_count += decide(seed, options, naive_changes).order[0] != query_id
    assert naive_failure_count > 0
    assert answer_count >= 0.75 * query_count
