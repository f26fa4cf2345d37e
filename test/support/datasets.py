"""Collected data sets, as fixtures that several directories' conftest.py import. Tests must not modify them."""

import pytest
from support.shared_directory import create_shared_directory

from whynot.data.collection import CollectionConfig, collect_shards
from whynot.parallel import TaskRunner

# The robot of shard 0 has a camera. That of shard 1 has none, and a noisy map. Joined floors would take longer.
BUILDING_CONFIG = CollectionConfig(seed=3, joined_share=0)
MAZE_CONFIG = CollectionConfig(generator="maze", varied=False)
TRIP_COUNT = 12


def _collect(config, tmp_path_factory):
    return create_shared_directory(
        tmp_path_factory,
        f"{config.generator}_data",
        lambda directory: list(collect_shards(config, directory, TRIP_COUNT, TaskRunner(jobs=1))),
    )


@pytest.fixture(scope="session")
def building_directory(tmp_path_factory):
    return _collect(BUILDING_CONFIG, tmp_path_factory)


@pytest.fixture(scope="session")
def maze_directory(tmp_path_factory):
    return _collect(MAZE_CONFIG, tmp_path_factory)
