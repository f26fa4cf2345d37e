"""The mapping stage's output."""

from typing import NamedTuple

from whynot.keepout.regions import Keepouts
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal


class MapSnapshot(NamedTuple):
    """The map, the keepouts and the subgoals at one time."""

    raw_map: PlanningMap
    keepouts: Keepouts
    planning_map: PlanningMap  # `raw_map`, with `keepouts` applied as obstacles.
    subgoals: list[Subgoal]
    is_merged: bool = False  # Whether a subgoal may stand for several frontiers.
