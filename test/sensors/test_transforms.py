import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transforms3d.euler import euler2quat

from whynot.errors import InvalidMessageError
from whynot.sensors.transforms import (
    LiveTransformBuffer,
    StampedTransform,
    TransformBuffer,
    TransformExpiredError,
    TransformUnavailableError,
)


def make_transform(stamp_s=0.0, x=0.0, y=0.0, yaw=0.0):
    return StampedTransform(stamp_s, np.array([x, y, 0.0]), euler2quat(0, 0, yaw))


def add_odometry(buffer, stamp_s, x, now_s=None):
    buffer.add_transform("odom", "base", make_transform(stamp_s, x=x), now_s=now_s)


def lookup_x(buffer, time_s=None):
    return buffer.lookup_pose("odom", "base", time_s)[0]


@pytest.fixture
def buffer():
    buffer = TransformBuffer()
    buffer.add_transform("map", "odom", make_transform(x=10, yaw=math.pi / 2), static=True)
    add_odometry(buffer, 2.0, x=3)
    add_odometry(buffer, 1.0, x=1)
    buffer.add_transform("base", "/laser", make_transform(x=0.5), static=True)
    buffer.add_transform("map", "dock", make_transform(x=10, y=-1), static=True)
    return buffer


def test_lookup_pose_between_stamps_interpolates(buffer):
    assert buffer.lookup_pose("map", "laser", 1.5) == pytest.approx((10, 2.5, math.pi / 2))


def test_lookup_pose_without_time_uses_latest(buffer):
    assert buffer.lookup_pose("map", "laser") == pytest.approx((10, 3.5, math.pi / 2))


def test_lookup_pose_across_branches_inverts_links(buffer):
    assert buffer.lookup_pose("laser", "dock", 1.0) == pytest.approx((-2.5, 0, -math.pi / 2))


def test_lookup_pose_across_yaw_wrap_takes_shorter_arc():
    buffer = TransformBuffer()
    buffer.add_transform("odom", "base", make_transform(0.0, yaw=3.1))
    buffer.add_transform("odom", "base", make_transform(1.0, yaw=-3.1))
    assert abs(buffer.lookup_pose("odom", "base", 0.5)[2]) == pytest.approx(math.pi)


def test_lookup_pose_after_latest_stamp_raises_unavailable(buffer):
    with pytest.raises(TransformUnavailableError, match=r"2\.10"):
        buffer.lookup_pose("map", "laser", 2.1)


def test_lookup_pose_unknown_frame_raises_unavailable(buffer):
    with pytest.raises(TransformUnavailableError, match="'camera'"):
        buffer.lookup_pose("map", "camera")


def test_lookup_pose_before_cache_raises_expired(buffer):
    add_odometry(buffer, 30.0, x=0, now_s=30.0)
    with pytest.raises(TransformExpiredError, match=r"1\.50"):
        buffer.lookup_pose("map", "laser", 1.5)


@pytest.mark.parametrize("buffer_type", [TransformBuffer, LiveTransformBuffer])
@pytest.mark.parametrize("clock_offset_s", [None, 0.0, 1e9], ids=["no_clock", "same_clock", "other_clock"])
@given(outliers=st.dictionaries(st.integers(1, 29), st.floats(-1000, -10.5) | st.floats(10.5, 1e6), min_size=1))
def test_add_transform_outlier_stamps_do_not_affect_lookups(buffer_type, clock_offset_s, outliers):
    buffer = buffer_type()
    for step in range(30):
        stamp_s = 1000 + step / 10
        now_s = None if clock_offset_s is None else stamp_s + clock_offset_s
        add_odometry(buffer, stamp_s, x=step, now_s=now_s)
        if step in outliers:
            with suppress(InvalidMessageError):
                add_odometry(buffer, stamp_s + outliers[step], x=-99, now_s=now_s)
        assert lookup_x(buffer) == step
        assert lookup_x(buffer, 1000 + step / 20) == pytest.approx(step / 2)


@pytest.mark.parametrize("offset_s", [-500, -30, 5, 500])
def test_add_transform_outlier_burst_with_current_history_raises(offset_s):
    buffer = LiveTransformBuffer()
    add_odometry(buffer, 1000.0, x=1, now_s=1000.0)
    for step in range(30):
        with pytest.raises(InvalidMessageError, match=r"1000\.00 s"):
            add_odometry(buffer, 1000 + offset_s + step / 10, x=-99, now_s=1000.0)
    assert lookup_x(buffer) == 1


@pytest.mark.parametrize("now_s", [None, 1000.0])
def test_add_transform_stale_stamp_does_not_reparent(now_s):
    buffer = TransformBuffer()
    add_odometry(buffer, 1000.0, x=1, now_s=now_s)
    with suppress(InvalidMessageError):
        buffer.add_transform("old_odom", "base", make_transform(5.0), now_s=now_s)
    assert buffer.get_frame_chain("base") == ["base", "odom"]


@pytest.mark.parametrize("first_stamp_s", [0.0, 105.0, 1e9])
def test_add_transform_current_stamp_replaces_outlier_history(first_stamp_s):
    buffer = LiveTransformBuffer()
    add_odometry(buffer, first_stamp_s, x=-99, now_s=100.0)
    add_odometry(buffer, 100.0, x=4, now_s=100.0)
    assert lookup_x(buffer) == 4


@pytest.mark.parametrize("now_s", [None, 1e9], ids=["no_clock", "other_clock"])
@pytest.mark.parametrize("restart_s", [0.0, 5000.0])
def test_add_transform_after_publisher_clock_reset_loses_no_lookup(now_s, restart_s):
    buffer = LiveTransformBuffer()
    add_odometry(buffer, 100.0, x=-99, now_s=now_s)
    for step in range(5):
        add_odometry(buffer, restart_s + step / 4, x=step, now_s=now_s)
        assert lookup_x(buffer, restart_s + step / 8) == step / 2
        with pytest.raises(TransformUnavailableError):
            lookup_x(buffer, restart_s + step / 4 + 0.1)
    assert lookup_x(buffer) == 4


@pytest.mark.parametrize(
    ("parent", "child", "x", "expected_text"),
    [
        ("", "base", 0.0, "frame_id"),
        ("/", "base", 0.0, "frame_id"),
        ("odom", "", 0.0, "child_frame_id"),
        ("odom", "base", math.nan, "finite"),
        ("laser", "map", 0.0, "loop"),
    ],
)
def test_add_transform_malformed_raises_without_effect(buffer, parent, child, x, expected_text):
    with pytest.raises(InvalidMessageError, match=expected_text):
        buffer.add_transform(parent, child, make_transform(3.0, x=x))
    assert lookup_x(buffer) == 3


def lookup_x_mid_gap(gap_s, distance_m):
    buffer = LiveTransformBuffer()
    add_odometry(buffer, 0.0, x=0.0)
    add_odometry(buffer, gap_s, x=distance_m)
    return lookup_x(buffer, gap_s / 2)


@pytest.mark.parametrize(("gap_s", "distance_m"), [(0.5, 0.4), (4.0, 0.02)], ids=["short", "stationary"])
def test_live_lookup_in_harmless_gap_interpolates(gap_s, distance_m):
    assert lookup_x_mid_gap(gap_s, distance_m) == pytest.approx(distance_m / 2)


def test_live_lookup_in_long_gap_with_motion_raises_expired():
    with pytest.raises(TransformExpiredError):
        lookup_x_mid_gap(4.0, 0.4)
