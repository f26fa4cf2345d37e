"""The expected distance saved by learning which subgoal is best, computed from a decision alone."""

import numpy as np

from whynot.mapping.grid import Floats
from whynot.planning.advice import compute_p_best
from whynot.planning.decision import Decision
from whynot.planning.ordering import OrderingProblem, compute_order_cost

_REGRET_OFFSET_M = 0.1  # Ranks subgoals with zero regret by their p_best.


def compute_shared_distance[Distance: (float, Floats)](
    first_distance_m: Distance, second_distance_m: Distance, separation_m: Distance
) -> Distance:
    """Return the length that the robot's paths to two points share, assuming that the paths form a tree.

    Args:
        first_distance_m: Path length from the robot to the first point.
        second_distance_m: Path length from the robot to the second point.
        separation_m: Path length between the two points.
    """
    return (first_distance_m + second_distance_m - separation_m) / 2


class ValueOfInformation:
    """The expected regret of a decision's plan. The decision must have at least one candidate.

    Arrays are indexed like `subgoal_ids`, which is the plan's order, so index 0 is the chosen subgoal.

    Attributes:
        total_costs_m: Distance to the goal through each subgoal, if it succeeds.
        p_best: Probability that each subgoal is the best, given that at least one succeeds.
        shared_distances_m: Length that the path to each subgoal shares with the path to the chosen one.
        regrets_m: The plan's expected extra distance, given that each subgoal is the best.
    """

    def __init__(self, decision: Decision) -> None:
        self.decision, self.subgoal_ids = decision, decision.order
        indices_by_id = {subgoal.id: index for index, subgoal in enumerate(decision.subgoals)}
        order = [indices_by_id[subgoal_id] for subgoal_id in self.subgoal_ids]
        problem = decision.ordering_problem
        self.p_success, self.success_cost, self.exploration_cost = problem.estimates[order].T
        self.robot_distances_m = np.array([decision.subgoals[index].robot_distance for index in order])
        self.pairwise_distances_m = problem.pairwise_distances_m[np.ix_(order, order)]
        self.total_costs_m = self.robot_distances_m + self.success_cost
        unnormalized_p_best = compute_p_best(self.p_success, self.total_costs_m) + 1e-12
        self.p_best = unnormalized_p_best / unnormalized_p_best.sum()
        chosen_distance_m = self.robot_distances_m[0]
        self.shared_distances_m = compute_shared_distance(
            chosen_distance_m, self.robot_distances_m, self.pairwise_distances_m[0]
        ).clip(0, chosen_distance_m)
        # Row i is p_success given that subgoal i is the best: it succeeds, and every cheaper subgoal fails.
        is_cheaper = self.total_costs_m[None] < self.total_costs_m[:, None]
        p_given_best = np.where(np.eye(len(order), dtype=bool), 1.0, np.where(is_cheaper, 0.0, self.p_success))
        plan_costs_m = np.array([self.compute_plan_cost(row, self.success_cost) for row in p_given_best])
        self.regrets_m = (plan_costs_m - self.total_costs_m).clip(0)

    @property
    def value(self) -> float:
        """The expected meters saved by knowing the best subgoal."""
        return float(self.p_best @ self.regrets_m)

    def compute_value_within(self, horizon_m: float) -> float:
        """Return `value` with each term discounted by `exp(-shared distance / horizon_m)`.

        A question about paths that diverge far beyond `horizon_m` can be postponed without loss.
        """
        return float(self.p_best @ (self.regrets_m * np.exp(-self.shared_distances_m / horizon_m)))

    @property
    def alternative_index(self) -> int:
        """The index of the unchosen subgoal that contributes most to `value`. It requires two candidates."""
        return 1 + int(np.argmax((self.p_best * (self.regrets_m + _REGRET_OFFSET_M))[1:]))

    def compute_plan_cost(self, p_success: Floats, success_cost: Floats) -> float:
        """Return the expected cost of the plan's order under other estimates, without switch or failure costs."""
        estimates = np.column_stack([p_success, success_cost, self.exploration_cost])
        problem = OrderingProblem(estimates, self.robot_distances_m, self.pairwise_distances_m, 0.0)
        return compute_order_cost(problem, np.arange(len(estimates)), np.inf)
