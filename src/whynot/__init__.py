"""Navigation in unseen buildings that can answer "why not that way?"."""

import logging
from typing import TYPE_CHECKING

from whynot.lazy_exports import make_lazy_getattr
from whynot.terminal import escape_log_record

if TYPE_CHECKING:
    from whynot import inspection as inspection
    from whynot.assistance.question import Question as Question
    from whynot.config import Settings as Settings
    from whynot.errors import ConfigError as ConfigError
    from whynot.errors import EstimatorError as EstimatorError
    from whynot.errors import FileAccessError as FileAccessError
    from whynot.errors import FileError as FileError
    from whynot.errors import FileFormatError as FileFormatError
    from whynot.errors import InvalidGoalError as InvalidGoalError
    from whynot.errors import InvalidInputError as InvalidInputError
    from whynot.errors import InvalidMessageError as InvalidMessageError
    from whynot.errors import InvalidStateError as InvalidStateError
    from whynot.errors import MissingDependencyError as MissingDependencyError
    from whynot.errors import StaleExplanationError as StaleExplanationError
    from whynot.errors import UnknownSubgoalError as UnknownSubgoalError
    from whynot.errors import WhynotError as WhynotError
    from whynot.estimation.protocol import Estimate as Estimate
    from whynot.estimation.protocol import Estimator as Estimator
    from whynot.estimation.protocol import Observation as Observation
    from whynot.explaining.explanation import Explanation as Explanation
    from whynot.explaining.explanation import why_not as why_not
    from whynot.explaining.explanation import why_not_there as why_not_there
    from whynot.intervention.record import Intervention as Intervention
    from whynot.keepout.zone_store import NeverGo as NeverGo
    from whynot.mapping.grid import GridMap as GridMap
    from whynot.mapping.laser_mapper import LaserMapper as LaserMapper
    from whynot.mapping.map_io import load_map as load_map
    from whynot.mapping.map_io import save_map as save_map
    from whynot.mapping.scan import Scan as Scan
    from whynot.mapping.subgoals import Subgoal as Subgoal
    from whynot.navigation.budget import Budget as Budget
    from whynot.navigation.commands import Command as Command
    from whynot.navigation.navigator import Navigator as Navigator
    from whynot.navigation.states import FailureCause as FailureCause
    from whynot.navigation.states import TripState as TripState
    from whynot.planning.decision import Decision as Decision
    from whynot.recording.recorder import Recorder as Recorder
    from whynot.recording.trip_file import Recording as Recording
    from whynot.visualization.report import save_report as save_report

__version__ = "0.1.0"

_LAZY_EXPORTS = {
    "Budget": "whynot.navigation.budget",
    "Command": "whynot.navigation.commands",
    "ConfigError": "whynot.errors",
    "Decision": "whynot.planning.decision",
    "Estimate": "whynot.estimation.protocol",
    "Estimator": "whynot.estimation.protocol",
    "EstimatorError": "whynot.errors",
    "Explanation": "whynot.explaining.explanation",
    "FailureCause": "whynot.navigation.states",
    "FileAccessError": "whynot.errors",
    "FileError": "whynot.errors",
    "FileFormatError": "whynot.errors",
    "GridMap": "whynot.mapping.grid",
    "Intervention": "whynot.intervention.record",
    "InvalidGoalError": "whynot.errors",
    "InvalidInputError": "whynot.errors",
    "InvalidMessageError": "whynot.errors",
    "InvalidStateError": "whynot.errors",
    "LaserMapper": "whynot.mapping.laser_mapper",
    "MissingDependencyError": "whynot.errors",
    "Navigator": "whynot.navigation.navigator",
    "NeverGo": "whynot.keepout.zone_store",
    "Observation": "whynot.estimation.protocol",
    "Question": "whynot.assistance.question",
    "Recorder": "whynot.recording.recorder",
    "Recording": "whynot.recording.trip_file",
    "Scan": "whynot.mapping.scan",
    "Settings": "whynot.config",
    "StaleExplanationError": "whynot.errors",
    "Subgoal": "whynot.mapping.subgoals",
    "TripState": "whynot.navigation.states",
    "UnknownSubgoalError": "whynot.errors",
    "WhynotError": "whynot.errors",
    "inspection": "whynot.inspection",
    "load_map": "whynot.mapping.map_io",
    "save_map": "whynot.mapping.map_io",
    "save_report": "whynot.visualization.report",
    "why_not": "whynot.explaining.explanation",
    "why_not_there": "whynot.explaining.explanation",
}
__all__ = [*_LAZY_EXPORTS]
__getattr__ = make_lazy_getattr(__name__, _LAZY_EXPORTS)


def __dir__() -> list[str]:
    return __all__


logging.getLogger("whynot").addFilter(escape_log_record)
