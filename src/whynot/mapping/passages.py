"""Classifies each subgoal as a person would name it, from the walls that are mapped around it.

Rays pass through unknown space, so a class rests on walls that were seen, or on their absence.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Cells, Floats, Mask, Point, get_disc_offsets
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import Subgoal
from whynot.numba_cache import njit

Vectors = NDArray[np.complex128]  # x + 1j * y along the grid's axes, in meters from its origin.

_DIRECTIONS = np.exp(1j * np.radians(np.arange(0, 360, 15)))
_BOTH_SIDES = np.array([1j, -1j])  # Rotations to the left and to the right.

# A subgoal may lie a few meters past its door, where the laser saw into the room, or just short of it.
_APPROACH_OFFSETS_M = np.arange(0, 2.5, 0.2)
_LOOKAHEAD_OFFSETS_M = np.array([0.25, 0.5])
_FRONTIER_SAMPLE_RADIUS_M = 2.5
_MIN_WIDTH_M = 0.65

_MAX_DOOR_WIDTH_M = 1.6
_MIN_DOOR_DEPTH_M = 0.25
_DOOR_PROBE_OFFSET_M = 0.8  # Before and behind a door, where the space must be wider.
_MIN_DOOR_WIDENING_M = 0.8
_MIN_JAMB_LENGTH_M = 1.0  # Beside a narrower obstacle, a gap is between furniture.

_CORRIDOR_APPROACH_INDEX = 3
_MAX_CORRIDOR_WIDTH_M = 3.5
_CORRIDOR_WIDTH_TOLERANCE_M = 0.35
_CORRIDOR_PROBE_OFFSETS_M = np.arange(0.5, 4.1, 0.5)
# Of the probes. The others may meet doors, or walls that are not yet mapped.
_MIN_REGULAR_FRACTION = 0.6
_MIN_WALL_FRACTION = 0.1
_MIN_CONTINUATION_M = 3.0
_MIN_ALONG_RATIO = 3.0

_MIN_OPEN_CLEARANCE_M = 2.0
_OPEN_RANGE_M = 3.5
_MIN_OPEN_FRACTION = 0.25  # Of the directions, in which known free space extends that far.


class Passage(StrEnum):
    DOOR = "door"
    CORRIDOR = "corridor"
    OPEN_AREA = "open_area"
    OPENING = "opening"  # The map shows none of the others, as for the space behind a cupboard.


class PassageCache:
    """Retains a subgoal's class while its frontier is unchanged, as most are between two maps."""

    def __init__(self) -> None:
        self._passages: dict[tuple[Point, float], Passage] = {}

    def update(self, planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> list[Passage]:
        """Return each subgoal's class."""
        keys = [(subgoal.position, subgoal.length) for subgoal in subgoals]
        changed = {key: subgoal for key, subgoal in zip(keys, subgoals, strict=True) if key not in self._passages}
        new_passages = dict(zip(changed, classify_passages(planning_map, list(changed.values())), strict=True))
        self._passages = {key: new_passages.get(key) or self._passages[key] for key in keys}
        return [self._passages[key] for key in keys]


def classify_passages(planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> list[Passage]:
    """Return each subgoal's class. A door takes precedence over the space behind it."""
    if not subgoals:
        return []
    probe, samples = _MapProbe(planning_map), _sample_subgoals(planning_map, subgoals)
    passages = np.full(len(subgoals), Passage.OPENING, object)
    remaining = np.arange(len(subgoals))
    finders = {Passage.DOOR: _find_doors, Passage.CORRIDOR: _find_corridors, Passage.OPEN_AREA: _find_open_areas}
    for passage, find_indices in finders.items():
        indices = find_indices(probe, _Samples(*(points[remaining] for points in samples)))
        passages[remaining[indices]] = passage
        remaining = np.delete(remaining, indices)
    return [Passage(passage) for passage in passages]


class _Samples(NamedTuple):
    """Points for n subgoals."""

    positions: Vectors  # Shape (n, 1).
    frontier_points: Vectors  # Shape (n, 1): the farthest within _FRONTIER_SAMPLE_RADIUS_M.
    approaches: Vectors  # Shape (n, m): the end of the robot's path.


class _MapProbe:
    """Measures a map. Points and unit directions are Vectors, and arguments broadcast."""

    def __init__(self, planning_map: PlanningMap) -> None:
        self._planning_map, self._resolution_m = planning_map, planning_map.grid.resolution

    def measure_to_wall(self, origins: Vectors, directions: Vectors, max_range_m: float) -> Floats:
        """Return the distances to the first obstacle, or at least `max_range_m`."""
        return self._cast(self._planning_map.obstacles, origins, directions, max_range_m, stop_value=True)

    def measure_free_space(self, origins: Vectors, directions: Vectors, max_range_m: float) -> Floats:
        """Return the distances to the first cell that is not known to be free, or at least `max_range_m`."""
        return self._cast(self._planning_map.free, origins, directions, max_range_m, stop_value=False)

    def find_flanking_obstacles(self, points: Vectors, max_range_m: float) -> tuple[Vectors, Vectors]:
        """Return each point's nearest obstacle, and the nearest on its other side; NaN if none is in range."""
        cells = np.column_stack([points.imag.ravel(), points.real.ravel()]) // self._resolution_m
        offsets, flanks = get_disc_offsets(max_range_m / self._resolution_m), np.full((2, points.size), np.nan + 0j)
        _fill_flanking_cells(self._planning_map.obstacles, cells.astype(np.int64), offsets, flanks)
        nearest, opposite = (flanks.reshape(2, *points.shape) + (0.5 + 0.5j)) * self._resolution_m
        return nearest, opposite

    def _cast(
        self, mask: Mask, origins: Vectors, directions: Vectors, max_range_m: float, *, stop_value: bool
    ) -> Floats:
        rays = np.empty((2, *np.broadcast(origins, directions).shape), np.complex128)
        rays[0], rays[1] = origins / self._resolution_m, directions
        lengths = np.empty(rays.shape[1:])
        _fill_ray_lengths(mask, stop_value, rays.reshape(2, -1), max_range_m / self._resolution_m, lengths.ravel())
        return lengths * self._resolution_m


def _sample_subgoals(planning_map: PlanningMap, subgoals: Sequence[Subgoal]) -> _Samples:
    grid, frontier_points = planning_map.grid, []
    for subgoal in subgoals:
        distances_m = np.hypot(*(subgoal.frontier - subgoal.position).T)
        frontier_points.append(subgoal.frontier[(distances_m * (distances_m <= _FRONTIER_SAMPLE_RADIUS_M)).argmax()])
    paths = map(planning_map.robot_distance_field.trace_path, grid.world_to_cells([s.position for s in subgoals]))
    path_indices = np.rint(_APPROACH_OFFSETS_M / grid.resolution).astype(np.int64)
    approach_cells = np.array([path.take(path_indices, axis=0, mode="clip") for path in paths])
    approaches, frontier_vectors = (
        (cells + 0.5) @ (1j, 1) * grid.resolution for cells in (approach_cells, grid.world_to_cells(frontier_points))
    )
    return _Samples(approaches[:, :1], frontier_vectors[:, None], approaches)


def _find_doors(probe: _MapProbe, samples: _Samples) -> NDArray[np.intp]:
    """Return the indices of the subgoals whose approach or frontier crosses a narrow gap in a wall."""
    along_frontier = np.exp(1j * np.angle(samples.frontier_points - samples.positions))
    points = np.hstack([samples.approaches, samples.positions + along_frontier * _LOOKAHEAD_OFFSETS_M])
    jambs, other_jambs = probe.find_flanking_obstacles(points, _MAX_DOOR_WIDTH_M)
    indices, _ = is_gap = np.nonzero(np.abs(jambs - other_jambs) < _MAX_DOOR_WIDTH_M)
    centers, chords = (jambs + other_jambs)[is_gap][:, None] / 2, (jambs - other_jambs)[is_gap][:, None]
    widths_m = np.abs(chords)
    spans = chords / widths_m

    # The laser must have seen through the gap, since a wall that it saw at a grazing angle has gaps too.
    depths_m = ((np.hstack([samples.approaches, samples.frontier_points])[indices] - centers) / spans).imag
    is_crossed = (np.minimum(depths_m.max(1), -depths_m.min(1)) > _MIN_DOOR_DEPTH_M) & (widths_m[:, 0] > _MIN_WIDTH_M)

    # A short frontier well behind a gap is usually the shadow of the furniture that forms the gap.
    is_short = np.abs(samples.frontier_points - samples.positions)[indices, 0] < _MIN_WIDTH_M
    is_crossed &= ~is_short | (np.abs(depths_m[:, 0]) < _MIN_DOOR_DEPTH_M)

    normals, min_outer_widths_m = spans * _BOTH_SIDES, widths_m + _MIN_DOOR_WIDENING_M
    is_passable = probe.measure_to_wall(centers, normals, _DOOR_PROBE_OFFSET_M) >= _DOOR_PROBE_OFFSET_M
    outer_rays = (centers + normals * _DOOR_PROBE_OFFSET_M)[..., None], normals[..., None] * _BOTH_SIDES
    is_wider = probe.measure_to_wall(*outer_rays, _MAX_DOOR_WIDTH_M).sum(2) > min_outer_widths_m
    is_seen_wider = probe.measure_free_space(*outer_rays, _MAX_DOOR_WIDTH_M).sum(2) > min_outer_widths_m
    jamb_ends = centers + spans * (1, -1) * (widths_m / 2 + _MIN_JAMB_LENGTH_M)
    bypass_m = probe.measure_free_space(jamb_ends[..., None], normals[:, None], _DOOR_PROBE_OFFSET_M).min(2)
    is_in_wall = bypass_m < _DOOR_PROBE_OFFSET_M / 2
    return indices[is_crossed & (is_passable & is_wider & is_in_wall).all(1) & is_seen_wider.any(1)]


def _find_corridors(probe: _MapProbe, samples: _Samples) -> NDArray[np.intp]:
    """Return the indices of the subgoals at which a long space of constant width leads on into unknown space."""
    length_m = _CORRIDOR_PROBE_OFFSETS_M[-1]
    # A subgoal is usually in line with a wall, so each axis starts in the middle of the space a little before it.
    points = samples.approaches[:, _CORRIDOR_APPROACH_INDEX, None]
    sides_m = probe.measure_free_space(points[..., None], _DIRECTIONS[:, None] * _BOTH_SIDES, _MAX_CORRIDOR_WIDTH_M)
    centers = points + 1j * _DIRECTIONS * (sides_m[..., 0] - sides_m[..., 1]) / 2
    is_axis = probe.measure_free_space(centers, -_DIRECTIONS, length_m) >= length_m
    is_axis &= probe.measure_to_wall(centers, _DIRECTIONS, _MIN_CONTINUATION_M) >= _MIN_CONTINUATION_M
    # The frontier must cross the axis or run along it. Otherwise it is a gap in the corridor's side.
    frontier_offsets = (samples.frontier_points - samples.positions) / _DIRECTIONS
    is_along = np.abs(frontier_offsets.real) > _MIN_ALONG_RATIO * np.abs(frontier_offsets.imag) + 1
    is_axis &= is_along | (probe.measure_free_space(centers, _DIRECTIONS, _MIN_CONTINUATION_M) < _MIN_CONTINUATION_M)

    indices, direction_indices = np.nonzero(is_axis)
    axes = _DIRECTIONS[direction_indices, None, None]
    rays = centers[is_axis, None, None] - axes * _CORRIDOR_PROBE_OFFSETS_M[:, None], axes * _BOTH_SIDES
    free_m = probe.measure_free_space(*rays, _MAX_CORRIDOR_WIDTH_M)
    has_wall = (probe.measure_to_wall(*rays, _MAX_CORRIDOR_WIDTH_M) <= free_m).any(2)
    widths_m = free_m.sum(2)
    median_widths_m = np.sort(widths_m)[:, widths_m.shape[1] // 2]
    is_regular = np.abs(widths_m - median_widths_m[:, None]) < _CORRIDOR_WIDTH_TOLERANCE_M
    is_narrow = (median_widths_m > _MIN_WIDTH_M) & (median_widths_m < _MAX_CORRIDOR_WIDTH_M)
    return indices[is_narrow & (is_regular.mean(1) >= _MIN_REGULAR_FRACTION) & (has_wall.mean(1) >= _MIN_WALL_FRACTION)]


def _find_open_areas(probe: _MapProbe, samples: _Samples) -> NDArray[np.intp]:
    """Return the indices of the subgoals whose frontier is far from every obstacle, and borders wide free space."""
    points = np.hstack([samples.positions, samples.frontier_points])
    is_clear = np.isnan(probe.find_flanking_obstacles(points, _MIN_OPEN_CLEARANCE_M)[0])
    is_far = probe.measure_free_space(points[..., None], _DIRECTIONS, _OPEN_RANGE_M) >= _OPEN_RANGE_M
    return np.flatnonzero(is_clear.any(1) & (is_far.mean(2) >= _MIN_OPEN_FRACTION).any(1))


@njit(cache=True)
def _fill_flanking_cells(obstacles: Mask, cells: Cells, offsets: Cells, flanks: Vectors) -> None:
    """Write the obstacle cells that `find_flanking_obstacles` describes to `flanks`. `offsets` are nearest first."""
    for index in range(len(cells)):
        found_count, first_y, first_x = 0, 0, 0
        for offset_index in range(1, len(offsets)):
            y, x = offsets[offset_index, 0], offsets[offset_index, 1]
            row, column = cells[index, 0] + y, cells[index, 1] + x
            if not (0 <= row < obstacles.shape[0] and 0 <= column < obstacles.shape[1] and obstacles[row, column]):
                continue
            dot, cross = x * first_x + y * first_y, x * first_y - y * first_x
            if found_count == 0 or -2 * dot > abs(cross):  # Over 117 degrees from the first.
                flanks[found_count, index] = complex(column, row)
                found_count, first_y, first_x = found_count + 1, y, x
                if found_count == 2:
                    break


@njit(cache=True)
def _fill_ray_lengths(mask: Mask, stop_value: bool, rays: Vectors, max_length: float, lengths: Floats) -> None:
    """Fill `lengths` with the distance in cells to `stop_value`. `mask` is false outside the grid.

    `rays` has shape (2, n): the origins, and the unit directions. Sampling is cheaper than an exact traversal for
    such short rays, and half-cell steps rarely miss a wall.
    """
    for index in range(len(lengths)):
        origin, direction, length = rays[0, index], rays[1, index], 0.0
        while length < max_length:
            row, column = origin.imag + direction.imag * length, origin.real + direction.real * length
            is_inside = 0 <= row < mask.shape[0] and 0 <= column < mask.shape[1]
            if (is_inside and mask[np.uint64(row), np.uint64(column)]) == stop_value:
                break
            length += 0.5
        lengths[index] = length
