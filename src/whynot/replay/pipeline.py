"""The replay pipeline: reads a log, and writes a directory with its map, its decisions and their report."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whynot.errors import ConfigError, FileAccessError, FileFormatError, InvalidInputError
from whynot.estimation.protocol import Estimator
from whynot.io import FileKind, check_replaceable, expand_user, wrap_read_errors
from whynot.mapping.grid import GridMap, Point, format_point, validate_point
from whynot.mapping.laser_mapper import LaserMapper
from whynot.mapping.map_io import save_map
from whynot.navigation.navigator import Navigator
from whynot.recording.recorder import Recorder
from whynot.recording.trip_file import RECORDING_SUFFIX
from whynot.replay.factory import open_log
from whynot.replay.log import LogReader, SensorFrame, SkipLog, Sources
from whynot.replay.offline_runner import OfflineRunner
from whynot.replay.trajectory import find_farthest_position, reject_pose_outliers
from whynot.terminal import escape_controls
from whynot.visualization.payload import ReportOptions
from whynot.visualization.report import save_report

MAP_FILE_NAME = "map.yaml"
RECORDING_FILE_NAME = f"decisions{RECORDING_SUFFIX}"
REPORT_FILE_NAME = "report.html"

_OUTPUT_KINDS = {
    "map.png": FileKind.IMAGE,
    MAP_FILE_NAME: FileKind.MAP,
    RECORDING_FILE_NAME: FileKind.RECORDING,
    REPORT_FILE_NAME: FileKind.REPORT,
}


@dataclass(frozen=True)
class ReplayResult:
    output_directory: Path
    grid: GridMap
    goal: Point
    scans: int  # The number of scans that were mapped.
    decisions: int  # The number of decisions.
    arrived: bool
    summary_lines: tuple[str, ...]  # What was read, decided and skipped.

    def __str__(self) -> str:
        return escape_controls("\n".join(self.summary_lines))


def replay_log(
    path: str | Path,
    out: str | Path,
    *,
    goal: Point | None = None,
    sources: Sources | None = None,
    pictures: bool = False,
    resolution: float = 0.05,
    stride: float = 1.0,
    overwrite: bool = False,
    on_progress: Callable[[str, int, int], None] = lambda stage, completed, total: None,
    estimator: Estimator | str | Path = "default",
    **settings: Any,
) -> ReplayResult:
    """Map a bag or a CARMEN log, and record the decisions that whynot would have made along its trajectory.

    Args:
        out: The output directory. It is unchanged unless the replay succeeds.
        goal: By default, the robot's farthest position from its start.
        pictures: Whether to include camera images in the recording and the report.
        resolution: The map's, in meters per cell.
        stride: Meters traveled between decisions.
        on_progress: Called with a stage's name, and its completed and total steps.
        estimator: As for `Navigator`, which also takes `settings`.

    Raises:
        ConfigError: An argument is invalid, or `sources` does not select one robot's topics in the log.
        FileError: The log cannot be read, or an output cannot be written.
        InvalidInputError: No decision could be made, as when the goal is inside an obstacle.
    """
    log_path, output_directory = expand_user(path), expand_user(out)
    sources = sources or Sources()
    mapper = LaserMapper(resolution)
    requested_goal = None if goal is None else validate_point(goal, "goal")
    if not 0 < stride < math.inf:
        raise ConfigError(f"stride must be a positive number of meters, got {stride}")
    for name, kind in _OUTPUT_KINDS.items():
        check_replaceable(output_directory / name, kind, [log_path, *sources.masks])

    with _stage_outputs(output_directory, overwrite=overwrite) as (staging_directory, temp_directory):
        recorder = Recorder(staging_directory / RECORDING_FILE_NAME, pictures=pictures, strict=True)
        navigator = Navigator(estimator=estimator, recorder=recorder, budget=None, **settings)
        with wrap_read_errors(log_path, "log", preserve=ConfigError):
            reader = open_log(log_path, temp_directory, sources, find_camera=pictures, settings=navigator.settings)
            goal = requested_goal or find_farthest_position(_read_usable_frames(reader, SkipLog()))
        skip_log = SkipLog()
        runner = OfflineRunner(navigator, mapper, goal, stride, skip_log)
        for frame in _read_usable_frames(reader, skip_log):
            runner.process_frame(frame)
            on_progress("Replaying scans", runner.mapped_scan_count, reader.scan_count)
        runner.decide_at_pending_frame()
        if not runner.decision_count:
            raise InvalidInputError(skip_log.format_failure("no decision could be made"))

        grid = mapper.grid
        save_map(grid, staging_directory / MAP_FILE_NAME)
        save_report(
            recorder.path,
            staging_directory / REPORT_FILE_NAME,
            ReportOptions(title=log_path.name, path=runner.path, pictures=pictures),
            on_progress=partial(on_progress, "Explaining"),
        )

    height_m, width_m = (cell_count * resolution for cell_count in grid.cells.shape)
    goal_note = "" if requested_goal else ", the farthest that the robot got from its start"
    summary_lines = (
        f"Read {reader.description}.",
        f"Mapped {width_m:.0f} by {height_m:.0f} m from {runner.mapped_scan_count:,} scans.",
        f"The goal is {format_point(goal)}{goal_note}.",
        _format_outcome(runner),
        *skip_log,
    )
    return ReplayResult(
        output_directory, grid, goal, runner.mapped_scan_count, runner.decision_count, runner.has_arrived, summary_lines
    )


@contextmanager
def _stage_outputs(output_directory: Path, *, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """Yield a staging and a temporary directory. If the block succeeds, move the staged files to `output_directory`."""
    for name in _OUTPUT_KINDS:
        if not overwrite and (output_directory / name).exists():
            raise FileAccessError(f"{output_directory / name} exists; write to another directory, or give --overwrite")
    # Staging on the output's file system makes each move an atomic rename.
    absolute_path = output_directory.absolute()
    ancestor = next(directory for directory in (absolute_path, *absolute_path.parents) if directory.exists())
    if not ancestor.is_dir():
        raise FileAccessError(f"cannot write in {output_directory}: {ancestor} is not a directory")
    with TemporaryDirectory(prefix=".replay-", dir=ancestor) as temp_directory:
        staging_directory = Path(temp_directory, "staging")
        staging_directory.mkdir()
        yield staging_directory, Path(temp_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        for name in _OUTPUT_KINDS:
            (staging_directory / name).replace(output_directory / name)


def _read_usable_frames(reader: LogReader, skip_log: SkipLog) -> Iterator[SensorFrame]:
    """Yield the log's frames without pose outliers. Raise FileFormatError if none remains."""
    frame = None
    for frame in reject_pose_outliers(reader.read_frames(skip_log), skip_log):
        yield frame
    if frame is None:
        raise FileFormatError(skip_log.format_failure(f"none of the log's {reader.scan_count:,} scans could be used"))


def _format_outcome(runner: OfflineRunner) -> str:
    counts = (
        f"Decisions: {runner.decision_count:,} ({runner.subgoal_decision_count:,} among subgoals)"
        f" over {runner.distance_traveled_m:.0f} m"
    )
    if runner.has_arrived:
        return f"{counts}, until the robot came to the goal; later scans only add to the map."
    if runner.last_decision and runner.last_decision.no_way:
        return f"{counts}; when the log ended, {runner.last_decision.no_way}."
    return f"{counts}; the robot never went to the goal."
