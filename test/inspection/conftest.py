from pathlib import Path
from typing import NamedTuple

import pytest

from whynot import Navigator, Recorder
from whynot.inspection import Scene
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap, draw_episodes


class RecordedTrip(NamedTuple):
    path: Path
    scenes: list[Scene]


@pytest.fixture(scope="session")
def maze_trip(tmp_path_factory):
    """A recording of the first 6 m through a maze, with the live scene of each decision."""
    path, scenes = tmp_path_factory.mktemp("maze") / "maze.trip", []
    (episode,) = draw_episodes([], "maze", 1, radius=0.22, seed=1)
    navigator = Navigator(estimator="maze", recorder=Recorder(path, pictures=True))
    agent = NavigatorAgent(navigator, lambda decision: scenes.append(Scene.of(navigator, decision)))
    robot = GridRobot(TraversabilityMap(load_world(episode.map), 0.22), episode, RobotConfig())
    run_episode(robot, agent, max_distance_m=6)
    return RecordedTrip(path, scenes)


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
