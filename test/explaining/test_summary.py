"""The summary's reason and length. The summary is product output, so it is asserted verbatim."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import brute_force

from whynot import Decision, why_not
from whynot.explaining.history import DecisionHistory
from whynot.explaining.reasons import compute_contributions
from whynot.planning.decision import ExclusionReason

ESTIMATE = {"p_success": 0.6, "success_cost": 20, "exploration_cost": 4, "robot_distance": 5}
ADVICE = {"words": "turn left", "decision": 0, "subgoals": [0], "odds": 19}


def make_decision(query=None, chosen=None, **overrides):
    """Return a decision in which subgoal 4 differs from subgoal 0 only by the overrides `query` and `chosen`."""
    subgoals = [ESTIMATE | {"id": 0} | (chosen or {}), ESTIMATE | {"id": 4} | (query or {})]
    return Decision.from_dict({"subgoals": subgoals, "between": [[0, 9], [9, 0]], "failure_cost": 60} | overrides)


@pytest.mark.parametrize(
    ("query", "expected_summary"),
    [
        (
            {"p_success": 0.01},
            "Subgoal 4 is almost surely a dead end (1% likely to reach the goal), and trying it first would add "
            "about 8 m. I prefer Subgoal 0.",
        ),
        (
            {"p_success": 0.4},
            "Subgoal 4 is less likely to reach the goal than Subgoal 0: 40% against 60%. Trying it first would add "
            "about 3 m.",
        ),
        (
            {"success_cost": 50},
            "Subgoal 4 is a longer way to the goal than Subgoal 0: 55 m against 25 m. Trying it first would add "
            "about 11 m.",
        ),
        (
            {"robot_distance": 13, "success_cost": 12},
            "Subgoal 4 is a longer drive from here than Subgoal 0: 13 m against 5 m. Trying it first would add "
            "about 5 m.",
        ),
        (
            {"exploration_cost": 30},
            "Subgoal 4 would take more driving to rule out than Subgoal 0: 30 m against 4 m. Trying it first would "
            "add about 6 m.",
        ),
        (
            {"p_success": 0.62, "switch_cost": 1},
            "Subgoal 4 is about as good as Subgoal 0, so it is not worth changing course.",
        ),
        (
            {"p_success": 0.9, "switch_cost": 8},
            "Subgoal 4 would save about 4 m over Subgoal 0, which is too little to change course again.",
        ),
        ({}, "Subgoal 4 is much like Subgoal 0. Trying it first would add under 1 m."),
    ],
)
def test_summary_single_difference_states_that_difference(query, expected_summary):
    assert why_not(make_decision(query), 4).summary == expected_summary


@pytest.mark.parametrize(
    ("query", "expected_phrase"),
    [
        ({"p_success": 0.55, "success_cost": 50}, "a longer way"),
        ({"p_success": 0.25, "success_cost": 22}, "less likely"),
        ({"p_success": 0.9, "success_cost": 50, "switch_cost": 1}, "a longer way"),
    ],
)
def test_summary_several_differences_states_largest(query, expected_phrase):
    assert expected_phrase in why_not(make_decision(query), 4).summary


@pytest.mark.parametrize(("p_unadvised", "expected_phrase"), [(0.7, "fits your advice less"), (0.12, "a dead end")])
def test_summary_with_advice_cites_it_only_if_largest(p_unadvised, expected_phrase):
    decision = make_decision({"p_success": 0.1, "p_unadvised": p_unadvised}, advice=[ADVICE])
    assert expected_phrase in why_not(decision, 4).summary


def test_summary_chosen_subgoal_states_margin():
    assert why_not(make_decision({"p_success": 0.4}), 0).summary == (
        "I did choose Subgoal 0, which is 60% likely to reach the goal. The next best, Subgoal 4, would add about 3 m."
    )


def test_summary_exclusion_reasons_are_distinct():
    excluded = {"id": 9, "position": (1, 1), "robot_distance": 2}
    decisions = [make_decision(set_aside=[excluded | {"reason": reason}]) for reason in ExclusionReason]
    assert len({why_not(decision, 9).summary for decision in decisions}) == len(ExclusionReason)


def test_summary_long_no_way_clause_is_omitted():
    decision = make_decision(subgoals=[], between=[], no_way="every door is shut" + " and locked" * 20)
    assert why_not(decision, 4).summary == "No way to the goal is left."


def test_summary_vanished_subgoal_says_so():
    later_decision = make_decision({"id": 5}, id=1)
    assert "It has since vanished." in DecisionHistory([make_decision(), later_decision]).why_not(4).summary


def test_to_dict_starts_with_summary():
    explanation = why_not(make_decision(), 4)
    assert next(iter(explanation.to_dict().items())) == ("summary", explanation.summary)


@given(brute_force.decision_dicts(min_count=2))
def test_compute_contributions_sum_to_cost_difference(data):
    decision, costs_m = Decision.from_dict(data), brute_force.compute_cost_if_first(data)
    for query_id in decision.order[1:]:
        expected_m = costs_m[query_id] - min(costs_m.values())
        assert sum(compute_contributions(decision, query_id).values()) == pytest.approx(expected_m, abs=1e-6)


def make_labeled_decision(query):
    """Return `make_decision` with the longest names: both subgoals are open areas, beyond another on the left."""
    labels = {"position": (0, 5), "egocentric_side": "left", "passage": "open_area"}
    nearest = labels | {"id": 9, "reason": "dead_end", "robot_distance": 1}
    return make_decision(labels | query, labels, set_aside=[nearest], pose=(0, 0, 0))


def test_why_not_labeled_subgoals_are_named_distinctly():
    explanation = why_not(make_labeled_decision({"p_success": 0.0}), 4)
    assert explanation.summary == (
        "That open area is almost surely a dead end (1% likely to reach the goal), and trying it first would add "
        "about 8 m. I prefer the second open area on my left (Subgoal 0)."
    )
    assert "Subgoal 4 is the third open area on my left, 5 m away." in explanation.text


@given(brute_force.decision_dicts(min_count=2), st.booleans())
def test_summary_arbitrary_decision_is_short_and_never_certain(data, vanished):
    for subgoal in data["subgoals"]:
        subgoal.update(position=(0, 5), egocentric_side="left", passage="open_area")
    decision = Decision.from_dict(data)
    for subgoal_id in decision.ids:
        explanation = replace(why_not(decision, subgoal_id), vanished=vanished)
        assert len(explanation.summary.split()) <= 35
        assert not re.search(r"\b(0|100)%", f"{explanation.summary} {explanation.text}")
