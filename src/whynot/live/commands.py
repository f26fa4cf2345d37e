"""The requests that the live page sends, each as the JSON body of `POST /api/NAME`."""

from typing import Annotated, ClassVar

from pydantic import Field

from whynot.io import StrictModel
from whynot.keepout.regions import MAX_VERTEX_COUNT

_Id = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
_Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]
_Point = tuple[_Coordinate, _Coordinate]
_Text = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00-\x1f]*$")]


class Command(StrictModel):
    """`state_time_s` and `trip` are copied from the latest state that the page has received."""

    can_move_robot: ClassVar[bool] = True  # If so, the command is rejected unless that state is still current.

    state_time_s: float = 0.0
    trip: int = 0


class SetGoal(Command):
    position: _Point


class Accept(Command):
    subgoal: _Id
    decision: _Id


class Undo(Command):
    intervention: _Id


class Reply(Command):
    question: Annotated[_Id, Field(ge=1)]
    reply: _Text


class RemoveZone(Command):
    name: _Text


class Resume(Command):
    pass


class AddZone(Command):
    can_move_robot = False
    name: _Text = ""
    polygon: tuple[_Point, ...] = Field(min_length=3, max_length=MAX_VERTEX_COUNT)


class Pause(Command):
    can_move_robot = False


class Cancel(Command):
    can_move_robot = False


class WhyNot(Command):
    can_move_robot = False
    subgoal: _Id
    decision: _Id


type ControlCommand = SetGoal | Accept | Undo | Reply | RemoveZone | Resume | AddZone | Pause | Cancel

COMMAND_TYPES: dict[str, type[ControlCommand | WhyNot]] = {
    "set_goal": SetGoal,
    "accept": Accept,
    "undo": Undo,
    "reply": Reply,
    "remove_zone": RemoveZone,
    "resume": Resume,
    "add_zone": AddZone,
    "pause": Pause,
    "cancel": Cancel,
    "why_not": WhyNot,
}
