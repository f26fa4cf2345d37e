import numpy as np
import pytest

from whynot.data.collection import CollectionConfig, collect_shard
from whynot.data.dataset import SubgoalDataset
from whynot.errors import ConfigError
from whynot.inspection import draw_episodes, gather_cases


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset")
    (directory / "0.zip").write_bytes(collect_shard(CollectionConfig(generator="maze", varied=False), 0))
    return directory


def test_gather_cases_from_episode_matches_episode_file(tmp_path):
    (episode,) = draw_episodes(generator="maze", count=1, seed=1)
    (path := tmp_path / "episodes.jsonl").write_text(episode.model_dump_json())

    from_episode, from_file = (list(gather_cases([source], "geometric")) for source in (episode, str(path)))

    assert from_episode
    np.testing.assert_equal(from_episode, from_file)


def test_gather_cases_from_dataset_respects_maximum(dataset_directory):
    assert len(SubgoalDataset([dataset_directory])) > 5
    assert len(list(gather_cases([dataset_directory], "tree", most=5))) == 5


def test_gather_cases_from_dataset_with_other_estimator_raises(dataset_directory):
    with pytest.raises(ConfigError, match="GeometricEstimator"):
        list(gather_cases([dataset_directory], "geometric"))
