"""Topic resolution and pose lookup in bags."""

import numpy as np
import pytest
from support.robot_logs import (
    LASER_IN_ROBOT,
    SCAN_COUNT,
    START_TIME_S,
    compose_poses,
    drop_topics,
    make_robot_events,
    make_tf_event,
    map_to_odom,
    read_log,
    simulate_drive,
    sort_by_receive_time,
    write_bag,
)

from whynot.errors import ConfigError, FileFormatError


@pytest.fixture
def read_events(tmp_path):
    return lambda events, **sources: read_log(write_bag(tmp_path / "bag", events), tmp_path, **sources)


def assert_drive_poses(frames, map_frame="map", first_index=0):
    """Check the poses of both the robot and its laser."""
    poses = [step.pose for step in simulate_drive()]
    if map_frame == "odom":
        poses = [map_to_odom(pose, index) for index, pose in enumerate(poses)]
    expected_poses = poses[first_index:]
    expected_laser_poses = [compose_poses(pose, LASER_IN_ROBOT) for pose in expected_poses]
    laser_poses = [(*scan.pose[:2], scan.pose[2] + scan.angles[180]) for scan, *_ in frames]
    assert [frame.pose for frame in frames] == pytest.approx(np.array(expected_poses))
    assert laser_poses == pytest.approx(np.array(expected_laser_poses), abs=1e-5)


def is_map_to_odom(event):
    return event.topic == "/tf" and event.fields["transforms"][0]["header"]["frame_id"] == "map"


def delay_events(events, delays_s_by_topic):
    return [
        event._replace(receive_time_s=event.receive_time_s + delays_s_by_topic.get(event.topic, 0)) for event in events
    ]


def make_motion_capture_events():
    tf_events = [make_tf_event(step.time_s, "vicon", "base_link", step.pose) for step in simulate_drive()]
    return tf_events + drop_topics(make_robot_events(), "/tf", "/odom")


def make_second_robot_events():
    tf_events = [
        make_tf_event(step.time_s, "map", "base_link", (step.time_s % 9, 0, 0), "/b/tf") for step in simulate_drive()
    ]
    return drop_topics(make_robot_events("/b"), "/b/tf") + tf_events


@pytest.mark.parametrize(
    ("is_dropped", "expected_source", "expected_frame"),
    [
        (lambda event: False, "tf", "map"),
        (is_map_to_odom, "tf", "odom"),
        (lambda event: event.topic == "/tf", "/odom", "odom"),
    ],
    ids=["map_frame", "odom_frame", "odometry_topic"],
)
def test_reader_default_sources_use_best_pose_source(read_events, is_dropped, expected_source, expected_frame):
    log = read_events([event for event in make_robot_events() if not is_dropped(event)])
    assert log.description == f"scans from /scan, with poses from {expected_source} in the frame '{expected_frame}'"
    assert_drive_poses(log.frames, expected_frame)


@pytest.mark.parametrize("sources", [{"frame": "/odom"}, {"odometry": "odom"}])
def test_reader_requested_pose_source_is_used(read_events, sources):
    assert_drive_poses(read_events(make_robot_events(), **sources).frames, "odom")


def test_reader_single_unconventional_frame_is_detected(read_events):
    assert_drive_poses(read_events(make_motion_capture_events()).frames)


def test_reader_several_unconventional_frames_raises_config_error(read_events):
    with pytest.raises(ConfigError, match="--frame vicon or lab"):
        read_events(
            [make_tf_event(START_TIME_S, "lab", "vicon", (1, 0, 0), "/tf_static"), *make_motion_capture_events()]
        )


@pytest.mark.parametrize("dropped_topics", [["/tf_static"], ["/tf_static", "/tf"]])
def test_reader_no_laser_transform_raises_config_error(read_events, dropped_topics):
    with pytest.raises(ConfigError, match="--mount"):
        read_events(drop_topics(make_robot_events(), *dropped_topics))


@pytest.mark.parametrize(("dropped_topics", "map_frame"), [(["/tf_static"], "map"), (["/tf_static", "/tf"], "odom")])
def test_reader_mount_replaces_laser_transform(read_events, dropped_topics, map_frame):
    log = read_events(drop_topics(make_robot_events(), *dropped_topics), mount=LASER_IN_ROBOT)
    assert_drive_poses(log.frames, map_frame)


def test_reader_repeated_constant_transform_is_not_a_pose_source(read_events):
    mount_events = [make_tf_event(step.time_s, "base_link", "laser", LASER_IN_ROBOT) for step in simulate_drive()]
    with pytest.raises(FileFormatError, match="no poses"):
        read_events(mount_events + drop_topics(make_robot_events(), "/tf", "/tf_static", "/odom"))


def test_reader_late_transforms_still_give_poses(read_events):
    events = delay_events(make_robot_events(), {"/tf": 3.0, "/tf_static": 100.0})
    assert_drive_poses(read_events(sort_by_receive_time(events)).frames)


def test_reader_bag_grouped_by_topic_gives_poses(read_events):
    assert_drive_poses(read_events(sorted(make_robot_events(), key=lambda event: event.topic)).frames)


def test_reader_scans_before_slam_starts_are_skipped(read_events):
    slam_start_s = START_TIME_S + 7
    log = read_events(
        [event for event in make_robot_events() if not is_map_to_odom(event) or event.receive_time_s >= slam_start_s]
    )
    assert_drive_poses(log.frames, first_index=28)
    assert log.skip_summary.startswith("Skipped scans without a pose: 28 (first: ")


def test_reader_backward_clock_jump_drops_no_scan(read_events):
    repeated_events = [event._replace(receive_time_s=event.receive_time_s + 20) for event in make_robot_events()]
    assert_drive_poses(read_events(make_robot_events() + repeated_events).frames[SCAN_COUNT:])


@pytest.mark.parametrize("offset_s", [-30, 1000])
def test_reader_transforms_with_outlier_stamps_are_ignored(read_events, offset_s):
    # Each outlier arrives after a scan's own transform, and before the scan.
    outlier_events = [
        make_tf_event(step.time_s + offset_s, "odom", "base_link", (99, 99, 0))._replace(
            receive_time_s=step.time_s + 0.15
        )
        for step in simulate_drive()[5::10]
    ]
    events = sort_by_receive_time(delay_events(make_robot_events(), {"/scan": 0.2}) + outlier_events)
    assert_drive_poses(read_events(events).frames)


def test_reader_two_robots_raises_config_error(read_events):
    with pytest.raises(ConfigError, match="--scan /a/scan or /b/scan"):
        read_events(make_robot_events("/a") + make_second_robot_events())


def test_reader_two_robots_uses_tf_in_scan_namespace(read_events):
    assert_drive_poses(read_events(make_robot_events("/a") + make_second_robot_events(), scan="a/scan").frames)


def test_reader_two_robots_never_uses_other_robots_tf(read_events):
    events = drop_topics(make_robot_events("/a"), "/a/tf", "/a/odom") + make_second_robot_events()
    with pytest.raises(FileFormatError, match=r"/a/scan .*no poses"):
        read_events(events, scan="/a/scan")


def test_reader_shared_tf_topics_uses_prefixed_frames(read_events):
    events = [
        event._replace(topic=event.topic.removeprefix(f"/{robot}")) if "/tf" in event.topic else event
        for robot in "ab"
        for event in make_robot_events(f"/{robot}", f"{robot}/")
    ]
    log = read_events(sort_by_receive_time(events), scan="/b/scan")
    assert log.description.endswith("frame 'b/map'")
    assert_drive_poses(log.frames)


def test_reader_no_laser_topic_raises_format_error(read_events):
    with pytest.raises(FileFormatError, match="LaserScan"):
        read_events(drop_topics(make_robot_events()[:9], "/scan"))


@pytest.mark.parametrize(
    ("dropped_topic", "sources", "expected_pattern"),
    [
        (None, {"scan": "/lidar"}, "/lidar.*--scan /scan"),
        (None, {"frame": "world"}, "--frame map or odom"),
        (None, {"robot_frame": "body"}, "'body'.*--robot-frame"),
        ("/tf", {}, "--odometry /odom or /odometry/filtered"),
        (None, {"find_camera": True}, "camera"),
    ],
)
def test_reader_unresolved_source_raises_config_error(read_events, dropped_topic, sources, expected_pattern):
    events = make_robot_events()[:9]
    events += [event._replace(topic="/odometry/filtered") for event in events if event.topic == "/odom"]
    with pytest.raises(ConfigError, match=expected_pattern):
        read_events(drop_topics(events, dropped_topic), **sources)
