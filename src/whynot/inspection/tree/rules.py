"""Traces each estimate of a decision to the tree rule that produces it."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from whynot.estimation.protocol import Estimate
from whynot.estimation.tree.estimator import CONSTANT_TERM, Formula, TreeEstimator, symlog
from whynot.estimation.tree.features import TREE_FEATURE_NAMES, extract_tree_features
from whynot.inspection.scene import Scene
from whynot.planning.ordering import solve_orders


class Condition(NamedTuple):
    """The range that a rule requires of a feature, and the subgoal's value."""

    feature: str
    range: str
    value: float


class Term(NamedTuple):
    """One feature of a leaf's formula.

    Attributes:
        median: The feature's median over the leaf's training rows.
        contribution: What `value` adds to the formula's output, relative to `median`.
    """

    feature: str
    value: float
    median: float
    contribution: float

    def to_dict(self) -> dict[str, Any]:
        return {"feature": self.feature, "value": self.value, "typical": self.median, "adds": self.contribution}


class RuleTrace(NamedTuple):
    """How a tree estimates one subgoal.

    Attributes:
        formulas: For each property: the output at the leaf's medians, then the terms in descending magnitude.
        expected_cost: In meters, with this subgoal first, including switch cost and advice: minus its Q-value.
        recorded_cost: The same quantity in the original decision.
    """

    subgoal: int
    rule: int
    conditions: list[Condition]
    formulas: dict[str, list[Term]]
    estimate: Estimate
    expected_cost: float
    recorded_cost: float

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {
            "conditions": [condition._asdict() for condition in self.conditions],
            "formulas": {name: [term.to_dict() for term in terms] for name, terms in self.formulas.items()},
            "estimate": self.estimate._asdict(),
        }


def rules_behind(tree: TreeEstimator, scene: Scene) -> list[RuleTrace]:
    """Trace each candidate of the scene's decision through `tree`, and return the lowest expected cost first."""
    features = extract_tree_features(scene.observation, scene.subgoals)
    estimates = replace(scene, estimator=tree).estimates
    leaf_indices, recorded_costs_m = tree.find_leaf_indices(features), scene.decision.cost_if_first
    costs_m, _ = solve_orders(scene.build_ordering_problem(estimates))
    traces = []
    for candidate, cost_m in zip(scene.decision.subgoals, costs_m.tolist(), strict=True):
        row = scene.get_subgoal_index(candidate.id)
        rule, values = tree.rules[leaf_indices[row]], dict(zip(TREE_FEATURE_NAMES, features[row].tolist(), strict=True))
        conditions = [Condition(name, format_range(*bounds), values[name]) for name, bounds in rule.ranges.items()]
        formulas = {
            name: _decompose_formula(formula, values, rule.leaf.typical) for name, formula in rule.leaf.formulas.items()
        }
        estimate = Estimate(*estimates[row].tolist())
        traces.append(
            RuleTrace(candidate.id, rule.number, conditions, formulas, estimate, cost_m, recorded_costs_m[candidate.id])
        )
    return sorted(traces, key=lambda trace: trace.expected_cost)


def format_range(low: float, high: float) -> str:
    if math.isinf(low):
        return f"up to {high:.3g}"
    return f"over {low:.3g}" if math.isinf(high) else f"{low:.3g} to {high:.3g}"


def _decompose_formula(formula: Formula, values: dict[str, float], medians: dict[str, float]) -> list[Term]:
    output_at_medians, terms = formula.get(CONSTANT_TERM, 0.0), []
    for name, weight in formula.items():
        if name != CONSTANT_TERM:
            median = medians.get(name, 0.0)
            output_at_medians += weight * float(symlog(median))
            terms.append(Term(name, values[name], median, weight * float(symlog(values[name]) - symlog(median))))
    terms.sort(key=lambda term: -abs(term.contribution))
    return [Term(CONSTANT_TERM, 1.0, 1.0, output_at_medians), *terms]
