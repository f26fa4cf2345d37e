import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from support import brute_force

from whynot import Decision
from whynot.errors import InvalidInputError
from whynot.planning.ordering import (
    OrderingProblem,
    compute_cost_and_gradient,
    compute_order_cost,
    solve_order_from,
    solve_orders,
)


def make_random_problem(count, seed=0):
    rng = np.random.default_rng(seed)
    estimates = rng.uniform([0.005, 10, 1], [0.4, 80, 30], (count, 3))
    return OrderingProblem(estimates, rng.uniform(1, 30, count), rng.uniform(1, 30, (count, count)), 70.0)


def test_solve_orders_matches_reference_solver(shared_data):
    cases = json.loads((shared_data / "reference" / "ordering_cases.json").read_text())["cases"]
    assert len(cases) == 120
    for case in cases:
        decision = Decision.from_dict({"subgoals": case["subgoals"], "between": case["between"]})
        assert decision.expected_cost == pytest.approx(case["expected_cost"], rel=1e-9)
        assert list(decision.cost_if_first.values()) == pytest.approx(case["cost_if_first"], rel=1e-9)
        if case["order_is_unique"]:
            assert decision.order == case["order"]


@given(brute_force.decision_dicts(max_count=6))
def test_solve_orders_with_switch_and_failure_costs_matches_brute_force(data):
    costs_m, orders = solve_orders(Decision.from_dict(data).ordering_problem)
    assert costs_m == pytest.approx(list(brute_force.compute_cost_if_first(data).values()))
    assert costs_m == pytest.approx([brute_force.compute_order_cost(data, order) for order in orders])
    assert orders[:, 0].tolist() == list(range(len(costs_m)))
    assert (np.sort(orders) == np.arange(len(costs_m))).all()


def test_solve_orders_certain_failures_on_line_visits_nearest_first():
    positions_m = np.random.default_rng(0).permutation(16) + 1.0
    estimates = np.tile([0.0, 50.0, 2.0], (16, 1))
    problem = OrderingProblem(estimates, positions_m, np.abs(positions_m[:, None] - positions_m), 100.0)

    costs_m, orders = solve_orders(problem)

    assert positions_m[orders[costs_m.argmin()]].tolist() == list(range(1, 17))
    assert costs_m.min() == 16 + 16 * 2 + 100


def test_solve_orders_certain_success_ignores_later_subgoals():
    problem = make_random_problem(7)
    problem.estimates[:, 0] = 1
    costs_m, orders = solve_orders(problem)
    assert costs_m == pytest.approx(problem.first_leg_costs_m + problem.estimates[:, 1])
    assert (np.sort(orders) == np.arange(7)).all()


def test_solve_orders_without_subgoals_returns_empty_arrays():
    costs_m, orders = solve_orders(make_random_problem(0))
    assert (costs_m.shape, orders.shape) == ((0,), (0, 0))


def test_solve_orders_is_thread_safe():
    problems = [make_random_problem(14, seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as executor:
        for problem, (costs_m, orders) in zip(problems, executor.map(solve_orders, problems), strict=True):
            assert orders[3].tolist() == solve_order_from(problem, 3).tolist()
            assert costs_m[3] == pytest.approx(compute_order_cost(problem, orders[3], np.inf))


def test_solve_orders_mutated_result_does_not_corrupt_cache():
    expected_costs_m = solve_orders(make_random_problem(5))[0].tolist()
    solve_orders(make_random_problem(5))[0][:] = 0
    assert solve_orders(make_random_problem(5))[0].tolist() == expected_costs_m


def test_solve_orders_mutated_problem_is_solved_again():
    problem = make_random_problem(5)
    original_costs_m = solve_orders(problem)[0]
    problem.first_leg_costs_m[:] += 1
    assert solve_orders(problem)[0] == pytest.approx(original_costs_m + 1)
    assert solve_orders(make_random_problem(5))[0].tolist() == original_costs_m.tolist()


def test_solve_orders_too_many_subgoals_raises():
    with pytest.raises(InvalidInputError, match="17"):
        solve_orders(make_random_problem(17))


@pytest.mark.parametrize("count", [1, 2, 9])
def test_solve_order_from_matches_full_solution(count):
    problem = make_random_problem(count)
    assert [solve_order_from(problem, index).tolist() for index in range(count)] == solve_orders(problem)[1].tolist()


def test_cost_functions_match_solver():
    problem = make_random_problem(16)
    for cost_m, order in zip(*solve_orders(problem), strict=True):
        assert compute_cost_and_gradient(problem, order)[0] == pytest.approx(cost_m, rel=1e-12)
        assert compute_order_cost(problem, order, np.inf) == pytest.approx(cost_m, rel=1e-12)


def test_compute_order_cost_above_cutoff_returns_infinity():
    problem = make_random_problem(16)
    for cost_m, order in zip(*solve_orders(problem), strict=True):
        assert compute_order_cost(problem, order, cost_m / 2) == np.inf


def test_compute_cost_and_gradient_matches_finite_differences():
    problem, order = make_random_problem(6), np.array([3, 0, 5, 1, 4, 2])
    cost_m, gradient = compute_cost_and_gradient(problem, order)
    for index in np.ndindex(gradient.shape):
        estimates = problem.estimates.copy()
        estimates[index] += 1e-3
        perturbed_cost_m = compute_cost_and_gradient(problem._replace(estimates=estimates), order)[0]
        assert gradient[index] == pytest.approx((perturbed_cost_m - cost_m) / 1e-3, abs=1e-8)
