import numpy as np
import pytest
from support.inspection import write_map_files

from whynot.evaluation.evaluator import evaluate_episodes
from whynot.evaluation.results import Setup
from whynot.parallel import TaskRunner
from whynot.simulation.episodes import Episode
from whynot.simulation.robot import RobotConfig


@pytest.fixture(scope="session")
def dead_end_map(tmp_path_factory):
    """A corridor that runs east, north and then back west. From x = 20 m, a dead end runs north."""
    pixels = np.zeros((140, 300), np.uint8)
    pixels[5:15, 5:285] = pixels[5:130, 275:285] = pixels[5:130, 195:205] = pixels[120:130, 215:285] = 254
    return str(write_map_files(tmp_path_factory.mktemp("map") / "dead_end.yaml", pixels[::-1]))


@pytest.fixture(scope="session")
def short_range_setup():
    return Setup(estimator="optimistic", rig=RobotConfig(camera=False, laser_range=4))


@pytest.fixture(scope="session")
def dead_end_run(dead_end_map, short_range_setup, tmp_path_factory):
    """The runs file and the result of one episode whose goal appears to lie up the dead end."""
    path = tmp_path_factory.mktemp("runs") / "runs.jsonl"
    episode = Episode(map=dead_end_map, start=(2.05, 1.05), goal=(22.05, 12.55))
    (result,) = evaluate_episodes(short_range_setup, [episode], path, TaskRunner(1))
    return path, result
