"""Ground-truth traversability for a circular robot: shortest paths and episode sampling."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import cv2
import numpy as np

from whynot.config import Settings
from whynot.errors import ConfigError, InvalidInputError
from whynot.estimation.oracle import Oracle
from whynot.mapping.distance_field import DistanceField, GridGraph
from whynot.mapping.grid import FREE, Floats, Mask, Point, format_point, inflate_mask
from whynot.mapping.paths import compute_path_length
from whynot.simulation.episodes import TRAINING_SEEDS, Episode
from whynot.simulation.generation.maze import get_maze_cell_centers
from whynot.simulation.registry import WORLD_GENERATORS, load_world
from whynot.simulation.world import World

_DEFAULT_RADIUS_M = Settings().robot_radius
_EPISODE_CANDIDATE_COUNT = 200
_POSITION_CANDIDATE_COUNT = 2000


def draw_episodes(
    maps: Sequence[str] = (),
    generator: str = "building",
    count: int = 100,
    *,
    radius: float = _DEFAULT_RADIUS_M,
    seed: int = 0,
) -> Iterator[Episode]:
    """Sample `count` episodes.

    Args:
        maps: World names, of which each episode uses a random one.
        generator: "building" or "maze". If `maps` is empty, it generates a new world for each episode.
        radius: Radius in meters of the robot that must fit at the start and the goal.
    """
    if generator not in WORLD_GENERATORS:
        raise ConfigError(f"generator must be {' or '.join(WORLD_GENERATORS)}, got {generator!r}")
    rng = np.random.default_rng(seed)
    for _ in range(count):
        name = maps[int(rng.integers(len(maps)))] if maps else f"{generator}:{rng.integers(TRAINING_SEEDS.start)}"
        yield TraversabilityMap(load_world(name), radius).sample_episode(rng)


class TraversabilityMap:
    """The cells of a world in which a robot of radius `radius_m` is free of collisions."""

    def __init__(self, world: World, radius_m: float) -> None:
        self.world = world
        self.radius_m = radius_m
        solid_mask = world.grid.cells != FREE
        solid_mask[[0, -1]] = solid_mask[:, [0, -1]] = True
        self.traversable_mask: Mask = ~inflate_mask(solid_mask, radius_m, world.grid.resolution)

    @cached_property
    def oracle(self) -> Oracle:
        return Oracle(self.world.grid, self.traversable_mask)

    @cached_property
    def graph(self) -> GridGraph:
        return GridGraph(self.traversable_mask, self.world.grid.resolution)

    def validate_position(self, position: Point, name: str) -> None:
        """Raise InvalidInputError, which refers to `position` as `name`, unless the robot fits there."""
        self.world.require_free(position, f"the {name}")
        if not self.traversable_mask[self.world.grid.world_to_cell(position)]:
            raise InvalidInputError(
                f"the {name} {format_point(position)} is too close to a wall for a robot of radius {self.radius_m:g} m"
            )

    def validate_episode(self, episode: Episode) -> None:
        """Raise InvalidInputError unless the robot fits at the start and at the goal."""
        self.validate_position(episode.start, "start")
        self.validate_position(episode.goal, "goal")

    def are_connected(self, start: Point, goal: Point) -> bool:
        grid, components = self.world.grid, cv2.connectedComponents(self.traversable_mask.view(np.uint8))[1]
        return bool(components[grid.world_to_cell(start)] == components[grid.world_to_cell(goal)] > 0)

    def compute_distances_to(self, goal: Point) -> DistanceField:
        return self.graph.compute_distances(self.world.grid.world_to_cell(goal))

    def compute_shortest_distance(self, start: Point, goal: Point) -> float | None:
        """Return the length of a shortest path in meters, or None if there is no path."""
        path = self.plan_shortest_path(start, goal)
        return compute_path_length(path) if len(path) else None

    def plan_shortest_path(self, start: Point, goal: Point) -> Floats:
        """Return the cell centers of a shortest path, with shape (n, 2). It is empty if there is no path."""
        grid = self.world.grid
        start_cell = grid.world_to_cell(start)
        distance_field = self.graph.compute_distances(grid.world_to_cell(goal), target_cells=start_cell)
        return grid.cells_to_world(distance_field.trace_path(start_cell))

    def sample_episode(self, rng: np.random.Generator, *, min_separation_m: float = 3.0) -> Episode:
        """Sample a start and a goal uniformly from the largest connected component, or from a maze's cell centers.

        If no candidate pair is `min_separation_m` apart in a straight line, the most distant pair is used.
        """
        positions = self._endpoint_positions
        pairs = positions[rng.integers(len(positions), size=(_EPISODE_CANDIDATE_COUNT, 2))]
        separations_m = np.array([math.dist(start, goal) for start, goal in pairs])
        start, goal = pairs[np.argmax(separations_m >= min(min_separation_m, separations_m.max()))]
        return Episode(map=self.world.name, start=start.round(4).tolist(), goal=goal.round(4).tolist())

    def sample_position_near(self, center: Point, max_distance_m: float, rng: np.random.Generator) -> Point:
        """Sample a valid goal uniformly within `max_distance_m` of `center`, or return `center` if none is found."""
        positions = self._endpoint_positions
        candidates = positions[rng.integers(len(positions), size=_POSITION_CANDIDATE_COUNT)]
        accepted = candidates[np.linalg.norm(candidates - center, axis=1) <= max_distance_m]
        return (float(accepted[0, 0]), float(accepted[0, 1])) if len(accepted) else center

    @cached_property
    def _endpoint_positions(self) -> Floats:
        """The positions at which an episode can start or end."""
        if self.world.is_guided:
            return np.array(get_maze_cell_centers())
        if not self.traversable_mask.any():
            raise InvalidInputError(
                f"the map {self.world.name} has no free space for a robot of radius {self.radius_m:g} m"
            )
        _, components, stats, _ = cv2.connectedComponentsWithStats(self.traversable_mask.view(np.uint8))
        return self.world.grid.cells_to_world(np.argwhere(components == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()))
