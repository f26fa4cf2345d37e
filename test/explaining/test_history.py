import tracemalloc

import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

from whynot import Decision, Navigator
from whynot.errors import UnknownSubgoalError
from whynot.explaining.history import DecisionHistory, NoDecisionError, UnknownDecisionError


def make_decision(decision_id, subgoal_ids):
    estimate = {"p_success": 0.5, "success_cost": 10, "exploration_cost": 5}
    subgoals = [
        {"id": subgoal_id, "robot_distance": 1 + rank, **estimate} for rank, subgoal_id in enumerate(subgoal_ids)
    ]
    return Decision.from_dict({"id": decision_id, "subgoals": subgoals, "between": [[0, 4], [4, 0]]})


@pytest.fixture
def history():
    """Three decisions, of which the last no longer contains subgoal 2."""
    return DecisionHistory([make_decision(0, [1, 2]), make_decision(1, [1, 2]), make_decision(2, [1, 3])])


def test_why_not_defaults_to_latest_decision(history):
    explanation = history.why_not(1)
    assert (explanation.decision_id, explanation.vanished) == (2, False)


def test_why_not_with_decision_id_uses_that_decision(history):
    explanation = history.why_not(2, 0)
    assert (explanation.decision_id, explanation.vanished) == (0, False)


def test_why_not_vanished_subgoal_uses_last_decision_containing_it(history):
    explanation = history.why_not(2)
    assert (explanation.decision_id, explanation.vanished) == (1, True)
    assert explanation.text.startswith("I would have preferred Subgoal 2")
    assert "That was at decision 1. Subgoal 2 has since vanished" in explanation.text


def test_why_not_subgoal_absent_from_requested_decision_raises(history):
    with pytest.raises(UnknownSubgoalError, match="1, 3"):
        history.why_not(2, 2)


def test_why_not_empty_history_raises():
    with pytest.raises(NoDecisionError):
        DecisionHistory().why_not(1)


def test_why_not_evicted_decision_raises_with_retained_range():
    history = DecisionHistory([make_decision(decision_id, [1, 2]) for decision_id in (0, 2, 4)], max_length=2)
    with pytest.raises(UnknownDecisionError, match="2 to 4"):
        history.why_not(1, 0)


def test_get_decision_with_keepouts_round_trips():
    navigator = Navigator(estimator="geometric", boundary=[(-1, -1), (30, -1), (30, 9), (-1, 9)])
    decision = navigator.decide(grid_from_ascii(CORRIDOR), CORRIDOR_POSE, (20, 1.3))
    assert decision.subgoals and decision.off_limits
    assert DecisionHistory([decision]).get_decision() == decision


def test_add_sixteen_candidates_retains_under_eight_kilobytes():
    rng, history, decision_count = np.random.default_rng(0), DecisionHistory(), 100
    names = "p_success", "success_cost", "exploration_cost", "robot_distance"
    tracemalloc.start()
    for decision_id in range(decision_count):
        subgoals = [{"id": index, **dict(zip(names, rng.random(4).tolist(), strict=True))} for index in range(16)]
        between = rng.random((16, 16)).tolist()
        history.add(Decision.from_dict({"id": decision_id, "subgoals": subgoals, "between": between}))
    retained_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert retained_bytes / decision_count < 8000
