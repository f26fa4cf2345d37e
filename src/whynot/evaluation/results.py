"""The configuration and per-episode results of an evaluation, and their JSON Lines file (a "runs" file)."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from whynot.assistance.question_manager import QuestionConfig
from whynot.config import Settings
from whynot.errors import ConfigError, EstimatorError, FileFormatError, InvalidInputError
from whynot.estimation.protocol import Estimator, get_revision
from whynot.evaluation.calibration import Calibration
from whynot.evaluation.types import PlannerName
from whynot.io import (
    FileKind,
    StrictModel,
    expand_user,
    read_bytes,
    validate_model,
    wrap_read_errors,
    wrap_write_errors,
    write_output,
)
from whynot.mapping.grid import Point
from whynot.planning.decision import Meters
from whynot.simulation.caching import load_cached_estimator, load_cached_traversability_map
from whynot.simulation.episodes import Episode
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.traversability import TraversabilityMap

_LINE_PREFIX = b'{"planner":'  # Every line of a runs file starts with this.
_MAX_FILE_BYTES = 2_000_000_000


class Setup(StrictModel):
    """The evaluation config: everything besides the episodes that determines the results.

    The field names are stored in runs files, and hashed into the names of recordings.
    """

    planner: PlannerName = "learned"
    estimator: str = "default"
    settings: Settings = Settings()
    rig: RobotConfig = RobotConfig()
    prior_map: str | None = None  # A map file, which every episode's navigator is given.
    calibration: bool = False  # Compare each candidate subgoal's p_success with the ground truth.
    asking: QuestionConfig = QuestionConfig()  # Its policy may also be "teacher", the oracle's.
    policy: str | None = None  # The revision of a learned question policy. `evaluate_episodes` sets it.
    mistakes: float = Field(0.0, ge=0, le=1)  # The error rate of the simulated advisor.

    @property
    def without_questions(self) -> "Setup":
        """The setup of the same evaluation with no questions and no calibration."""
        return Setup(**self.model_dump(exclude={"asking", "policy", "mistakes", "calibration"}))


class EpisodeResult(BaseModel):
    """One line of a runs file. The field names are stored keys."""

    planner: str
    reached: bool
    distance_m: Meters
    questions: int = 0  # The number asked.
    trespasses: int = 0  # The number of moves onto a drop-off or into glass.
    episode: int  # The zero-based index in the episodes file.
    map: str
    start: Point
    goal: Point
    optimistic_m: Meters  # The distance of the same robot when it treats unknown space as free.
    optimistic_reached: bool
    known_map_m: Meters | None  # The shortest distance, or None if the goal is unreachable.
    model: str | None  # The estimator's revision.
    setup: Setup
    calibration: Calibration | None = None  # Of every candidate subgoal.
    chosen_calibration: Calibration | None = None  # Of each decision's chosen subgoal.
    path: list[Point]
    version: Literal[1] = 1

    def matches_episode(self, other: "Episode | EpisodeResult") -> bool:
        """Return True if `other` has the same start, goal and map file name. The map's directory is ignored."""
        return (Path(self.map).name, self.start, self.goal) == (Path(other.map).name, other.start, other.goal)


def read_runs(path: Path | str) -> list[EpisodeResult]:
    """Read the results that `whynot evaluate` wrote, ignoring a last line that an interruption left incomplete.

    Raises:
        FileError: The file is unreadable, or is not a valid runs file.
    """
    with wrap_read_errors(path := expand_user(path), "runs"):
        content = read_bytes(path, _MAX_FILE_BYTES)
        if not _LINE_PREFIX.startswith(content[: len(_LINE_PREFIX)]):
            raise FileFormatError("the file is not the output of `whynot evaluate`")
        return [validate_model(EpisodeResult, json.loads(line)) for line in content.split(b"\n")[:-1]]


def append_result(path: Path, result: EpisodeResult) -> None:
    """Append `result` to a runs file. Episode 0 replaces the file, so an old one survives until there is a result."""
    line = result.model_dump_json().encode() + b"\n"
    if result.episode == 0:
        write_output(path, line, FileKind.RUNS)
        return
    with wrap_write_errors(path), path.open("ab") as file:
        file.write(line)


def truncate_partial_result(path: Path) -> None:
    """Remove the incomplete last line of a runs file, if it has one."""
    with wrap_write_errors(path), path.open("r+b") as file:
        file.truncate(file.read().rfind(b"\n") + 1)


def pair_results(results_by_path: Mapping[Path, list[EpisodeResult]]) -> dict[Path, list[EpisodeResult]]:
    """Truncate each file's results to the episodes that all files contain.

    Raises:
        InvalidInputError: A file has no results, or the files are of different episodes.
    """
    shortest_path = min(results_by_path, key=lambda path: len(results_by_path[path]))
    if not (common_results := results_by_path[shortest_path]):
        raise InvalidInputError(f"{shortest_path} contains no runs")
    for path, results in results_by_path.items():
        if not all(map(EpisodeResult.matches_episode, results, common_results)):
            raise InvalidInputError(f"{path} and {shortest_path} are not runs of the same episodes")
    return {path: results[: len(common_results)] for path, results in results_by_path.items()}


def load_traversability_map(result: EpisodeResult) -> TraversabilityMap:
    return load_cached_traversability_map(result.map, result.setup.settings.robot_radius)


def recreate_robot(result: EpisodeResult) -> GridRobot:
    """Return the robot in its state at the start of the episode."""
    episode = Episode(map=result.map, start=result.start, goal=result.goal)
    return GridRobot(load_traversability_map(result), episode, result.setup.rig)


def load_evaluated_estimator(result: EpisodeResult) -> Estimator:
    """Load the estimator that produced `result`, in order to reproduce the episode.

    Raises:
        ConfigError: The episode used another planner, or had a question budget.
        EstimatorError: The estimator's revision has changed since.
    """
    setup = result.setup
    if setup.planner != "learned":
        raise ConfigError(f"episode {result.episode} was evaluated with --planner {result.planner}; expected learned")
    if setup.asking.questions:
        raise ConfigError(f"episode {result.episode} was evaluated with --budget {setup.asking.questions}; expected 0")
    estimator = load_cached_estimator(setup.estimator)
    if (revision := get_revision(estimator, setup.estimator)) != result.model:
        raise EstimatorError(f"the runs are of model revision {result.model}, but {setup.estimator} is now {revision}")
    return estimator
