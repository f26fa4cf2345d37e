"""Noun phrases for subgoals, such as "the second door on my left". Explanations and questions share them."""

from collections import Counter
from typing import Literal, NamedTuple

from whynot.mapping.grid import Point
from whynot.mapping.passages import Passage
from whynot.mapping.sides import Side
from whynot.planning.decision import CandidateSubgoal, Decision, ExcludedSubgoal

ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")


class EgocentricSubgoal(NamedTuple):
    """A subgoal as a person next to the robot would identify it."""

    subgoal: int
    position: Point  # In the map frame.
    side: Side
    passage: Passage
    rank: int  # Among the subgoals on its side that its noun includes, by path length, from 0.
    is_unique: bool  # No other subgoal on its side has that noun.
    is_only_on_side: bool

    def format_description(self, speaker: Literal["robot", "person"]) -> str:
        """Return a noun phrase, in the first person for the robot, or the second for a person addressing the robot."""
        possessive, pronoun = ("my", "me") if speaker == "robot" else ("your", "you")
        phrases = {"ahead": "straight ahead", "behind": f"behind {pronoun}"}
        location = phrases.get(self.side, f"on {possessive} {self.side}")
        ordinal = "" if self.is_unique else f"{format_ordinal(self.rank)} "
        return f"the {ordinal}{format_noun(self.passage)} {location}"


def describe_subgoals(decision: Decision) -> dict[int, EgocentricSubgoal]:
    """Return, by id and nearest first, the subgoals that have a side and a passage in `decision`.

    Dead ends count toward the ranks too, since a person sees the door and not the robot's classification of it.
    Every subgoal counts as an opening.
    """
    subgoals: list[CandidateSubgoal | ExcludedSubgoal] = [*decision.subgoals, *decision.set_aside]
    counts: Counter[tuple[Side, Passage]] = Counter()
    entries = []
    for subgoal in sorted(subgoals, key=lambda subgoal: (subgoal.robot_distance, subgoal.id)):
        if subgoal.position and subgoal.egocentric_side and subgoal.passage:
            side, passage = subgoal.egocentric_side, subgoal.passage
            entries.append((subgoal.id, subgoal.position, side, passage, counts[side, passage]))
            counts.update({(side, passage), (side, Passage.OPENING)})
    return {
        subgoal_id: EgocentricSubgoal(
            subgoal_id, position, side, passage, rank, counts[side, passage] == 1, counts[side, Passage.OPENING] == 1
        )
        for subgoal_id, position, side, passage, rank in entries
    }


def format_demonstrative(decision: Decision, subgoal_id: int) -> str:
    """Name the subgoal that a person has just asked about: "that door", or else its id."""
    subgoal = decision.candidates_by_id.get(subgoal_id) or decision.excluded_by_id[subgoal_id]
    return f"that {format_noun(subgoal.passage)}" if subgoal.passage else f"Subgoal {subgoal_id}"


def format_reference(decision: Decision, subgoal_id: int) -> str:
    """Name a subgoal so that a person can find it: "the door on my left (Subgoal 3)", or else only its id."""
    described = describe_subgoals(decision).get(subgoal_id)
    return f"{described.format_description('robot')} (Subgoal {subgoal_id})" if described else f"Subgoal {subgoal_id}"


def format_noun(passage: Passage) -> str:
    return passage.replace("_", " ")


def format_ordinal(rank: int) -> str:
    """Format a zero-based rank: 0 is "first", and 10 is "11th"."""
    if rank < len(ORDINALS):
        return ORDINALS[rank]
    number = rank + 1
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
