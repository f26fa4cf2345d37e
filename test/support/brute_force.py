"""A reference planner that enumerates every order of a decision's JSON, and shares no code with whynot's solver."""

from itertools import permutations, product

import numpy as np
from hypothesis import strategies as st


def compute_order_cost(data, order):
    """Return the expected cost of `order`, a sequence of indices into `data["subgoals"]`."""
    subgoals = data["subgoals"]
    cost_m, p_visit, previous_index = subgoals[order[0]].get("switch_cost", 0), 1.0, None
    for index in order:
        subgoal = subgoals[index]
        p_success = subgoal["p_success"]
        leg_m = subgoal["robot_distance"] if previous_index is None else data["between"][previous_index][index]
        visit_cost_m = p_success * subgoal["success_cost"] + (1 - p_success) * subgoal["exploration_cost"]
        cost_m += p_visit * (leg_m + visit_cost_m)
        p_visit, previous_index = p_visit * (1 - p_success), index
    return cost_m + p_visit * data.get("failure_cost", 0)


def compute_cost_if_first(data):
    """Return the lowest expected cost with each subgoal first, by id."""
    costs_m = {}
    for order in permutations(range(len(data["subgoals"]))):
        first_id = data["subgoals"][order[0]]["id"]
        costs_m[first_id] = min(costs_m.get(first_id, float("inf")), compute_order_cost(data, order))
    return costs_m


def enumerate_outcomes(p_success):
    """Yield each possible mask of successful subgoals, with its probability."""
    for success_mask in map(np.array, product((False, True), repeat=len(p_success))):
        yield success_mask, np.where(success_mask, p_success, 1 - p_success).prod()


@st.composite
def decision_dicts(draw, min_count=1, max_count=5):
    """Generate minimal decisions, with ties, certainties, zero costs and non-metric distances."""
    count = draw(st.integers(min_count, max_count))
    distances_m = st.floats(0, 80) | st.sampled_from([0.0, 1.0, 10.0])
    subgoals = []
    for index in range(count):
        success_cost_m = draw(distances_m)
        subgoals.append(
            {
                "id": 3 * index + 1,
                "p_success": draw(st.floats(0, 1) | st.sampled_from([0.0, 0.5, 0.996, 1.0])),
                "success_cost": success_cost_m,
                "least_success_cost": success_cost_m * draw(st.floats(0, 1)),
                "exploration_cost": draw(distances_m),
                "robot_distance": draw(distances_m),
                "switch_cost": draw(st.sampled_from([0.0, 1.0])),
            }
        )
    between = [[0.0 if i == j else draw(distances_m) for j in range(count)] for i in range(count)]
    return {"subgoals": subgoals, "between": between, "failure_cost": draw(st.floats(0, 150))}
