"""Runs every numba function once, so that it compiles before a node is ready and never during a trip."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from whynot.estimation.crop_transformer.subgoal_images import extract_subgoal_image
from whynot.estimation.protocol import Estimator, View
from whynot.estimation.views import PANORAMA_HEIGHT_PX, PANORAMA_WIDTH_PX
from whynot.explaining.explanation import why_not
from whynot.mapping import laser_mapper
from whynot.mapping.frontiers import borders_traversable_unknown, find_frontiers
from whynot.mapping.grid import UNKNOWN, GridMap
from whynot.mapping.ray_casting import cast_rays
from whynot.navigation.navigator import Navigator
from whynot.sensors.sweep_timing import compile_sweep_timing
from whynot.simulation.laser import LaserSimulator
from whynot.simulation.world import World

_POSE, _GOAL = (5.0, 0.75, 0.0), (9.0, 0.75)
_RESOLUTION_M = 0.05


def warm_up(estimator: Estimator | str = "geometric") -> None:
    """Do what `warm_up_mapping` and `warm_up_planning` do."""
    warm_up_mapping()
    warm_up_planning(estimator)


def warm_up_mapping() -> None:
    """Map a scan of a small corridor."""
    corridor = World("corridor", GridMap(np.zeros((30, 200), np.int8), _RESOLUTION_M))
    with _lock_compiler(laser_mapper.__file__):
        laser_mapper.LaserMapper().add(LaserSimulator(corridor, range_max=2.0).simulate_scan(_POSE))
        compile_sweep_timing()


def warm_up_planning(estimator: Estimator | str = "geometric") -> None:
    """Decide and explain in a small corridor with both ends unexplored. This suffices for a node that maps no scans."""
    cells = np.zeros((32, 200), np.int8)
    cells[[0, -1]] = 100
    cells[:, :60] = cells[:, 140:] = UNKNOWN
    navigator = Navigator(estimator=estimator, questions=1, ask="first", advisor=lambda _: "go straight on 1 m")
    with _lock_compiler(__file__):
        for _ in range(2):  # Subgoal tracking runs from the second decision.
            decision = navigator.decide(GridMap(cells, _RESOLUTION_M), _POSE, _GOAL)
        assert navigator.observation is not None and decision.target is not None
        planning_map = navigator.observation.terrain
        planning_map.route_to(decision.target)
        borders_traversable_unknown(planning_map, find_frontiers(planning_map)[0])  # Otherwise runs only at dead ends.
        # Called directly, because a learned estimator would discard a black panorama.
        panorama = np.zeros((PANORAMA_HEIGHT_PX, PANORAMA_WIDTH_PX, 3), np.uint8)
        extract_subgoal_image(View(panorama, _POSE), decision.target, _GOAL)
        cast_rays(~planning_map.obstacles, 1.0, 1.0, np.zeros(1), 1.0)  # Otherwise runs only with a panorama.
        why_not(decision, decision.order[-1])


@contextmanager
def _lock_compiler(lock_path: str) -> Iterator[None]:
    """Nodes start concurrently. With this lock, one compiles a group of kernels and the others read its cache."""
    with Path(lock_path).open() as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield
