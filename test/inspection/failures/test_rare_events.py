import json

import numpy as np
import pytest
from support.cli_runner import run_cli
from support.inspection import is_blank_image, read_json

from whynot.errors import ConfigError, InvalidInputError
from whynot.inspection import rare_trips
from whynot.simulation.episodes import Episode

BAD_EPISODE_INDEX = 3


@pytest.fixture(scope="module")
def episodes(dead_end_map):
    """Ten episodes. In one, `adversarial_setup` first drives to the wrong end of the corridor."""
    endpoints = [((2.05 + offset_m, 1.05), (5.05 + offset_m, 1.05)) for offset_m in range(9)]
    endpoints.insert(BAD_EPISODE_INDEX, ((14.05, 1.05), (28.05, 3.05)))
    return [Episode(map=dead_end_map, start=start, goal=goal) for start, goal in endpoints]


@pytest.fixture(scope="module")
def adversarial_setup(short_range_setup, tmp_path_factory):
    """A setup whose estimator prefers the subgoal farthest from the goal."""
    leaf = {
        "p_success": {"constant": -30, "unseen_distance": 10},
        "success_cost": {},
        "exploration_cost": {"constant": 6},
    }
    tree_path = tmp_path_factory.mktemp("tree") / "adversarial.json"
    tree_path.write_text(json.dumps({"version": 1, "root": leaf}))
    return short_range_setup.model_copy(update={"estimator": str(tree_path)})


@pytest.fixture(scope="module")
def exhaustive_estimate(episodes, adversarial_setup):
    return rare_trips(episodes, adversarial_setup, trips=len(episodes))


def test_rare_trips_with_whole_pool_gives_exact_fraction(exhaustive_estimate):
    assert [result.episode for result in exhaustive_estimate.bad] == [BAD_EPISODE_INDEX]
    assert exhaustive_estimate.probability.estimate == 0.1


def test_rare_trips_with_earlier_results_favors_bad_episode(episodes, adversarial_setup, exhaustive_estimate):
    estimate = rare_trips(episodes, adversarial_setup, trips=3, earlier=exhaustive_estimate.results)

    assert (len(estimate.results), estimate.bad) == (3, exhaustive_estimate.bad)
    assert 1 <= estimate.weights[BAD_EPISODE_INDEX] < 2 < estimate.max_weight
    assert estimate.probability.low < 0.1 < exhaustive_estimate.probability.high < estimate.probability.high


@pytest.mark.parametrize(("name", "value"), [("ratio", np.nan), ("trips", 0)])
def test_rare_trips_with_invalid_option_raises(episodes, adversarial_setup, name, value):
    with pytest.raises(ConfigError, match=f"^{name}"):
        rare_trips(episodes, adversarial_setup, **{name: value})


def test_rare_trips_with_results_of_other_episodes_raises(episodes, adversarial_setup, dead_end_run):
    with pytest.raises(ConfigError, match=r"^earlier"):
        rare_trips(episodes, adversarial_setup, earlier=[dead_end_run[1]] * len(episodes))


def test_rare_trips_with_goal_in_wall_names_episode(episodes, adversarial_setup):
    with pytest.raises(InvalidInputError, match=r"episode 11.*goal"):
        rare_trips([*episodes, episodes[0].model_copy(update={"goal": (9, 9)})], adversarial_setup)


def test_rare_command_writes_weights_that_give_estimate(episodes, adversarial_setup, working_directory):
    (working_directory / "pool.jsonl").write_text("\n".join(episode.model_dump_json() for episode in episodes))

    output = run_cli(
        "inspect",
        "rare",
        "pool.jsonl",
        "--estimator",
        adversarial_setup.estimator,
        "--ratio=1.05",
        "--jobs=1",
        "--trips=9",
    )

    data = read_json("rare.json")
    bad_weight = sum(trip["weight"] for trip in data["trips"] if trip["ratio"] > 1.05)
    assert "9 of 10 episodes" in output
    assert data["estimate"] > 0
    assert bad_weight / len(episodes) == pytest.approx(data["estimate"])
    assert not is_blank_image("rare.png")
