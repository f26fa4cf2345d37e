"""Speed on maps and logs that were not used for tuning."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import whynot
from benchmarks.speed.commands import run_command
from benchmarks.speed.scenarios import make_navigator
from benchmarks.speed.timing import Measurement, get_shared_data_path, measure_cpu_time
from whynot.simulation.agents import KnownMapAgent
from whynot.simulation.episodes import Episode, read_episodes
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.traversability import TraversabilityMap

_MAX_DECISIONS_PER_TRIP = 20
_ROBOT_RADIUS_M = 0.22
_USER_MAP_NAMES = "willow_gmapping", "ipa_kitchen", "nav2_depot", "aws_warehouse_rgb", "fetch_rgb"


def measure_held_out_data() -> Iterator[Measurement]:
    yield from _measure_maps()
    yield from _measure_replays()


def _measure_maps() -> Iterator[Measurement]:
    directory = get_shared_data_path("user_maps")
    entries = json.loads((directory / "expected.json").read_text())
    map_paths = [directory / entries[name]["yaml"] for name in _USER_MAP_NAMES]
    slowest_s = max(measure_cpu_time(whynot.load_map, path) for path in map_paths)
    yield Measurement(f"Load the slowest of {len(map_paths)} maps that ROS users saved", slowest_s)
    rng = np.random.default_rng(0)
    user_map_episodes = [
        TraversabilityMap(load_world(path), _ROBOT_RADIUS_M).sample_episode(rng, min_separation_m=20)
        for path in map_paths
    ]
    yield from _measure_episodes("in those maps", user_map_episodes)
    test_episodes = read_episodes(get_shared_data_path("episodes/other_buildings.jsonl"))[:8]
    yield from _measure_episodes("in test buildings", test_episodes)


def _measure_replays() -> Iterator[Measurement]:
    for name in "intel.log.gz", "fr101.log.gz", "orebro.log.gz":
        with TemporaryDirectory() as temp_directory:
            Path(temp_directory, name).symlink_to(get_shared_data_path(f"logs/{name}"))
            usage = run_command(f"replay {name} --out out", Path(temp_directory))
            yield usage.to_measurement(f"`whynot replay {name}`")


def _measure_episodes(source: str, episodes: list[Episode]) -> Iterator[Measurement]:
    """Time a navigator's decisions along each shortest path, and the explanation of each runner-up."""
    decision_times_s, explanation_times_s = [], []
    for episode in episodes:
        traversability_map = TraversabilityMap(load_world(episode.map), _ROBOT_RADIUS_M)
        robot = GridRobot(traversability_map, episode, RobotConfig(camera=False, stride=2))
        decisions: list[whynot.Decision] = []
        navigator, agent = make_navigator(), KnownMapAgent()
        while len(decisions) < _MAX_DECISIONS_PER_TRIP and (not decisions or decisions[-1].subgoals):
            inputs = robot.mapper.grid, robot.pose, episode.goal
            decision_times_s.append(measure_cpu_time(_append_decision, decisions, navigator, *inputs))
            for subgoal_id in decisions[-1].order[1:2]:
                explanation_times_s.append(measure_cpu_time(whynot.why_not, decisions[-1], subgoal_id))
            robot.follow_path(agent(robot))
    yield Measurement(f"A decision {source}, median of {len(decision_times_s)}", median(decision_times_s))
    yield Measurement("The slowest", max(decision_times_s), 0.25)
    yield Measurement(f"An explanation {source}, median", median(explanation_times_s), 0.25)
    yield Measurement("The same, 99th percentile", float(np.percentile(explanation_times_s, 99)), 1)


def _append_decision(decisions: list[whynot.Decision], navigator: whynot.Navigator, *inputs: object) -> None:
    decisions.append(navigator.decide(*inputs))
