"""Extracts a trip's subgoals at each periodic update, and in between if a new frontier appears."""

import time
from collections.abc import Callable, Sequence
from copy import copy

from whynot.mapping.subgoals import Subgoal
from whynot.mapping.tracking import SubgoalTracker
from whynot.navigation.snapshot import MapSnapshot

_MAX_DUTY_CYCLE = 0.2  # Of the check for new frontiers, which therefore skips scans on a large map.
_RESTORED_ID_OFFSET = 100  # Added to the highest restored id, since vanished subgoals may have had higher ones.


class SubgoalExtractor:
    """Adds subgoals with stable ids to map snapshots.

    Args:
        restored_subgoals: The last subgoals of a trip that continues after a restart; None for a new trip.
        clock: Measures how long a check for new frontiers takes, in seconds.
    """

    def __init__(
        self, restored_subgoals: Sequence[Subgoal] | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._subgoal_ids = {subgoal.id for subgoal in restored_subgoals or ()}
        next_id = 0 if restored_subgoals is None else max(self._subgoal_ids, default=0) + _RESTORED_ID_OFFSET
        self._tracker = SubgoalTracker(restored_subgoals or (), next_id)
        self._clock = clock
        self._next_check_time_s = clock()

    def update(self, snapshot: MapSnapshot, *, merge: bool = False) -> MapSnapshot:
        """Return `snapshot` with its subgoals. `merge` is that of `extract_subgoals`."""
        return self._commit_subgoals(snapshot, self._tracker.update(snapshot.planning_map, merge=merge))

    def update_if_new_frontier(
        self, make_snapshot: Callable[[], MapSnapshot | None], *, merge: bool = False
    ) -> MapSnapshot | None:
        """Update only if that adds a subgoal that may lead to the goal. Otherwise return None, and allocate no id."""
        if (start_time_s := self._clock()) < self._next_check_time_s:
            return None
        try:
            if (snapshot := make_snapshot()) is None or snapshot.planning_map.reachable_goal is not None:
                return None
            tracker = copy(self._tracker)
            subgoals = tracker.update(snapshot.planning_map, merge=merge)
            if all(subgoal.id in self._subgoal_ids or subgoal.is_dead_end for subgoal in subgoals):
                return None
            self._tracker = tracker
            return self._commit_subgoals(snapshot, subgoals)
        finally:
            self._next_check_time_s = start_time_s + (self._clock() - start_time_s) / _MAX_DUTY_CYCLE

    def _commit_subgoals(self, snapshot: MapSnapshot, subgoals: list[Subgoal]) -> MapSnapshot:
        self._subgoal_ids = {subgoal.id for subgoal in subgoals}
        return snapshot._replace(subgoals=subgoals)
