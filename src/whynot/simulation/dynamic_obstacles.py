"""Dynamic obstacles: people who walk and pause, and doors that open and close."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from whynot.mapping.grid import Cells, Floats, GridMap, Mask, Point, get_disc_offsets
from whynot.mapping.scan import Scan
from whynot.simulation.episodes import Episode
from whynot.simulation.semantic_labels import get_semantic_labels
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import SemanticClass

_MAX_PERSON_COUNT = 8
_PERSON_RADIUS_M = 0.2
_WALKING_SPEED_M_S = 1.0
_MIN_WALK_LENGTH_M = 5.0  # On a shorter path, a person could block the goal indefinitely.
_ROBOT_CLEARANCE_M = 0.3  # That people and closing doors keep from the robot's body.
_PAUSE_DURATION_RANGE_S = 3.0, 30.0
_MEAN_PAUSE_INTERVAL_M = 60.0
_DOORWAY_PAUSE_PROBABILITY = 0.2
_MOVING_DOOR_FRACTION = 0.3
_OPEN_DURATION_RANGE_S = 30.0, 90.0
_CLOSED_DURATION_RANGE_S = 10.0, 40.0
_CLOSED_TIME_FRACTION = sum(_CLOSED_DURATION_RANGE_S) / sum(_CLOSED_DURATION_RANGE_S + _OPEN_DURATION_RANGE_S)


def add_people_to_scan(scan: Scan, positions: Sequence[Point]) -> Scan:
    """Return `scan` as measured with a person standing at each of `positions`."""
    ranges, beam_rotations = scan.ranges.copy(), np.exp(-1j * (scan.angles + scan.pose[2]))
    for x, y in positions:
        offsets = complex(x - scan.pose[0], y - scan.pose[1]) * beam_rotations
        along_m, across_m = offsets.real, offsets.imag
        is_hit = (np.abs(across_m) < _PERSON_RADIUS_M) & (along_m > _PERSON_RADIUS_M) & (along_m < scan.range_max)
        hit_ranges = along_m[is_hit] - np.sqrt(_PERSON_RADIUS_M**2 - across_m[is_hit] ** 2)
        ranges[is_hit] = np.minimum(ranges[is_hit], hit_ranges)
    return replace(scan, ranges=ranges)


@dataclass
class _Person:
    """Walks back and forth along `path`."""

    path: Cells
    positions: Floats  # The centers of the cells of `path`.
    path_index: float
    direction: int  # 1 or -1.
    pause_end_s: float = 0.0

    @property
    def cell(self) -> NDArray[np.int64]:
        return self.path[int(self.path_index)]


@dataclass
class _Door:
    cells: Cells
    is_closed: bool
    next_toggle_s: float


class DynamicObstacles:
    """People and doors that never collide with the robot: people pass it or turn back, and doors wait to close."""

    def __init__(self, traversability_map: TraversabilityMap, episode: Episode, rng: np.random.Generator) -> None:
        self._grid: GridMap = traversability_map.world.grid
        self._rng = rng
        self._time_s = 0.0
        self._exclusion_radius_m = traversability_map.radius_m + _ROBOT_CLEARANCE_M
        self._doorway_mask: Mask = get_semantic_labels(traversability_map.world) == np.uint8(SemanticClass.DOOR)
        self._people = self._sample_people(traversability_map, episode)
        self._doors = self._sample_doors(episode)
        # How far along its path a person may jump to pass the robot.
        self._max_skip_cells = math.ceil(4 * (self._exclusion_radius_m + _PERSON_RADIUS_M) / self._grid.resolution)
        self._body_offsets = get_disc_offsets(_PERSON_RADIUS_M / self._grid.resolution)

    @property
    def occupied_cells(self) -> Cells:
        """The cells of all people and closed doors. Some can lie outside the grid."""
        body_cells = [person.cell + self._body_offsets for person in self._people]
        door_cells = [door.cells for door in self._doors if door.is_closed]
        return np.concatenate([np.empty((0, 2), np.int64), *body_cells, *door_cells])

    def advance(self, now_s: float, robot_position: Point) -> None:
        for person in self._people:
            if now_s >= person.pause_end_s:
                distance_m = _WALKING_SPEED_M_S * (now_s - max(self._time_s, person.pause_end_s))
                self._move_person(person, distance_m, now_s, robot_position)
        for door in self._doors:
            if now_s >= door.next_toggle_s and (door.is_closed or not self._is_near(door.cells, robot_position)):
                door.is_closed = not door.is_closed
                door.next_toggle_s = now_s + self._rng.uniform(*_get_duration_range_s(door.is_closed))
        self._time_s = now_s

    def _move_person(self, person: _Person, distance_m: float, now_s: float, robot_position: Point) -> None:
        path_index = person.path_index + person.direction * distance_m / self._grid.resolution
        path_index = min(max(path_index, 0), len(person.path) - 1)
        previous_cell = person.cell
        positions_ahead = person.positions[int(path_index) :: person.direction][: self._max_skip_cells]
        skip_count = _find_first_outside(positions_ahead, robot_position, self._exclusion_radius_m + _PERSON_RADIUS_M)
        if path_index == person.path_index or skip_count is None:
            person.direction *= -1
            return
        person.path_index = int(path_index) + person.direction * skip_count if skip_count else path_index
        enters_doorway = self._doorway_mask[tuple(person.cell)] and not self._doorway_mask[tuple(previous_cell)]
        if self._rng.random() < (_DOORWAY_PAUSE_PROBABILITY if enters_doorway else distance_m / _MEAN_PAUSE_INTERVAL_M):
            person.pause_end_s = now_s + self._rng.uniform(*_PAUSE_DURATION_RANGE_S)

    def _sample_people(self, traversability_map: TraversabilityMap, episode: Episode) -> list[_Person]:
        """Sample people who walk between a random position and the start or the goal, so that the robot meets them."""
        people, rng = [], self._rng
        distance_fields = [traversability_map.compute_distances_to(end) for end in (episode.start, episode.goal)]
        for index in range(_MAX_PERSON_COUNT):
            far_cell = self._grid.world_to_cell(traversability_map.sample_episode(rng).start)
            path = distance_fields[index % 2].trace_path(far_cell)
            path_index, direction = rng.uniform(0, max(len(path) - 1, 0)), int(rng.choice([-1, 1]))
            person = _Person(path, self._grid.cells_to_world(path), path_index, direction)
            is_long_enough = len(path) * self._grid.resolution >= _MIN_WALK_LENGTH_M
            if is_long_enough and not self._is_near_endpoint(person.cell[None], episode, _PERSON_RADIUS_M):
                people.append(person)
        return people

    def _sample_doors(self, episode: Episode) -> list[_Door]:
        component_count, components = cv2.connectedComponents(self._doorway_mask.view(np.uint8))
        doorway_cells, door_ids, doors = np.argwhere(self._doorway_mask), components[self._doorway_mask], []
        for door_id in 1 + np.flatnonzero(self._rng.random(component_count - 1) < _MOVING_DOOR_FRACTION):
            cells = doorway_cells[door_ids == door_id]
            is_closed = self._rng.random() < _CLOSED_TIME_FRACTION and not self._is_near_endpoint(cells, episode)
            doors.append(_Door(cells, is_closed, self._rng.uniform(0, _get_duration_range_s(is_closed)[1])))
        return doors

    def _is_near(self, cells: Cells, position: Point, margin_m: float = 0.0) -> bool:
        distances_m = np.linalg.norm(self._grid.cells_to_world(cells) - position, axis=1)
        return bool((distances_m < self._exclusion_radius_m + margin_m).any())

    def _is_near_endpoint(self, cells: Cells, episode: Episode, margin_m: float = 0.0) -> bool:
        return self._is_near(cells, episode.start, margin_m) or self._is_near(cells, episode.goal, margin_m)


def _find_first_outside(positions: Floats, center: Point, radius_m: float) -> int | None:
    """Return the first index at least `radius_m` from `center`. It is usually 0, so a loop is faster than numpy."""
    for index in range(len(positions)):
        x, y = positions[index].tolist()
        dx, dy = x - center[0], y - center[1]
        if math.sqrt(dx * dx + dy * dy) >= radius_m:
            return index
    return None


def _get_duration_range_s(is_closed: bool) -> tuple[float, float]:
    return _CLOSED_DURATION_RANGE_S if is_closed else _OPEN_DURATION_RANGE_S
