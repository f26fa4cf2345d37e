"""The cameras image a scene whose color encodes the direction, so a panorama shows where each pixel came from."""

import math
from types import SimpleNamespace as Message

import cv2
import numpy as np
import pytest
from support.camera_messages import make_camera_info, make_compressed_image, make_raw_image
from support.laser_messages import make_header
from transforms3d.euler import euler2mat

from whynot.errors import ConfigError
from whynot.sensors.cameras import MAX_STAMP_SKEW_S, CameraRig, ImageDecodeError, get_camera_info_topic

OPTICAL_ROTATION = euler2mat(-math.pi / 2, 0, -math.pi / 2)  # As in URDF files.
RING_YAWS = {"front": 0.0, "left": math.pi / 2, "back": math.pi, "right": -math.pi / 2}
IDENTITY_TRANSFORMS = {"robot_in_map": np.eye(4), "camera_in_robot": np.eye(4)}


def encode_directions(directions):
    return np.round(127.5 + 127 * directions / np.linalg.norm(directions, axis=-1, keepdims=True)).astype(np.uint8)


def get_equirectangular_directions(width, height):
    yaw, pitch = np.meshgrid(*((size / 2 - 0.5 - np.arange(size)) * math.tau / width for size in (width, height)))
    return np.dstack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)])


def render_equirectangular(width, height):
    return encode_directions(get_equirectangular_directions(width, height))


def render_perspective(camera_info, optical_axes):
    pixels = np.dstack(np.meshgrid(np.arange(320.0), np.arange(320.0))).reshape(-1, 1, 2)
    undistort = cv2.fisheye.undistortPoints if camera_info.distortion_model == "equidistant" else cv2.undistortPoints
    points = undistort(pixels, np.reshape(camera_info.k, (3, 3)), np.array(camera_info.d or [0.0] * 4))
    return encode_directions(np.dstack([points.reshape(320, 320, 2), np.ones((320, 320))]) @ optical_axes.T)


def compute_pixel_errors(view):
    """Return each pixel's difference from the color of its direction, in gray levels; 2.2 levels are one degree."""
    expected = encode_directions(get_equirectangular_directions(512, 128) @ euler2mat(0, 0, view.pose[2]).T)
    return np.abs(view.panorama.astype(int) - expected).max(axis=2)


def make_transform(rotation, translation=(0, 0, 0)):
    return np.block([[rotation, np.reshape(translation, (3, 1))], [np.eye(4)[3]]])


def make_ring(camera_info):
    rig = CameraRig(list(RING_YAWS), is_ring=True)
    for name in RING_YAWS:
        rig.set_calibration(name, camera_info)
    return rig


def add_ring_image(rig, name, camera_info, *, robot_yaw=0.0, stamp_s=0.0, make_message=make_raw_image):
    robot_rotation, optical_axes = euler2mat(0, 0, robot_yaw), euler2mat(0, 0, RING_YAWS[name]) @ OPTICAL_ROTATION
    rig.add_image(
        name,
        make_message(render_perspective(camera_info, robot_rotation @ optical_axes), stamp_s=stamp_s),
        robot_in_map=make_transform(robot_rotation, (3, 4, 0)),
        camera_in_robot=make_transform(optical_axes, 0.1 * optical_axes[:, 2]),
    )


@pytest.fixture
def rig():
    return CameraRig(["camera"], is_ring=False)


def test_pop_view_level_horizon_band_is_unchanged(rig):
    band = np.random.default_rng(0).integers(0, 256, (128, 512, 3), np.uint8)
    rig.add_image(
        "camera",
        make_raw_image(band),
        robot_in_map=make_transform(euler2mat(0, 0, math.pi / 2), (1, 2, 0)),
        camera_in_robot=make_transform(np.eye(3), (0.5, 0, 1)),
    )
    view = rig.pop_view()
    assert np.array_equal(view.panorama, band)
    assert view.pose == pytest.approx((1, 2.5, math.pi / 2))


def test_pop_view_without_new_image_returns_none(rig):
    rig.add_image("camera", make_raw_image(render_equirectangular(64, 32)), **IDENTITY_TRANSFORMS)
    assert rig.pop_view() is not None
    assert rig.pop_view() is None


@pytest.mark.parametrize("make_message", [make_raw_image, make_compressed_image])
@pytest.mark.parametrize("frame", ["camera", "camera_optical_frame"])
@pytest.mark.parametrize("angles", [(0, 0, 2), (0, 0.4, 0), (math.pi, 0, 0), (1, -0.7, 2)])
def test_pop_view_rotated_equirectangular_camera_is_leveled(rig, angles, frame, make_message):
    robot_rotation, camera_rotation = euler2mat(0, 0, 1), euler2mat(*angles)
    image = encode_directions(get_equirectangular_directions(1024, 512) @ (robot_rotation @ camera_rotation).T)
    rig.add_image(
        "camera",
        make_message(image, frame=frame),
        robot_in_map=make_transform(robot_rotation),
        camera_in_robot=make_transform(camera_rotation @ OPTICAL_ROTATION if "optical" in frame else camera_rotation),
    )
    assert compute_pixel_errors(rig.pop_view()).max() <= 4


@pytest.mark.parametrize(
    "camera_info",
    [
        make_camera_info(),
        make_camera_info(d=(-0.03, 0.003, 0.002, -0.002, 0.0)),
        make_camera_info(distortion_model="rational_polynomial", d=(0.05, 0, 0, 0, 0, 0.08, 0, 0)),
        make_camera_info(160.0, distortion_model="equidistant", d=(0.02, 0, 0, 0)),
    ],
    ids=["pinhole", "plumb_bob", "rational_polynomial", "equidistant"],
)
def test_pop_view_complete_ring_is_undistorted_and_stitched(camera_info):
    rig = make_ring(camera_info)
    for name in RING_YAWS:
        assert rig.pop_view() is None
        add_ring_image(rig, name, camera_info, robot_yaw=1.0)
    view = rig.pop_view()
    assert compute_pixel_errors(view).max() <= 2
    assert view.pose == pytest.approx((3, 4, 1))


def test_pop_view_rotation_between_exposures_is_compensated():
    camera_info = make_camera_info()
    rig = make_ring(camera_info)
    for index, name in enumerate(RING_YAWS):
        add_ring_image(
            rig, name, camera_info, robot_yaw=3.0 + 0.1 * index, stamp_s=0.1 * index, make_message=make_compressed_image
        )
    assert compute_pixel_errors(rig.pop_view()).max() <= 5


def test_pop_view_stale_image_waits_for_its_replacement():
    camera_info = make_camera_info()
    rig = make_ring(camera_info)
    for name in RING_YAWS:
        add_ring_image(rig, name, camera_info, stamp_s=0 if name == "front" else 5)
    assert rig.pop_view() is None
    assert f"{MAX_STAMP_SKEW_S} s" in rig.fault
    add_ring_image(rig, "front", camera_info, stamp_s=5.1)
    assert rig.pop_view() is not None
    assert rig.fault is None


def test_pop_view_non_monotonic_distortion_maps_no_other_directions():
    rig, camera_info = CameraRig(["front"], is_ring=True), make_camera_info(400.0, d=(-0.3, 0, 0, 0, 0))
    rig.set_calibration("front", camera_info)
    add_ring_image(rig, "front", camera_info)
    view = rig.pop_view()
    is_visible = view.panorama.any(axis=2)
    assert 0.05 < is_visible.mean() < 0.1
    assert compute_pixel_errors(view)[is_visible].max() <= 3


def test_pop_view_image_scaled_from_calibration_is_stitched():
    camera_info = make_camera_info()
    rig = make_ring(camera_info)
    for name in RING_YAWS:
        add_ring_image(
            rig, name, camera_info, make_message=lambda image, **_: make_raw_image(cv2.resize(image, (160, 160)))
        )
    assert compute_pixel_errors(rig.pop_view()).max() <= 2


def test_pop_view_cropped_image_raises_with_camera_name():
    camera_info = make_camera_info()
    rig = make_ring(camera_info)
    for name in ("front", "left", "right"):
        add_ring_image(rig, name, camera_info)
    add_ring_image(rig, "back", camera_info, make_message=lambda image, **_: make_raw_image(image[:200]))
    with pytest.raises(ImageDecodeError, match="320 by 200") as error_info:
        rig.pop_view()
    assert error_info.value.camera_name == "back"


def test_pop_view_replaced_image_is_never_decoded(rig):
    corrupt_message = Message(header=make_header(0.0, "camera"), format="jpeg", data=b"not an image")
    rig.add_image("camera", corrupt_message, **IDENTITY_TRANSFORMS)
    rig.add_image("camera", make_raw_image(render_equirectangular(64, 32)), **IDENTITY_TRANSFORMS)
    assert compute_pixel_errors(rig.pop_view()).max() <= 2


@pytest.mark.parametrize("shape", [(32, 32, 3), (1, 4096, 3)], ids=["square", "one_row"])
def test_pop_view_image_that_is_not_equirectangular_raises(rig, shape):
    rig.add_image("camera", make_raw_image(np.zeros(shape, np.uint8)), **IDENTITY_TRANSFORMS)
    with pytest.raises(ImageDecodeError, match="equirectangular"):
        rig.pop_view()


@pytest.mark.parametrize("make_message", [make_raw_image, make_compressed_image])
def test_pop_view_4k_image_keeps_accuracy(rig, make_message):
    image = cv2.resize(render_equirectangular(960, 480), (3840, 1920))
    rig.add_image("camera", make_message(image), **IDENTITY_TRANSFORMS)
    assert np.percentile(compute_pixel_errors(rig.pop_view()), 99) <= 3


def test_pop_view_masked_pixels_do_not_affect_panorama(tmp_path):
    mask = np.full((960, 1920), 255, np.uint8)
    mask[301:707, 203:411] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    camera_in_robot, panoramas = make_transform(euler2mat(0.1, 0.2, 1)), []
    for masked_color in (255, 0, 0), (0, 255, 255):
        rig = CameraRig(["camera"], is_ring=False, mask_paths=[tmp_path / "mask.png"])
        image = np.where(mask[..., None], np.uint8(90), np.array(masked_color, np.uint8))
        rig.add_image("camera", make_raw_image(image), robot_in_map=np.eye(4), camera_in_robot=camera_in_robot)
        panoramas.append(rig.pop_view().panorama)
    np.testing.assert_array_equal(*panoramas)
    assert 0.8 < (panoramas[0] == 90).mean() < 0.95


def test_pop_view_mask_with_other_aspect_ratio_raises(tmp_path):
    cv2.imwrite(str(tmp_path / "square.png"), np.full((8, 8), 255, np.uint8))
    rig = CameraRig(["camera"], is_ring=False, mask_paths=[tmp_path / "square.png"])
    rig.add_image("camera", make_raw_image(render_equirectangular(64, 32)), **IDENTITY_TRANSFORMS)
    with pytest.raises(ImageDecodeError, match=r"square\.png"):
        rig.pop_view()


def test_camera_rig_wrong_mask_count_raises():
    with pytest.raises(ConfigError, match="2 for 1"):
        CameraRig(["camera"], is_ring=False, mask_paths=["first.png", "second.png"])


@pytest.mark.parametrize(
    ("image_topic", "expected"),
    [("/left/image_raw/compressed", "/left/camera_info"), ("/image", "/camera_info"), ("image", "camera_info")],
)
def test_get_camera_info_topic_uses_raw_image_namespace(image_topic, expected):
    assert get_camera_info_topic(image_topic) == expected
