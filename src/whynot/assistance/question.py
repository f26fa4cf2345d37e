"""`Question`, and the English templates for it."""

from dataclasses import dataclass, field

from whynot.assistance.reference_resolution import ReferenceResolver
from whynot.assistance.value_of_information import ValueOfInformation
from whynot.explaining.descriptions import EgocentricSubgoal, format_reference
from whynot.explaining.templates import format_meters, format_percent
from whynot.planning.decision import Decision

_CONFIDENCE_THRESHOLD = 0.9  # Above this p_best for the chosen subgoal, the text says "fairly sure".


@dataclass(frozen=True)
class Question:
    """A request for directions."""

    number: int  # Counts from 1 on each trip.
    text: str
    why: str  # Sentences that state the robot's uncertainty.
    options: tuple[EgocentricSubgoal, ...]  # The tentative choice and its alternative. A reply may name any subgoal.
    value: float  # The meters that a correct reply is expected to save.
    decision: Decision = field(repr=False)  # The tentative decision.
    resolver: ReferenceResolver = field(repr=False)
    again: str = ""  # When the question is repeated: why the previous reply was rejected, with examples.

    def __str__(self) -> str:
        return f"{self.again} {self.text}" if self.again else f"{self.text} {self.why}"


def make_question(information: ValueOfInformation, resolver: ReferenceResolver, number: int) -> Question:
    """Build a question that offers the chosen subgoal and the alternative that contributes most to the value."""
    indices = 0, information.alternative_index
    options = tuple(resolver.egocentric_subgoals[information.subgoal_ids[index]] for index in indices)
    chosen, alternative = options
    chosen_percent, alternative_percent = (format_percent(information.p_best[index]) for index in indices)
    confidence = "fairly sure" if information.p_best[0] > _CONFIDENCE_THRESHOLD else "unsure"
    why = (
        f"I am {confidence}: the chance of being the best way is {chosen_percent} for Subgoal {chosen.subgoal},"
        f" and {alternative_percent} for Subgoal {alternative.subgoal}."
        f" I expect an answer to save {format_meters(information.value)}."
    )
    chosen_name, alternative_name = (format_reference(information.decision, option.subgoal) for option in options)
    text = f"Is the goal through {chosen_name}, or through {alternative_name}?"
    return Question(number, text, why, options, information.value, information.decision, resolver)
