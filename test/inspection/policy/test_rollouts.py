import math

import numpy as np
import pytest
from support.cli_runner import run_cli
from support.inspection import is_blank_image, read_json, write_map_files

from whynot.errors import FileAccessError, InvalidInputError
from whynot.inspection import actions_by_region, roll_out
from whynot.inspection.policy.rollouts import ActionCategory


@pytest.fixture(scope="module")
def hall_map(tmp_path_factory):
    """8 m by 4 m, with a wall across the middle that leaves a gap at the top."""
    pixels = np.pad(np.full((38, 78), 254, np.uint8), 1)
    pixels[12:, 40] = 0
    return write_map_files(tmp_path_factory.mktemp("map") / "hall.yaml", pixels)


@pytest.fixture(scope="module")
def rollouts(hall_map):
    return list(roll_out(hall_map, (7.0, 1.0), "geometric", trips=4))


def test_roll_out_reaches_goal_from_distinct_starts(rollouts):
    assert len({rollout.episode.start for rollout in rollouts}) == 4
    assert all(rollout.trajectory.reached and rollout.optimistic_trajectory.reached for rollout in rollouts)


def test_roll_out_with_goal_in_wall_raises(hall_map):
    with pytest.raises(InvalidInputError, match=r"goal.*4\.[01]"):
        roll_out(hall_map, (4.05, 1.0), "geometric")


def test_actions_by_region_counts_every_step(rollouts):
    step_count = sum(sum(region.counts.values()) for region in actions_by_region(rollouts, 2.0))
    assert step_count == sum(len(rollout.steps) for rollout in rollouts)


def test_actions_by_region_follows_path_around_wall(rollouts):
    regions = {region.center: region for region in actions_by_region(rollouts, 2.0)}
    before_wall, after_wall = regions[1, 1], regions[5, 3]
    assert before_wall.action != ActionCategory.GOAL
    assert 0 < before_wall.heading < math.pi / 2
    assert after_wall.action == ActionCategory.GOAL
    assert -math.pi / 2 < after_wall.heading < 0


@pytest.mark.parametrize(
    ("command", "options", "list_key", "expected_keys"),
    [
        ("rollouts", "--camera off", "trips", "map start goal reached distance_m path trespasses optimistic"),
        ("regions", "--goal 7 1 --camera on", "regions", "centre action heading accord counts"),
    ],
)
def test_command_writes_figure_and_json_once(hall_map, working_directory, command, options, list_key, expected_keys):
    arguments = "inspect", command, hall_map, "--trips=2", "--jobs=1", "--estimator=geometric", *options.split()

    run_cli(*arguments)

    assert not is_blank_image(f"{command}.png")
    entries = read_json(f"{command}.json")[list_key]
    assert len(entries) >= 2
    assert set(entries[0]) >= set(expected_keys.split())
    with pytest.raises(FileAccessError, match=rf"{command}\.png"):
        run_cli(*arguments)
