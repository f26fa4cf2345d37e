import math
from types import SimpleNamespace

import numpy as np
import pytest
from support.maps import get_cell_value
from transforms3d.affines import compose
from transforms3d.euler import euler2mat

from whynot.config import Settings
from whynot.mapping.grid import FREE, OCCUPIED, UNKNOWN
from whynot.mapping.laser_mapper import LaserMapper
from whynot.mapping.scan import Scan
from whynot.mapping.self_filter import filter_self_hits
from whynot.sensors.messages import scan_from_ros

RECTANGLE = Settings(footprint="[[0.3, 0.2], [0.3, -0.2], [-0.6, -0.2], [-0.6, 0.2]]")
L_SHAPE = Settings(footprint=[[0.5, -0.2], [0.5, 0], [0, 0], [0, 0.5], [-0.2, 0.5], [-0.2, -0.2]])


def make_transform(x, y, yaw, roll=0.0):
    return compose((x, y, 0), euler2mat(roll, 0, yaw), (1, 1, 1))


def get_mapped_values(scan, points):
    mapper = LaserMapper()
    mapper.add(scan)
    return [get_cell_value(mapper.grid, point[:2]) for point in points]


@pytest.mark.parametrize("roll", [0.0, math.pi], ids=["upright", "upside down"])
@pytest.mark.parametrize("yaw", [0.0, 2.0])
def test_filter_self_hits_with_offset_laser_leaves_mast_unknown(roll, yaw):
    robot_pose, robot_from_laser, mast = (3.0, -2.0, yaw), make_transform(0.25, -0.1, 1.0, roll), (-0.5, 0.15, 0, 1)
    map_from_laser = make_transform(*robot_pose) @ robot_from_laser
    x, y = np.linalg.solve(robot_from_laser, mast)[:2]
    hits_mast = np.cos(np.radians(np.arange(720) / 2) - math.atan2(y, x)) > math.cos(0.1)
    ranges = np.where(hits_mast, math.hypot(x, y), 3.0).astype(np.float32)
    message = SimpleNamespace(ranges=ranges, angle_min=0, angle_increment=math.pi / 360, range_min=0.1, range_max=12)
    scan = scan_from_ros(message, map_from_laser)
    # At the mast, behind it, and in the opposite direction.
    points = [map_from_laser @ (scale * x, scale * y, 0, 1) for scale in (1, 2, -2)]

    assert get_mapped_values(scan, points) == [OCCUPIED, UNKNOWN, FREE]
    assert get_mapped_values(filter_self_hits(scan, robot_pose, RECTANGLE), points) == [UNKNOWN, UNKNOWN, FREE]


@pytest.mark.parametrize(
    ("settings", "hit_point", "is_removed"),
    [
        (Settings(), (-0.15, 0.15), True),
        (Settings(), (0.24, 0), False),
        (RECTANGLE, (-0.62, 0.22), True),  # Range noise.
        (RECTANGLE, (0, 0.3), False),  # A wall inside the circumscribed circle.
        (RECTANGLE, (0.36, 0), False),
        (L_SHAPE, (-0.1, 0.4), True),
        (L_SHAPE, (0.2, 0.2), False),
    ],
)
def test_filter_self_hits_removes_only_hits_inside_footprint(settings, hit_point, is_removed):
    x, y = hit_point[0] - 0.2, hit_point[1]
    scan = Scan((0.2, 0, 0.5), [math.atan2(y, x) - 0.5], [math.hypot(x, y)], 12.0)
    assert np.isneginf(filter_self_hits(scan, (0, 0, 0), settings).ranges[0]) == is_removed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [Settings(), RECTANGLE])
def test_filter_self_hits_preserves_beams_without_return(settings):
    scan = Scan((0, 0, 0), [0, 0, 1, 2], [np.inf, -np.inf, np.nan, 5.0], 12.0)
    np.testing.assert_array_equal(filter_self_hits(scan, (0, 0, 0), settings).ranges, scan.ranges)
