"""Chooses the start pose and a suggested goal for an interactive simulation."""

from typing import NamedTuple

import numpy as np

from whynot.mapping.grid import Floats, Point, Pose
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World

_SAMPLED_CLEARANCE_M = 0.15  # Around the robot's body, at a sampled start or goal.


class SpawnConfig(NamedTuple):
    start: Pose
    goal: Point  # Suggested to the user.
    guide_path: Floats | None  # From `start` to `goal`, for the floor marks. None unless the world is guided.


def make_spawn_config(
    world: World, body_radius_m: float, start: Pose | None = None, goal: Point | None = None
) -> SpawnConfig:
    """Validate `start` and `goal`. One that is None is sampled with a fixed seed.

    Raises:
        InvalidInputError: The robot does not fit at the start or at the goal.
    """
    if start is None or goal is None:
        padded_map = TraversabilityMap(world, body_radius_m + _SAMPLED_CLEARANCE_M)
        episode = padded_map.sample_episode(np.random.default_rng(0))
        start, goal = start or (*episode.start, 0.0), goal or episode.goal
    traversability_map = TraversabilityMap(world, body_radius_m)
    traversability_map.validate_position(start[:2], "start")
    traversability_map.validate_position(goal, "goal")
    return SpawnConfig(start, goal, traversability_map.plan_shortest_path(start[:2], goal) if world.is_guided else None)
