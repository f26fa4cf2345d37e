"""Questions through `Navigator`, in an east-west corridor with two doors on its south side and one on its north."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.maps import grid_from_ascii

from whynot import Decision, Estimate, GridMap, Navigator, Recorder, Recording, why_not
from whynot.assistance.learned_policy import PRETRAINED_POLICY_PATH
from whynot.errors import InvalidInputError, WhynotError
from whynot.explaining.descriptions import describe_subgoals
from whynot.explaining.relative_positions import compute_relative_positions
from whynot.planning.decision import ExclusionReason

HALL_ASCII = """
    ??????????????????????????????????
    ??????????????????????????????????
    ??################..############??
    ??..............................??
    ??..............................??
    ??..............................??
    ??..............................??
    ??##########..########..########??
    ??????????????????????????????????
    ??????????????????????????????????
    ??????????????????????????????????
    ??????????????????????????????????
"""
# The same map, after the robot has seen through the second south door into a room with two frontiers.
ROOM_ASCII = """
    ??????????????????????????????????
    ??????????????????????????????????
    ??################..############??
    ??..............................??
    ??..............................??
    ??..............................??
    ??..............................??
    ??##########..########..########??
    ??????????????????..........??????
    ??????????????????..........??????
    ??????????????????##########??????
    ??????????????????????????????????
"""
HALL = grid_from_ascii(HALL_ASCII)
ROOM = grid_from_ascii(ROOM_ASCII)
START_POSE = (4.0, 3.5, 0.0)
GOAL = (8.0, -20.0)
FRONTIER_POSITIONS = {"west": (1, 3), "east": (16, 3), "north": (9.5, 5), "near": (6.5, 2), "far": (11.5, 2)}


class UniformEstimator:
    """Gives every subgoal the same p_success, except those for which `is_unlikely` returns True."""

    def __init__(self, is_unlikely=lambda _: False):
        self.is_unlikely = is_unlikely

    def estimate(self, observation, subgoals):
        return [
            Estimate(1e-4 if self.is_unlikely(subgoal) else 0.45, subgoal.unseen_distance + 5, 8.0)
            for subgoal in subgoals
        ]


class ConfidentEstimator:
    def estimate(self, observation, subgoals):
        return [
            Estimate(0.99 if get_frontier_name(subgoal.position) == "near" else 0.01, subgoal.unseen_distance, 1.0)
            for subgoal in subgoals
        ]


class UncertainEstimator:
    def estimate(self, observation, subgoals):
        return [Estimate(0.25, subgoal.unseen_distance + 20, 25.0) for subgoal in subgoals]


class ScriptedAdvisor:
    """Returns `replies` in order, and records the questions."""

    def __init__(self, *replies):
        self.replies, self.questions = list(replies), []

    def __call__(self, question):
        self.questions.append(question)
        return self.replies.pop(0)


def decide_with_replies(*replies, **overrides):
    """Make one decision at START_POSE with a scripted advisor. Return the navigator, the decision and the advisor."""
    advisor = ScriptedAdvisor(*replies)
    options = {"estimator": UniformEstimator(), "questions": 1, "ask": "first"} | overrides
    navigator = Navigator(advisor=advisor, **options)
    return navigator, navigator.decide(HALL, START_POSE, GOAL), advisor


def get_frontier_name(position):
    return min(FRONTIER_POSITIONS, key=lambda name: math.dist(FRONTIER_POSITIONS[name], position))


def get_subgoal_id(frontier_name, decision):
    ids_by_name = {get_frontier_name(position): subgoal_id for subgoal_id, position in decision.positions.items()}
    return ids_by_name[frontier_name]


@pytest.fixture(scope="module")
def unadvised_decision():
    decision = Navigator(estimator=UniformEstimator()).decide(HALL, START_POSE, GOAL)
    assert get_frontier_name(decision.target) == "near"
    return decision


def test_default_budget_asks_nothing(unadvised_decision):
    navigator = Navigator(estimator=UniformEstimator(), advisor=ScriptedAdvisor())
    assert navigator.decide(HALL, START_POSE, GOAL) == unadvised_decision
    assert navigator.questions_asked == 0


def test_question_offers_tentative_choice_and_states_value(unadvised_decision):
    _, _, advisor = decide_with_replies("I don't know")
    (question,) = advisor.questions
    chosen, alternative = question.options
    assert chosen.subgoal == unadvised_decision.order[0] != alternative.subgoal
    assert question.text.startswith(f"Is the goal through the first opening on my right (Subgoal {chosen.subgoal})")
    assert question.text.endswith(f"(Subgoal {alternative.subgoal})?")
    assert question.value > 1
    assert f"save {question.value:.1f} m" in question.why


def test_dont_know_reply_leaves_decision_unchanged(unadvised_decision):
    _, decision, _ = decide_with_replies("I don't know")
    assert decision.model_copy(update={"exchange": None}) == unadvised_decision


@pytest.mark.parametrize("advice_mode", ["indirect", "direct"])
@pytest.mark.parametrize(
    ("reply_template", "expected_frontier"),
    [
        ("take the second opening on your right", "far"),
        ("the door on your left", "north"),
        ("straight on", "east"),
        ("go straight on for 12 metres", "east"),
        ("turn back", "west"),
        ("turn left and go 10 metres", "north"),
        ("Subgoal {far_id}", "far"),
    ],
)
def test_reply_determines_final_decision(unadvised_decision, reply_template, expected_frontier, advice_mode):
    reply = reply_template.format(far_id=get_subgoal_id("far", unadvised_decision))

    _, decision, _ = decide_with_replies(reply, advice=advice_mode)

    assert (decision.id, get_frontier_name(decision.target)) == (0, expected_frontier)
    assert f"Subgoal {decision.order[0]}" in decision.exchange.reply
    assert not any(subgoal.switch_cost for subgoal in decision.subgoals)  # The tentative choice was rolled back.
    assert f'You told me "{reply}"' in why_not(decision, unadvised_decision.order[0]).text


@pytest.mark.parametrize("advice_mode", ["indirect", "direct"])
def test_negated_reply_avoids_subgoal(unadvised_decision, advice_mode):
    tentative_id = unadvised_decision.order[0]
    _, decision, _ = decide_with_replies(f"not {tentative_id}", advice=advice_mode)
    assert decision.order[0] != tentative_id


def test_unusable_reply_repeats_question_with_cause_at_no_cost():
    navigator, decision, advisor = decide_with_replies("over there", "99", "third right", "second right")
    causes = [question.again.split(" Say something like")[0] for question in advisor.questions]
    assert causes == ["", "I did not understand that.", "I have no Subgoal 99.", "I count 2 openings that way."]
    assert (navigator.questions_asked, get_frontier_name(decision.target)) == (1, "far")


@pytest.mark.parametrize("replies", [[None], ["what?"] * 20], ids=["no_reply", "attempts_exhausted"])
def test_unanswered_question_keeps_tentative_choice(unadvised_decision, replies):
    navigator, decision, _ = decide_with_replies(*replies)
    assert decision.target == unadvised_decision.target
    assert (decision.exchange.answer, navigator.questions_asked) == (None, 1)


def test_non_string_reply_raises_and_navigator_stays_usable(unadvised_decision):
    navigator = Navigator(estimator=UniformEstimator(), advisor=lambda _: 3, questions=1, ask="first")
    with pytest.raises(InvalidInputError, match="3"):
        navigator.decide(HALL, START_POSE, GOAL)
    assert navigator.decide(HALL, START_POSE, GOAL).target == unadvised_decision.target


def test_questions_respect_budget_and_minimum_interval():
    navigator, _, advisor = decide_with_replies(*["no idea"] * 9, questions=2)
    for x in (4.0, 4.5, 5.0, 7.0, 10.0, 13.0):
        navigator.decide(HALL, (x, 3.5, 0.0), GOAL)
    assert [(question.number, question.decision.pose[0]) for question in advisor.questions] == [(1, 4.0), (2, 7.0)]


def test_resolver_door_in_adjacent_wall_is_on_that_side():
    cells = np.full((60, 140), -1, np.int8)
    cells[10:30, 20:120], cells[[9, 30], 20:120], cells[30, 70:80] = 0, 100, 0
    navigator = Navigator(estimator=UniformEstimator())
    decision = navigator.decide(GridMap(cells, 0.1), (4.0, 2.7, 0.0), (8.0, 20.0))
    subgoals = sorted(describe_subgoals(decision).values(), key=lambda subgoal: subgoal.position)
    assert [subgoal.side for subgoal in subgoals] == ["behind", "left", "ahead"]


def test_resolver_sides_follow_robot_heading():
    advisor = ScriptedAdvisor("first on your left")
    navigator = Navigator(estimator=UniformEstimator(), advisor=advisor, questions=1, ask="first")
    assert get_frontier_name(navigator.decide(HALL, (14.0, 3.5, math.pi), GOAL).target) == "far"


@given(st.floats(2, 15), st.floats(2.8, 4.2), st.floats(-math.pi, math.pi))
def test_resolver_sides_agree_with_explanation_positions(x, y, yaw):
    navigator = Navigator(estimator=UniformEstimator())
    decision = navigator.decide(HALL, (x, y, yaw), GOAL)
    egocentric_subgoals = describe_subgoals(decision)
    for relative_position in compute_relative_positions(decision, decision.ids):
        side, phrase = egocentric_subgoals[relative_position.subgoal].side, str(relative_position)
        is_door = get_frontier_name(relative_position.position) not in ("west", "east")
        # An explanation uses the straight line to a door, which may be nearly parallel to the door's wall.
        is_along_wall = is_door and side in ("left", "right") and "straight ahead" in phrase
        assert side in phrase or relative_position.distance < 1 or is_along_wall


def decide_at_room(navigator):
    """Return the decision on the map ROOM, and the ids of the subgoals inside the room."""
    decision = navigator.decide(ROOM, (10.0, 3.5, 0.0), GOAL)
    return decision, {subgoal_id for subgoal_id, (_, y) in decision.positions.items() if y < 1.9}


def test_indirect_advice_propagates_to_child_frontiers():
    navigator, _, _ = decide_with_replies("second right")
    decision, room_ids = decide_at_room(navigator)
    assert len(room_ids) == 2
    assert set(decision.advice[0].subgoals) == room_ids
    assert decision.order[0] in room_ids


def test_indirect_advice_is_outweighed_by_low_estimates():
    navigator, _, _ = decide_with_replies("second right")
    _, room_ids = decide_at_room(navigator)
    navigator.estimator.is_unlikely = lambda subgoal: subgoal.id in room_ids

    decision, _ = decide_at_room(navigator)

    assert decision.order[0] not in room_ids
    assert "outweighed" in why_not(decision, decision.order[0]).text


def test_exchange_appears_in_only_one_decision():
    navigator, decision, _ = decide_with_replies("second right")
    assert decision.exchange is not None
    assert navigator.decide(HALL, START_POSE, GOAL).exchange is None


def instruct_to_take_unlikely_door():
    estimator = UniformEstimator(lambda subgoal: get_frontier_name(subgoal.position) == "far")
    navigator, decision, _ = decide_with_replies("second right", advice="direct", estimator=estimator)
    return navigator, decision


def test_direct_advice_overrides_estimates():
    _, decision = instruct_to_take_unlikely_door()
    assert get_frontier_name(decision.target) == "far"
    assert {subgoal.reason for subgoal in decision.set_aside} == {ExclusionReason.TOLD_OTHERWISE}


def test_direct_advice_expires_after_distance_to_subgoal():
    navigator, _ = instruct_to_take_unlikely_door()
    assert get_frontier_name(navigator.decide(HALL, (8.0, 3.5, 0.0), GOAL).target) == "far"
    decision = navigator.decide(HALL, (13.0, 3.5, 0.0), GOAL)
    assert get_frontier_name(decision.target) != "far"
    assert not decision.advice


def test_new_goal_clears_advice():
    navigator, _, _ = decide_with_replies("second right")
    assert not navigator.decide(HALL, START_POSE, (9.0, 20.0)).advice


def test_rejected_goal_preserves_advice_and_subgoals():
    navigator, expected, _ = decide_with_replies("second right")
    with pytest.raises(WhynotError, match="obstacle"):
        navigator.decide(HALL, START_POSE, (3.0, 2.25))
    assert navigator.observation.terrain.goal == GOAL
    decision = navigator.decide(HALL, START_POSE, GOAL)
    assert (decision.advice, decision.order) == (expected.advice, expected.order)


@pytest.mark.parametrize("frontier_name", ["near", "west"])
def test_accepted_explanation_clears_advice(frontier_name):
    navigator, advised_decision, _ = decide_with_replies("second right")
    navigator.accept(why_not(advised_decision, get_subgoal_id(frontier_name, advised_decision)))
    decision = navigator.decide(HALL, START_POSE, GOAL)
    assert (get_frontier_name(decision.target), decision.advice) == (frontier_name, ())


def test_why_not_advised_decision_gives_valid_counterfactuals():
    _, decision, _ = decide_with_replies("second right")
    explanations = [why_not(decision, subgoal_id) for subgoal_id in decision.order[1:]]
    counterfactuals = [explanation for explanation in explanations if explanation.changes]
    assert counterfactuals
    assert all(explanation.counterfactual_order[0] == explanation.subgoal for explanation in counterfactuals)


def test_exchange_round_trips_through_recording_without_control_characters(tmp_path):
    _, decision, _ = decide_with_replies("Second\x00 right!", recorder=Recorder(path := tmp_path / "a.trip"))
    assert list(Recording(path).decisions()) == [decision] == [Decision.from_dict(decision.to_dict())]
    assert decision.exchange.answer == "Second right!"


@pytest.mark.parametrize("policy", ["learned", PRETRAINED_POLICY_PATH], ids=["name", "path"])
@pytest.mark.parametrize(("estimator_type", "expected_count"), [(ConfidentEstimator, 0), (UncertainEstimator, 1)])
def test_learned_policy_asks_only_when_uncertain(policy, estimator_type, expected_count):
    navigator, _, _ = decide_with_replies("no idea", ask=policy, estimator=estimator_type(), questions=2)
    assert navigator.questions_asked == expected_count


def test_custom_policy_receives_value_of_information():
    values_m = []
    decide_with_replies(ask=lambda occasion: values_m.append(occasion.doubt.value))
    (value_m,) = values_m
    assert math.isfinite(value_m)


@pytest.mark.parametrize(
    ("options", "expected_pattern"),
    [
        ({"questions": 1}, "advisor"),
        ({"questions": -1}, "questions.*-1"),
        ({"question": 1}, "'questions'"),
        ({"questions": 1, "advisor": print, "ask": "lerned"}, "'lerned'"),
    ],
)
def test_navigator_invalid_question_option_raises(options, expected_pattern):
    with pytest.raises(WhynotError, match=expected_pattern):
        Navigator(estimator="geometric", **options)
