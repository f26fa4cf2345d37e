import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.brute_force import enumerate_outcomes

from whynot.assistance.value_of_information import ValueOfInformation
from whynot.planning.decision import Decision
from whynot.planning.ordering import ESTIMATE_PROPERTIES


@given(st.integers(0, 10_000), st.integers(2, 6))
def test_value_equals_mean_regret_over_solvable_outcomes(seed, count):
    rng = np.random.default_rng(seed)
    positions = rng.uniform(-10, 10, (count, 2))
    estimates = rng.uniform((0.05, 5, 1), (0.95, 40, 20), (count, 3))
    robot_distances_m = np.hypot(*positions.T)
    subgoals = [
        {"id": index, "robot_distance": robot_distances_m[index], **dict(zip(ESTIMATE_PROPERTIES, row, strict=True))}
        for index, row in enumerate(estimates)
    ]
    between = np.linalg.norm(positions[:, None] - positions, axis=-1).tolist()
    decision = Decision.from_dict({"subgoals": subgoals, "between": between})
    order, total_costs_m = decision.order, robot_distances_m + estimates[:, 1]

    weighted_regret_m, p_solvable = 0.0, 0.0
    for success_mask, probability in enumerate_outcomes(estimates[:, 0]):
        distance_m, position = 0.0, np.zeros(2)
        for index in order:
            distance_m += np.hypot(*positions[index] - position) + estimates[index, 1 if success_mask[index] else 2]
            position = positions[index]
            if success_mask[index]:
                weighted_regret_m += probability * (distance_m - total_costs_m[success_mask].min())
                p_solvable += probability
                break

    assert ValueOfInformation(decision).value == pytest.approx(weighted_regret_m / p_solvable)
