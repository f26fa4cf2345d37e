import json

import pytest
from support.cli_runner import run_cli
from support.stored_files import STORED_DIRECTORY

from whynot import Recording, why_not
from whynot.errors import ConfigError, InvalidInputError, UnknownSubgoalError
from whynot.explaining.explanation import runner_up

RECORDING_PATH = STORED_DIRECTORY / "recording.trip"
DECISION_ID = 2


@pytest.fixture(scope="module")
def decisions():
    return list(Recording(RECORDING_PATH).decisions())


@pytest.fixture(scope="module")
def explanation(decisions):
    return why_not(decisions[DECISION_ID], runner_up(decisions[DECISION_ID]))


def query_decision(*arguments):
    return run_cli("why-not", RECORDING_PATH, *arguments, "--decision", DECISION_ID)


def format_expected_answer(explanation):
    return f"{explanation.summary}\n\nDecision {DECISION_ID}: {explanation.text}\n"


def test_why_not_subgoal_prints_summary_and_then_text(explanation):
    assert query_decision(explanation.subgoal) == format_expected_answer(explanation)


def test_why_not_json_prints_explanation_fields(explanation):
    assert json.loads(query_decision(explanation.subgoal, "--json"))["kind"] == explanation.kind


def test_why_not_place_explains_nearest_subgoal(decisions, explanation):
    position = decisions[DECISION_ID].positions[explanation.subgoal]
    assert query_decision("--place", *position) == format_expected_answer(explanation)


def test_why_not_without_decision_uses_last_with_candidate(decisions, explanation):
    expected_id = max(decision.id for decision in decisions if explanation.subgoal in decision.order)
    assert f"\nDecision {expected_id}: " in run_cli("why-not", RECORDING_PATH, explanation.subgoal)


def test_why_not_without_query_lists_targets(decisions):
    stdout = run_cli("why-not", RECORDING_PATH)
    assert f"Subgoal {decisions[DECISION_ID].order[0]}" in stdout
    assert "the goal" in stdout


def test_why_not_only_decision_lists_subgoal_costs(decisions, explanation):
    assert f"{decisions[DECISION_ID].cost_if_first[explanation.subgoal]:.1f} m" in query_decision()


def test_why_not_exported_decision_gives_same_explanation(explanation, tmp_path):
    (decision_path := tmp_path / "decision.json").write_text(query_decision("--json"), "utf-8-sig")
    assert run_cli("why-not", decision_path, explanation.subgoal) == format_expected_answer(explanation)


@pytest.mark.parametrize(
    ("arguments", "expected_type", "expected_text"),
    [
        ([0, "--decision", 9999], InvalidInputError, "9999"),
        ([9999], UnknownSubgoalError, "9999"),
        ([0, "--place", 1, 1], ConfigError, "--place"),
        (["--evidence", "saliency.png"], ConfigError, "--evidence"),
        (["--live"], ConfigError, "no recording"),
        ([0, "--namespace", "one"], ConfigError, "requires --live"),
    ],
)
def test_why_not_invalid_query_raises(arguments, expected_type, expected_text):
    with pytest.raises(expected_type, match=expected_text):
        run_cli("why-not", RECORDING_PATH, *arguments)
