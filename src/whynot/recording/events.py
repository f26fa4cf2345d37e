"""What a recording holds besides its frames. The field names are the keys of the stored JSON."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter

from whynot.io import StrictModel


class InterventionEvent(StrictModel):
    """An operator accepted the answer about `subgoal`, while `decision` was the latest."""

    kind: Literal["intervention"] = "intervention"
    id: int
    decision: int
    subgoal: int
    text: str  # Describes the changed estimates.

    @classmethod
    def from_intervention(cls, intervention: Any) -> Self:
        """Copy the fields of an `Intervention`, or of its ROS message."""
        return cls.model_validate(intervention, from_attributes=True)


class OutcomeEvent(StrictModel):
    """The trip ended."""

    kind: Literal["outcome"] = "outcome"
    state: Literal["succeeded", "failed", "canceled"]
    reason: str = ""


TripEvent = Annotated[InterventionEvent | OutcomeEvent, Field(discriminator="kind")]
EVENT_ADAPTER: TypeAdapter[TripEvent] = TypeAdapter(TripEvent)
