"""The text and the fields of each kind of explanation. The text is product output, so it is asserted verbatim."""

import json
import math

import numpy as np
import pytest

from whynot import Decision, why_not
from whynot.errors import InvalidInputError, UnknownSubgoalError
from whynot.explaining import templates
from whynot.explaining.change import Change
from whynot.explaining.explanation import runner_up
from whynot.planning.decision import ExclusionReason

LEFT = {"id": 0, "p_success": 0.8, "success_cost": 21, "exploration_cost": 6.5, "robot_distance": 3.2}
RIGHT = {"id": 4, "p_success": 0.3, "success_cost": 12, "exploration_cost": 4, "robot_distance": 5, "switch_cost": 1.5}
MINIMAL_DECISION = {"subgoals": [LEFT, RIGHT], "between": [[0, 7.1], [7.1, 0]], "failure_cost": 60}
NO_CANDIDATES = {"subgoals": [], "between": []}


def make_decision(right_position=(0, -5), **overrides):
    """Return the minimal decision, in which subgoal 0 beats subgoal 4, with a pose and positions added."""
    subgoals = [LEFT | {"position": (2, 2)}, RIGHT | {"position": right_position}]
    return Decision.from_dict(MINIMAL_DECISION | {"subgoals": subgoals, "pose": (0, 0, 0), "id": 12} | overrides)


def make_excluded(reason):
    return [{"id": 9, "reason": reason, "position": (-8, 0), "robot_distance": 11.0, "p_success": 0.02}]


def test_why_not_losing_candidate_text():
    assert why_not(make_decision(), subgoal=4).text == (
        "I would have preferred Subgoal 4 if I instead believed that Subgoal 4 were more likely to lead to the goal "
        "(65%, up from 30%). As it is, I expect to drive 32.4 m starting with Subgoal 0, against 38.9 m starting with "
        "Subgoal 4. Subgoal 4 is 5 m to my right. Subgoal 0 is 3 m ahead, on the left."
    )


def test_why_not_losing_candidate_fields():
    explanation = why_not(make_decision(), subgoal=4)
    assert explanation.changes == (Change(4, "p_success", 0.3, 0.65),)
    assert (explanation.subgoal, explanation.decision_id, explanation.order) == (4, 12, (0, 4))
    assert (explanation.expected_cost, explanation.cost_if_first) == pytest.approx((32.4, 38.94))
    assert explanation.counterfactual.target == (0, -5)


def test_to_dict_losing_candidate_has_released_keys():
    data = json.loads(json.dumps(why_not(make_decision(), 4).to_dict(), allow_nan=False))
    assert data["changes"] == [{"subgoal": 4, "property": "p_success", "before": 0.3, "after": 0.65}]
    assert (data["kind"], data["decision"], data["counterfactual_order"]) == ("changes", 12, [4, 0])
    assert data["places"][0] == {"subgoal": 4, "position": [0, -5], "distance": 5, "bearing": -math.pi / 2}


def test_why_not_infeasible_candidate_compares_best_case_with_winner():
    competitors = [LEFT | {"id": subgoal_id, "p_success": 0.9} for subgoal_id in range(10, 18)]
    distant = RIGHT | {"robot_distance": 500, "least_success_cost": 12}

    explanation = why_not(make_decision(subgoals=[*competitors, distant], between=np.zeros((9, 9)).tolist()), 4)

    assert (explanation.kind, explanation.rival, explanation.cost_at_best) == (
        "hopeless",
        10,
        pytest.approx(513.6, abs=0.05),
    )
    assert f"would take 513.6 m, against {explanation.rival_cost:.1f} m starting with Subgoal 10" in explanation.text


@pytest.mark.parametrize(
    ("overrides", "query_id", "expected"),
    [
        ({}, 0, ("chosen", None, 4)),
        ({"set_aside": make_excluded("unreachable")}, 9, ("set_aside", "unreachable", None)),
        (NO_CANDIDATES | {"no_way": "every door is shut"}, 9, ("no_way", "every door is shut", None)),
        (NO_CANDIDATES | {"arrival": (0, 0)}, 9, ("goal_in_reach", None, None)),
    ],
)
def test_why_not_without_changes_has_serializable_kind_reason_and_rival(overrides, query_id, expected):
    explanation = why_not(make_decision(**overrides), query_id)
    assert (explanation.kind, explanation.reason, explanation.rival) == expected
    json.dumps(explanation.to_dict(), allow_nan=False)


def test_why_not_decision_without_pose_omits_positions():
    explanation = why_not(Decision.from_dict(MINIMAL_DECISION), np.int64(4))
    assert explanation.text.endswith("against 38.9 m starting with Subgoal 4.")


def test_format_counterfactual_matches_paper_grammar():
    changes = [Change(0, "p_success", 0.98, 0.36), Change(4, "p_success", 0.86, 0.94)]
    assert templates.format_counterfactual(make_decision(), 4, changes).startswith(
        "I would have preferred Subgoal 4 if I instead believed that Subgoal 0 were significantly less likely to lead "
        "to the goal (36%, down from 98%) and Subgoal 4 slightly more likely (94%, up from 86%)."
    )


@pytest.mark.parametrize(
    ("change", "expected_phrase"),
    [
        (Change(4, "p_success", 0.3, 0.4), "were slightly more likely"),
        (Change(4, "p_success", 0.3, 0.41), "were more likely"),
        (Change(4, "p_success", 0.3, 0.7), "were significantly more likely"),
        (Change(4, "success_cost", 12, 11), "from Subgoal 4 to the goal were slightly shorter (11.0 m, down from 12.0"),
        (Change(0, "exploration_cost", 0.1, 0.2), "would waste slightly more"),
        (Change(0, "exploration_cost", 0, 9), "at Subgoal 0 would waste significantly more driving (9.0 m, up from 0"),
    ],
)
def test_format_counterfactual_adverb_follows_change_size(change, expected_phrase):
    assert expected_phrase in templates.format_counterfactual(make_decision(), 4, [change]).partition(". ")[0]


@pytest.mark.parametrize(
    ("position", "expected_phrase"),
    [
        ((1, 13), "12 m straight ahead"),
        ((0, 13), "12 m ahead, on the left"),
        ((-2, 5), "5 m ahead, on the left"),
        ((7, 1), "6 m to my right"),
        ((4, -3), "5 m behind me, on the right"),
        ((1, -3), "4 m behind me"),
        ((1.2, 1.2), "within a metre of me"),
    ],
)
def test_why_not_describes_positions_in_robot_frame(position, expected_phrase):
    decision = make_decision(right_position=position, pose=(1, 1, math.pi / 2))
    assert f"Subgoal 4 is {expected_phrase}." in why_not(decision, 4).text


@pytest.mark.parametrize("query_id", [0, 4])
def test_why_not_decisive_switch_cost_is_mentioned(query_id):
    decision = make_decision(subgoals=[LEFT, RIGHT | {"p_success": 0.58}])
    assert "the 1.5 m that I add for changing my mind" in why_not(decision, query_id).text


@pytest.mark.parametrize("query_id", [0, 4])
def test_why_not_irrelevant_switch_cost_is_omitted(query_id):
    assert "changing my mind" not in why_not(make_decision(), query_id).text


@pytest.mark.parametrize(("extra_distance_m", "expected_adjective"), [(-5, "close"), (0, "fairly firm"), (20, "firm")])
def test_why_not_chosen_subgoal_describes_margin(extra_distance_m, expected_adjective):
    explanation = why_not(make_decision(subgoals=[LEFT, RIGHT | {"robot_distance": 5 + extra_distance_m}]), 0)
    assert explanation.text.startswith("I did choose Subgoal 0: starting there I expect to drive 32.4 m")
    assert f"It is a {expected_adjective} choice" in explanation.text
    assert f"Subgoal 4, I would expect {38.94 + extra_distance_m:.1f} m" in explanation.text
    assert (explanation.changes, explanation.counterfactual) == ((), None)
    assert explanation.cost_if_first == explanation.expected_cost


def test_why_not_single_candidate_has_no_runner_up():
    decision = make_decision(subgoals=[LEFT], between=[[0]])
    assert runner_up(decision) is None
    assert "the only one" in why_not(decision, 0).text


def test_runner_up_is_second_best_start_not_second_in_order():
    distant = LEFT | {"id": 7, "robot_distance": 50}
    decision = make_decision(subgoals=[LEFT, RIGHT, distant], between=[[0, 40, 1], [40, 0, 40], [1, 40, 0]])
    assert (decision.order, runner_up(decision)) == ([0, 7, 4], 4)


@pytest.mark.parametrize("reason", ExclusionReason)
def test_why_not_excluded_subgoal_states_reason_plan_and_position(reason):
    explanation = why_not(make_decision(set_aside=make_excluded(reason)), 9)
    assert explanation.text.startswith("I set Subgoal 9 aside because")
    assert "I chose Subgoal 0" in explanation.text
    assert "Subgoal 9 is 8 m behind me." in explanation.text
    assert (explanation.changes, explanation.cost_if_first) == ((), None)


def test_why_not_exclusion_reasons_have_distinct_texts():
    texts = {why_not(make_decision(set_aside=make_excluded(reason)), 9).text for reason in ExclusionReason}
    assert len(texts) == len(ExclusionReason)


def test_why_not_unpromising_subgoal_states_p_success():
    assert "2% likely" in why_not(make_decision(set_aside=make_excluded("unpromising")), 9).text


@pytest.mark.parametrize("query_id", [9, 123])
def test_why_not_reachable_goal_answers_any_id(query_id):
    decision = make_decision(
        **NO_CANDIDATES, arrival=(0, 0), arrival_distance=6.2, set_aside=make_excluded("not_needed")
    )
    explanation = why_not(decision, query_id)
    assert "I can reach the goal through space that I have already seen, in 6.2 m" in explanation.text
    assert (explanation.order, runner_up(decision)) == ((), None)


def test_why_not_no_path_left_answers_any_id():
    decision = make_decision(**NO_CANDIDATES, no_way="every door is shut", set_aside=make_excluded("unreachable"))
    assert why_not(decision, 123).text == "No way to the goal is left: every door is shut."
    assert "could not reach it. No way to the goal is left" in why_not(decision, 9).text


@pytest.mark.parametrize("query_id", [1, -1, False, 4.0, "4", None])
def test_why_not_invalid_id_raises_with_valid_ids(query_id):
    with pytest.raises(UnknownSubgoalError, match="0, 4, 9"):
        why_not(make_decision(set_aside=make_excluded("dead_end")), query_id)


def test_why_not_dict_instead_of_decision_raises():
    with pytest.raises(InvalidInputError, match="dict"):
        why_not(MINIMAL_DECISION, 4)
