"""Apply a person's advice to the estimates.

Advice names the best subgoal (the successful one with the lowest total cost), not just one that leads to the goal.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from whynot.estimation.protocol import Estimate
from whynot.mapping.grid import Floats
from whynot.mapping.subgoals import Subgoal
from whynot.planning.candidate_selection import clamp_success_cost
from whynot.planning.decision import Advice, QuestionRecord

_MIN_PRIOR = 1e-4  # Also the minimum distance from 1: no evidence can change a prior of exactly 0 or 1.


class AdviceContext(NamedTuple):
    """The fields that the question manager contributes to a `Decision`."""

    advice: tuple[Advice, ...] = ()
    exchange: QuestionRecord | None = None


def apply_advice(
    subgoals: Sequence[Subgoal], estimates: Mapping[int, Estimate], advice: Sequence[Advice]
) -> dict[int, Estimate]:
    """Return the estimates to plan with, by subgoal id.

    `success_cost` is clamped to its lower bound, `p_success` is the posterior given the indirect advice, and subgoals
    that direct advice rules out are omitted.
    """
    clamped = {
        subgoal.id: clamp_success_cost(estimates[subgoal.id], subgoal.least_success_cost) for subgoal in subgoals
    }
    if not (advice and subgoals):
        return clamped
    subgoal_ids = list(clamped)
    p_success, success_costs_m, _ = np.array(list(clamped.values()), np.float64).T
    total_costs_m = success_costs_m + [subgoal.robot_distance for subgoal in subgoals]
    posterior = compute_posterior(p_success, total_costs_m, subgoal_ids, advice)
    posterior_by_id = dict(zip(subgoal_ids, posterior.tolist(), strict=True))
    return {
        subgoal_id: clamped[subgoal_id]._replace(p_success=posterior_by_id[subgoal_id])
        for subgoal_id in filter_by_instructions(subgoal_ids, advice)
    }


def compute_p_best(p_success: Floats, total_costs_m: Floats) -> Floats:
    """Return each subgoal's probability of succeeding while every subgoal with a lower total cost fails."""
    order = np.argsort(total_costs_m, kind="stable")
    p_best = np.empty_like(p_success)
    p_best[order] = p_success[order] * np.cumprod(np.append(1, 1 - p_success[order]))[:-1]
    return p_best


def compute_posterior(
    p_success: Floats, total_costs_m: Floats, subgoal_ids: Sequence[int], advice: Sequence[Advice]
) -> Floats:
    """Update `p_success` with the indirect advice, by Bayes' rule.

    The prior is each map's new estimate, not the previous posterior, so observations can outweigh the advice.
    """
    return apply_likelihood_ratios(p_success, total_costs_m, compute_likelihood_ratios(subgoal_ids, advice))


def compute_likelihood_ratios(subgoal_ids: Sequence[int], advice: Sequence[Advice]) -> Floats:
    """Return the factor by which the indirect advice multiplies each subgoal's odds of being the best."""
    likelihood_ratios = np.ones(len(subgoal_ids))
    for entry in advice:
        likelihood_ratios[np.isin(subgoal_ids, entry.subgoals) & (not entry.direct)] *= entry.odds
    return likelihood_ratios


def apply_likelihood_ratios(p_success: Floats, total_costs_m: Floats, likelihood_ratios: Floats) -> Floats:
    """Return the posterior p_success."""
    if (likelihood_ratios == 1).all():
        return p_success
    prior = p_success.clip(_MIN_PRIOR, 1 - _MIN_PRIOR)
    p_best = compute_p_best(prior, total_costs_m) * likelihood_ratios
    p_best /= p_best.sum() + np.prod(1 - prior)
    # Given the best subgoal, one with a higher total cost may still succeed, and one with a lower total cost cannot.
    order = np.argsort(total_costs_m, kind="stable")
    p_cheaper_is_best = np.empty_like(p_best)
    p_cheaper_is_best[order] = np.cumsum(p_best[order]) - p_best[order]
    return (p_best + prior * p_cheaper_is_best).clip(0, 1)


def filter_by_instructions(subgoal_ids: Sequence[int], advice: Sequence[Advice]) -> list[int]:
    """Return the ids that the direct advice allows.

    Later instructions take precedence, and an instruction that would exclude every remaining subgoal is ignored.
    """
    allowed_ids = list(subgoal_ids)
    for entry in reversed(advice):
        if entry.direct:
            is_positive = entry.odds > 1
            matching_ids = [subgoal_id for subgoal_id in allowed_ids if (subgoal_id in entry.subgoals) == is_positive]
            allowed_ids = matching_ids or allowed_ids
    return allowed_ids
