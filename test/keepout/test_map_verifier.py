"""Tests `MapVerifier` through `Navigator`. Each navigator with a new `NeverGo` represents a restart."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.maps import grid_from_ascii

from whynot import GridMap, Navigator, NeverGo
from whynot.simulation.noise import compose_poses, invert_pose

# Two corridors that differ only near their east ends. The first run's frame is at DOCK, and each character is 1 m.
BUILDING = grid_from_ascii(
    """
    ########################################
    #......................................#
    #.................................##...#
    #.............................##..##...#
    ########################################
    #.........................##.......##..#
    #..................................##..#
    #......................................#
    ########################################
    """,
    character_size_m=1.0,
    resolution=0.05,
)
DOCK = (3.0, 2.5, 0.0)
UPPER_DOCK = (3.0, 6.5, 0.0)
ROTATED_DOCK = (3.0, 2.5, 1.0)
MOVED_FRAMES = [(4.0, 2.5, 0.0), (3.0, 3.3, 0.0), (3.0, 2.5, 0.3), (3.0, 2.5, math.pi)]
STAIRS = {"name": "stairs", "place": (30.0, 0.0)}


def make_partial_map(position, radius_m=7.0):
    """Return a grid that shows only the robot's corridor, within `radius_m` of `position`."""
    points = BUILDING.cells_to_world(np.moveaxis(np.indices(BUILDING.cells.shape), 0, -1))
    corridor_y = 2.5 if position[1] < 4.5 else 6.5
    is_visible = (np.abs(points[..., 0] - position[0]) < radius_m) & (np.abs(points[..., 1] - corridor_y) < 1.6)
    return replace(BUILDING, cells=np.where(is_visible, BUILDING.cells, -1))


def decide(navigator, frame=DOCK, position=None, grid=None):
    """Decide at `position` in the building, by default the origin of `frame`, which is SLAM's."""
    position = position or frame[:2]
    grid, to_frame = grid or make_partial_map(position), invert_pose(frame)
    grid = replace(grid, origin=compose_poses(to_frame, grid.origin))
    return navigator.decide(
        grid, compose_poses(to_frame, (*position, 0.0)), compose_poses(to_frame, (60.0, 2.5, 0.0))[:2]
    )


def make_navigator(directory, **options):
    return Navigator(estimator="geometric", zones=NeverGo(directory), **options)


def drive_corridor(navigator, frame=DOCK):
    """Return the x at which the robot is first halted, or None."""
    return next((x for x in range(3, 30, 3) if decide(navigator, frame, (x, frame[1])).halted), None)


@pytest.fixture
def zones_directory(tmp_path):
    """A directory with a zone that was added after the last decision of a run."""
    navigator = make_navigator(tmp_path)
    decide(navigator)
    navigator.never_go(**STAIRS)
    return tmp_path


@pytest.mark.parametrize("frame", MOVED_FRAMES)
def test_decide_after_restart_from_other_pose_halts(zones_directory, frame):
    navigator = make_navigator(zones_directory)
    decision = decide(navigator, frame)
    assert decision.target is None
    assert "'stairs'" in decision.no_way and "confirm_zones" in decision.no_way


@pytest.mark.parametrize("frame", MOVED_FRAMES)
def test_confirm_zones_rebinds_zones_to_new_map(zones_directory, frame):
    navigator = make_navigator(zones_directory)
    decide(navigator, frame)

    navigator.confirm_zones()

    assert decide(navigator, frame).target
    assert decide(make_navigator(zones_directory), frame).target
    assert decide(make_navigator(zones_directory)).halted


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_decide_after_restart_at_dock_among_people_does_not_halt(tmp_path_factory, seed):
    directory, rng = tmp_path_factory.mktemp("zones"), np.random.default_rng(seed)
    NeverGo(directory).add(**STAIRS)
    for _ in range(3):
        grid = make_partial_map(DOCK)
        for row, column in rng.integers((25, 75), (70, 180), (4, 2)):
            grid.cells[row : row + 8, column : column + 8] = 100
        grid.cells[rng.random(grid.cells.shape) < 0.1] = -1
        frame = tuple(DOCK + rng.uniform(-1, 1, 3) * (0.05, 0.05, 0.01))
        assert not decide(make_navigator(directory), frame, grid=grid).halted


def test_decide_in_similar_corridor_halts_where_it_differs(zones_directory):
    assert drive_corridor(make_navigator(zones_directory)) is None
    assert drive_corridor(make_navigator(zones_directory)) is None
    assert drive_corridor(make_navigator(zones_directory), UPPER_DOCK) >= 18


def test_decide_after_robot_is_moved_to_matching_area_stays_halted(zones_directory):
    drive_corridor(make_navigator(zones_directory))
    navigator, shifted_frame = make_navigator(zones_directory), (4.5, 2.5, 0.0)
    assert decide(navigator, shifted_frame, grid=BUILDING).halted
    assert decide(navigator, shifted_frame, (14.0, 2.5), BUILDING).halted
    assert not decide(navigator, DOCK, (14.0, 2.5), BUILDING).halted


@pytest.mark.parametrize(("x", "expected_halted"), [(18.0, False), (31.0, True)])
def test_decide_after_loop_closure_halts_only_near_zone(zones_directory, x, expected_halted):
    navigator = make_navigator(zones_directory)
    for _ in range(2):
        decide(navigator, DOCK, (x, 2.5), BUILDING)
    assert decide(navigator, (3.0, 3.1, 0.0), (x, 2.5), BUILDING).halted is expected_halted


@pytest.mark.parametrize(("radius_m", "expected_halted"), [(0.3, False), (7.0, True)])
def test_decide_on_disjoint_map_halts_unless_nearly_empty(tmp_path, radius_m, expected_halted):
    NeverGo(tmp_path).add(**STAIRS)
    decide(make_navigator(tmp_path), (-100.0, 0.0, 0.0), DOCK[:2])
    navigator = make_navigator(tmp_path)
    assert decide(navigator, grid=make_partial_map(DOCK, radius_m)).halted is expected_halted


def test_decide_with_robot_outside_signature_verifies_rest_of_map(zones_directory):
    assert not decide(make_navigator(zones_directory), DOCK, (24.0, 2.5), BUILDING).halted


def test_decide_after_empty_first_map_binds_zone_to_later_walls(tmp_path):
    NeverGo(tmp_path).add(**STAIRS)
    navigator = make_navigator(tmp_path)
    decide(navigator, grid=make_partial_map(DOCK, radius_m=0))
    assert not decide(navigator).halted
    assert decide(make_navigator(tmp_path), ROTATED_DOCK).halted


@pytest.mark.parametrize(
    ("options", "expected_name"),
    [
        ({"boundary": [(-99, -99), (99, -99), (99, 99), (-99, 99)]}, "boundary"),
        ({"keepout": GridMap(np.full((9, 9), 100), 0.1, (30.0, 0.0, 0.0))}, "keepout mask"),
    ],
)
def test_decide_after_frame_moves_halts_for_static_keepout(tmp_path, options, expected_name):
    decide(make_navigator(tmp_path, **options))
    assert not decide(make_navigator(tmp_path), ROTATED_DOCK).halted
    assert expected_name in decide(make_navigator(tmp_path, **options), ROTATED_DOCK).no_way


@pytest.mark.parametrize(("old_text", "new_text"), [("stairs", "steps"), ("30.0", "31.0")])
def test_decide_after_zone_is_edited_keeps_its_binding(zones_directory, old_text, new_text):
    path = zones_directory / "zones.json"
    path.write_text(path.read_text().replace(old_text, new_text))
    assert decide(make_navigator(zones_directory), ROTATED_DOCK).halted


def test_zone_added_during_mismatch_is_bound_to_new_map(zones_directory):
    navigator = make_navigator(zones_directory)
    decide(navigator, ROTATED_DOCK)
    navigator.never_go("plant", place=(9.0, 9.0))
    assert decide(navigator, ROTATED_DOCK).halted
    assert "'plant'" in decide(make_navigator(zones_directory)).no_way

    navigator.zones.lift("stairs")
    navigator.never_go("stairs", place=(16.0, -25.0))

    assert not decide(navigator, ROTATED_DOCK).halted


def test_decide_with_unreadable_signatures_halts_until_confirmed(zones_directory):
    (zones_directory / "zones.maps.json").write_text("{")
    navigator = make_navigator(zones_directory)
    assert "zones.maps.json" in decide(navigator).no_way
    navigator.confirm_zones()
    assert not decide(make_navigator(zones_directory)).halted


def test_decide_with_unwritable_signatures_applies_them_in_memory(tmp_path, caplog):
    NeverGo(tmp_path).add(**STAIRS)
    (tmp_path / ".zones.maps.json.lock").unlink(missing_ok=True)
    (tmp_path / ".zones.maps.json.lock").mkdir()
    navigator = make_navigator(tmp_path)
    assert not decide(navigator).halted
    assert "zones.maps.json" in caplog.text
    assert decide(navigator, ROTATED_DOCK).halted


def test_decide_with_walls_missing_from_signature_edge_does_not_halt(tmp_path):
    NeverGo(tmp_path).add(**STAIRS)
    grazed_grid = make_partial_map(DOCK)
    grazed_grid.cells[:19, 60:] = grazed_grid.cells[81:, 60:] = -1
    grazed_grid.cells[[19, 80], 60:200] = 0
    decide(make_navigator(tmp_path), grid=grazed_grid)
    assert not decide(make_navigator(tmp_path), DOCK, (9.0, 2.5)).halted


def test_decide_on_gradually_changing_map_halts_only_after_jump(tmp_path):
    navigator, grid = make_navigator(tmp_path), make_partial_map(DOCK[:2])
    navigator.never_go(**STAIRS)
    for end_column in range(20, 220, 20):  # The wall on the left is moved in, a meter at a time.
        grid.cells[64:80, 20:end_column] = 100
        assert not decide(navigator, grid=grid).halted
    assert decide(navigator, frame=(DOCK[0], DOCK[1] + 1.0, 0.0), position=DOCK[:2], grid=grid).halted
