"""Runs a planner and its baselines on a list of episodes, in parallel and resumably."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from whynot.data.advisor import SimulatedAdvisor, get_policy_revision
from whynot.errors import ConfigError, EstimatorError, FileError, WhynotError
from whynot.estimation.oracle import SubgoalGroundTruth
from whynot.estimation.protocol import get_revision
from whynot.evaluation.calibration import Calibration
from whynot.evaluation.results import EpisodeResult, Setup, append_result, read_runs, truncate_partial_result
from whynot.parallel import TaskRunner
from whynot.planning.decision import Decision
from whynot.recording.events import OutcomeEvent
from whynot.recording.recorder import Recorder
from whynot.recording.trip_file import RECORDING_SUFFIX
from whynot.simulation.agents import KnownMapAgent, NavigatorAgent, OptimisticAgent, make_navigator
from whynot.simulation.caching import load_cached_estimator, load_cached_traversability_map
from whynot.simulation.episode_validation import validate_episodes
from whynot.simulation.episodes import Episode
from whynot.simulation.robot import GridRobot
from whynot.simulation.runner import Trajectory, get_max_distance, run_episode


class ResumeError(FileError):
    """An existing output file cannot be continued by this evaluation."""


class _AgentOutcome(NamedTuple):
    trajectory: Trajectory
    question_count: int = 0
    calibration: Calibration | None = None
    chosen_calibration: Calibration | None = None


def evaluate_episodes(
    setup: Setup,
    episodes: Sequence[Episode],
    output_path: Path | None,
    task_runner: TaskRunner,
    *,
    overwrite: bool = False,
    recording_directory: Path | None = None,
) -> Iterator[EpisodeResult]:
    """Yield the result of each episode, in order.

    Args:
        output_path: A runs file to which each result is appended. Results that it already contains are reused.
        overwrite: Replace `output_path` instead of resuming from it.
        recording_directory: Where to write a recording of each trip.

    Raises:
        ConfigError: A baseline planner is combined with recording or questions.
        InvalidInputError: An episode is invalid. All are checked before any is run.
        ResumeError: `output_path` exists, and is not an earlier part of the same evaluation.
    """
    if (recording_directory or setup.asking.questions) and setup.planner in ("optimistic", "known_map"):
        raise ConfigError(f"--planner {setup.planner} ranks no subgoals, so there is nothing to record or ask about")
    if setup.asking.questions:
        setup = setup.model_copy(update={"policy": get_policy_revision(setup.asking.ask)})
    validate_episodes(episodes, setup.settings.robot_radius)
    revision = _get_estimator_revision(setup) if setup.planner == "learned" else None
    completed: list[EpisodeResult] = []
    if output_path and output_path.exists() and not overwrite:
        completed = _resume_results(output_path, setup, revision, episodes)
    if recording_directory:
        # An episode that starts at its goal makes no decision, and has no recording.
        recorded = [episode for episode, result in zip(episodes, completed, strict=False) if len(result.path) > 2]
        if not all(_get_recording_path(recording_directory, setup, revision, episode).exists() for episode in recorded):
            raise ResumeError(
                f"{output_path} contains runs that were not recorded in {recording_directory};"
                " give --overwrite to run them again"
            )
    yield from completed[: len(episodes)]
    evaluate_task = partial(_evaluate_episode, setup, revision, recording_directory and recording_directory.resolve())
    finished = task_runner.map_unordered(evaluate_task, list(enumerate(episodes))[len(completed) :])
    for result in _reorder_by_episode((result for _, result in finished), first_index=len(completed)):
        if output_path:
            append_result(output_path, result)
        yield result


def _get_estimator_revision(setup: Setup) -> str:
    return get_revision(load_cached_estimator(setup.estimator), setup.estimator)


def _reorder_by_episode(results: Iterable[EpisodeResult], first_index: int) -> Iterator[EpisodeResult]:
    """Yield each result as soon as those of all earlier episodes have been yielded."""
    buffered, next_index = {}, first_index
    for result in results:
        buffered[result.episode] = result
        while next_index in buffered:
            yield buffered.pop(next_index)
            next_index += 1


def _resume_results(path: Path, setup: Setup, revision: str | None, episodes: Sequence[Episode]) -> list[EpisodeResult]:
    """Read and validate the results in `path`, and prepare the file for appending."""
    remedy = "write to another file, or give --overwrite"
    try:
        results = read_runs(path)
    except WhynotError as error:
        raise ResumeError(f"{error}; {remedy}") from error
    if results and revision and not hasattr(load_cached_estimator(setup.estimator), "revision"):
        raise ResumeError(f"{path} exists, and {revision} has no `revision` to show that it is unchanged; {remedy}")
    for result, episode in zip(results, episodes, strict=False):
        if not result.matches_episode(episode) or (result.setup, result.model) != (setup, revision):
            raise ResumeError(
                f"{path} contains runs of other episodes, or with another planner, model or options; {remedy}"
            )
    truncate_partial_result(path)
    return results


def _get_recording_path(directory: Path, setup: Setup, revision: str | None, episode: Episode) -> Path:
    """Hash all that determines the trip into the name, so an existing file is the same trip, possibly incomplete."""
    key = (
        setup.model_dump(exclude={"estimator", "calibration"} | (set() if setup.prior_map else {"prior_map"})),
        revision,
        episode.model_dump(),
    )
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:12]
    return directory / f"{Path(episode.map).stem}-{digest}{RECORDING_SUFFIX}"


def _evaluate_episode(
    setup: Setup, revision: str | None, recording_directory: Path | None, task: tuple[int, Episode]
) -> EpisodeResult:
    """Run the optimistic baseline and then `setup.planner` on one episode. This can run in a worker process."""
    index, episode = task
    if revision and (worker_revision := _get_estimator_revision(setup)) != revision:
        raise EstimatorError(
            f"the estimator {setup.estimator} has revision {worker_revision} on a worker, expected {revision}"
        )
    traversability_map = load_cached_traversability_map(episode.map, setup.settings.robot_radius)
    baseline_robot = GridRobot(traversability_map, episode, setup.rig)
    baseline = run_episode(baseline_robot, OptimisticAgent())
    if setup.planner == "optimistic":
        outcome = _AgentOutcome(baseline)
    elif setup.planner == "known_map":
        outcome = _AgentOutcome(run_episode(GridRobot(traversability_map, episode, setup.rig), KnownMapAgent()))
    else:
        recorder = None
        if recording_directory:
            recording_path = _get_recording_path(recording_directory, setup, revision, episode)
            recording_path.unlink(missing_ok=True)
            recorder = Recorder(recording_path, pictures=True, strict=True)
        robot = GridRobot(traversability_map, episode, setup.rig)
        outcome = _run_navigator(setup, robot, recorder, get_max_distance(baseline.distance_m))
        if recorder:
            recorder.add_event(OutcomeEvent(state="succeeded" if outcome.trajectory.reached else "failed"))
    shortest_m = baseline_robot.safe_traversability_map.compute_shortest_distance(episode.start, episode.goal)
    return EpisodeResult(
        planner=setup.planner,
        reached=outcome.trajectory.reached,
        distance_m=round(outcome.trajectory.distance_m, 3),
        questions=outcome.question_count,
        trespasses=outcome.trajectory.violation_count,
        episode=index,
        **episode.model_dump(),
        optimistic_m=round(baseline.distance_m, 3),
        optimistic_reached=baseline.reached,
        known_map_m=None if shortest_m is None else round(shortest_m, 3),
        model=revision,
        setup=setup,
        calibration=outcome.calibration,
        chosen_calibration=outcome.chosen_calibration,
        path=outcome.trajectory.rounded_path,
    )


def _run_navigator(setup: Setup, robot: GridRobot, recorder: Recorder | None, max_distance_m: float) -> _AgentOutcome:
    oracle = robot.safe_traversability_map.oracle
    estimator = oracle if setup.planner == "true_properties" else load_cached_estimator(setup.estimator)
    start_cell = robot.traversability_map.world.grid.world_to_cell(robot.episode.start)
    advisor = SimulatedAdvisor(oracle, error_rate=setup.mistakes, seed=[setup.rig.style, *start_cell])
    options = setup.settings.model_dump() | setup.asking.model_dump()
    options["ask"] = advisor.resolve_policy(setup.asking.ask)
    navigator = make_navigator(
        robot, estimator=estimator, recorder=recorder, advisor=advisor, prior_map=setup.prior_map, **options
    )
    records: list[tuple[float, float, bool]] = []  # p_success, the true outcome, and whether the subgoal was chosen.

    def record_predictions(decision: Decision) -> None:
        if setup.calibration and decision.subgoals and navigator.observation:
            subgoals_by_id = {subgoal.id: subgoal for subgoal in navigator.subgoals}
            subgoals = [subgoals_by_id[candidate.id] for candidate in decision.subgoals]
            outcomes = SubgoalGroundTruth(oracle, navigator.observation.terrain, subgoals).success
            records.extend(
                (candidate.p_success, outcome, candidate.id == decision.order[0])
                for candidate, outcome in zip(decision.subgoals, outcomes, strict=True)
            )

    trajectory = run_episode(robot, NavigatorAgent(navigator, record_predictions), max_distance_m=max_distance_m)
    if not records:
        return _AgentOutcome(trajectory, navigator.questions_asked)
    p_success, success, is_chosen = map(np.array, zip(*records, strict=True))
    return _AgentOutcome(
        trajectory,
        navigator.questions_asked,
        calibration=Calibration.from_predictions(p_success, success),
        chosen_calibration=Calibration.from_predictions(p_success[is_chosen], success[is_chosen]),
    )
