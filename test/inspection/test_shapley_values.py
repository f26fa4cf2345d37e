import numpy as np
import pytest
import torch
from captum.attr import ShapleyValues

from whynot import Decision
from whynot.errors import InvalidInputError, UnknownSubgoalError
from whynot.inspection import shapley
from whynot.inspection.shapley_values import CoalitionGame


def make_random_decision(seed, subgoal_count):
    rng = np.random.default_rng(seed)
    names = "p_success", "success_cost", "exploration_cost", "robot_distance", "switch_cost"
    rows = rng.random((subgoal_count, 5)) * (1, 40, 20, 15, 2)
    subgoals = [{"id": 3 * index, **dict(zip(names, row, strict=True))} for index, row in enumerate(rows.tolist())]
    distances_m = rng.random((subgoal_count, subgoal_count)) * 20
    return Decision.from_dict({"subgoals": subgoals, "between": distances_m.tolist(), "failure_cost": 70})


class RestrictedGame(CoalitionGame):
    """Only a few players can join a coalition, so that all their permutations can be enumerated."""

    ACTIVE_PLAYERS = (0, 1, 5, 7, 10)

    def compute_payoffs(self, coalitions):
        return self.compute_active_payoffs(np.array(coalitions)[:, self.ACTIVE_PLAYERS])

    def compute_active_payoffs(self, memberships):
        coalitions = np.zeros((len(memberships), len(self.players)))
        coalitions[:, self.ACTIVE_PLAYERS] = memberships
        return super().compute_payoffs(coalitions)


@pytest.mark.parametrize("subgoal_count", [2, 3, 7, 16])
def test_shapley_values_sum_to_cost_difference(subgoal_count):
    decision = make_random_decision(subgoal_count, subgoal_count)
    costs_m, (chosen_id, *other_ids) = decision.cost_if_first, decision.order
    for other_id in other_ids:
        total_m = sum(contribution.shapley_value_m for contribution in shapley(decision, other_id).contributions)
        assert total_m == pytest.approx(costs_m[other_id] - costs_m[chosen_id], abs=1e-4)


def test_shapley_values_match_enumeration_of_permutations():
    decision = make_random_decision(0, 3)
    game = RestrictedGame(decision, tuple(decision.order[:2]))
    enumeration = ShapleyValues(lambda memberships: torch.from_numpy(game.compute_active_payoffs(memberships.numpy())))

    expected = enumeration.attribute(torch.ones(1, len(game.ACTIVE_PLAYERS)), perturbations_per_eval=5)[0]

    np.testing.assert_allclose(game.compute_shapley_values()[list(game.ACTIVE_PLAYERS)], expected, atol=1e-4)


def test_shapley_result_keeps_released_json_keys():
    data = shapley(make_random_decision(0, 2)).to_dict()
    assert list(data) == ["decision", "chosen", "subgoal", "difference", "shares", "advice", "text"]
    assert list(data["shares"][0]) == ["subgoal", "property", "value", "average", "metres"]


def test_shapley_with_one_candidate_raises():
    with pytest.raises(InvalidInputError):
        shapley(make_random_decision(0, 1))


def test_shapley_with_unknown_subgoal_raises():
    with pytest.raises(UnknownSubgoalError, match="99"):
        shapley(make_random_decision(0, 2), 99)
