from itertools import pairwise

import numpy as np
import pytest
from support.cli_runner import run_cli
from support.inspection import is_blank_image, read_json

from whynot.errors import ConfigError
from whynot.evaluation.results import EpisodeResult, Setup
from whynot.inspection import failure_modes
from whynot.inspection.failures.trajectory_features import ResampledPath

START = (2.05, 1.05)
GOAL = (28.05, 12.05)
SHORTEST_DISTANCE_M = 37


def make_result(map_path, detour_waypoints=(), episode=0):
    """Make the result of a trip that follows `detour_waypoints`, and then the shortest path."""
    waypoints = np.array([START, *detour_waypoints, (28.05, 1.05), GOAL])
    path = np.vstack([np.linspace(start, end, 150) for start, end in pairwise(waypoints)])
    return EpisodeResult(
        episode=episode,
        map=map_path,
        start=START,
        goal=GOAL,
        planner="learned",
        model=None,
        setup=Setup(),
        reached=True,
        distance_m=np.linalg.norm(np.diff(path, axis=0), axis=1).sum(),
        path=path.tolist(),
        optimistic_m=SHORTEST_DISTANCE_M,
        optimistic_reached=True,
        known_map_m=SHORTEST_DISTANCE_M,
    )


def make_dead_end_result(map_path, depth_m, episode=0):
    return make_result(map_path, [(20.05, 1.05), (20.05, 1.05 + depth_m), (20.05, 1.05)], episode)


def make_backtracking_result(map_path, depth_m, episode=0):
    return make_result(map_path, [(15.05, 1.05), (15.05 - depth_m, 1.05)], episode)


@pytest.fixture(scope="module")
def results(dead_end_map):
    """Episodes 0 to 4 enter the dead end, 5 to 7 backtrack, and 8 takes the shortest path."""
    return [
        *(make_dead_end_result(dead_end_map, depth_m, index) for index, depth_m in enumerate((9, 10, 11, 9.5, 10.5))),
        *(make_backtracking_result(dead_end_map, depth_m, index) for index, depth_m in enumerate((4.5, 5, 5.5), 5)),
        make_result(dead_end_map, episode=8),
    ]


def test_features_of_shortest_path_have_no_wrong_turn(dead_end_map):
    features = ResampledPath(make_result(dead_end_map)).compute_features()
    assert (features.depth, features.wrong_turns, features.retraced, features.on_course) == (0, 0, 0, 1)


def test_features_of_dead_end_trip_approach_goal(dead_end_map):
    features = ResampledPath(make_dead_end_result(dead_end_map, 9)).compute_features()
    assert features.depth == pytest.approx(9, abs=0.8)
    assert features.on_course == pytest.approx(18 / SHORTEST_DISTANCE_M, abs=0.03)
    assert (features.last_return, features.goal_away) == pytest.approx((37 / 55, 13.6), rel=0.05)
    assert features.lured > 0.5
    assert features.doubled_back < 0.1


def test_features_of_backtracking_trip_retrace_path(dead_end_map):
    features = ResampledPath(make_backtracking_result(dead_end_map, 9)).compute_features()
    assert features.depth == pytest.approx(9, abs=0.8)
    assert features.on_course == pytest.approx(13 / SHORTEST_DISTANCE_M, abs=0.03)
    assert features.lured < -0.5
    assert features.doubled_back > 0.7


def test_failure_modes_separates_dead_ends_from_backtracking(results):
    dead_ends, backtracking = failure_modes(results)
    assert (sorted(dead_ends.episodes), sorted(backtracking.episodes)) == ([0, 1, 2, 3, 4], [5, 6, 7])
    assert (dead_ends.excess_distance_m, backtracking.excess_fraction) == pytest.approx((100, 30 / 130))
    assert dead_ends.description.startswith(("One wrong turn, 9 m deep; ", "One wrong turn, 10 m deep; "))


def test_failure_modes_with_no_bad_trip_is_empty(results):
    assert failure_modes(results, ratio=2) == []


@pytest.mark.parametrize(("name", "value"), [("modes", 9), ("ratio", 0.5), ("against", "oracle")])
def test_failure_modes_with_invalid_option_raises(results, name, value):
    with pytest.raises(ConfigError, match=f"^{name}"):
        failure_modes(results, **{name: value})


def test_failures_command_writes_figure_and_json(dead_end_run, working_directory):
    run_cli("inspect", "failures", dead_end_run[0])
    assert not is_blank_image("failures.png")
    assert list(read_json("failures.json")["modes"][0]) == ["description", "episodes", "lost_m", "share", "median"]
