"""A simulated robot that moves from cell to cell, fast enough to run thousands of episodes without ROS."""

import math
from typing import Any

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from whynot.estimation.protocol import Panorama
from whynot.io import StrictModel
from whynot.mapping.grid import Floats, Point, Pose
from whynot.simulation.camera.rendering import PanoramaRenderer
from whynot.simulation.episodes import Episode
from whynot.simulation.hazards import Hazards
from whynot.simulation.laser import DEFAULT_BEAM_COUNT, LaserSimulator
from whynot.simulation.mappers import ExactMapper, NoisyMapper
from whynot.simulation.noise import NOISY_BEAM_COUNT
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.types import LaserDriver

DEFAULT_SCAN_INTERVAL_M = 0.25
_SPEED_M_S = 0.5
_IDLE_DURATION_S = 1.0  # Of a step in which the robot does not move.
_IDLE_SCAN_COUNT = 4
_BUMPER_BEAM_COUNT = 256


class RobotConfig(StrictModel):
    """The sensors, decision interval and environment of a `GridRobot`.

    The field names are stored in results files, and hashed into the names of recordings.
    """

    laser_range: float = Field(12.0, ge=1, le=100)  # In meters.
    field_of_view: float = Field(math.tau, ge=math.pi / 2, le=math.tau)  # Of the laser, in radians.
    camera: bool = True
    shuffled: bool = False  # Render panoramas from random poses, as an experimental control.
    style: int = 0  # The random seed of the materials, the sensor noise and the hazards.
    stride: float = Field(1.0, gt=0)  # Meters driven between decisions.
    noisy: bool = False  # Map through `NoisyMapper`: a noisy laser, drifting odometry and SLAM.
    slam_only: bool = False  # With `noisy`: extend SLAM's map only as far as is safe if Nav2 plans on SLAM's own.
    hazards: bool = False  # Add people, doors, glass and drop-offs.
    laser_driver: LaserDriver = "ideal"

    @model_serializer(mode="wrap")
    def _omit_default_driver(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Omit the default `laser_driver`, so that recording names and version 1 results files stay the same."""
        return {key: value for key, value in serialize(self).items() if (key, value) != ("laser_driver", "ideal")}


LASER_ONLY_CONFIG = RobotConfig(camera=False)


class GridRobot:
    """A robot that starts at `episode.start`, follows paths and maps what its laser measures.

    Attributes:
        path: Every position so far.
        violation_count: The number of moves onto a drop-off or into glass.
        safe_traversability_map: `traversability_map` without the drop-offs of `hazards`.

    Raises:
        InvalidInputError: The robot does not fit at the start or at the goal.
    """

    def __init__(
        self,
        traversability_map: TraversabilityMap,
        episode: Episode,
        config: RobotConfig,
        *,
        scan_interval_m: float = DEFAULT_SCAN_INTERVAL_M,
    ) -> None:
        traversability_map.validate_episode(episode)
        self.traversability_map = traversability_map
        self.episode = episode
        self.config = config
        self._scan_interval_m = scan_interval_m
        world = traversability_map.world
        start_cell = world.grid.world_to_cell(episode.start)
        self.path: list[Point] = [world.grid.cell_to_world(start_cell)]
        self.yaw = 0.0
        self.distance_traveled_m = 0.0
        self.time_s = 0.0
        self.violation_count = 0
        noise_rng, hazard_rng = np.random.default_rng([config.style, *start_cell]).spawn(2)
        self.hazards = Hazards(traversability_map, episode, hazard_rng) if config.hazards else None
        self.safe_traversability_map = self.hazards.safe_traversability_map if self.hazards else traversability_map
        self.mapper: ExactMapper | NoisyMapper = (
            NoisyMapper(world.grid, self.pose, noise_rng, is_shared=not config.slam_only, driver=config.laser_driver)
            if config.noisy
            else ExactMapper(world.grid, noise_rng, config.laser_driver)
        )
        self._laser = LaserSimulator(
            world,
            range_max=config.laser_range,
            field_of_view=config.field_of_view,
            beam_count=NOISY_BEAM_COUNT if config.noisy else DEFAULT_BEAM_COUNT,
            transparent_mask=self.hazards.transparent_mask if self.hazards else None,
        )
        bumper_range_m = traversability_map.radius_m + world.grid.resolution
        self._bumper = LaserSimulator(world, range_max=bumper_range_m, beam_count=_BUMPER_BEAM_COUNT)
        self._renderer: PanoramaRenderer | None = None  # Created on first use, since the baselines never render.
        self._scan_and_update_map()

    @property
    def pose(self) -> Pose:
        return (*self.path[-1], self.yaw)

    def render_panorama(self) -> Panorama | None:
        """Return the current camera image, or None if the robot has no camera."""
        if not self.config.camera:
            return None
        if self._renderer is None:
            world, guide_path = self.traversability_map.world, None
            if world.is_guided:
                guide_path = self.traversability_map.plan_shortest_path(self.episode.start, self.episode.goal)
            self._renderer = PanoramaRenderer(world, seed=self.config.style, guide_path=guide_path)
        return self._renderer.render(self._sample_shuffled_pose() if self.config.shuffled else self.pose)

    def follow_path(self, path: Floats, max_distance_m: float | None = None) -> None:
        """Drive up to `max_distance_m`, by default `config.stride`, along `path`, scanning on the way.

        The robot stops before an obstacle, but not before a drop-off. If it does not move, `_IDLE_DURATION_S` passes.

        Args:
            path: Shape (n, 2): the centers of adjacent cells, starting at or near the robot's cell.
        """
        start_distance_m = last_scan_distance_m = self.distance_traveled_m
        path = self._prepend_approach(path)
        cells = self.traversability_map.world.grid.world_to_cells(path)
        for (x, y), (row, column) in zip(path[1:].tolist(), cells[1:].tolist(), strict=True):
            self.yaw = math.atan2(y - self.path[-1][1], x - self.path[-1][0])
            if self.hazards and self.hazards.is_obstructed((x, y)):
                break
            self.violation_count += bool(self.hazards and self.hazards.is_unsafe((x, y)))
            if not self.traversability_map.traversable_mask[row, column]:
                self.mapper.add_contact(self._bumper.simulate_scan((x, y, self.yaw)))
                break
            step_m = math.dist(self.path[-1], (x, y))
            self.distance_traveled_m += step_m
            self.time_s += step_m / _SPEED_M_S
            self.path.append((x, y))
            if self.distance_traveled_m - start_distance_m >= (max_distance_m or self.config.stride):
                break
            if self.distance_traveled_m - last_scan_distance_m >= self._scan_interval_m:
                self._scan_and_update_map()
                last_scan_distance_m = self.distance_traveled_m
        if self.distance_traveled_m > start_distance_m:
            self._scan_and_update_map()
            return
        for _ in range(_IDLE_SCAN_COUNT):
            self.time_s += _IDLE_DURATION_S / _IDLE_SCAN_COUNT
            self._scan_and_update_map()

    def _prepend_approach(self, path: Floats) -> Floats:
        """Connect the robot's cell to the start of `path`, as a local controller would.

        The robot's map can place it too close to a wall for a planned path to start in its own cell. Like Nav2's
        controller, the approach avoids the keepout mask.
        """
        safe_map, grid = self.safe_traversability_map, self.traversability_map.world.grid
        robot_cell, first_cell = grid.world_to_cell(self.pose), grid.world_to_cell(path[0])
        if robot_cell == first_cell:
            return path
        if safe_map.traversable_mask[first_cell]:
            approach = safe_map.plan_shortest_path(self.path[-1], path[0])
        else:
            approach = grid.cells_to_world([robot_cell, first_cell])
        return np.concatenate([approach, path[1:]]) if len(approach) else path[:1]

    def _sample_shuffled_pose(self) -> Pose:
        robot_cell = self.traversability_map.world.grid.world_to_cell(self.pose)
        rng = np.random.default_rng([self.config.style, len(self.path), *robot_cell])
        return (*self.traversability_map.sample_episode(rng).start, rng.uniform(0, math.tau))

    def _scan_and_update_map(self) -> None:
        if self.hazards:
            self.hazards.advance(self.time_s, self.path[-1])
        self.mapper.add_scan(self._laser.simulate_scan(self.pose), self.time_s)
