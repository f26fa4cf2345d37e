"""The states of a trip, and the transitions between them."""

from collections.abc import Iterable
from enum import StrEnum, auto


class TripState(StrEnum):
    """What the robot is doing. Members are in order of increasing priority: see `get_next_state`."""

    IDLE = auto()  # No goal has been given.
    PLANNING = auto()  # Standing until the next decision.
    EXPLORING = auto()  # Driving to a subgoal.
    APPROACHING = auto()  # Driving to the goal through known free space.
    RECOVERING = auto()  # Driving to a viewpoint, to see whether a blockage has moved.
    WAITING = auto()  # Standing for a blockage to clear, or before a failed target is retried.
    ASKING = auto()  # Standing until a question is answered or times out.
    PAUSED = auto()  # Standing until the operator resumes.
    PLAN_ONLY = auto()  # Deciding without driving.
    HOLDING = auto()  # Standing until an input or the controller is usable again.
    SUCCEEDED = auto()
    FAILED = auto()
    CANCELED = auto()

    @property
    def is_terminal(self) -> bool:
        return self in (TripState.SUCCEEDED, TripState.FAILED, TripState.CANCELED)


class FailureCause(StrEnum):
    """Why a trip ended in `TripState.FAILED`."""

    NO_PATH = auto()  # Recovery found no path within `give_up_after`.
    GOAL_UNREACHABLE = auto()  # The map has a path to the goal, and the controller kept failing to drive it.
    BUDGET_EXCEEDED = auto()
    GOAL_OCCUPIED = auto()  # The goal is in a keepout, or was in an obstacle when it was given.
    ROBOT_IN_KEEPOUT = auto()
    ABORTED = auto()  # The caller ended the trip, as on shutdown.


_PRIORITIES = {state: priority for priority, state in enumerate(TripState)}


def get_next_state(state: TripState, requested_states: Iterable[TripState]) -> TripState:
    """Return the state that follows `state`.

    A terminal state is final. Otherwise the requested state of highest priority wins, so an interruption (a question,
    a pause or a hold) overrides the plan, and the plan applies again as soon as the interruption ends.
    """
    return state if state.is_terminal else max(requested_states, key=_PRIORITIES.__getitem__)
