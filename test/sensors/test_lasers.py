import numpy as np
import pytest
from support.laser_messages import (
    BEAM_COUNT,
    HALF_WIDTH_M,
    SWEEP_DURATION_S,
    make_cloud_message,
    make_cloud_points,
    make_matrix,
    make_scan_message,
)

from whynot import LaserMapper, Settings
from whynot.errors import InvalidMessageError
from whynot.mapping.grid import FREE, OCCUPIED
from whynot.sensors.lasers import LaserReader
from whynot.sensors.point_clouds import HeightBand
from whynot.sensors.transforms import TransformUnavailableError

START_S = 1_700_000_000.0
LIDAR_HEIGHT_M = 0.6


def make_reader(**band):
    return LaserReader("scan", "base_link", HeightBand(**band))


def get_wall_error_m(scan):
    return np.abs(np.abs(scan.hit_points).max(axis=1) - HALF_WIDTH_M).max()


def get_circling_pose(time_s):
    elapsed_s = time_s - START_S
    return 0.5 * np.cos(elapsed_s), 0.5 * np.sin(elapsed_s), elapsed_s


def get_weaving_pose(time_s):
    elapsed_s = time_s - START_S
    return 0.2 * elapsed_s - 0.5, 0 * elapsed_s, 0.7 * np.sin(1.5 * elapsed_s)


def read_sweeps(get_pose, beam_times, count):
    reader = make_reader()
    messages = [make_scan_message(get_pose, START_S + index * SWEEP_DURATION_S, beam_times) for index in range(count)]
    return [
        reader.read_message(message, lambda _, time_s: make_matrix(*get_pose(time_s)), Settings())[0]
        for message in messages
    ]


def test_read_scan_specified_timing_is_deskewed_from_first_scan():
    assert max(map(get_wall_error_m, read_sweeps(get_circling_pose, (0.0, 1.0), 40))) < 0.005


@pytest.mark.parametrize(
    "beam_times",
    [(0.0, 1.0), (1.0, 0.0), (0.0, -1.0), (-1.0, 0.0), (0.0, 0.0)],
    ids=["hokuyo", "rplidar", "lds", "stamped at the end", "simultaneous"],
)
def test_read_scan_driver_timing_is_estimated_while_turning(beam_times):
    assert max(map(get_wall_error_m, read_sweeps(get_weaving_pose, beam_times, 40)[15:])) < 0.03


def test_read_scan_reversed_order_is_estimated_at_constant_turn_rate():
    assert max(map(get_wall_error_m, read_sweeps(get_circling_pose, (1.0, 0.0), 20)[6:])) < 0.005


def test_read_scan_without_pose_at_sweep_end_raises_unavailable():
    def lookup(_, time_s):
        if time_s > START_S:
            raise TransformUnavailableError("no transform yet")
        return make_matrix()

    with pytest.raises(TransformUnavailableError):
        make_reader().read_message(make_scan_message(get_weaving_pose, START_S), lookup, Settings())


def make_lookup(x=0.0, base_height_m=0.0, roll=0.0, turn_rate=0.0):
    def lookup(frame, time_s):
        height_m = {"base_footprint": 0.0, "base_link": base_height_m, "laser": LIDAR_HEIGHT_M}[frame]
        return make_matrix(x, 0, turn_rate * (time_s - START_S), height_m, roll if frame == "laser" else 0)

    return lookup


def read_cloud(points, lookup=None, reader=None, settings=None, **options):
    message = make_cloud_message(points, START_S, **options)
    return (reader or make_reader()).read_message(message, lookup or make_lookup(), settings or Settings())[0]


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("roll", [0.0, np.pi], ids=["upright", "upside down"])
def test_read_cloud_floor_and_invalid_points_are_dropped(byte_order, roll):
    points = make_matrix(roll=roll)[:3, :3] @ make_cloud_points((0, 0, LIDAR_HEIGHT_M))
    points[:, ::7], points[:, 1::7] = np.nan, 0.0
    scan = read_cloud(points, make_lookup(roll=roll), byte_order=byte_order)
    assert scan.has_return.all()
    assert get_wall_error_m(scan) < 0.01


@pytest.mark.parametrize(
    ("heights_m", "band", "expected_range_m"),
    [
        ((0, 0.3), {}, 2.0),
        ((0, 0.3), {"min_obstacle_height": 0.4}, 3.02),
        ((1.0, 1.2), {"max_obstacle_height": 0.9}, 3.02),
    ],
)
def test_read_cloud_height_band_is_relative_to_base_footprint(heights_m, band, expected_range_m):
    points = make_cloud_points((0, 0, LIDAR_HEIGHT_M), ((2.0, -0.3, heights_m[0]), (2.4, 0.3, heights_m[1])))
    scan = read_cloud(points, make_lookup(base_height_m=0.4), make_reader(**band))
    assert scan.ranges[BEAM_COUNT // 2] == pytest.approx(expected_range_m, abs=0.01)


def test_read_cloud_self_hits_occlude_nothing():
    body_points = make_cloud_points((0, 0, LIDAR_HEIGHT_M)) * 0.04 - [[0], [0], [0.2]]
    assert get_wall_error_m(read_cloud(np.hstack([body_points, make_cloud_points((0, 0, LIDAR_HEIGHT_M))]))) < 0.01


def test_read_cloud_speckle_filter_keeps_only_thin_obstacle():
    points = make_cloud_points((0, 0, LIDAR_HEIGHT_M), ((1.0, 0.02, 0), (1.02, 0.04, 0.7)))
    hits = read_cloud(np.hstack([points, [[-0.6], [0.0], [-0.3]]])).hit_points
    near_hits = hits[np.hypot(*hits.T) < 2]
    assert len(near_hits) and near_hits[:, 0] == pytest.approx(1.0, abs=0.02)


def test_read_cloud_self_hits_are_dropped_before_deskewing():
    settings = Settings(footprint=[(0.5, 0.1), (0.5, -0.1), (-0.5, -0.1), (-0.5, 0.1)])
    scan = read_cloud(
        np.repeat([[0.5], [0.1], [0.0]], 9, axis=1),
        make_lookup(turn_rate=2.0),
        settings=settings,
        time=np.full(9, 0.1, np.float32),
    )
    assert not scan.has_return.any()


@pytest.mark.parametrize(("is_removed", "expected_cell"), [(False, OCCUPIED), (True, FREE)])
def test_read_cloud_low_obstacle_is_retained_only_below_field_of_view(is_removed, expected_cell):
    reader, mapper, box = make_reader(), LaserMapper(), ((1.02, -0.3, 0), (1.2, 0.3, 0.25))
    positions = [-1.0] * 40 if is_removed else [*np.linspace(-1.0, 0.5, 20), *[0.5] * 40]
    for index, x in enumerate(positions):
        points = make_cloud_points((x, 0, LIDAR_HEIGHT_M), None if is_removed and index > 3 else box)
        mapper.add(read_cloud(points, make_lookup(x), reader))
    grid = mapper.grid
    row, column = grid.world_to_cell((1.02, 0.0))
    assert grid.cells[row - 1 : row + 2, column : column + 4].max() == expected_cell


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("time", lambda offsets_s: offsets_s.astype(np.float32)),
        ("t", lambda offsets_s: (offsets_s * 1e9).astype(np.uint32)),
        ("timestamp", lambda offsets_s: START_S + offsets_s),
        ("timestamp", lambda offsets_s: (START_S + offsets_s) * 1e9),
    ],
    ids=["velodyne", "ouster", "robosense", "livox"],
)
def test_read_cloud_with_point_times_is_deskewed(name, convert):
    offsets_s = np.linspace(0, 0.1, BEAM_COUNT)
    points = make_cloud_points((0, 0, LIDAR_HEIGHT_M), yaws=offsets_s)
    lookup = make_lookup(turn_rate=1.0)
    assert get_wall_error_m(read_cloud(points, lookup)) > 0.1
    assert get_wall_error_m(read_cloud(points, lookup, **{name: convert(np.repeat(offsets_s, 16))})) < 0.03


@pytest.mark.parametrize(
    ("overrides", "expected_text"),
    [
        ({"width": 1000}, "width=1000"),
        ({"fields": []}, "'x'"),
        ({"point_step": 6}, "point_step=6"),
        ({"height": 10**6}, "10,000,000"),
    ],
)
def test_read_cloud_malformed_message_raises(overrides, expected_text):
    message = make_cloud_message(np.ones((3, 10)))
    vars(message).update(overrides)
    with pytest.raises(InvalidMessageError, match=expected_text):
        make_reader().read_message(message, make_lookup(), Settings())


def test_read_scan_returns_inside_footprint_are_filtered():
    message = make_scan_message(get_circling_pose, START_S)
    message.ranges[:10] = 0.2
    scan, _ = make_reader().read_message(message, lambda *_: make_matrix(), Settings(robot_radius=0.3))
    assert np.count_nonzero(scan.has_return) == BEAM_COUNT - 10


def test_read_cloud_without_points_is_laser_failure():
    mapper = LaserMapper()
    for points in make_cloud_points((0, 0, LIDAR_HEIGHT_M)), np.empty((3, 0)):
        mapper.add(read_cloud(points))
    assert list(mapper.failures) == ["scan"]
