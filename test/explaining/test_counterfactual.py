"""The guarantees in docs/explanations.md, checked against a brute-force planner."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import brute_force

from whynot import Decision, why_not

PRINTED_DIGITS = {"p_success": 2, "success_cost": 1, "exploration_cost": 1}


def make_building_decision(count, seed):
    """Return a decision's JSON with a few likely subgoals among unlikely ones, at Manhattan distances."""
    rng = np.random.default_rng(seed)
    positions, goal = rng.uniform(-25, 25, (count, 2)), rng.uniform(-40, 40, 2)
    likely_count = rng.integers(1, 4)
    subgoals = [
        {
            "id": index,
            "p_success": rng.uniform(0.3, 0.98) if index < likely_count else rng.uniform(0.005, 0.2),
            "success_cost": np.linalg.norm(position - goal) + rng.uniform(0, 20),
            "least_success_cost": np.linalg.norm(position - goal),
            "exploration_cost": rng.uniform(1, 30),
            "robot_distance": np.abs(position).sum(),
            "switch_cost": float(index > 0),
        }
        for index, position in enumerate(positions)
    ]
    between = np.abs(positions[:, None] - positions).sum(axis=2).tolist()
    return {"subgoals": subgoals, "between": between, "failure_cost": rng.uniform(30, 150)}


def make_certain_decision(*distances_m):
    """Return a decision's JSON with collinear subgoals, each certain to succeed at its minimum cost."""
    estimate = {"p_success": 1.0, "success_cost": 20.0, "least_success_cost": 20.0, "exploration_cost": 5.0}
    subgoals = [estimate | {"id": index, "robot_distance": distance_m} for index, distance_m in enumerate(distances_m)]
    return {"subgoals": subgoals, "between": [[abs(a - b) for b in distances_m] for a in distances_m]}


def compute_margin(data, query_id, overrides, solver):
    """Return the meters by which `query_id` wins, with `overrides` given as {(subgoal id, property): value}."""
    subgoals = {subgoal["id"]: dict(subgoal) for subgoal in data["subgoals"]}
    for (subgoal_id, name), value in overrides.items():
        subgoals[subgoal_id][name] = value
    costs_m = solver(data | {"subgoals": list(subgoals.values())})
    query_cost_m = costs_m.pop(query_id)
    return min(costs_m.values()) - query_cost_m


def explain_and_verify(data, query_id, solver=brute_force.compute_cost_if_first):
    """Return `why_not`'s explanation, after asserting that it is valid, feasible and minimal according to `solver`."""
    decision = Decision.from_dict(data)
    explanation = why_not(decision, query_id)
    subgoals = {subgoal["id"]: subgoal for subgoal in data["subgoals"]}
    if not explanation.changes:
        best_case = {
            (query_id, "p_success"): max(0.99, subgoals[query_id]["p_success"]),
            (query_id, "success_cost"): subgoals[query_id]["least_success_cost"],
        }
        assert compute_margin(data, query_id, best_case, solver) < 0
        assert explanation.kind == "hopeless"
        return explanation

    overrides = {(change.subgoal, change.property): change.after for change in explanation.changes}
    assert compute_margin(data, query_id, overrides, solver) > 5e-8
    assert explanation.text.startswith(f"I would have preferred Subgoal {query_id} if")
    assert explanation.counterfactual.order[0] == query_id
    for subgoal in explanation.counterfactual.subgoals:
        for name in PRINTED_DIGITS:
            assert getattr(subgoal, name) == overrides.get((subgoal.id, name), subgoals[subgoal.id][name])

    tie_tolerance_m, halved = 1e-7 * max(decision.expected_cost, 1) + 1e-9, {}
    for change in explanation.changes:
        key, subgoal = (change.subgoal, change.property), subgoals[change.subgoal]
        digits = PRINTED_DIGITS[change.property]
        low, high = (0.01, 0.99) if change.property == "p_success" else (0, np.inf)
        assert change.before == np.clip(round(float(subgoal[change.property]), digits), low, high)
        assert change.after == round(change.after, digits) != change.before
        assert change.after >= (subgoal["least_success_cost"] if change.property == "success_cost" else 0)
        assert low <= change.after <= high
        other_overrides = {other_key: value for other_key, value in overrides.items() if other_key != key}
        assert compute_margin(data, query_id, other_overrides, solver) <= tie_tolerance_m
        if round(abs(change.after - change.before) * 10**digits) > 1:
            halved[key] = (change.before + change.after) / 2
            assert compute_margin(data, query_id, overrides | {key: halved[key]}, solver) <= tie_tolerance_m
    assert not halved or compute_margin(data, query_id, overrides | halved, solver) <= tie_tolerance_m
    return explanation


@settings(max_examples=200)
@given(brute_force.decision_dicts(min_count=2))
def test_why_not_arbitrary_decision_meets_guarantees(data):
    for query_id in Decision.from_dict(data).order[1:]:
        explain_and_verify(data, query_id)


@given(st.builds(make_building_decision, st.integers(2, 6), st.integers(0, 2**32)))
def test_why_not_building_decision_has_at_most_four_changes(data):
    for query_id in Decision.from_dict(data).order[1:]:
        assert len(explain_and_verify(data, query_id).changes) <= 4


@pytest.fixture(scope="module")
def large_explanations():
    """Verified explanations of decisions with 16 candidates, which is too many for brute force."""
    explanations = []
    for seed in range(40):
        data = make_building_decision(16, seed)
        query_id = Decision.from_dict(data).order[1 + seed % 15]
        explanations.append(explain_and_verify(data, query_id, lambda data: Decision.from_dict(data).cost_if_first))
    return explanations


def test_why_not_sixteen_candidates_mostly_needs_one_or_two_changes(large_explanations):
    assert np.mean([1 <= len(explanation.changes) <= 2 for explanation in large_explanations]) >= 0.75


def test_why_not_sixteen_candidates_mostly_changes_queried_or_chosen_subgoal(large_explanations):
    is_relevant = [
        change.subgoal in (explanation.subgoal, explanation.order[0])
        for explanation in large_explanations
        for change in explanation.changes
    ]
    assert np.mean(is_relevant) >= 0.85


def test_why_not_subgoal_at_best_case_changes_chosen_subgoal():
    explanation = explain_and_verify(make_certain_decision(2, 8), 1)
    assert [change.subgoal for change in explanation.changes] == [0]


def test_why_not_five_better_candidates_offers_no_changes():
    explanation = explain_and_verify(make_certain_decision(1, 2, 3, 4, 5, 30), 5)
    assert (explanation.changes, explanation.counterfactual) == ((), None)
    assert "Even if it were 99% likely" in explanation.text
    assert "50.0 m, against 21.0 m starting with Subgoal 0" in explanation.text


def test_why_not_six_way_tie_exceeds_max_change_count():
    assert len(explain_and_verify(make_certain_decision(3, 3, 3, 3, 3, 3), 5).changes) == 5


@pytest.mark.parametrize("min_success_cost_m", [20.01, 35.0])
def test_why_not_estimate_near_or_below_lower_bound_states_feasible_costs(min_success_cost_m):
    data = make_certain_decision(2, 2.5)
    data["subgoals"][0] |= {"success_cost": 20.04, "least_success_cost": min_success_cost_m}
    assert explain_and_verify(data, 1).changes


def test_why_not_small_gap_prefers_probability_to_tiny_cost_change():
    data = make_certain_decision(2, 10)
    data["subgoals"][0] |= {"p_success": 0.0, "exploration_cost": 0.3, "success_cost": 27.0}
    data["subgoals"][1] |= {"p_success": 0.99, "robot_distance": 10.1}
    (change,) = explain_and_verify(data | {"failure_cost": 40}, 0).changes
    assert change.property == "p_success"
