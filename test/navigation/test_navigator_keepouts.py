"""Zones, the boundary, the keepout mask and costmap obstacles, through `Navigator`."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii, make_cluttered_world

import whynot
from whynot import GridMap, NeverGo, TripState
from whynot.errors import FileAccessError, InvalidGoalError, WhynotError
from whynot.keepout.regions import Boundary, find_keepout_at, rasterize_keepouts
from whynot.mapping.map_io import save_map
from whynot.simulation.agents import NavigatorAgent
from whynot.simulation.episodes import Episode
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.runner import run_episode
from whynot.simulation.traversability import TraversabilityMap
from whynot.simulation.world import World

GRID, EAST_GOAL = grid_from_ascii(CORRIDOR), (20.0, 1.25)
BARRIER = GridMap(np.full((30, 3), 100), 0.1, (6.0, 0.0, 0.0))  # Across the corridor, east of the robot.


def make_navigator(**options):
    return whynot.Navigator(estimator="geometric", **options)


def decide_in_corridor(navigator, **options):
    return navigator.decide(GRID, CORRIDOR_POSE, EAST_GOAL, **options)


@pytest.fixture
def forbidden_subgoal_trip(tmp_path):
    """A recorded trip whose first choice was then put in a zone: the navigator, that subgoal and the last decision."""
    navigator = make_navigator(recorder=whynot.Recorder(tmp_path / "a.trip"))
    subgoal = decide_in_corridor(navigator).chosen
    navigator.never_go("stairs", subgoal=subgoal.id)
    decide_in_corridor(navigator)
    return navigator, subgoal, decide_in_corridor(navigator)


@settings(max_examples=12)
@given(st.integers(0, 10_000))
def test_navigator_with_keepouts_arrives_if_path_exists_and_never_enters_them(seed):
    world, rng = make_cluttered_world(seed), np.random.default_rng(seed)
    zones, boundary = NeverGo(), [(0, 0), (12, 2), (10, 12), (1, 11)]
    for center in rng.uniform(0, 12, (4, 2)):
        zones.add(place=center, radius=1.0)
    keepouts = (*zones, Boundary(polygon=boundary))
    allowed_cells = np.where(rasterize_keepouts(keepouts, world.grid), 100, world.grid.cells)
    allowed_map = TraversabilityMap(World("", GridMap(allowed_cells, 0.1)), 0.22)
    start, goal = world.grid.cells_to_world(rng.choice(np.argwhere(allowed_map.traversable_mask), 2)).tolist()
    episode = Episode(map="m", start=start, goal=goal)
    robot = GridRobot(TraversabilityMap(world, 0.22), episode, RobotConfig(camera=False))

    trajectory = run_episode(robot, NavigatorAgent(make_navigator(zones=zones, boundary=boundary, give_up_after=20)))

    assert trajectory.reached or allowed_map.compute_shortest_distance(start, goal) is None
    assert not any(find_keepout_at(keepouts, tuple(point), 0.1) for point in trajectory.path)


def test_never_go_subgoal_redirects_robot(forbidden_subgoal_trip):
    _, _, decision = forbidden_subgoal_trip
    assert decision.target[0] < 6


def test_why_not_forbidden_subgoal_in_recording_cites_zone(forbidden_subgoal_trip, tmp_path):
    _, subgoal, _ = forbidden_subgoal_trip
    decision = whynot.Recording(tmp_path / "a.trip").last_frame.decision
    for explanation in (whynot.why_not(decision, subgoal.id), whynot.why_not_there(decision, subgoal.position)):
        assert (explanation.kind, explanation.reason) == ("off_limits", "never_go")
        assert "'stairs'" in json.loads(json.dumps(explanation.to_dict()))["text"]


def test_accept_forbidden_subgoal_raises_but_accepts_another(forbidden_subgoal_trip):
    navigator, subgoal, decision = forbidden_subgoal_trip
    with pytest.raises(WhynotError, match=r"off limits|keepout"):
        navigator.accept(whynot.why_not(decision, subgoal.id))
    assert navigator.accept(whynot.why_not(decision, decision.order[1])).subgoal == decision.order[1]


def test_lift_zone_restores_subgoal_under_new_id(forbidden_subgoal_trip):
    navigator, subgoal, _ = forbidden_subgoal_trip
    navigator.zones.lift("stairs")
    decision = decide_in_corridor(navigator)
    assert subgoal.position in decision.positions.values() and subgoal.id not in decision.ids


def test_decide_costmap_obstacle_blocks_subgoal_until_cleared():
    navigator = make_navigator()
    subgoal = decide_in_corridor(navigator).chosen
    decision = decide_in_corridor(navigator, obstacles=BARRIER)
    assert decision.target[0] < 6
    assert "costmap" in whynot.why_not(decision, subgoal.id).text
    assert subgoal.position in [candidate.position for candidate in decide_in_corridor(navigator).subgoals]


@pytest.mark.parametrize(("position", "expected_reason"), [((6.1, 1), "keepout"), ((50, 0), "boundary")])
def test_why_not_there_in_keepout_names_its_source(tmp_path, position, expected_reason):
    save_map(BARRIER, tmp_path / "mask.yaml")
    boundary = np.array([(-9, -9), (30, -9), (30, 9), (-9, 9)])
    decision = decide_in_corridor(make_navigator(keepout=tmp_path / "mask.yaml", boundary=boundary))
    assert whynot.why_not_there(decision, position).reason == expected_reason


def test_why_not_there_outside_keepouts_uses_subgoal_within_2_m():
    decision = decide_in_corridor(make_navigator(keepout=BARRIER))
    assert whynot.why_not_there(decision, np.add(decision.target, 0.1)).kind == "chosen"
    with pytest.raises(WhynotError, match="2 m"):
        whynot.why_not_there(decision, (15, 0))


def test_decide_new_goal_outside_boundary_raises():
    with pytest.raises(InvalidGoalError, match="boundary"):
        make_navigator(boundary=[(0, 0), (30, 0), (0, 30)]).decide(GRID, CORRIDOR_POSE, (900, 0))


def test_decide_goal_later_in_zone_halts():
    navigator = make_navigator()
    decide_in_corridor(navigator)
    navigator.never_go(place=EAST_GOAL)
    decision = decide_in_corridor(navigator)
    assert (decision.target, decision.halted) == (None, True)
    assert "'zone-1'" in decision.no_way


@pytest.mark.parametrize(("x", "expected_target"), [(6.05, None), (5.95, (2, 1.25))])
def test_decide_halts_inside_mask_but_not_beside_it(x, expected_target):
    decision = make_navigator(keepout=BARRIER).decide(GRID, (x, 1.25, 0), (2, 1.25))
    assert (decision.target, decision.halted) == (expected_target, expected_target is None)


def test_decide_robot_on_cell_of_thin_zone_halts():
    navigator = make_navigator()
    navigator.never_go("top step", polygon=[(6.08, 0), (6.09, 0), (6.09, 3), (6.08, 3)])
    decision = navigator.decide(GRID, (6.02, 1.25, 0), EAST_GOAL)
    assert decision.halted and "'top step'" in decision.no_way


@given(st.integers(20, 70), st.integers(10, 15), st.integers(-30, 0))
def test_step_robot_on_cell_edge_inside_mask_fails(column, row, origin_cells):
    full_mask = GridMap(np.full((90, 150), 100), 0.1, (origin_cells / 10, origin_cells / 10, 0.0))
    command = make_navigator(keepout=full_mask).step(GRID, (column / 10, row / 10, 0.0), EAST_GOAL)
    assert command.failure_cause is whynot.FailureCause.ROBOT_IN_KEEPOUT


def test_init_mask_without_occupied_cells_warns(tmp_path, caplog):
    save_map(GridMap(np.full((3, 3), 0), 0.1), tmp_path / "white.yaml")
    make_navigator(keepout=tmp_path / "white.yaml")
    assert [record.levelname for record in caplog.records if "white.yaml" in record.getMessage()] == ["WARNING"]


@pytest.mark.parametrize(
    ("arguments", "expected_word"),
    [
        ({}, "exactly one"),
        ({"subgoal": 99}, "99"),
        ({"place": (math.nan, 0)}, "finite"),
        ({"place": (0, 0), "radius": 0}, "radius"),
        ({"polygon": [(0, 0), (1, 1), (2, 2)]}, "line"),
        ({"polygon": [(0, 0), (1, 0), (0, 1), (1, 1)]}, "cross|intersect"),
        ({"polygon": [(0, 0), (1, 0), (0, 1e6)]}, "10000 m"),
        ({"polygon": [(0, 0), (1, 0), (0, 1)], "radius": 1.0}, "radius"),
        ({"place": (0, 0), "name": "existing"}, "existing"),
        ({"place": (0, 0), "name": "two\nlines"}, "printable"),
    ],
)
def test_never_go_invalid_zone_raises_and_adds_nothing(arguments, expected_word):
    navigator = make_navigator()
    navigator.never_go("existing", place=(9, 9))
    with pytest.raises(WhynotError, match=expected_word):
        navigator.never_go(**arguments)
    assert len(navigator.zones) == 1


def test_decide_applies_zone_added_by_another_navigator(tmp_path):
    path = tmp_path / "zones.json"
    navigator = make_navigator(zones=NeverGo(path))
    assert decide_in_corridor(navigator).off_limits == ()
    zone = make_navigator(zones=NeverGo(path)).never_go("stairs", place=(7.0, 1.25))
    assert decide_in_corridor(navigator).off_limits == (zone,)
    assert list(make_navigator(zones=path).zones) == [zone]


def test_init_missing_zones_file_raises(tmp_path):
    with pytest.raises(FileAccessError, match="zonez"):
        make_navigator(zones=tmp_path / "zonez.json")


def test_step_unreadable_zones_file_holds_until_repaired(tmp_path):
    navigator = make_navigator(zones=NeverGo(path := tmp_path / "zones.json"))
    zone = navigator.never_go("plant", place=(9, 9))
    content = path.read_text()

    path.write_text(content[:-1])
    command = navigator.step(GRID, CORRIDOR_POSE, EAST_GOAL)
    assert (command.state, command.decision.target, command.decision.off_limits) == (TripState.HOLDING, None, (zone,))
    assert "zones.json" in command.reason

    path.write_text(edited_content := content.replace("plant", "palm"))
    command = navigator.step(GRID, CORRIDOR_POSE, EAST_GOAL)
    assert (command.state, command.decision.off_limits[0].name) == (TripState.EXPLORING, "palm")
    assert path.read_text() == edited_content
