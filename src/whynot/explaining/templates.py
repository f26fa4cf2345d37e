"""English templates for explanations. The strings are product output, in plain language."""

from collections.abc import Iterable, Sequence

from whynot.explaining.change import Change, round_estimate
from whynot.explaining.descriptions import describe_subgoals
from whynot.explaining.relative_positions import RelativePosition
from whynot.keepout.regions import Keepout, filter_static_keepouts
from whynot.mapping.grid import Point
from whynot.planning.decision import Advice, CandidateSubgoal, Decision, ExcludedSubgoal, ExclusionReason

# A change's size is the difference of probabilities (with the paper's thresholds), or relative to the larger cost.
_MAX_SLIGHT_CHANGE = 0.1
_MIN_SIGNIFICANT_CHANGE = 0.4
_ALWAYS_SLIGHT_BELOW_M = 1.0  # Applies however small the cost was.
# The runner-up's extra cost, as a fraction of its total cost.
_MAX_CLOSE_MARGIN_FRACTION = 0.05
_MIN_FIRM_MARGIN_FRACTION = 0.2
_MAX_STATED_CHANGE_COUNT = 6  # In an intervention's text.

PROPERTY_LABELS = {"p_success": "likelihood", "success_cost": "way on", "exploration_cost": "waste"}
EXCLUSION_CLAUSES = {
    ExclusionReason.DEAD_END: "it is a dead end: what I have already mapped cuts it off from the goal",
    ExclusionReason.UNPROMISING: "others looked more promising",
    ExclusionReason.REVEALED_NOTHING: "I have already been there, and it revealed nothing new",
    ExclusionReason.UNREACHABLE: "I tried to drive there and could not reach it",
    ExclusionReason.NOT_NEEDED: "I do not need it to reach the goal",
    ExclusionReason.OFF_LIMITS: "the way there is off limits",
    ExclusionReason.HALTED: "I may drive no further",
    ExclusionReason.TOLD_OTHERWISE: "I am following your instruction",
}


def format_query(subgoal_id: int) -> str:
    """Format the person's query. A negative id denotes a query about a point."""
    return "Why not there?" if subgoal_id < 0 else f"Why not Subgoal {subgoal_id}?"


def format_counterfactual(decision: Decision, subgoal_id: int, changes: Sequence[Change]) -> str:
    """State the changes that would put `subgoal_id` first, and compare the two plans' current costs."""
    return join_sentences(
        f"I would have preferred Subgoal {subgoal_id} if I instead believed that {_format_changes(changes)}.",
        _format_cost_comparison(decision, subgoal_id),
        _format_switch_cost(decision, subgoal_id),
    )


def format_infeasible(decision: Decision, subgoal_id: int, best_case: Decision, winner_id: int) -> str:
    """State that no changes were found, and that `subgoal_id` loses even in `best_case`, if it does."""
    costs_m = best_case.cost_if_first
    best_case_text = (
        f"Even if it were {format_percent(best_case.candidates_by_id[subgoal_id].p_success)} likely to lead to the "
        f"goal by the shortest conceivable way, that would take {format_meters(costs_m[subgoal_id])}, "
        f"against {format_meters(costs_m[winner_id])} starting with Subgoal {winner_id}."
    )
    return join_sentences(
        f"I found no small change of belief that would make me prefer Subgoal {subgoal_id}.",
        best_case_text if costs_m[subgoal_id] >= costs_m[winner_id] else "",
        _format_cost_comparison(decision, subgoal_id),
        _format_switch_cost(decision, subgoal_id),
    )


def format_chosen(decision: Decision, chosen: CandidateSubgoal, runner_up_id: int | None) -> str:
    """State the chosen subgoal's estimates, and its margin over the runner-up."""
    estimate_text = (
        f"I believe it is {format_percent(chosen.p_success)} likely to lead to the goal, with "
        f"{format_meters(chosen.success_cost)} to go beyond it if so, and "
        f"{format_meters(chosen.exploration_cost)} wasted if not."
    )
    cost_text = format_meters(decision.expected_cost)
    if runner_up_id is None:
        return join_sentences(
            f"I did choose Subgoal {chosen.id}: it is the only one that I weighed, and I expect to drive {cost_text}.",
            estimate_text,
        )
    runner_up_cost_m = decision.cost_if_first[runner_up_id]
    margin_m = runner_up_cost_m - decision.expected_cost
    if margin_m <= _MAX_CLOSE_MARGIN_FRACTION * runner_up_cost_m:
        adjective = "close"
    elif margin_m >= _MIN_FIRM_MARGIN_FRACTION * runner_up_cost_m:
        adjective = "firm"
    else:
        adjective = "fairly firm"
    return join_sentences(
        f"I did choose Subgoal {chosen.id}: starting there I expect to drive {cost_text}, and no plan beats that.",
        estimate_text,
        f"It is a {adjective} choice: starting with the runner-up, Subgoal {runner_up_id}, "
        f"I would expect {format_meters(runner_up_cost_m)}.",
        _format_switch_cost(decision, runner_up_id),
    )


def format_excluded(decision: Decision, subgoal_id: int) -> str:
    """State why `subgoal_id` is not a candidate, followed by the current plan."""
    excluded, plan_text = decision.excluded_by_id.get(subgoal_id), _format_current_plan(decision)
    if decision.arrival:
        return f"I do not need Subgoal {subgoal_id} or any other: {plan_text}"
    return join_sentences(_format_exclusion_reason(excluded, decision) if excluded else "", plan_text)


def format_keepout_subgoal(decision: Decision, subgoal_id: int, keepout: Keepout) -> str:
    return join_sentences(
        f"I will not go to Subgoal {subgoal_id}: the way there is off limits, "
        f"since it would take me {keepout.location_text}.",
        _format_current_plan(decision),
    )


def format_keepout_point(decision: Decision, point: Point, keepout: Keepout) -> str:
    return join_sentences(
        f"I will not go to ({point[0]:.1f}, {point[1]:.1f}): it is off limits, {keepout.location_text}.",
        _format_current_plan(decision),
    )


def format_prior_influence(decision: Decision, overruled_id: int | None) -> str:
    """State the result of `find_overruled_subgoal`, if there is one."""
    if overruled_id is None:
        return ""
    return f"Without the floor plan, I would rank Subgoal {overruled_id} above Subgoal {decision.order[0]}."


def format_advice(decision: Decision, mentioned_ids: Sequence[int | None]) -> str:
    """Quote the decision's advice, and state what p_success the subgoals in `mentioned_ids` would have without it."""
    advice_sentences = [_format_advice_entry(entry, decision) for entry in decision.advice if decision.subgoals]
    priors = [
        f"{format_percent(subgoal.p_unadvised)} for Subgoal {subgoal.id} (not {format_percent(subgoal.p_success)})"
        for subgoal in decision.subgoals
        if subgoal.id in mentioned_ids
        and subgoal.p_unadvised is not None
        and format_percent(subgoal.p_unadvised) != format_percent(subgoal.p_success)
    ]
    prior_sentence = f"Without that, the likelihood of leading to the goal would be {_join_list(priors)}."
    return join_sentences(*advice_sentences, prior_sentence if priors else "")


def format_subgoal_list(subgoal_ids: Sequence[int], conjunction: str = "or") -> str:
    return f"Subgoal {_join_list([str(subgoal_id) for subgoal_id in subgoal_ids], conjunction)}"


def format_positions(decision: Decision, positions: Iterable[RelativePosition]) -> str:
    """Say where each subgoal is, and what it is if `decision` records that."""
    described_by_id, sentences = describe_subgoals(decision), []
    for position in positions:
        described = described_by_id.get(position.subgoal)
        phrase = f"{described.format_description('robot')}, {position.distance:.0f} m away" if described else position
        sentences.append(f"Subgoal {position.subgoal} is {phrase}.")
    return join_sentences(*sentences)


def format_vanished(subgoal_id: int, last_decision: Decision) -> str:
    """State that `last_decision` is the last one that contains `subgoal_id`."""
    return (
        f"That was at decision {last_decision.id}. "
        f"Subgoal {subgoal_id} has since vanished, because the map there has changed."
    )


def format_intervention(subgoal_id: int, changes: Sequence[Change]) -> str:
    """State the first few changes, and count the rest."""
    changes = [change for change in changes if change.before != change.after]
    clause = f", as if {_format_changes(changes[:_MAX_STATED_CHANGE_COUNT])}" if changes else ""
    omitted_count = len(changes) - _MAX_STATED_CHANGE_COUNT
    return join_sentences(
        f"I prefer Subgoal {subgoal_id}{clause}.",
        f"I changed {len(changes)} estimates in all." if omitted_count > 0 else "",
    )


def format_rejection_reason(kind: str, subgoal_id: int) -> str:
    """Return a clause that says why an explanation of this `kind` cannot be accepted."""
    return {
        "chosen": f"Subgoal {subgoal_id} is already the chosen one",
        "set_aside": f"Subgoal {subgoal_id} is set aside, and no change of belief would restore it",
        "off_limits": "that way is off limits",
        "goal_in_reach": "the goal can be reached through known space",
        "no_way": "no way is left",
    }[kind]


def format_change_label(change: Change) -> str:
    """Format a change briefly enough to draw next to its subgoal on a map."""
    after, before = (format_property_value(change.property, value) for value in (change.after, change.before))
    return f"{PROPERTY_LABELS[change.property]}: {after}, not {before}"


def format_property_value(property_name: str, value: float) -> str:
    return format_percent(value) if property_name == "p_success" else format_meters(value)


def format_percent(probability: float) -> str:
    """Format an estimated probability, as 1% to 99%."""
    return f"{round_estimate('p_success', probability):.0%}"


def format_meters(distance_m: float) -> str:
    return f"{distance_m:.1f} m"


def join_sentences(*sentences: str) -> str:
    """Join the nonempty arguments with spaces."""
    return " ".join(filter(None, sentences))


def _format_current_plan(decision: Decision) -> str:
    if decision.subgoals:
        return f"I chose Subgoal {decision.order[0]}, and expect to drive {format_meters(decision.expected_cost)}."
    if decision.arrival:
        distance_text = format_meters(decision.arrival_distance)
        return f"I can reach the goal through space that I have already seen, in {distance_text}."
    return f"No way to the goal is left: {decision.no_way or 'I have no subgoal to try'}."


def _format_exclusion_reason(subgoal: ExcludedSubgoal, decision: Decision) -> str:
    text = f"I set Subgoal {subgoal.id} aside because {EXCLUSION_CLAUSES[subgoal.reason]}."
    if subgoal.reason is ExclusionReason.DEAD_END and filter_static_keepouts(decision.off_limits):
        text += " I count places that are off limits as walls."
    if subgoal.reason is ExclusionReason.UNPROMISING and subgoal.p_success is not None:
        text += (
            f" It is a drive of {format_meters(subgoal.robot_distance)}, and I believe it is "
            f"{format_percent(subgoal.p_success)} likely to lead to the goal."
        )
    return text


def _format_advice_entry(advice: Advice, decision: Decision) -> str:
    quote = f'You told me "{advice.words}"'
    advised_ids = [subgoal_id for subgoal_id in decision.order if subgoal_id in advice.subgoals]
    if advice.odds < 1:
        suffix = f": now {format_subgoal_list(advised_ids[:3])}" if advised_ids else ""
        return f"{quote}, which counts against that way{suffix}."
    if not advised_ids:
        return f"{quote}, but I am weighing no subgoal that way now."
    if decision.order[0] in advised_ids:
        return f"{quote}, and Subgoal {decision.order[0]} lies that way."
    return f"{quote}, and Subgoal {advised_ids[0]} lies that way, but that is outweighed by what else I know."


def _format_changes(changes: Sequence[Change]) -> str:
    pairs = zip(changes, [None, *changes], strict=False)
    return _join_list([_format_change(change, previous) for change, previous in pairs])


def _format_change(change: Change, previous: Change | None) -> str:
    """Format one change as a clause, omitting the words that the clause for `previous` already contains."""
    is_increase, is_probability = change.after > change.before, change.property == "p_success"
    difference = abs(change.after - change.before)
    size = round(difference / (1 if is_probability else max(change.after, change.before)), 9)
    is_slight = size <= _MAX_SLIGHT_CHANGE or (not is_probability and difference < _ALWAYS_SLIGHT_BELOW_M)
    adverb = "slightly " if is_slight else "significantly " if size >= _MIN_SIGNIFICANT_CHANGE else ""
    after, before = (format_property_value(change.property, value) for value in (change.after, change.before))
    values = f"({after}, {'up' if is_increase else 'down'} from {before})"
    subject = f"Subgoal {change.subgoal}"
    if is_probability:
        comparative = f"{adverb}{'more' if is_increase else 'less'} likely"
        if previous and previous.property == "p_success":
            return f"{subject} {comparative} {values}"
        return f"{subject} were {comparative} to lead to the goal {values}"
    if previous and previous.subgoal == change.subgoal:
        subject = "it"
    if change.property == "success_cost":
        return f"the way from {subject} to the goal were {adverb}{'longer' if is_increase else 'shorter'} {values}"
    return f"a dead end at {subject} would waste {adverb}{'more' if is_increase else 'less'} driving {values}"


def _format_cost_comparison(decision: Decision, subgoal_id: int) -> str:
    return (
        f"As it is, I expect to drive {format_meters(decision.expected_cost)} "
        f"starting with Subgoal {decision.order[0]}, "
        f"against {format_meters(decision.cost_if_first[subgoal_id])} starting with Subgoal {subgoal_id}."
    )


def _format_switch_cost(decision: Decision, subgoal_id: int) -> str:
    """Mention the switch cost if `subgoal_id` would beat the chosen subgoal without it; otherwise return ""."""
    switch_cost_m = decision.candidates_by_id[subgoal_id].switch_cost
    extra_cost_m = switch_cost_m - decision.candidates_by_id[decision.order[0]].switch_cost
    if decision.cost_if_first[subgoal_id] - extra_cost_m >= decision.expected_cost:
        return ""
    return f"What decides between them is the {format_meters(switch_cost_m)} that I add for changing my mind."


def _join_list(items: Sequence[str], conjunction: str = "and") -> str:
    if len(items) < 3:
        return f" {conjunction} ".join(items)
    return f"{', '.join(items[:-1])}, {conjunction} {items[-1]}"
