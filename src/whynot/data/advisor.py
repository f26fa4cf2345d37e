"""A simulated advisor with the ground-truth map, which answers questions and labels when to ask them."""

from collections.abc import Sequence

import numpy as np

from whynot.assistance.policies import Occasion, QuestionPolicy
from whynot.assistance.question import Question
from whynot.assistance.registry import load_policy
from whynot.assistance.value_of_information import compute_shared_distance
from whynot.estimation.inference import select_subgoals_to_estimate
from whynot.estimation.oracle import Oracle, SubgoalGroundTruth
from whynot.explaining.descriptions import EgocentricSubgoal
from whynot.mapping.grid import Floats
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal

_ORACLE_POLICY_NAME = "teacher"  # Asks exactly when `compute_question_value` is positive.
_MIN_REGRET_M = 3.0
_MAX_SHARED_DISTANCE_M = 1.5  # Ask only this close to where the paths diverge, since a later answer covers more.


class SimulatedAdvisor:
    """Recommends the subgoal with the lowest true total cost or, with probability `error_rate`, a random other one."""

    def __init__(self, oracle: Oracle, *, error_rate: float = 0.0, seed: int | list[int] = 0) -> None:
        self._oracle = oracle
        self._error_rate = error_rate
        self._rng = np.random.default_rng(seed)

    def __call__(self, question: Question) -> str:
        resolver = question.resolver
        subgoals, total_costs_m = self._compute_true_costs(resolver.planning_map, resolver.subgoals)
        if question.again or np.isinf(total_costs_m.min()):
            return "I don't know"
        index = int(total_costs_m.argmin())
        if self._rng.random() < self._error_rate:
            index = int(self._rng.choice(np.delete(np.arange(len(subgoals)), index)))
        return format_directions(resolver.egocentric_subgoals[subgoals[index].id])

    def resolve_policy(self, name: str) -> QuestionPolicy | str:
        """Return the value for `Navigator(ask=...)`: the oracle's policy for "teacher", and otherwise `name` itself."""
        if name == _ORACLE_POLICY_NAME:
            return lambda policy_input: self.compute_question_value(policy_input) > 0
        return name

    def compute_question_value(self, policy_input: Occasion) -> float:
        """Return the true regret of the current plan, in meters.

        The result is 0 if the regret is under `_MIN_REGRET_M`, or if the plan follows the best path for more than
        `_MAX_SHARED_DISTANCE_M`.
        """
        plan, planning_map = policy_input.doubt, policy_input.terrain
        subgoals, total_costs_m = self._compute_true_costs(planning_map, policy_input.subgoals)
        best, best_cost_m = subgoals[int(total_costs_m.argmin())], total_costs_m.min()
        chosen_id = plan.subgoal_ids[0]
        if np.isinf(best_cost_m) or best.id == chosen_id:
            return 0.0
        separation_m = planning_map.compute_pairwise_distances([plan.decision.positions[chosen_id], best.position])[
            0, 1
        ]
        shared_m = compute_shared_distance(plan.robot_distances_m[0], best.robot_distance, separation_m)
        if shared_m > _MAX_SHARED_DISTANCE_M:
            return 0.0
        costs_by_id = dict(zip((subgoal.id for subgoal in subgoals), total_costs_m, strict=True))
        costs_to_go_m = np.array([costs_by_id[subgoal_id] for subgoal_id in plan.subgoal_ids]) - plan.robot_distances_m
        succeeds = np.isfinite(costs_to_go_m)
        regret_m = plan.compute_plan_cost(succeeds.astype(np.float64), np.where(succeeds, costs_to_go_m, 0))
        # If every subgoal fails, the robot drives back and takes the best path, whose cost cancels out.
        regret_m += -best_cost_m if succeeds.any() else plan.robot_distances_m[-1]
        return float(regret_m) if regret_m >= _MIN_REGRET_M else 0.0

    def _compute_true_costs(
        self, planning_map: PlanningMap, subgoals: Sequence[Subgoal]
    ) -> tuple[list[Subgoal], Floats]:
        """Return the subgoals that are estimated, and the distance to the goal through each (infinite if it fails)."""
        selected = select_subgoals_to_estimate(subgoals)
        return selected, SubgoalGroundTruth(self._oracle, planning_map, selected).total_costs_m


def get_policy_revision(name: str) -> str | None:
    """Return the revision of a learned question policy, or None for any other policy."""
    return None if name == _ORACLE_POLICY_NAME else getattr(load_policy(name), "revision", None)


def format_directions(subgoal: EgocentricSubgoal) -> str:
    """Return the reply with which a person would recommend `subgoal`."""
    if not subgoal.is_only_on_side:
        return f"Take {subgoal.format_description('person')}."
    return {"ahead": "Go straight on.", "behind": "Turn back."}.get(subgoal.side, f"Turn {subgoal.side}.")
