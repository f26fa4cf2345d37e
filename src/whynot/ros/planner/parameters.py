"""The planner node's parameters: one config for each component."""

from pydantic import Field

from whynot.navigation.budget import Budget
from whynot.navigation.config import ExecutiveConfig
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.common.services import ServiceParameters
from whynot.ros.nav2.client import Nav2Parameters
from whynot.ros.planner.input_monitor import InputParameters
from whynot.ros.planner.keepout_manager import KeepoutParameters
from whynot.ros.planner.question_server import QuestionParameters


class PlannerParameters(FrameParameters):
    executive: ExecutiveConfig = Field(default_factory=ExecutiveConfig)
    budget: Budget = Field(default_factory=Budget)
    keepouts: KeepoutParameters = Field(default_factory=KeepoutParameters)
    nav2: Nav2Parameters = Field(default_factory=Nav2Parameters)
    inputs: InputParameters = Field(default_factory=InputParameters)
    question_server: QuestionParameters = Field(default_factory=QuestionParameters)
    services: ServiceParameters = Field(default_factory=ServiceParameters)
    publish_only: bool = Field(False, description="Publish decisions and explanations, but never send a goal to Nav2.")
    resume_after_restart: bool = Field(
        False, description="After a restart, continue the interrupted trip without waiting for `whynot/resume`."
    )
    usual_speed: float = Field(
        0.5, gt=0, description="Nominal speed for `estimated_time_remaining` in action feedback, in meters per second."
    )
