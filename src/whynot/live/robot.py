"""The interface between the live page's server and a robot, which the web node and `whynot demo --live` implement."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from numpy.typing import ArrayLike

from whynot.estimation.protocol import View
from whynot.keepout.regions import KeepoutZone
from whynot.live.commands import ControlCommand
from whynot.mapping.grid import GridMap, Point, Pose
from whynot.mapping.planning_map import PlanningMap
from whynot.planning.decision import Decision
from whynot.recording.events import InterventionEvent
from whynot.visualization.serialization import ExplanationFields

# Decodes a value, in any thread, and only if a browser needs it. A changed value must come with a new function.
type Loader[Value] = Callable[[], Value]

UNKNOWN_STATE = "unknown"  # The planner cannot be reached.

_MIN_PATH_SPACING_M = 0.25
_MAX_PATH_POINT_COUNT = 600


class PendingQuestion(NamedTuple):
    number: int
    text: str
    why: str
    option_ids: tuple[int, ...]


class Fault(NamedTuple):
    name: str
    message: str


@dataclass(frozen=True)
class RobotSnapshot:
    """All that the live page shows. None of its values may be modified later."""

    trip_id: int  # Of the latest trip, even if it has ended; 0 before the first.
    state: str  # A TripState's value, or UNKNOWN_STATE.
    reason: str
    pose: Pose | None = None
    goal: Point | None = None  # None between trips.
    traveled_path: tuple[Point, ...] = ()
    question: PendingQuestion | None = None
    zones: Sequence[KeepoutZone] = ()
    interventions: Sequence[InterventionEvent] = ()
    faults: Sequence[Fault] = ()
    load_decision: Loader[Decision] | None = None
    load_planned_path: Loader[ArrayLike] | None = None
    load_map: Loader[PlanningMap] | None = None  # Without keepouts.
    load_keepout_mask: Loader[GridMap] | None = None
    load_view: Loader[View] | None = None


class LiveRobot(Protocol):
    """The server's event loop calls these. Each raises a WhynotError with the reason if the robot refuses."""

    async def get_snapshot(self) -> RobotSnapshot: ...

    async def explain_subgoal(self, subgoal_id: int, decision_id: int) -> tuple[Decision, ExplanationFields]:
        """Return a decision of the present trip, and its why-not answer."""

    async def execute_command(self, command: ControlCommand) -> str:
        """Return a sentence for the operator."""


def extend_traveled_path(path: tuple[Point, ...], position: Point) -> tuple[Point, ...]:
    """Append `position` if the robot has moved. Beyond `_MAX_PATH_POINT_COUNT`, the older half loses detail."""
    if path and math.dist(path[-1], position) < _MIN_PATH_SPACING_M:
        return path
    if len(path) >= _MAX_PATH_POINT_COUNT:
        middle = len(path) // 2
        path = path[:middle:2] + path[middle:]
    return (*path, (round(position[0], 2), round(position[1], 2)))
