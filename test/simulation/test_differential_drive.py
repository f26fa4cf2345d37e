import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whynot.errors import ConfigError, InvalidInputError, WhynotError
from whynot.mapping.grid import FREE, GridMap, inflate_mask
from whynot.simulation.differential_drive import DifferentialDrive
from whynot.simulation.world import World


def make_divided_world(origin=(0, 0, 0)):
    """Return a 6 m square with a thin wall from x = 4.0 to 4.1."""
    cells = np.zeros((60, 60))
    cells[:, 40] = 100
    return World("divided", GridMap(cells, 0.1, origin))


@pytest.fixture(params=[(0, 0, 0), (-3, 8, 2.0)], ids=["identity_origin", "rotated_origin"])
def blocked_drive(request):
    """A robot that has driven at the wall at 100 m/s for two steps."""
    world = make_divided_world(request.param)
    drive = DifferentialDrive(world, (*world.grid.cell_to_world((30, 10)), request.param[2]), max_speed_m_s=100)
    drive.step(100, 0, 1)
    drive.step(100, 0, 1)
    return drive


def test_step_quarter_circle_is_exact():
    drive = DifferentialDrive(make_divided_world(), (1, 1, 0))
    drive.step(0.5, 0.5, math.pi)
    assert drive.pose == pytest.approx((2, 2, math.pi / 2))
    assert (drive.distance_traveled_m, drive.collision_count) == (pytest.approx(math.pi / 2), 0)


def test_step_over_speed_limit_preserves_curvature():
    drive = DifferentialDrive(make_divided_world(), (1, 1, 0), max_speed_m_s=0.5)
    drive.step(5, 5, math.pi)
    assert drive.pose == pytest.approx((2, 2, math.pi / 2))


def test_step_at_high_speed_stops_at_thin_wall(blocked_drive):
    assert blocked_drive.distance_traveled_m == pytest.approx(4 - 0.22 - 1.05, abs=0.025)


def test_step_after_collision_can_rotate_and_reverse(blocked_drive):
    yaw, distance_m = blocked_drive.pose[2], blocked_drive.distance_traveled_m
    blocked_drive.step(0, 1, 0.5)
    blocked_drive.step(-1, 0, 1)
    assert blocked_drive.pose[2] == pytest.approx(yaw + 0.5)
    assert blocked_drive.distance_traveled_m == pytest.approx(distance_m + 1)


def test_collision_count_increments_once_per_contact(blocked_drive):
    assert blocked_drive.collision_count == 1
    blocked_drive.step(-1, 0, 1)
    blocked_drive.step(1, 0, 2)
    assert blocked_drive.collision_count == 2


@given(st.lists(st.tuples(st.floats(-2, 2), st.floats(-1, 1), st.floats(0, 6)), max_size=5))
def test_step_any_commands_stays_in_free_space(commands):
    drive = DifferentialDrive(make_divided_world(), (3, 3, 0))
    for command in commands:
        drive.step(*command)
        assert 0.199 < drive.pose[0] < 3.801
        assert 0.199 < drive.pose[1] < 5.801


@pytest.mark.parametrize("radius_m", [0.16, 0.22, 0.23, 0.25, 0.3])
def test_step_in_cell_traversable_for_planner_has_no_collision(radius_m):
    grid = GridMap(100 * np.pad([[1]], 12), 0.1)
    traversable = ~inflate_mask(grid.cells != FREE, radius_m, 0.1)
    for cell in np.argwhere(traversable[6:-6, 6:-6]) + 6:
        drive = DifferentialDrive(World("post", grid), (*grid.cell_to_world(cell), 0), radius_m=radius_m)
        drive.step(1e-12, 0, 1)
        assert drive.collision_count == 0


@pytest.mark.parametrize("x", [4.05, 3.9, 7], ids=["in_wall", "near_wall", "off_map"])
def test_init_start_in_collision_raises(x):
    with pytest.raises(InvalidInputError, match=f"start.*{x}"):
        DifferentialDrive(make_divided_world(), (x, 1, 0))


def test_init_nan_start_raises():
    with pytest.raises(WhynotError, match="start"):
        DifferentialDrive(make_divided_world(), (math.nan, 1, 0))


def test_init_zero_radius_raises():
    with pytest.raises(ConfigError, match="radius_m"):
        DifferentialDrive(make_divided_world(), (1, 1, 0), radius_m=0)


@pytest.mark.parametrize("command", [(math.nan, 0, 1), (0, math.inf, 1), (1, 0, -1)])
def test_step_invalid_command_raises(command):
    drive = DifferentialDrive(make_divided_world(), (1, 1, 0))
    with pytest.raises(InvalidInputError):
        drive.step(*command)
