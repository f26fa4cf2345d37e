"""Measures how a trip's distance depends on each decision, by rerunning the episode with that decision overridden."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whynot.errors import ConfigError, InvalidInputError
from whynot.estimation.loading import is_import_path
from whynot.estimation.protocol import Estimate, Estimator, Observation, uses_merged_subgoals
from whynot.evaluation.metrics import get_penalized_distances
from whynot.evaluation.results import EpisodeResult, load_evaluated_estimator, load_traversability_map, recreate_robot
from whynot.inspection.decision_lookup import get_candidate_index
from whynot.mapping.distance_field import DistanceField
from whynot.mapping.grid import GridMap, Point
from whynot.mapping.subgoals import Subgoal
from whynot.parallel import TaskRunner
from whynot.planning.decision import Decision
from whynot.simulation.agents import NavigatorAgent, make_navigator
from whynot.simulation.runner import Trajectory, get_max_distance, run_episode

_OVERRIDE_DECISION_COUNT = 10  # With only one, the robot would turn back at the next decision.
_RERUN_TOLERANCE_M = 0.5
_MAX_SHARED_PATH_M = 3.0  # Two subgoals lie in the same direction if the paths to them share more than this.
_MIN_IMPROVEMENT_M = 3.0  # Of the true total cost, for an alternative to count as better.
_FORCED_ESTIMATE = Estimate(1.0, 0.0, 0.0)
_SUPPRESSED_ESTIMATE = Estimate(0.0, 0.0, 1000.0)


class DecisionSensitivity(NamedTuple):
    """The effect of overriding one decision.

    Attributes:
        alternative_id: A subgoal in another direction: one with a lower true cost, or else the next best by
            expected cost.
        cost_margin_m: The alternative's expected cost minus the chosen subgoal's.
        distance_change_m: The change in the trip's distance when the robot heads for the alternative.
    """

    decision_id: int
    distance_traveled_m: float
    position: Point
    chosen_id: int
    alternative_id: int
    alternative_position: Point
    cost_margin_m: float
    distance_change_m: float

    def to_dict(self) -> dict[str, Any]:
        return {
            "decision": self.decision_id,
            "driven_m": self.distance_traveled_m,
            "place": self.position,
            "chosen": self.chosen_id,
            "rival": self.alternative_id,
            "rival_place": self.alternative_position,
            "margin_m": self.cost_margin_m,
            "change_m": self.distance_change_m,
        }


def sensitive_moments(
    run: EpisodeResult, *, count: int = 30, workers: TaskRunner | None = None, estimator: str | None = None
) -> list[DecisionSensitivity]:
    """Override up to `count` evenly spaced decisions of an episode, each in a rerun of its own.

    Args:
        estimator: Must repeat the result's estimator if that is an import path. Results may come from an untrusted
            file, which must not be able to run code by itself.

    Raises:
        ConfigError: `estimator` is required and missing, or differs from the result's.
        InvalidInputError: The goal is unreachable, or a rerun does not reproduce the result.
    """
    evaluated_name = run.setup.estimator
    if estimator not in (None, evaluated_name):
        raise ConfigError(f"estimator is {estimator}, but episode {run.episode} was evaluated with {evaluated_name}")
    if is_import_path(evaluated_name) and not estimator:
        raise ConfigError(
            f"the estimator of episode {run.episode} is an import path, which runs code;"
            f" if you trust it, give --estimator {evaluated_name}"
        )
    if run.known_map_m is None:
        raise InvalidInputError(f"no path connects the start and the goal of episode {run.episode}")
    trajectory, decision_log = _rerun_episode(run)
    if abs(trajectory.distance_m - run.distance_m) > _RERUN_TOLERANCE_M:
        raise InvalidInputError(
            f"episode {run.episode} has distance_m={run.distance_m:.1f}, but a rerun gives"
            f" {trajectory.distance_m:.1f}; evaluate it again with this version of whynot"
        )
    choices = [(traveled_m, decision) for traveled_m, decision in decision_log if len(decision.subgoals) > 1]
    indices = np.unique(np.linspace(0, len(choices) - 1, min(count, len(choices))).round().astype(int))
    traversability_map = load_traversability_map(run)
    goal_field = traversability_map.compute_distances_to(run.goal)
    overrides = [_select_alternative(*choices[index], traversability_map.world.grid, goal_field) for index in indices]
    distances_m = dict((workers or TaskRunner(1)).map_unordered(partial(_measure_override, run), overrides))
    baseline_m = _get_penalized_distance(run, trajectory)
    return [override._replace(distance_change_m=distances_m[override] - baseline_m) for override in overrides]


def _select_alternative(
    distance_traveled_m: float, decision: Decision, grid: GridMap, goal_field: DistanceField
) -> DecisionSensitivity:
    """Select the subgoal to force in place of the chosen one. The result's `distance_change_m` is still 0."""
    candidates, expected_costs_m = decision.subgoals, decision.cost_if_first
    chosen_index = get_candidate_index(decision, decision.order[0])
    robot_distances_m = np.array([candidate.robot_distance for candidate in candidates])
    shared_path_m = (robot_distances_m + robot_distances_m[chosen_index] - decision.between[chosen_index]) / 2
    cells = grid.world_to_cells(np.array([candidate.position for candidate in candidates]))
    true_costs_m = robot_distances_m + goal_field.get_distances(np.clip(cells, 0, np.subtract(grid.cells.shape, 1)))
    better_costs_m = np.where(true_costs_m < true_costs_m[chosen_index] - _MIN_IMPROVEMENT_M, true_costs_m, np.inf)
    # The last key is the primary one.
    sort_keys = [
        [expected_costs_m[candidate.id] for candidate in candidates],
        better_costs_m,
        shared_path_m > _MAX_SHARED_PATH_M,
    ]
    ranking = np.lexsort(np.array(sort_keys))
    alternative = candidates[int(ranking[ranking != chosen_index][0])]
    assert decision.pose is not None and alternative.position is not None
    return DecisionSensitivity(
        decision_id=decision.id,
        distance_traveled_m=distance_traveled_m,
        position=decision.pose[:2],
        chosen_id=decision.order[0],
        alternative_id=alternative.id,
        alternative_position=alternative.position,
        cost_margin_m=expected_costs_m[alternative.id] - decision.expected_cost,
        distance_change_m=0.0,
    )


def _measure_override(result: EpisodeResult, override: DecisionSensitivity) -> float:
    """Return the penalized distance in meters of a rerun with `override`."""
    return _get_penalized_distance(result, _rerun_episode(result, override)[0])


def _get_penalized_distance(result: EpisodeResult, trajectory: Trajectory) -> float:
    rerun_result = result.model_copy(update={"distance_m": trajectory.distance_m, "reached": trajectory.reached})
    return get_penalized_distances([rerun_result]).item()


def _rerun_episode(
    result: EpisodeResult, override: DecisionSensitivity | None = None
) -> tuple[Trajectory, list[tuple[float, Decision]]]:
    """Return the trajectory, and each decision with the distance in meters traveled before it."""
    robot, decision_log = recreate_robot(result), list[tuple[float, Decision]]()
    estimator = _OverridingEstimator(load_evaluated_estimator(result))

    def record_decision(decision: Decision) -> None:
        decision_log.append((robot.distance_traveled_m, decision))
        update_override(next_decision_id=len(decision_log))

    def update_override(next_decision_id: int) -> None:
        estimator.forced_subgoal_id = None
        if override and 0 <= next_decision_id - override.decision_id < _OVERRIDE_DECISION_COUNT:
            estimator.forced_subgoal_id = override.alternative_id

    update_override(next_decision_id=0)
    navigator = make_navigator(
        robot, estimator=estimator, prior_map=result.setup.prior_map, **result.setup.settings.model_dump()
    )
    agent = NavigatorAgent(navigator, record_decision)
    return run_episode(robot, agent, max_distance_m=get_max_distance(result.optimistic_m)), decision_log


class _OverridingEstimator:
    """Estimates that only `forced_subgoal_id` leads to the goal. If that subgoal is absent, it delegates."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator, self.merge_subgoals = estimator, uses_merged_subgoals(estimator)
        self.forced_subgoal_id: int | None = None

    def estimate(self, observation: Observation, subgoals: Sequence[Subgoal]) -> Sequence[Estimate]:
        if all(subgoal.id != self.forced_subgoal_id for subgoal in subgoals):
            return self._estimator.estimate(observation, subgoals)
        return [
            _FORCED_ESTIMATE if subgoal.id == self.forced_subgoal_id else _SUPPRESSED_ESTIMATE for subgoal in subgoals
        ]
