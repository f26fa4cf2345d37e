"""Maps, poses and goals on which to time a navigator's first decision."""

import json
from functools import cache
from itertools import count
from statistics import median
from typing import NamedTuple

import numpy as np

import whynot
from benchmarks.speed.timing import get_shared_data_path, measure_cpu_time
from whynot.mapping.grid import FREE, OCCUPIED, Point, Pose
from whynot.warmup import warm_up

_RESOLUTION_M = 0.05
_decision_counter = count()


class Scenario(NamedTuple):
    grid: whynot.GridMap
    pose: Pose
    goal: Point

    def decide(self, **options: object) -> whynot.Decision:
        """Return a new navigator's first decision. Each call shifts the goal by 1 µm, to defeat the ordering cache."""
        goal = np.add(self.goal, 1e-6 * next(_decision_counter))
        return make_navigator(**options).decide(self.grid, self.pose, goal)

    def measure_decision_time(self, repeat_count: int = 5, **options: object) -> float:
        """Return the median CPU seconds of `decide`."""
        _warm_up_once()
        return median(measure_cpu_time(self.decide, **options) for _ in range(repeat_count))


def make_navigator(**options: object) -> whynot.Navigator:
    _warm_up_once()
    return whynot.Navigator(budget=None, **options)


@cache
def _warm_up_once() -> None:
    warm_up("default")


def load_half_explored_scenarios(size_cells: int) -> list[Scenario]:
    """Load the five maps, 500 or 1,000 cells wide, on which the paper's original code was timed."""
    directory = get_shared_data_path("partial_maps")
    states = map(json.loads, (directory / "states.jsonl").read_text().splitlines())
    return [
        Scenario(whynot.load_map(directory / state["map"]), state["pose"], state["goal"])
        for state in states
        if state["map"].startswith(f"{size_cells}_")
    ]


def make_warehouse_scenario(side_m: float, door_count: int) -> Scenario:
    """Return a fully explored square hall with rows of shelves. Its doors lead outside, where the goal is."""
    size, door_width = round(side_m / _RESOLUTION_M), round(1 / _RESOLUTION_M)
    cells = np.full((size, size), FREE, np.int8)
    coordinates_m = np.arange(size) * _RESOLUTION_M
    is_interior = (coordinates_m > 3) & (coordinates_m < side_m - 3)
    cells[np.ix_(is_interior & (coordinates_m % 4 < 1), is_interior & (coordinates_m % 12 < 9))] = OCCUPIED
    cells[[0, -1]] = cells[:, [0, -1]] = OCCUPIED
    walls = cells[0], cells[-1], cells[:, 0], cells[:, -1]
    for wall, door_indices in zip(walls, np.array_split(range(door_count), 4), strict=True):
        for start in np.linspace(door_width, size - 2 * door_width, len(door_indices)).astype(int):
            wall[start : start + door_width] = FREE
    return Scenario(whynot.GridMap(cells, _RESOLUTION_M), (side_m / 2, 2.0, 0.0), (side_m + 10, side_m / 3))
