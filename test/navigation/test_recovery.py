"""Recovery in closed loop, with a real mapper and navigator, while the test closes and opens doors."""

import math

import numpy as np
import pytest
from support.timed_obstacle import TimedObstacleRobot, make_two_room_robot

from whynot import FailureCause, GridMap, Navigator
from whynot.mapping.grid import FREE
from whynot.navigation.recovery import RecoveryConfig
from whynot.simulation.agents import NavigatorAgent, OptimisticAgent
from whynot.simulation.episodes import Episode
from whynot.simulation.runner import run_episode


def make_navigator_agent(give_up_after=120):
    return NavigatorAgent(Navigator(estimator="geometric", budget=None, give_up_after=give_up_after))


def make_optimistic_agent(give_up_after=120):
    return OptimisticAgent(RecoveryConfig(give_up_after=give_up_after))


@pytest.mark.parametrize("make_agent", [make_navigator_agent, make_optimistic_agent])
@pytest.mark.parametrize("interval_s", [(3, 15), (3, 70), (0, 40)], ids=["brief", "long", "from_start"])
def test_recovery_only_door_reopens_reaches_goal(make_agent, interval_s):
    robot = make_two_room_robot(interval_s)
    assert run_episode(robot, make_agent()).reached
    assert interval_s[1] < robot.time_s < interval_s[1] + 60


def test_recovery_door_closes_in_view_waits_without_detour():
    delayed, direct = (run_episode(make_two_room_robot(i), make_navigator_agent()) for i in ((3, 20), (0, 0)))
    assert delayed.distance_m < 1.1 * direct.distance_m


@pytest.mark.parametrize("make_agent", [make_navigator_agent, make_optimistic_agent])
@pytest.mark.parametrize("timeout_s", [0, 30, 90])
def test_recovery_door_stays_closed_fails_after_timeout(make_agent, timeout_s):
    robot = make_two_room_robot((3, math.inf))
    assert not run_episode(robot, make_agent(timeout_s)).reached
    assert timeout_s <= robot.time_s < 3 * timeout_s + 25


def test_recovery_person_on_goal_waits_until_clear():
    robot = make_two_room_robot((5, 60), obstacle_cells=np.s_[33:38, 93:98])
    assert run_episode(robot, make_navigator_agent()).reached
    assert robot.time_s > 60


def test_recovery_door_in_keepout_is_not_inspected():
    navigator = Navigator(estimator="geometric", budget=None, give_up_after=10)
    navigator.never_go(place=(5.75, 2.0), radius=0.8)
    agent = NavigatorAgent(navigator)

    trajectory = run_episode(make_two_room_robot((0, 0)), agent)

    assert agent.command.failure_cause is FailureCause.NO_PATH
    assert min(math.dist(point, (5.75, 2.0)) for point in trajectory.path) > 0.8 + 0.22


def test_recovery_blocked_shortcut_is_revisited_before_exhaustive_search():
    # The other branches are twelve dead ends off one corridor, each around a corner.
    cells = np.full((330, 400), 100, np.int8)
    cells[10:22, 95:395] = cells[10:320, 95:107] = FREE
    for row in range(60, 320, 45):
        cells[row : row + 10, 5:195] = cells[row : row + 35, 5:15] = cells[row : row + 35, 185:195] = FREE
    grid, episode = GridMap(cells, 0.1), Episode(map="test", start=(11.05, 1.55), goal=(38.05, 1.55))

    reopened, closed = (
        run_episode(TimedObstacleRobot(grid, episode, np.s_[10:22, 160:162], (3, end_s)), make_navigator_agent(20))
        for end_s in (40, math.inf)
    )

    assert (reopened.reached, closed.reached) == (True, False)
    assert reopened.distance_m < 0.7 * closed.distance_m
