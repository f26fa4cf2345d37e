import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii, make_cluttered_world

from whynot import Decision, Estimate, GridMap, Navigator, NeverGo
from whynot.errors import ConfigError, InvalidGoalError, InvalidInputError, WhynotError
from whynot.estimation.protocol import View
from whynot.planning.decision import ExclusionReason
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.episodes import Episode
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap

EAST_GOAL = (20.0, 1.25)
CORRIDOR_GRID = grid_from_ascii(CORRIDOR)
ROOM_GRID = grid_from_ascii("########  #......#  #......#  #......#  #......#  ########")
EAST_WALL_GRID, GOAL_IN_EAST_WALL = grid_from_ascii(CORRIDOR.replace(".??", ".##")), (8.25, 1.25)


class RandomEstimator:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def estimate(self, observation, subgoals):
        return [Estimate(self.rng.choice([0, 1, self.rng.random()]), *self.rng.uniform(0, 60, 2)) for _ in subgoals]


class FarthestSubgoalEstimator:
    def estimate(self, observation, subgoals):
        farthest = max(subgoals, key=lambda subgoal: subgoal.robot_distance)
        return [Estimate(float(subgoal is farthest), 0, 50) for subgoal in subgoals]


def make_navigator(**options):
    return Navigator(estimator="geometric", **options)


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.sampled_from([math.pi, math.tau]), st.booleans())
def test_navigator_any_estimates_arrives_exactly_if_path_exists(seed, field_of_view, is_random):
    true_map = TraversabilityMap(make_cluttered_world(seed), 0.22)
    cells = np.random.default_rng(seed).choice(np.argwhere(true_map.traversable_mask), 2)
    start, goal = true_map.world.grid.cells_to_world(cells).tolist()
    config = RobotConfig(camera=False, field_of_view=field_of_view)
    estimator = RandomEstimator(seed) if is_random else FarthestSubgoalEstimator()
    agent = NavigatorAgent(Navigator(estimator=estimator, give_up_after=10))

    trajectory = run_episode(GridRobot(true_map, Episode(map="m", start=start, goal=goal), config), agent)

    assert trajectory.reached == (true_map.compute_shortest_distance(start, goal) is not None)
    assert trajectory.reached or agent.command.failure_cause == "no_path"


def test_decide_shipped_model_heads_toward_goal():
    decision = Navigator().decide(CORRIDOR_GRID, CORRIDOR_POSE, EAST_GOAL)
    assert decision.target[0] == pytest.approx(7.95)
    assert decision.expected_cost == min(decision.cost_if_first.values()) > 15.5


def test_decide_result_round_trips_through_json():
    decision = make_navigator().decide(CORRIDOR_GRID, CORRIDOR_POSE, EAST_GOAL)
    assert Decision.from_dict(json.loads(json.dumps(decision.to_dict()))) == decision


def test_decide_reachable_goal_is_target():
    decision = make_navigator().decide(CORRIDOR_GRID, CORRIDOR_POSE, (7.0, 1.25))
    assert (decision.target, decision.order, decision.expected_cost) == ((7.0, 1.25), [], pytest.approx(2.5, abs=0.1))


def test_decide_goal_beside_wall_targets_nearest_traversable_cell():
    assert make_navigator().decide(ROOM_GRID, (1.5, 1.5, 0), (3.05, 0.55)).target == pytest.approx((3.05, 0.75))


def test_decide_robot_in_inflated_cell_has_target():
    assert make_navigator().decide(ROOM_GRID, (1.5, 0.55, 0), (3, 2)).target == (3, 2)


def test_decide_sealed_room_has_no_path():
    decision = make_navigator().decide(ROOM_GRID, (1.5, 1.5, 0), EAST_GOAL)
    assert (decision.target, decision.order, decision.expected_cost) == (None, [], math.inf)
    assert "no opening" in decision.no_way


def test_decide_empty_map_and_distant_goal_has_target():
    decision = make_navigator(budget=None).decide(GridMap(np.full((9, 9), -1), 0.05), (0.2, 0.2, 0), (1e6, 0))
    assert decision.target is not None
    assert decision.expected_cost >= 1e6 - 1


def test_decide_new_goal_in_obstacle_raises():
    with pytest.raises(InvalidGoalError, match=r"8\.25"):
        make_navigator().decide(EAST_WALL_GRID, CORRIDOR_POSE, GOAL_IN_EAST_WALL)


def test_decide_goal_later_found_in_obstacle_has_no_path():
    navigator = make_navigator()
    assert navigator.decide(CORRIDOR_GRID, CORRIDOR_POSE, GOAL_IN_EAST_WALL).target is not None
    assert "obstacle" in navigator.decide(EAST_WALL_GRID, CORRIDOR_POSE, GOAL_IN_EAST_WALL).no_way


def test_decide_nearly_equal_subgoals_does_not_oscillate():
    navigator, grid = make_navigator(), grid_from_ascii(CORRIDOR.replace("#..#", "####"))
    decisions = [navigator.decide(grid, (x, 1.25, 0), (4.5, 30)) for x in (4.4, 4.7, 4.3, 4.7)]
    assert len({decision.order[0] for decision in decisions}) == 1
    assert [s.switch_cost for s in decisions[0].subgoals] == [0, 0]
    assert sorted(s.switch_cost for s in decisions[-1].subgoals) == [0, navigator.settings.switch_cost]


def test_decide_frontiers_that_never_recede_are_all_excluded():
    navigator, pose = make_navigator(), CORRIDOR_POSE
    for _ in range(200):
        decision = navigator.decide(CORRIDOR_GRID, pose, EAST_GOAL, time=0)
        if decision.target is None:
            break
        pose = (*decision.target, 0)
    assert [subgoal.reason for subgoal in decision.set_aside] == [ExclusionReason.REVEALED_NOTHING] * 3


def test_decide_many_subgoals_ranks_sixteen_and_lists_rest():
    grid = grid_from_ascii(f"{'##..' * 25}##  {'.' * 102}  {'.' * 102}  {'#' * 102}")
    decision = make_navigator().decide(grid, (25, 1, 0), (25, 20))
    assert (len(decision.subgoals), len(decision.set_aside)) == (16, 11)
    assert {subgoal.reason for subgoal in decision.set_aside} == {ExclusionReason.UNPROMISING}
    assert decision.failure_cost >= max(s.robot_distance + s.success_cost for s in decision.subgoals)


@pytest.mark.parametrize("method", ["decide", "step"])
@pytest.mark.parametrize(
    ("overrides", "expected_word"),
    [
        ({"pose": (math.nan, 1, 0)}, "pose"),
        ({"pose": (4.5, 1.25)}, "pose"),
        ({"pose": (4.5, 0.25, 0)}, "obstacle"),
        ({"pose": (400, 1, 0)}, "outside"),
        ({"goal": (math.inf, 0)}, "goal"),
        ({"goal": None}, "goal"),
        ({"grid": np.zeros((3, 3))}, "GridMap"),
        ({"time": math.nan}, "time"),
        ({"panorama": np.zeros((128, 512))}, "uint8"),
        ({"panorama": np.zeros((480, 640, 3), np.uint8)}, "equirectangular"),
        ({"panorama": View(np.zeros((128, 512, 3), np.uint8), (math.nan, 0, 0))}, "pose"),
    ],
)
def test_invalid_input_raises_and_leaves_navigator_usable(method, overrides, expected_word):
    call, arguments = (
        getattr(make_navigator(), method),
        {"grid": CORRIDOR_GRID, "pose": CORRIDOR_POSE, "goal": EAST_GOAL},
    )
    with pytest.raises(InvalidInputError, match=expected_word):
        call(**arguments | overrides)
    assert call(**arguments).target is not None


def test_init_misspelled_setting_suggests_name():
    with pytest.raises(ConfigError, match="'robot_radius'"):
        make_navigator(robot_radios=0.3)


def test_init_tilde_without_user_is_literal_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_navigator(zones=NeverGo("~old zones.json"), interventions="~old advice").never_go(place=(0, 0))
    assert (tmp_path / "~old zones.json").exists()


@pytest.mark.parametrize("option", ["zones", "interventions"])
def test_init_path_option_of_wrong_type_raises(option):
    with pytest.raises(WhynotError, match=r"\[\(0, 0\)\]"):
        make_navigator(**{option: [(0, 0)]})
