"""The short form of an explanation: its main reason. The strings are product output, in plain language."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from whynot.explaining.descriptions import format_demonstrative, format_reference
from whynot.explaining.prior_influence import find_overruled_subgoal
from whynot.explaining.reasons import Factor, rank_factors
from whynot.explaining.templates import format_percent, join_sentences
from whynot.keepout.regions import Keepout
from whynot.planning.decision import CandidateSubgoal, Decision, ExcludedSubgoal, ExclusionReason

if TYPE_CHECKING:
    from whynot.explaining.explanation import Explanation

MAX_SUMMARY_WORD_COUNT = 35

# A subgoal is called a dead end up to this p_success, if the chosen one's is higher by this ratio.
_MAX_DEAD_END_P_SUCCESS = 0.3
_MIN_DEAD_END_RATIO = 3.0
_MAX_NEAR_CERTAIN_DEAD_END_P_SUCCESS = 0.05
_MIN_STATED_DISTANCE_M = 1.0

_EXCLUSION_SENTENCES = {
    ExclusionReason.DEAD_END: "{subject} is a dead end: my map already cuts it off from the goal.",
    ExclusionReason.UNPROMISING: "{subject} is too long a detour to consider.",
    ExclusionReason.REVEALED_NOTHING: "I have already been to {subject}, and saw nothing new.",
    ExclusionReason.UNREACHABLE: "I tried to drive to {subject}, and could not get there.",
    ExclusionReason.NOT_NEEDED: "I do not need {subject} to reach the goal.",
    ExclusionReason.OFF_LIMITS: "The way to {subject} is off limits.",
    ExclusionReason.HALTED: "I may drive no further.",
    ExclusionReason.TOLD_OTHERWISE: "Your instruction rules out {subject}.",
}


class _Comparison(NamedTuple):
    """The queried subgoal and the chosen one, with the phrases that name them."""

    query: CandidateSubgoal
    chosen: CandidateSubgoal
    query_name: str
    chosen_name: str
    extra_cost_m: float  # Of starting with the queried subgoal.

    @property
    def extra_cost_clause(self) -> str:
        return f"trying it first would add {_format_approximate_meters(self.extra_cost_m)}"


def format_summary(explanation: "Explanation") -> str:
    """Return the main reason, followed by as many further sentences as fit in MAX_SUMMARY_WORD_COUNT words."""
    summary, *details = _list_sentences(explanation)
    if find_overruled_subgoal(explanation.decision, explanation.subgoal) is not None:
        summary = f"By the floor plan, {summary}"
    for sentence in ["It has since vanished." if explanation.vanished else "", *details]:
        if len(f"{summary} {sentence}".split()) <= MAX_SUMMARY_WORD_COUNT:
            summary = join_sentences(summary, _capitalize(sentence))
    return _capitalize(summary)


def _list_sentences(explanation: "Explanation") -> list[str]:
    """Return the sentences in order of importance."""
    decision, subgoal_id = explanation.decision, explanation.subgoal
    if explanation.keepout:
        return _describe_keepout(decision, subgoal_id, explanation.keepout)
    if decision.arrival:
        distance_text = _format_approximate_meters(decision.arrival_distance)
        return [f"I need no more exploring: I already know a way to the goal, of {distance_text}."]
    if not decision.subgoals:
        return ["No way to the goal is left.", f"{decision.no_way or 'I have no subgoal to try'}."]
    if excluded := decision.excluded_by_id.get(subgoal_id):
        return [_describe_exclusion(decision, excluded), f"I prefer {format_reference(decision, decision.order[0])}."]
    if explanation.kind == "chosen":
        return _describe_choice(decision, subgoal_id, explanation.rival)
    return _describe_loss(decision, subgoal_id)


def _describe_keepout(decision: Decision, subgoal_id: int, keepout: Keepout) -> list[str]:
    if subgoal_id not in decision.ids:
        return ["That place is off limits.", f"It is {keepout.location_text}."]
    reason = _describe_exclusion(decision, decision.excluded_by_id[subgoal_id])
    return [reason, f"It would take me {keepout.location_text}."]


def _describe_exclusion(decision: Decision, excluded: ExcludedSubgoal) -> str:
    subject = format_demonstrative(decision, excluded.id)
    if excluded.reason is not ExclusionReason.UNPROMISING or excluded.p_success is None:
        return _EXCLUSION_SENTENCES[excluded.reason].format(subject=subject)
    if _is_probable_dead_end(excluded.p_success, decision.candidates_by_id[decision.order[0]].p_success):
        return f"{_format_dead_end(subject, excluded.p_success)}, so I set it aside."
    return (
        f"I set {subject} aside for more promising ones: it is {excluded.robot_distance:.0f} m away, "
        f"and {_format_likelihood(excluded.p_success)}."
    )


def _describe_choice(decision: Decision, subgoal_id: int, runner_up_id: int | None) -> list[str]:
    p_success, subject = decision.candidates_by_id[subgoal_id].p_success, format_demonstrative(decision, subgoal_id)
    choice = f"I did choose {subject}, which is {_format_likelihood(p_success)}."
    if _is_probable_dead_end(p_success, max(candidate.p_success for candidate in decision.subgoals)):
        choice = f"I did choose {subject}: only {_format_likelihood(p_success)}, but cheap to check."
    if runner_up_id is None:
        return [choice, "I am considering no other way."]
    margin_text = _format_approximate_meters(decision.compute_cost_margin(subgoal_id))
    return [choice, f"The next best, {format_reference(decision, runner_up_id)}, would add {margin_text}."]


def _describe_loss(decision: Decision, subgoal_id: int) -> list[str]:
    """State the largest factor whose printed figures support it."""
    candidates, chosen_id = decision.candidates_by_id, decision.order[0]
    comparison = _Comparison(
        candidates[subgoal_id],
        candidates[chosen_id],
        format_demonstrative(decision, subgoal_id),
        format_reference(decision, chosen_id),
        decision.cost_if_first[subgoal_id] - decision.expected_cost,
    )
    for factor in rank_factors(decision, subgoal_id):
        if sentences := _FACTOR_DESCRIBERS[factor](comparison):
            return sentences
    return _make_comparative(comparison, "is much like", "")


def _describe_p_success(comparison: _Comparison) -> list[str]:
    p_success, chosen_p_success = comparison.query.p_success, comparison.chosen.p_success
    percent, chosen_percent = format_percent(p_success), format_percent(chosen_p_success)
    if p_success > chosen_p_success or percent == chosen_percent:
        return []
    if _is_probable_dead_end(p_success, chosen_p_success):
        reason = f"{_format_dead_end(comparison.query_name, p_success)}, and {comparison.extra_cost_clause}."
        return [reason, f"I prefer {comparison.chosen_name}."]
    return _make_comparative(comparison, "is less likely to reach the goal than", f"{percent} against {chosen_percent}")


def _describe_total_cost(comparison: _Comparison) -> list[str]:
    totals_m = [subgoal.robot_distance + subgoal.success_cost for subgoal in (comparison.query, comparison.chosen)]
    figures = _format_excess(*totals_m)
    return _make_comparative(comparison, "is a longer way to the goal than", figures) if figures else []


def _describe_location(comparison: _Comparison) -> list[str]:
    if figures := _format_excess(comparison.query.robot_distance, comparison.chosen.robot_distance):
        return _make_comparative(comparison, "is a longer drive from here than", figures)
    return _make_comparative(comparison, "would leave me farther from my other options than", "")


def _describe_exploration_cost(comparison: _Comparison) -> list[str]:
    figures = _format_excess(comparison.query.exploration_cost, comparison.chosen.exploration_cost)
    return _make_comparative(comparison, "would take more driving to rule out than", figures) if figures else []


def _describe_advice(comparison: _Comparison) -> list[str]:
    return _make_comparative(comparison, "fits your advice less well than", "")


def _describe_switch_cost(comparison: _Comparison) -> list[str]:
    subject, chosen_name = comparison.query_name, comparison.chosen_name
    saving_m = comparison.query.switch_cost - comparison.chosen.switch_cost - comparison.extra_cost_m
    if saving_m >= _MIN_STATED_DISTANCE_M:
        saving_text = _format_approximate_meters(saving_m)
        return [f"{subject} would save {saving_text} over {chosen_name}, which is too little to change course again."]
    if saving_m > -_MIN_STATED_DISTANCE_M:
        return [f"{subject} is about as good as {chosen_name}, so it is not worth changing course."]
    return [f"{subject} would mean changing course from {chosen_name}.", f"{comparison.extra_cost_clause}."]


# Each returns the sentences, or none if the printed figures would not support them.
_FACTOR_DESCRIBERS: dict[Factor, Callable[[_Comparison], list[str]]] = {
    Factor.P_SUCCESS: _describe_p_success,
    Factor.TOTAL_COST: _describe_total_cost,
    Factor.LOCATION: _describe_location,
    Factor.EXPLORATION_COST: _describe_exploration_cost,
    Factor.ADVICE: _describe_advice,
    Factor.SWITCH_COST: _describe_switch_cost,
}


def _make_comparative(comparison: _Comparison, predicate: str, figures: str) -> list[str]:
    clause = f"{comparison.query_name} {predicate} {comparison.chosen_name}"
    return [f"{clause}: {figures}." if figures else f"{clause}.", f"{comparison.extra_cost_clause}."]


def _is_probable_dead_end(p_success: float, chosen_p_success: float) -> bool:
    return p_success <= min(_MAX_DEAD_END_P_SUCCESS, chosen_p_success / _MIN_DEAD_END_RATIO)


def _format_dead_end(subject: str, p_success: float) -> str:
    adverb = "almost surely" if round(p_success, 2) <= _MAX_NEAR_CERTAIN_DEAD_END_P_SUCCESS else "probably"
    return f"{subject} is {adverb} a dead end ({_format_likelihood(p_success)})"


def _format_likelihood(p_success: float) -> str:
    return f"{format_percent(p_success)} likely to reach the goal"


def _format_excess(distance_m: float, other_distance_m: float) -> str:
    """Compare two distances in whole meters, or return "" unless the first is then the greater."""
    return f"{distance_m:.0f} m against {other_distance_m:.0f} m" if round(distance_m) > round(other_distance_m) else ""


def _format_approximate_meters(distance_m: float) -> str:
    if distance_m < _MIN_STATED_DISTANCE_M:
        return f"under {_MIN_STATED_DISTANCE_M:.0f} m"
    return f"about {distance_m:.0f} m"


def _capitalize(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]
