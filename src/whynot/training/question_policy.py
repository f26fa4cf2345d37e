"""Trains the policy that decides when to ask, by regression on the distance that the oracle's answer would save."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy.optimize import minimize

from whynot.assistance.learned_policy import POLICY_FEATURE_NAMES, LearnedPolicy, extract_policy_features
from whynot.assistance.policies import Occasion
from whynot.assistance.question_manager import MAX_QUESTION_COUNT
from whynot.config import Settings
from whynot.data.advisor import SimulatedAdvisor
from whynot.errors import InvalidInputError
from whynot.mapping.grid import Floats
from whynot.parallel import TaskRunner
from whynot.simulation.agents import NavigatorAgent, make_navigator
from whynot.simulation.caching import load_cached_estimator, load_cached_traversability_map
from whynot.simulation.episode_validation import validate_episodes
from whynot.simulation.episodes import Episode
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode

MIN_ORACLE_QUESTION_COUNT = 20
# The robot follows the oracle only sometimes, so that it also visits the states that its own mistakes lead to.
_USEFUL_QUESTION_PROBABILITY = 0.2
_USELESS_QUESTION_PROBABILITY = 0.02
# These keep one trip from dominating the fit.
_MAX_TRIP_DISTANCE_M = 120.0
_MAX_QUESTION_VALUE_M = 40.0
_L2_WEIGHT = 10.0


def collect_oracle_labels(
    episodes: Sequence[Episode], estimator_name: str, task_runner: TaskRunner
) -> Iterator[Floats]:
    """Run each episode, and yield one array for each, in order of completion.

    An array has a row for each chance to ask: the policy features, then the meters that asking would save.
    """
    validate_episodes(episodes, Settings().robot_radius)
    load_cached_estimator(estimator_name)  # Rejects a mistyped name before any worker starts.
    for _, rows in task_runner.map_unordered(partial(_label_episode, estimator_name), list(enumerate(episodes))):
        yield rows


def fit_question_policy(rows: Floats, price_m: float) -> LearnedPolicy:
    """Fit a Poisson regression, which estimates the mean of a value that is mostly zero.

    Args:
        rows: From `collect_oracle_labels`.
        price_m: The expected saving that the policy requires for its last question.

    Raises:
        InvalidInputError: Fewer than MIN_ORACLE_QUESTION_COUNT rows have a saving.
    """
    rows = np.unique(rows, axis=0)  # Also sorts, so that the order in which workers finished does not matter.
    features, values_m = rows[:, :-1], rows[:, -1].clip(max=_MAX_QUESTION_VALUE_M)
    if (question_count := np.count_nonzero(values_m)) < MIN_ORACLE_QUESTION_COUNT:
        raise InvalidInputError(
            f"the oracle would ask {question_count} times in these episodes, and training requires at least"
            f" {MIN_ORACLE_QUESTION_COUNT}; give more episodes"
        )
    means, scales = features.mean(0), np.where(features.std(0) > 0, features.std(0), 1)
    design_matrix = np.column_stack([(features - means) / scales, np.ones(len(features))])

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        log_rates, regularized = design_matrix @ parameters, np.append(parameters[:-1], 0)
        rates = np.exp(log_rates.clip(max=20))
        loss = (rates - values_m * log_rates).sum() + _L2_WEIGHT * regularized @ regularized
        return loss, design_matrix.T @ (rates - values_m) + 2 * _L2_WEIGHT * regularized

    parameters = minimize(compute_loss_and_gradient, np.zeros(design_matrix.shape[1]), jac=True, method="L-BFGS-B").x
    weights = parameters[:-1] / scales
    return LearnedPolicy(
        weights=dict(zip(POLICY_FEATURE_NAMES, weights.round(4).tolist(), strict=True)),
        bias=round(parameters[-1] - weights @ means, 4),
        price=price_m,
    )


def _label_episode(estimator_name: str, seed_and_episode: tuple[int, Episode]) -> Floats:
    seed, episode = seed_and_episode
    traversability_map = load_cached_traversability_map(episode.map, Settings().robot_radius)
    robot = GridRobot(traversability_map, episode, RobotConfig(camera=False))
    advisor = SimulatedAdvisor(robot.traversability_map.oracle)
    rng = np.random.default_rng(seed)
    rows = []

    def should_ask(policy_input: Occasion) -> bool:
        value_m = advisor.compute_question_value(policy_input)
        rows.append([*extract_policy_features(policy_input), value_m])
        return rng.random() < (_USEFUL_QUESTION_PROBABILITY if value_m else _USELESS_QUESTION_PROBABILITY)

    estimator = load_cached_estimator(estimator_name)
    navigator = make_navigator(
        robot, estimator=estimator, advisor=advisor, ask=should_ask, questions=MAX_QUESTION_COUNT
    )
    run_episode(robot, NavigatorAgent(navigator), max_distance_m=_MAX_TRIP_DISTANCE_M)
    return np.reshape(rows, (-1, len(POLICY_FEATURE_NAMES) + 1))
