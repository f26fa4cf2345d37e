import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.maps import make_cluttered_world
from support.timed_obstacle import make_two_room_robot

from whynot import FailureCause, Navigator
from whynot.simulation.agents import KnownMapAgent, NavigatorAgent, OptimisticAgent
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.sampled_from([0.05, 0.1]), st.sampled_from([math.pi, math.tau]))
def test_run_episode_baselines_arrive_without_collision(seed, resolution, field_of_view):
    true_map = TraversabilityMap(make_cluttered_world(seed, resolution), 0.22)
    episode = true_map.sample_episode(np.random.default_rng(seed))
    config = RobotConfig(camera=False, laser_range=4, field_of_view=field_of_view)

    known, optimistic = (
        run_episode(GridRobot(true_map, episode, config), agent) for agent in (KnownMapAgent(), OptimisticAgent())
    )

    assert known.distance_m == pytest.approx(true_map.compute_shortest_distance(episode.start, episode.goal), abs=0.05)
    assert known.distance_m <= optimistic.distance_m + 0.05
    for trajectory in known, optimistic:
        assert trajectory.reached
        assert (trajectory.path[0], trajectory.path[-1]) == (pytest.approx(episode.start), episode.goal)
        assert np.linalg.norm(np.diff(trajectory.path, axis=0), axis=1).sum() == pytest.approx(trajectory.distance_m)
        assert all(true_map.traversable_mask[true_map.world.grid.world_to_cell(point)] for point in trajectory.path)


def test_run_episode_immobile_robot_fails_through_progress_timeout():
    robot = make_two_room_robot((0, 0))
    robot.episode = robot.episode.model_copy(update={"goal": (4.05, 2.05)})
    follow_path = robot.follow_path
    robot.follow_path = lambda path: follow_path(path[:1])
    agent = NavigatorAgent(Navigator(estimator="geometric", give_up_after=0, max_target_retries=1))

    assert not run_episode(robot, agent).reached
    assert agent.command.failure_cause is FailureCause.GOAL_UNREACHABLE
    assert robot.time_s == pytest.approx(30 + 20 + 30, abs=5)


@pytest.mark.parametrize(("offset_m", "expected_reached"), [(0.3 + 1e-12, True), (0.31, False)])
def test_run_episode_agent_stops_at_goal_tolerance_counts_as_reached(offset_m, expected_reached):
    robot = make_two_room_robot((0, 0))
    robot.episode = robot.episode.model_copy(update={"goal": (robot.pose[0] + offset_m, robot.pose[1])})
    assert run_episode(robot, lambda _: np.empty((0, 2))).reached is expected_reached


def test_render_panorama_shuffled_is_seeded_and_from_another_pose():
    true_map = TraversabilityMap(make_cluttered_world(1), 0.22)
    episode = true_map.sample_episode(np.random.default_rng(0))
    unshuffled, shuffled, repeated = (
        GridRobot(true_map, episode, RobotConfig(shuffled=flag)).render_panorama() for flag in (False, True, True)
    )
    assert shuffled is not None
    np.testing.assert_array_equal(shuffled, repeated)
    assert np.abs(shuffled.astype(int) - unshuffled).mean() > 5
