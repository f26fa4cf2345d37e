import math

import numpy as np
import pytest
from support.laser_messages import HALF_WIDTH_M, make_cloud_fields, make_cloud_points
from support.robot_logs import (
    BEAM_COUNT,
    LASER_IN_ROBOT,
    SCAN_COUNT,
    START_TIME_S,
    BagEvent,
    make_header,
    make_robot_events,
    make_tf_event,
    read_log,
    sort_by_receive_time,
    write_bag,
)

from whynot import Recording
from whynot.errors import ConfigError
from whynot.mapping.grid import FREE, OCCUPIED
from whynot.replay import replay_log


def make_two_laser_events(rear_frame="rear_laser"):
    events = make_robot_events()
    rear_events = [
        event._replace(
            topic="/rear/scan", fields=event.fields | {"header": make_header(event.receive_time_s, rear_frame)}
        )
        for event in events
        if event.topic == "/scan"
    ]
    mount_event = make_tf_event(START_TIME_S, "base_link", "rear_laser", (-LASER_IN_ROBOT[0], 0, math.pi), "/tf_static")
    return sort_by_receive_time([mount_event, *events, *rear_events])


def compute_free_area_m2(grid):
    return np.count_nonzero(grid.cells == FREE) * grid.resolution**2


@pytest.mark.parametrize(
    ("scan", "expected_sensors"),
    [(None, {"/scan", "/rear/scan"}), (["scan", "rear/scan"], {"/scan", "/rear/scan"}), ("/scan", {"/scan"})],
)
def test_reader_two_lasers_reads_all_unless_selected(tmp_path, scan, expected_sensors):
    log = read_log(write_bag(tmp_path / "bag", make_two_laser_events()), tmp_path, scan=scan)
    assert {frame.scan.sensor for frame in log.frames} == expected_sensors
    assert (len(log.frames), log.skip_summary) == (len(expected_sensors) * SCAN_COUNT, "")


def test_reader_two_topics_of_one_laser_raises_config_error(tmp_path):
    with pytest.raises(ConfigError, match="--scan /rear/scan or /scan"):
        read_log(write_bag(tmp_path / "bag", make_two_laser_events("laser")), tmp_path)


@pytest.mark.parametrize("storage", ["MCAP", "ROS1"])
def test_replay_log_only_point_cloud_maps_the_room(tmp_path, storage):
    mount_event = make_tf_event(START_TIME_S, "base_link", "lidar", (0, 0, 0), "/tf_static")
    mount_event.fields["transforms"][0]["transform"]["translation"]["z"] = 0.6
    events = [mount_event]
    for index, x in enumerate(np.linspace(0, 2, 5).tolist()):
        time_s = START_TIME_S + index
        fields = make_cloud_fields(make_cloud_points((x, 0, 0.6))) | {"header": make_header(time_s, "lidar")}
        events.append(make_tf_event(time_s, "odom", "base_link", (x, 0, 0)))
        events.append(BagEvent(time_s, "/points", "sensor_msgs/msg/PointCloud2", fields))

    grid = replay_log(write_bag(tmp_path / "a.bag", events, storage), tmp_path / "out", estimator="geometric").grid

    obstacle_points = grid.cells_to_world(np.argwhere(grid.cells == OCCUPIED))
    assert np.abs(obstacle_points).max(axis=1) == pytest.approx(HALF_WIDTH_M, abs=0.06)
    assert compute_free_area_m2(grid) == pytest.approx(36, rel=0.03)


def test_replay_log_failed_laser_counts_skipped_scans(tmp_path):
    events = make_robot_events()
    for event in [event for event in events if event.topic == "/scan"][-3:]:
        event.fields["ranges"] = np.full(BEAM_COUNT, np.inf, np.float32)
    result = replay_log(write_bag(tmp_path / "bag", events), tmp_path / "out", estimator="geometric", stride=5)
    assert result.scans == SCAN_COUNT - 3
    assert "Skipped scans of a failed laser: 3" in str(result)


def test_replay_log_real_rplidar_bag_stays_inside_walls(shared_data, tmp_path):
    result = replay_log(shared_data / "logs/rplidar_room.db3.zstd", tmp_path / "out", estimator="geometric")
    assert 55 < compute_free_area_m2(result.grid) < 66
    assert result.arrived
    assert any(decision.subgoals for decision in Recording(tmp_path / "out/decisions.trip").decisions())
