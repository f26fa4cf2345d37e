"""The intervention experiment of Stein (2021): an oracle intervenes once in each of the worst episodes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from whynot.errors import ConfigError
from whynot.estimation.corrections import Correctable
from whynot.estimation.inference import select_subgoals_to_estimate
from whynot.estimation.oracle import SubgoalGroundTruth
from whynot.evaluation.results import EpisodeResult, load_evaluated_estimator, recreate_robot
from whynot.explaining.explanation import Explanation, why_not
from whynot.intervention.record import Intervention
from whynot.io import read_json, validate_model, wrap_read_errors, write_atomic, write_or_verify_config
from whynot.mapping.grid import Point
from whynot.navigation.navigator import Navigator
from whynot.parallel import TaskRunner
from whynot.planning.decision import Decision
from whynot.simulation.agents import NavigatorAgent, Waypoints, make_navigator
from whynot.simulation.caching import load_cached_estimator
from whynot.simulation.robot import GridRobot
from whynot.simulation.runner import get_max_distance, run_episode

# A decision disagrees with the oracle if its regret exceeds the threshold. The second is the fallback.
_REGRET_THRESHOLDS_M = (1.0, 0.0)


class InterventionResult(BaseModel):
    """The result of one trial: an episode rerun with an intervention. The field names are stored keys."""

    version: Literal[1] = 1
    episode: int
    intervention: Intervention | None  # None if no explanation about the oracle's subgoal could be accepted.
    took_effect: bool  # Whether the next decision, on the same map, chose the oracle's subgoal.
    reached: bool
    distance_m: float
    path: list[Point]


class _LabeledDecision(NamedTuple):
    decision: Decision
    oracle_subgoal_id: int
    regret_m: float  # The true cost through the chosen subgoal, minus that through the oracle's.


class InterventionExperiment(BaseModel):
    """The config and the stages of the experiment. The field names are stored keys."""

    estimator: str
    episodes: int
    worst: int  # The number of trials, in the episodes that exceed the optimistic planner's distance most.
    keep: int  # The number of interventions to save in a model, starting from the worst episode.

    def prepare_directory(self, output_directory: Path) -> None:
        """Write the config to `output_directory`, or verify that it matches the one there."""
        if self.keep and not isinstance(load_cached_estimator(self.estimator), Correctable):
            raise ConfigError(
                f"--keep {self.keep} requires a network that can store interventions, got --estimator"
                f" {self.estimator}; give --keep 0"
            )
        write_or_verify_config(output_directory / "experiment.json", self)

    def run_trials(
        self, results: Sequence[EpisodeResult], output_directory: Path, task_runner: TaskRunner
    ) -> Iterator[InterventionResult]:
        """Yield the trials in order of completion. Each is saved in `output_directory`, and not run a second time."""
        paths = {result.episode: output_directory / f"trial-{result.episode}.json" for result in results}
        worst_results = sorted(results, key=_compute_saving_m)[: self.worst]
        remaining = []
        for result in worst_results:
            if paths[result.episode].exists():
                yield _read_trial(paths[result.episode])
            else:
                remaining.append(result)
        for _, trial in task_runner.map_unordered(_run_trial, remaining):
            write_atomic(paths[trial.episode], trial.model_dump_json().encode())
            yield trial

    def select_interventions(
        self, results: Sequence[EpisodeResult], trials: Sequence[InterventionResult]
    ) -> dict[int, Intervention]:
        """Return the interventions of the `keep` worst episodes that have one, by episode index."""
        worst_first = sorted(trials, key=lambda trial: (_compute_saving_m(results[trial.episode]), trial.episode))
        return dict([(trial.episode, trial.intervention) for trial in worst_first if trial.intervention][: self.keep])

    def save_model(self, interventions: Iterable[Intervention], path: Path) -> None:
        """Save the estimator with the corrections of `interventions`, unless `path` exists."""
        estimator = load_cached_estimator(self.estimator)
        assert isinstance(estimator, Correctable)
        if not path.exists():
            corrections = [correction for intervention in interventions for correction in intervention.corrections]
            estimator.with_corrections(corrections).save(path)


def _compute_saving_m(result: EpisodeResult) -> float:
    return result.optimistic_m - result.distance_m


def _read_trial(path: Path) -> InterventionResult:
    with wrap_read_errors(path, "trial"):
        return validate_model(InterventionResult, read_json(path))


def _run_trial(result: EpisodeResult) -> InterventionResult:
    """Rerun an episode, and accept one explanation at the decision that the oracle selects."""
    explanation = _select_explanation(_label_decisions(result))
    robot, navigator = _recreate_robot_and_navigator(result)
    decisions: list[Decision] = []
    agent = NavigatorAgent(navigator, decisions.append)

    def plan_with_intervention(robot: GridRobot) -> Waypoints:
        waypoints = agent(robot)
        if explanation is None or decisions[-1].id != explanation.decision_id:
            return waypoints
        navigator.accept(explanation)
        return agent(robot)

    trajectory = run_episode(robot, plan_with_intervention, max_distance_m=get_max_distance(result.optimistic_m))
    return InterventionResult(
        episode=result.episode,
        intervention=next(iter(navigator.interventions), None),
        took_effect=explanation is not None and decisions[explanation.decision_id + 1].order[0] == explanation.subgoal,
        reached=trajectory.reached,
        distance_m=round(trajectory.distance_m, 3),
        path=trajectory.rounded_path,
    )


def _label_decisions(result: EpisodeResult) -> list[_LabeledDecision]:
    """Rerun an episode unchanged, and compare each choice of subgoal with the oracle's."""
    robot, navigator = _recreate_robot_and_navigator(result)
    oracle = robot.traversability_map.oracle
    labeled_decisions = []

    def label_decision(decision: Decision) -> None:
        if decision.chosen and navigator.observation:
            subgoals = select_subgoals_to_estimate(navigator.subgoals)
            truth = SubgoalGroundTruth(oracle, navigator.observation.terrain, subgoals)
            robot_distances_m = [subgoal.robot_distance for subgoal in subgoals]
            total_costs_m = np.where(truth.success == 1, truth.costs_m + robot_distances_m, np.inf)
            costs_by_id = {subgoal.id: cost_m for subgoal, cost_m in zip(subgoals, total_costs_m, strict=True)}
            if np.isfinite(best_cost_m := total_costs_m.min()):
                regret_m = costs_by_id[decision.chosen.id] - best_cost_m
                labeled_decisions.append(_LabeledDecision(decision, subgoals[total_costs_m.argmin()].id, regret_m))

    run_episode(robot, NavigatorAgent(navigator, label_decision), max_distance_m=get_max_distance(result.optimistic_m))
    return labeled_decisions


def _select_explanation(labeled_decisions: Sequence[_LabeledDecision]) -> Explanation | None:
    """Return the first why-not explanation of the oracle's subgoal that has changes, from the longest disagreement."""
    explanations = (
        why_not(labeled.decision, labeled.oracle_subgoal_id)
        for threshold_m in _REGRET_THRESHOLDS_M
        for disagreement in _find_disagreements(labeled_decisions, threshold_m)
        for labeled in disagreement
    )
    return next((explanation for explanation in explanations if explanation.changes), None)


def _find_disagreements(
    labeled_decisions: Sequence[_LabeledDecision], threshold_m: float
) -> list[list[_LabeledDecision]]:
    """Return the sequences of consecutive decisions whose regret exceeds `threshold_m`, longest first."""
    groups = groupby(labeled_decisions, lambda labeled: labeled.regret_m > threshold_m)
    return sorted((list(group) for disagrees, group in groups if disagrees), key=len, reverse=True)


def _recreate_robot_and_navigator(result: EpisodeResult) -> tuple[GridRobot, Navigator]:
    robot = recreate_robot(result)
    estimator = load_evaluated_estimator(result)
    return robot, make_navigator(
        robot, estimator=estimator, prior_map=result.setup.prior_map, **result.setup.settings.model_dump()
    )
