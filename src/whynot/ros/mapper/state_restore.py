"""Restores a trip after the mapper restarts, from the last subgoals and map, which the planner keeps latched."""

import time
from collections.abc import Callable

from whynot_nav import msg

from whynot.ros import topics
from whynot.ros.common.base_node import BaseNode

RESTORE_TIMEOUT_S = 15.0  # Wall time. The planner may have failed too.


def make_empty_subgoals(trip_id: int) -> msg.Subgoals:
    """Return the message that the planner latches as a trip begins, so that the mapper need not wait for a timeout."""
    return msg.Subgoals(trip=msg.Trip(id=trip_id))


class StateRestorer:
    """Receives the last subgoals once, since only the first trip that a mapper sees can predate the mapper."""

    def __init__(self, node: BaseNode, clock: Callable[[], float] = time.monotonic) -> None:
        self.is_done = False
        self._node = node
        self._clock = clock
        self._last_subgoals = msg.Subgoals()
        self._deadline_s: float | None = None
        self._subscription = node.subscribe(topics.LAST_SUBGOALS, self._on_last_subgoals)

    def poll_subgoals(self, trip_id: int) -> msg.Subgoals | None:
        """Return the trip's last subgoals, if it has any and they have arrived. Call this until `is_done`.

        Args:
            trip_id: The active trip, or 0 between trips.
        """
        if self._deadline_s is None:
            self._deadline_s = self._clock() + RESTORE_TIMEOUT_S
        is_received = self._last_subgoals.trip.id == trip_id
        if is_received or not trip_id or self._clock() > self._deadline_s:
            self.is_done = True
            self._node.destroy_subscription(self._subscription)
        return self._last_subgoals if is_received and self._last_subgoals.map.width else None

    def _on_last_subgoals(self, message: msg.Subgoals) -> None:
        self._last_subgoals = message
