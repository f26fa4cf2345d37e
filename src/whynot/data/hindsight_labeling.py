"""Turns a robot's recorded trips into training data: a later map labels the earlier decisions."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from whynot.config import Settings
from whynot.data.dataset import SHARD_SUFFIX, ShardWriter, make_sample
from whynot.data.goal_jitter import compute_goal_jitter_radius
from whynot.errors import ConfigError
from whynot.estimation.inference import select_subgoals_to_estimate
from whynot.estimation.oracle import Oracle
from whynot.estimation.protocol import Observation, Panorama
from whynot.estimation.views import ViewCache
from whynot.io import wrap_read_errors, write_atomic
from whynot.mapping.grid import GridMap, Pose, inflate_mask
from whynot.mapping.map_io import load_map
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.resampling import resample_grid
from whynot.mapping.subgoals import Subgoal
from whynot.mapping.tracking import SubgoalTracker
from whynot.parallel import TaskRunner
from whynot.recording.trip_file import RecordedFrame, Recording
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World

_DECISION_INTERVAL_M = 1.5
_JITTERED_GOAL_COUNT = 3  # For each decision, given a reference map.
_MAX_PANORAMAS_PER_SHARD = 128  # Enough to fit the out-of-distribution detector to one long trip.
# Two maps agree if the second has this fraction of the first's free cells and obstacles, within the tolerance.
_MIN_AGREEMENT_FRACTION = 0.7
_AGREEMENT_TOLERANCE_M = 0.3
_LOCAL_WINDOW_M = 12.0

_load_cached_map = lru_cache(maxsize=1)(load_map)


def label_recordings(
    recording_paths: Sequence[Path],
    reference_map_path: Path | None,
    output_directory: Path,
    task_runner: TaskRunner,
    *,
    include_images: bool = False,
    recorded_goal_only: bool = False,
) -> Iterator[Path]:
    """Write one shard for each recording. A shard that was made with another map or other options is replaced.

    Args:
        reference_map_path: A more complete map in the recordings' frame. None to use each recording's last map.
        include_images: Copy the camera's images, which may show bystanders, into the data.
        recorded_goal_only: Add no jittered goals, as for trips that follow signs to their own goal.

    Yields:
        Each recording's path, once its shard exists.

    Raises:
        ConfigError: The reference map does not match a recording.
    """
    # Shards are named by content, so that a copied or renamed recording is not counted twice.
    digests = {path.resolve(): _hash_recording(path) for path in recording_paths}
    variant = "-pictures" if include_images else "-laser"
    if reference_map_path:
        grid = load_map(reference_map_path)
        options = repr((grid.resolution, grid.origin, recorded_goal_only)).encode()
        variant += "-" + _hash_bytes(grid.cells.tobytes() + options)
    pending = []
    for path, digest in digests.items():
        if shard_paths := sorted(output_directory.glob(f"{digest}{variant}*{SHARD_SUFFIX}")):
            _delete_other_variants(shard_paths[0], digest)  # An interrupted run may have left the replaced one.
            yield path
        else:
            pending.append((path, digest))
    build_shard = partial(
        _build_shard,
        reference_map_path=reference_map_path and reference_map_path.resolve(),
        include_images=include_images,
        recorded_goal_only=recorded_goal_only,
    )
    for (path, digest), content in task_runner.map_unordered(build_shard, pending):
        write_atomic(shard_path := output_directory / f"{digest}{variant}{SHARD_SUFFIX}", content)
        _delete_other_variants(shard_path, digest)
        yield path


def _delete_other_variants(shard_path: Path, recording_digest: str) -> None:
    for other_path in set(shard_path.parent.glob(f"{recording_digest}*{SHARD_SUFFIX}")) - {shard_path}:
        other_path.unlink()


def _build_shard(
    path_and_digest: tuple[Path, str],
    *,
    reference_map_path: Path | None,
    include_images: bool,
    recorded_goal_only: bool,
) -> bytes:
    path, digest = path_and_digest
    recording, rng = Recording(path), np.random.default_rng(int(digest, 16))
    later_map = _load_reference_map(reference_map_path, recording) if reference_map_path else recording.last_frame.grid
    # Only a complete map shows where else a goal might be. A trip's own map shows just where it went.
    goal_sampling_map = None
    if reference_map_path and not recorded_goal_only:
        goal_sampling_map = TraversabilityMap(World(path.stem, later_map), recording.settings.robot_radius)
    oracle, tracker, writer = None, SubgoalTracker(), ShardWriter()
    panoramas: list[Panorama] = []
    for (_, grid, view), observation, subgoals in _subsample_frames(recording, tracker, include_images=include_images):
        if view:
            panoramas.append(view.panorama)
        pose, goal = observation.terrain.pose, observation.terrain.goal
        if not _matches_last_map(grid, pose, recording):
            continue
        if oracle is None or not _are_cells_aligned(oracle.grid, grid):
            oracle = Oracle.from_later_map(resample_grid(later_map, grid), recording.settings)
        _add_if_labeled(writer, oracle, observation, subgoals)
        if goal_sampling_map is None:
            continue
        for _ in range(_JITTERED_GOAL_COUNT):
            jittered_goal = goal_sampling_map.sample_position_near(goal, compute_goal_jitter_radius(pose, goal), rng)
            planning_map = PlanningMap(grid, pose, jittered_goal, recording.settings)
            jittered_subgoals = copy(tracker).update(planning_map, merge=True)
            _add_if_labeled(writer, oracle, Observation(planning_map, observation.views), jittered_subgoals)
    return writer.finish(panoramas[:: max(1, math.ceil(len(panoramas) / _MAX_PANORAMAS_PER_SHARD))])


def _subsample_frames(
    recording: Recording, tracker: SubgoalTracker, *, include_images: bool
) -> Iterator[tuple[RecordedFrame, Observation, list[Subgoal]]]:
    """Yield one frame every _DECISION_INTERVAL_M. Its subgoals' views may come from the frames in between."""
    view_cache, last_position = ViewCache(), None
    for decision, grid, recorded_view in recording:
        view = recorded_view if include_images else None
        if not (decision.subgoals and decision.pose and decision.goal):
            continue
        is_due = last_position is None or math.dist(last_position, decision.pose[:2]) >= _DECISION_INTERVAL_M
        if not (is_due or view):
            continue
        planning_map = PlanningMap(grid, decision.pose, decision.goal, recording.settings)
        subgoals = tracker.update(planning_map, merge=True)
        views = view_cache.update(planning_map, subgoals, view)
        if is_due:
            last_position = decision.pose[:2]
            yield RecordedFrame(decision, grid, view), Observation(planning_map, views), subgoals


def _add_if_labeled(writer: ShardWriter, oracle: Oracle, observation: Observation, subgoals: Sequence[Subgoal]) -> None:
    """Add the decision if the goal is not yet reachable, and at least one subgoal has a label."""
    if observation.terrain.reachable_goal or not (candidates := select_subgoals_to_estimate(subgoals)):
        return
    sample = make_sample(writer.architecture, oracle, observation, candidates)
    if np.isfinite(sample.labels.success).any():
        writer.add_sample(sample, oracle, observation, candidates)


def _load_reference_map(path: Path, recording: Recording) -> GridMap:
    reference_map = _load_cached_map(path)
    if not _maps_agree(recording.last_frame.grid, reference_map, recording.settings):
        raise ConfigError(
            f"--map {path} shows under {_MIN_AGREEMENT_FRACTION:.0%} of the free space or the obstacles in"
            f" {recording.path}; it must be a map of the same floor, in the same frame"
        )
    return reference_map


def _matches_last_map(grid: GridMap, pose: Pose, recording: Recording) -> bool:
    """Return False if a later loop closure moved `grid`, as a whole or near `pose`, which invalidates its labels."""
    center, half_size = np.array(grid.world_to_cell(pose)), round(_LOCAL_WINDOW_M / 2 / grid.resolution)
    local_grid = grid.crop((center - half_size).tolist(), (center + half_size).tolist())
    return all(_maps_agree(part, recording.last_frame.grid, recording.settings) for part in (local_grid, grid))


def _maps_agree(grid: GridMap, reference: GridMap, settings: Settings) -> bool:
    """Return True if `reference` shows most of the free cells and most of the obstacles of `grid`."""
    aligned_reference = resample_grid(reference, grid).align_to(grid)
    for min_value, max_value in (0, settings.free_threshold), (settings.occupied_threshold, 100):
        mask, reference_mask = (
            (cells >= min_value) & (cells <= max_value) for cells in (grid.cells, aligned_reference.cells)
        )
        match_count = np.count_nonzero(mask & inflate_mask(reference_mask, _AGREEMENT_TOLERANCE_M, grid.resolution))
        if match_count < _MIN_AGREEMENT_FRACTION * np.count_nonzero(mask):
            return False
    return True


def _are_cells_aligned(first: GridMap, second: GridMap) -> bool:
    """Return True if the grids have the same resolution and yaw, and their origins differ by whole cells."""
    offset_cells = first.world_to_grid(second.origin)
    has_same_axes = (first.resolution, first.origin[2]) == (second.resolution, second.origin[2])
    return has_same_axes and bool(np.abs(offset_cells - offset_cells.round()).max() < 0.01)


def _hash_recording(path: Path) -> str:
    with wrap_read_errors(path, "recording"):
        return _hash_bytes(path.read_bytes())


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
