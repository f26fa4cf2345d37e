"""Collects training data: runs simulated trips, and labels every decision from the true map."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from whynot.config import Settings
from whynot.data.dataset import SHARD_SUFFIX, ShardWriter, make_sample
from whynot.data.goal_jitter import compute_goal_jitter_radius
from whynot.errors import InvalidInputError
from whynot.estimation.architecture import FeatureEstimator
from whynot.estimation.oracle import Oracle
from whynot.estimation.protocol import Estimate, Estimator, Observation, Panorama
from whynot.io import StrictModel, write_atomic, write_or_verify_config
from whynot.mapping.grid import OCCUPIED, GridMap, Point
from whynot.mapping.subgoals import Subgoal
from whynot.navigation.navigator import Navigator
from whynot.parallel import TaskRunner
from whynot.planning.decision import Decision
from whynot.simulation.agents import NavigatorAgent, make_navigator
from whynot.simulation.caching import load_cached_estimator
from whynot.simulation.episodes import TRAINING_SEEDS
from whynot.simulation.generation.floor_joining import join_floors
from whynot.simulation.generation.map_augmentation import augment_world
from whynot.simulation.laser_drivers import DRIVER_PROFILES
from whynot.simulation.registry import WORLD_GENERATORS, get_floor_name, load_world
from whynot.simulation.robot import DEFAULT_SCAN_INTERVAL_M, GridRobot, RobotConfig
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World

TRIPS_PER_SHARD = 6
_PANORAMAS_PER_SHARD = 2
_CANDIDATE_COUNT = 8
# Closer decisions would be nearly identical.
_MAZE_DECISION_INTERVAL_M = 2.0
_DECISION_INTERVAL_RANGE_M = (5.0, 14.0)
_DECISION_INTERVAL_FRACTION = 0.3  # Of the straight-line distance to the goal.
_SCAN_INTERVAL_M = 0.5  # Without noise, more frequent scans add little but time.
_MAX_DECISIONS_PER_TRIP = 100  # Keeps one trip from dominating the data.
_JOINED_FLOOR_COUNTS = (2, 3, 4)
_FINE_CELL_PROBABILITY = 0.15  # That a floor may have cells of 0.05 m, which take four times as long.
# A floor with n versions is sampled in proportion to n ** (1 + this), since each adds less than a new floor would.
_VERSION_WEIGHT_EXPONENT = -0.4

# Domain randomization of the robot, over the ranges that the model is meant for.
_RANDOM_RADIUS_PROBABILITY = 0.25
_RADIUS_RANGE_M = (0.1, 0.4)
_RANDOM_LASER_RANGE_PROBABILITY = 0.25
_LOG_LASER_RANGE_BOUNDS = (math.log(4), math.log(30))
_RANDOM_FIELD_OF_VIEW_PROBABILITY = 0.15
_CAMERA_PROBABILITY = 0.15
_REAL_LASER_DRIVER_PROBABILITY = 0.25


class CollectionConfig(StrictModel):
    """Determines a data set: shard n is the same whenever and wherever it is collected. Stored as collection.json."""

    maps: tuple[str, ...] = ()
    generator: str = Field("building", pattern=f"^({'|'.join(WORLD_GENERATORS)})$")
    generated_share: float = Field(0.15, ge=0, le=1)  # The fraction of generated worlds, if there are `maps`.
    joined_share: float = Field(0.2, ge=0, le=1)  # The fraction of randomized worlds that are several floors, joined.
    driver: str = "optimistic"  # The behavior policy: the estimator that the robot plans with.
    varied: bool = True  # Whether to randomize the maps, the robot and its sensors.
    noisy_share: float = Field(0.4, ge=0, le=1)  # The fraction of randomized robots whose maps come from noisy SLAM.
    seed: int = Field(0, ge=0)


def collect_shards(
    config: CollectionConfig, output_directory: Path, trip_count: int, task_runner: TaskRunner
) -> Iterator[int]:
    """Add shards to `output_directory` until it holds `trip_count` trips.

    Yields:
        The number of trips already there, and then the number in each new shard.
    """
    load_cached_estimator(config.driver)  # Rejects a mistyped name before it is written to collection.json.
    write_or_verify_config(output_directory / "collection.json", config)
    paths = [output_directory / f"{index:06}{SHARD_SUFFIX}" for index in range(math.ceil(trip_count / TRIPS_PER_SHARD))]
    missing_indices = [index for index, path in enumerate(paths) if not path.exists()]
    yield (len(paths) - len(missing_indices)) * TRIPS_PER_SHARD
    for index, shard in task_runner.map_unordered(partial(collect_shard, config), missing_indices):
        write_atomic(paths[index], shard)
        yield TRIPS_PER_SHARD


def collect_shard(config: CollectionConfig, index: int) -> bytes:
    """Run TRIPS_PER_SHARD trips with one robot in one world, and return the shard's content."""
    rng = np.random.default_rng([config.seed, index])
    radius_m, robot_config = Settings().robot_radius, RobotConfig()
    if config.varied:
        radius_m, robot_config = _sample_robot(rng, config.noisy_share)
    traversability_map = TraversabilityMap(_sample_world(config, rng), radius_m)
    writer = ShardWriter()
    oracle = traversability_map.oracle
    estimator = _LabelingEstimator(load_cached_estimator(config.driver), oracle, writer)
    scan_interval_m = DEFAULT_SCAN_INTERVAL_M if robot_config.noisy else _SCAN_INTERVAL_M
    panoramas: list[Panorama] = []
    for _ in range(TRIPS_PER_SHARD):
        robot_config = robot_config.model_copy(update={"style": int(rng.integers(1 << 30))})
        episode = traversability_map.sample_episode(rng)
        robot = GridRobot(traversability_map, episode, robot_config, scan_interval_m=scan_interval_m)
        navigator = make_navigator(robot, estimator=estimator, robot_radius=radius_m, weighed_subgoals=_CANDIDATE_COUNT)
        _run_trip(robot, navigator, rng)
        if len(panoramas) < _PANORAMAS_PER_SHARD and (panorama := robot.render_panorama()) is not None:
            panoramas.append(panorama)
    return writer.finish(panoramas)


def _run_trip(robot: GridRobot, navigator: Navigator, rng: np.random.Generator) -> None:
    """Drive until the goal is reachable. Each decision has a jittered goal, unless floor marks lead to the real one."""
    decisions: list[Decision] = []
    agent, goal = NavigatorAgent(navigator, decisions.append), robot.episode.goal
    traversability_map = robot.traversability_map
    while len(decisions) < _MAX_DECISIONS_PER_TRIP:
        jitter_radius_m = 0 if traversability_map.world.is_guided else compute_goal_jitter_radius(robot.pose, goal)
        jittered_goal = traversability_map.sample_position_near(goal, jitter_radius_m, rng)
        for decision_goal in dict.fromkeys([jittered_goal, goal]):
            try:
                path = agent.plan_path_to_goal(robot, decision_goal)
            except InvalidInputError:
                # Sensor noise can map an obstacle onto the goal or the robot.
                if not (robot.config.noisy and _is_any_occupied(robot.mapper.grid, [decision_goal, robot.pose[:2]])):
                    raise
                continue
            if decisions[-1].subgoals:
                break
        else:
            return
        robot.follow_path(path, _get_decision_interval(robot))


def _get_decision_interval(robot: GridRobot) -> float:
    """Return the meters to drive before the next decision. Far from the goal, decisions change more slowly."""
    if robot.traversability_map.world.is_guided:
        return _MAZE_DECISION_INTERVAL_M
    goal_distance_m = math.dist(robot.pose[:2], robot.episode.goal)
    return float(np.clip(_DECISION_INTERVAL_FRACTION * goal_distance_m, *_DECISION_INTERVAL_RANGE_M))


def _is_any_occupied(grid: GridMap, points: Sequence[Point]) -> bool:
    return any(grid.contains_cell(cell) and grid.cells[cell] == OCCUPIED for cell in map(grid.world_to_cell, points))


class _LabelingEstimator:
    """Returns the behavior policy's estimates, and writes each query to a shard as a labeled sample."""

    merge_subgoals = True

    def __init__(self, behavior_policy: Estimator, oracle: Oracle, writer: ShardWriter) -> None:
        self._behavior_policy, self._oracle, self._writer = behavior_policy, oracle, writer

    def estimate(self, observation: Observation, subgoals: Sequence[Subgoal]) -> Sequence[Estimate]:
        policy, architecture = self._behavior_policy, self._writer.architecture
        sample = make_sample(architecture, self._oracle, observation, subgoals)
        self._writer.add_sample(sample, self._oracle, observation, subgoals)
        if isinstance(policy, FeatureEstimator) and policy.feature_set == architecture.feature_set:
            return policy.estimate_from_features(sample.features)
        return policy.estimate(observation, subgoals)


def _sample_world(config: CollectionConfig, rng: np.random.Generator) -> World:
    world = _sample_floor(config, rng)
    if not config.varied or world.is_guided:
        return world
    if rng.random() >= config.joined_share:
        return augment_world(world, rng, allow_fine_cells=rng.random() < _FINE_CELL_PROBABILITY)
    floors = [world, *(_sample_floor(config, rng) for _ in range(rng.choice(_JOINED_FLOOR_COUNTS) - 1))]
    return join_floors([augment_world(floor, rng, allow_fine_cells=False) for floor in floors], rng)


def _sample_floor(config: CollectionConfig, rng: np.random.Generator) -> World:
    if not config.maps or rng.random() < config.generated_share:
        return load_world(f"{config.generator}:{rng.integers(TRAINING_SEEDS.start, TRAINING_SEEDS.stop)}")
    floor_names = [get_floor_name(name) for name in config.maps]
    version_counts = Counter(floor_names)
    weights = np.array([version_counts[name] ** _VERSION_WEIGHT_EXPONENT for name in floor_names])
    return load_world(config.maps[rng.choice(len(floor_names), p=weights / weights.sum())])


def _sample_robot(rng: np.random.Generator, noisy_probability: float) -> tuple[float, RobotConfig]:
    """Return a radius in meters and a sensor configuration. Each property usually keeps its default."""
    default = RobotConfig()
    radius_m, laser_range_m, field_of_view_rad = Settings().robot_radius, default.laser_range, default.field_of_view
    if rng.random() < _RANDOM_RADIUS_PROBABILITY:
        radius_m = rng.uniform(*_RADIUS_RANGE_M)
    if rng.random() < _RANDOM_LASER_RANGE_PROBABILITY:
        laser_range_m = math.exp(rng.uniform(*_LOG_LASER_RANGE_BOUNDS))
    if rng.random() < _RANDOM_FIELD_OF_VIEW_PROBABILITY:
        field_of_view_rad = rng.uniform(math.pi, math.tau)
    has_camera, sensor_rng = rng.random() < _CAMERA_PROBABILITY, rng.spawn(1)[0]
    noise_quantile, laser_driver = sensor_rng.random(), "ideal"
    if sensor_rng.random() < _REAL_LASER_DRIVER_PROBABILITY:
        laser_driver = list(DRIVER_PROFILES)[sensor_rng.integers(len(DRIVER_PROFILES))]
    return radius_m, RobotConfig(
        laser_range=laser_range_m,
        field_of_view=field_of_view_rad,
        camera=has_camera,
        laser_driver=laser_driver,
        noisy=noise_quantile < noisy_probability,
        slam_only=noise_quantile < noisy_probability / 2,
    )
