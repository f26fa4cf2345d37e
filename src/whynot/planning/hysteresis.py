"""The cost of changing subgoals, which keeps the robot from oscillating between them."""

import math
from typing import NamedTuple

from whynot.mapping.grid import Point
from whynot.mapping.subgoals import Subgoal

_POSITION_TOLERANCE_M = 1.0
_MAX_DOUBLING_COUNT = 16
_MIN_CYCLE_COUNT = 3  # Times that the robot has set off for one position and then changed its target.
_DEBOUNCE_DISTANCE_M = 1.5  # About 3 s of driving. A distance, so that decisions do not depend on the clock.
_DEBOUNCE_FACTOR = 5.0


class _ChoiceHistory(NamedTuple):
    active_subgoal: Subgoal | None = None
    abandoned_positions: tuple[Point, ...] = ()  # Of active subgoals that lost to another candidate.
    former_targets: tuple[Point, ...] = ()  # Of active subgoals that were replaced for any reason, as last chosen.
    change_position: Point | None = None  # Where the robot was when the active subgoal replaced another.


class SwitchPenalty:
    """Tracks the active subgoal, and prices a switch to each of the others.

    The cost doubles for each time that the robot has turned away from a subgoal's position, so the robot cannot
    oscillate forever, whatever the estimates do. That holds too if subgoals move or vanish as the robot turns back.
    """

    def __init__(self, switch_cost_m: float) -> None:
        self._switch_cost_m = switch_cost_m
        self._history = self._previous_history = _ChoiceHistory()

    @property
    def active_subgoal(self) -> Subgoal | None:
        return self._history.active_subgoal

    @property
    def active_id(self) -> int | None:
        return self.active_subgoal.id if self.active_subgoal else None

    def get_switch_costs(self, candidates: list[Subgoal], robot_position: Point, *, debounce: bool) -> dict[int, float]:
        """Return the cost in meters by subgoal id. Outside a cycle, all are 0 if the active one is no candidate.

        Args:
            debounce: Raise the costs until the robot has moved on from where the active subgoal last changed.
        """
        costs_m = {subgoal.id: 0.0 for subgoal in candidates}
        if self.active_id in costs_m:
            change_position = self._history.change_position
            is_recent = change_position and math.dist(change_position, robot_position) < _DEBOUNCE_DISTANCE_M
            factor = _DEBOUNCE_FACTOR if debounce and is_recent else 1.0
            costs_m |= {s.id: factor * self._get_switch_cost(s) for s in candidates if s.id != self.active_id}
        for subgoal in candidates:
            count = _count_nearby(self._history.former_targets, subgoal)
            if count >= _MIN_CYCLE_COUNT and subgoal.id != self.active_id:
                costs_m[subgoal.id] = max(costs_m[subgoal.id], self._switch_cost_m * 2**count)
        return costs_m

    def record_choice(self, chosen: Subgoal, candidates: list[Subgoal], robot_position: Point) -> None:
        previous = self._previous_history = self._history
        abandoned = [subgoal.position for subgoal in candidates if subgoal.id == self.active_id != chosen.id]
        self._history = previous._replace(
            active_subgoal=chosen, abandoned_positions=(*previous.abandoned_positions, *abandoned)
        )
        if previous.active_subgoal and previous.active_subgoal.id != chosen.id:
            former_targets = *previous.former_targets, previous.active_subgoal.position
            self._history = self._history._replace(former_targets=former_targets, change_position=robot_position)

    def rollback_choice(self) -> None:
        """Undo the latest `record_choice`. Repeating the call changes nothing more."""
        self._history = self._previous_history

    def _get_switch_cost(self, subgoal: Subgoal) -> float:
        return self._switch_cost_m * 2 ** _count_nearby(self._history.abandoned_positions, subgoal)


def _count_nearby(positions: tuple[Point, ...], subgoal: Subgoal) -> int:
    count = sum(math.dist(position, subgoal.position) < _POSITION_TOLERANCE_M for position in positions)
    return min(count, _MAX_DOUBLING_COUNT)
