import numpy as np
import pytest

from whynot.assistance.learned_policy import POLICY_FEATURE_NAMES, LearnedPolicy
from whynot.assistance.reference_resolution import ReferenceResolver
from whynot.assistance.reply_parser import parse_reply
from whynot.data.advisor import format_directions
from whynot.errors import InvalidInputError
from whynot.evaluation.evaluator import ResumeError, evaluate_episodes
from whynot.evaluation.metrics import compute_gap_closed
from whynot.evaluation.results import Setup
from whynot.parallel import TaskRunner
from whynot.simulation.agents import NavigatorAgent, make_navigator
from whynot.simulation.caching import load_cached_traversability_map
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import draw_episodes
from whynot.training.question_policy import collect_oracle_labels, fit_question_policy
from whynot.visualization.plots.evaluations import save_question_budget_plot

IN_PROCESS = TaskRunner(jobs=1)
FEATURE_COUNT = len(POLICY_FEATURE_NAMES)


def evaluate(episodes, output_path=None, mistakes=0.0, **question_options):
    setup = Setup(rig={"camera": False}, asking=question_options, mistakes=mistakes)
    return list(evaluate_episodes(setup, episodes, output_path, IN_PROCESS))


@pytest.fixture(scope="module")
def episodes():
    return list(draw_episodes([], "building", 6, radius=0.22, seed=0))


@pytest.fixture(scope="module")
def unaided_results(episodes):
    return evaluate(episodes)


@pytest.fixture(scope="module")
def worst_result(unaided_results):
    result = max(unaided_results, key=lambda result: result.distance_m / result.known_map_m)
    assert result.questions == 0
    assert result.distance_m > 1.3 * result.known_map_m
    return result


@pytest.fixture(scope="module")
def aided_results(episodes, worst_result):
    """The worst episode with two questions, by policy."""
    episode = episodes[worst_result.episode]
    return {policy: evaluate([episode], questions=2, ask=policy)[0] for policy in ("teacher", "learned")}


@pytest.mark.parametrize("policy", ["teacher", "learned"])
def test_two_questions_remove_most_of_worst_detour(aided_results, worst_result, policy):
    assert 0 < aided_results[policy].questions <= 2
    assert compute_gap_closed([aided_results[policy]], [worst_result]).fraction > 0.5


def test_learned_policy_result_differs_from_unaided_only_in_questions(aided_results, worst_result):
    assert aided_results["learned"].setup.policy
    assert aided_results["learned"].setup.without_questions == worst_result.setup


def test_question_budget_plot_names_policy_and_advice(aided_results, worst_result, tmp_path):
    save_question_budget_plot(tmp_path / "budget.svg", [[result] for result in (worst_result, *aided_results.values())])
    assert "teacher, indirect" in (tmp_path / "budget.svg").read_text()


@pytest.mark.parametrize(("policy", "advice"), [("first", "direct"), ("random", "indirect")])
def test_wrong_answers_still_reach_goal_within_budget(episodes, unaided_results, policy, advice):
    results = evaluate(episodes[:3], mistakes=1.0, questions=3, ask=policy, advice=advice)
    assert all(result.reached and result.questions <= 3 for result in results)
    assert sum(result.questions for result in results) > 3
    assert [result.path for result in results] != [result.path for result in unaided_results[:3]]


def test_format_directions_resolves_to_same_subgoal(episodes):
    robot = GridRobot(load_cached_traversability_map(episodes[2].map, 0.22), episodes[2], RobotConfig(camera=False))
    navigator, sides = make_navigator(robot, estimator="geometric"), set()

    def check_round_trip(decision):
        resolver = ReferenceResolver(navigator.observation.terrain, navigator.subgoals, decision)
        for egocentric in resolver.egocentric_subgoals.values():
            sides.add(egocentric.side)
            reference = parse_reply(format_directions(egocentric)).reference
            assert resolver.resolve_reference(reference, decision.order[:2]) == [egocentric.subgoal]

    run_episode(robot, NavigatorAgent(navigator, check_round_trip))
    assert len(sides) == 4


def test_collect_oracle_labels_gives_value_to_minority_of_rows(episodes):
    rows = np.concatenate(list(collect_oracle_labels(episodes[2:4], "geometric", IN_PROCESS)))
    assert np.isfinite(rows).all()
    assert 0 < np.count_nonzero(rows[:, -1]) < len(rows) / 2


def test_fit_question_policy_without_useful_questions_raises():
    with pytest.raises(InvalidInputError):
        fit_question_policy(np.zeros((100, FEATURE_COUNT + 1)), 2.0)


@pytest.fixture(scope="module")
def fitted_policy():
    """Fitted to values whose log mean is 1.5 times feature 2, plus a constant."""
    rng = np.random.default_rng(0)
    features = rng.uniform(0, 2, (20_000, FEATURE_COUNT))
    values_m = 10.0 * (rng.random(len(features)) < np.exp(1.5 * features[:, 2] - 1.5) / 10)
    return fit_question_policy(np.column_stack([features, values_m]), 2.0)


def test_fit_question_policy_recovers_weights(fitted_policy):
    assert list(fitted_policy.weights.values()) == pytest.approx(1.5 * (np.arange(FEATURE_COUNT) == 2), abs=0.1)


def test_fitted_policy_round_trips_through_file(fitted_policy, tmp_path):
    (path := tmp_path / "policy.json").write_text(fitted_policy.model_dump_json())
    assert LearnedPolicy.load(path) == fitted_policy


def test_evaluate_after_policy_file_change_does_not_resume(episodes, fitted_policy, tmp_path):
    (path := tmp_path / "policy.json").write_text(fitted_policy.model_dump_json())
    evaluate(episodes[:1], tmp_path / "runs.jsonl", questions=1, ask=str(path))
    path.write_text(fitted_policy.model_copy(update={"price": 9.0}).model_dump_json())
    with pytest.raises(ResumeError):
        evaluate(episodes[:2], tmp_path / "runs.jsonl", questions=1, ask=str(path))
