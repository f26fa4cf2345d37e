"""The life cycle of one goal that the client has sent to Nav2."""

from enum import Enum, auto


class GoalState(Enum):
    PENDING = auto()  # Sent, and not yet accepted or rejected.
    CANCEL_PENDING = auto()  # To be canceled as soon as Nav2 accepts it.
    ACTIVE = auto()
    CANCELING = auto()
    REJECTED = auto()
    FINISHED = auto()  # Nav2 has sent a result.


class GoalEvent(Enum):
    ACCEPT = auto()
    REJECT = auto()
    CANCEL = auto()
    RESULT = auto()


_TRANSITIONS = {
    (GoalState.PENDING, GoalEvent.ACCEPT): GoalState.ACTIVE,
    (GoalState.PENDING, GoalEvent.REJECT): GoalState.REJECTED,
    (GoalState.PENDING, GoalEvent.CANCEL): GoalState.CANCEL_PENDING,
    (GoalState.CANCEL_PENDING, GoalEvent.ACCEPT): GoalState.CANCELING,
    (GoalState.CANCEL_PENDING, GoalEvent.REJECT): GoalState.REJECTED,
    (GoalState.ACTIVE, GoalEvent.CANCEL): GoalState.CANCELING,
    (GoalState.ACTIVE, GoalEvent.RESULT): GoalState.FINISHED,
    (GoalState.CANCELING, GoalEvent.RESULT): GoalState.FINISHED,
}


def get_next_goal_state(state: GoalState, event: GoalEvent) -> GoalState:
    """Return the state after `event`. An event that does not apply, such as a second cancel, changes nothing."""
    return _TRANSITIONS.get((state, event), state)
