import json
import math

import pytest
from hypothesis import given
from support import brute_force

from whynot import Decision
from whynot.errors import InvalidInputError

NEAR = {"id": 0, "p_success": 0.8, "success_cost": 21.0, "exploration_cost": 6.5, "robot_distance": 3.2}
FAR = {"id": 4, "p_success": 0.3, "success_cost": 12.0, "exploration_cost": 4.0, "robot_distance": 5.0}
EMPTY = {"subgoals": [], "between": []}


def make_decision_dict(**near_overrides):
    subgoals = [NEAR | near_overrides, FAR | {"switch_cost": 1.5}]
    return {"subgoals": subgoals, "between": [[0, 7.1], [7.1, 0]], "failure_cost": 60}


def test_from_dict_ignores_custom_key():
    assert Decision.from_dict(EMPTY | {"note": "mine"}) == Decision.from_dict(EMPTY)


def test_from_dict_misspelled_key_suggests_field():
    with pytest.raises(InvalidInputError, match=r"'failure_costs'.*'failure_cost'"):
        Decision.from_dict(EMPTY | {"failure_costs": 60})


def test_derived_properties_match_worked_example():
    decision = Decision.from_dict(make_decision_dict(position=[1, 2]))
    assert decision.cost_if_first == pytest.approx({0: 32.4, 4: 38.94})
    assert decision.order_if_first == {0: [0, 4], 4: [4, 0]}
    assert (decision.order, decision.target) == ([0, 4], (1, 2))
    assert decision.expected_cost == pytest.approx(32.4)


@given(brute_force.decision_dicts())
def test_to_dict_round_trips_through_json(data):
    excluded = {"id": 99, "reason": "dead_end", "position": [1.5, -2], "robot_distance": 3}
    decision = Decision.from_dict(data | {"id": 7, "pose": [0, 1, 0.3], "goal": [9, 9], "set_aside": [excluded]})
    assert Decision.from_dict(json.loads(json.dumps(decision.to_dict()))) == decision


def test_order_tie_prefers_first_listed():
    decision = Decision.from_dict({"subgoals": [NEAR | {"id": 5}, NEAR | {"id": 2}], "between": [[0, 1], [1, 0]]})
    assert decision.order == [5, 2]


def test_order_of_modified_copy_is_recomputed():
    decision = Decision.from_dict(make_decision_dict())
    assert decision.order == [0, 4]
    near, far = decision.subgoals
    assert decision.model_copy(update={"subgoals": (near, far.model_copy(update={"p_success": 1.0}))}).order == [4, 0]


@pytest.mark.parametrize(
    ("data", "expected_pattern"),
    [
        (make_decision_dict(p_success=1.2), "p_success"),
        (make_decision_dict(p_success=math.nan), "p_success"),
        (make_decision_dict(success_cost=-1), "success_cost"),
        (make_decision_dict(exploration_cost="far"), "exploration_cost"),
        (make_decision_dict(robot_distance=math.inf), "robot_distance"),
        (make_decision_dict(id=4), r"\[4, 4\]"),
        (make_decision_dict() | {"between": [[0, 1], [1]]}, "between"),
        (make_decision_dict() | {"between": [[0, -1], [1, 0]]}, "between"),
        (make_decision_dict() | {"version": 2}, "version"),
        ({"subgoals": []}, "between"),
        ({"subgoals": [NEAR | {"id": index} for index in range(17)], "between": [[1] * 17] * 17}, "17.*16"),
        ([1, 2], r"\[1, 2\]"),
    ],
)
def test_from_dict_invalid_data_raises_one_line_error(data, expected_pattern):
    with pytest.raises(InvalidInputError, match=expected_pattern) as error:
        Decision.from_dict(data)
    assert "\n" not in str(error.value)
