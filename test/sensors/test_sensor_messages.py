import math
from types import SimpleNamespace as Message

import numpy as np
import pytest
from support.camera_messages import make_camera_info, make_raw_image
from support.laser_messages import make_matrix, make_scan_message

from whynot.errors import InvalidMessageError
from whynot.sensors.messages import image_from_ros, intrinsics_from_ros, matrix_from_ros, scan_from_ros


def make_stationary_scan_message():
    return make_scan_message(lambda times_s: (0 * times_s,) * 3, stamp_s=0.0)


def test_image_from_ros_padded_bgr_rows_become_rgb():
    expected = np.random.default_rng(0).integers(0, 256, (16, 32, 3), np.uint8)
    message = make_raw_image(np.pad(expected[..., ::-1].reshape(16, 96), ((0, 0), (0, 4))), "bgr8")
    message.width = 32
    assert np.array_equal(image_from_ros(message), expected)


@pytest.mark.parametrize(
    ("encoding", "red_pixels"), [("yuv422_yuy2", [[81, 90], [81, 240]]), ("yuv422", [[90, 81], [240, 81]])]
)
def test_image_from_ros_yuv422_becomes_rgb(encoding, red_pixels):
    image = image_from_ros(make_raw_image(np.array([red_pixels], np.uint8), encoding))
    assert image[0, 0] == pytest.approx((255, 0, 0), abs=2)


@pytest.mark.parametrize(
    ("message", "expected_text"),
    [
        (make_raw_image(np.zeros((4, 8), np.uint8), "32FC1"), "32FC1"),
        (make_raw_image(np.zeros((4, 8), np.uint8)), "8 by 4 rgb8"),
        (make_raw_image(np.zeros((4, 7, 2), np.uint8), "yuyv"), "7 by 4 yuyv"),
        (Message(format="h264", data=b"\0\0\1"), "h264"),
        (Message(format="jpeg", data=b""), "0 bytes"),
    ],
)
def test_image_from_ros_malformed_message_raises(message, expected_text):
    with pytest.raises(InvalidMessageError, match=expected_text):
        image_from_ros(message)


@pytest.mark.parametrize(
    ("camera_info", "expected_text"),
    [
        (make_camera_info(0.0), "focal lengths"),
        (make_camera_info(d=(math.nan,) * 5), "finite"),
        (make_camera_info(distortion_model="omni", d=(1.0,)), "'omni'"),
        (make_camera_info(roi=Message(width=10, height=10)), "roi"),
    ],
)
def test_intrinsics_from_ros_unusable_calibration_raises(camera_info, expected_text):
    with pytest.raises(InvalidMessageError, match=expected_text):
        intrinsics_from_ros(camera_info)


@pytest.mark.parametrize(
    "overrides",
    [{"ranges": np.empty(0, np.float32)}, {"angle_min": math.nan}, {"angle_increment": 0.0}, {"range_max": math.nan}],
    ids=lambda overrides: next(iter(overrides)),
)
def test_scan_from_ros_malformed_message_raises(overrides):
    message = make_stationary_scan_message()
    vars(message).update(overrides)
    with pytest.raises(InvalidMessageError):
        scan_from_ros(message, make_matrix())


def test_scan_from_ros_tilted_laser_raises():
    with pytest.raises(InvalidMessageError, match="'laser'"):
        scan_from_ros(make_stationary_scan_message(), make_matrix(roll=1.0))


@pytest.mark.parametrize(("x", "z", "w"), [(math.nan, 0.0, 1.0), (0.0, math.inf, 1.0), (0.0, 0.0, math.nan)])
def test_matrix_from_ros_non_finite_pose_raises(x, z, w):
    pose = Message(position=Message(x=x, y=0.0, z=z), orientation=Message(w=w, x=0.0, y=0.0, z=0.0))
    with pytest.raises(InvalidMessageError, match="the goal"):
        matrix_from_ros(pose, "the goal")
