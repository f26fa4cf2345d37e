import math

import cv2
import numpy as np
import pytest
from support.robot_logs import (
    START_TIME_S,
    make_image_events,
    make_quaternion_fields,
    make_rgb_image_fields,
    make_robot_events,
    make_tf_event,
    read_log,
    simulate_drive,
    sort_by_receive_time,
    write_bag,
)

from whynot import Recording
from whynot.errors import ConfigError
from whynot.replay import Sources, replay_log

RED = [255, 0, 0]
GREEN = [0, 255, 0]
BLACK = [0, 0, 0]
RING_TOPICS = ["/front/image/compressed", "/left/image/compressed"]


@pytest.fixture
def rear_camera_bag(tmp_path):
    """A bag of one step, with a panoramic camera that faces backward and sees red straight ahead."""
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:, 28:36] = RED
    mount_event = make_tf_event(START_TIME_S, "base_link", "camera", (0, 0, math.pi), "/tf_static")
    image_events = make_image_events("/pano/image", "Image", "camera", make_rgb_image_fields(pixels))
    return write_bag(tmp_path / "bag", [mount_event, *make_robot_events()[:5], image_events[0]])


@pytest.fixture(scope="module")
def delayed_masked_frame(tmp_path_factory):
    """The second recorded frame, from an all-red camera with one step of latency whose left half is masked."""
    directory = tmp_path_factory.mktemp("camera")
    image_fields = make_rgb_image_fields(np.full((32, 64, 3), RED, np.uint8))
    events = make_image_events("/pano/image", "Image", "base_link", image_fields) + make_robot_events()
    bag_path = write_bag(directory / "bag", sort_by_receive_time(events))
    cv2.imwrite(str(directory / "mask.png"), np.array([[0, 255]], np.uint8))
    sources = Sources(camera_latency=0.25, masks=[directory / "mask.png"])
    replay_log(bag_path, directory / "out", goal=(3, 3.5), sources=sources, pictures=True, estimator="geometric")
    return list(Recording(directory / "out/decisions.trip"))[1]


@pytest.fixture(scope="module")
def ring_bag(tmp_path_factory):
    """A ROS 1 bag with compressed images from a red front camera and a green left one."""
    events = make_robot_events()
    camera_info = {"height": 32, "width": 32, "k": [16, 0, 15.5, 0, 16, 15.5, 0, 0, 1]}
    for name, yaw, color in ("front", 0, RED), ("left", math.pi / 2, GREEN):
        png = cv2.imencode(".png", np.full((32, 32, 3), color[::-1], np.uint8))[1].ravel()
        optical_rotation = make_quaternion_fields(-math.pi / 2, 0, yaw - math.pi / 2)
        events.append(make_tf_event(START_TIME_S, "base_link", name, (0, 0, 0), "/tf_static", optical_rotation))
        events += make_image_events(
            f"/{name}/image/compressed", "CompressedImage", name, {"format": "png", "data": png}
        )
        events += make_image_events(f"/{name}/camera_info", "CameraInfo", name, camera_info)
    return write_bag(tmp_path_factory.mktemp("ring") / "ring.bag", events, "ROS1")


def test_replay_log_without_pictures_saves_no_panorama(rear_camera_bag, tmp_path):
    result = replay_log(rear_camera_bag, tmp_path / "out", goal=(9, 3.5), sources=Sources(panorama="/pano/image"))
    assert "pictures from /pano/image" in str(result)
    assert Recording(tmp_path / "out/decisions.trip").last_frame.view is None
    assert '"panorama":{' not in (tmp_path / "out/report.html").read_text()


def test_replay_log_with_pictures_saves_panorama_in_robot_frame(rear_camera_bag, tmp_path):
    replay_log(rear_camera_bag, tmp_path / "out", goal=(9, 3.5), pictures=True)
    view = Recording(tmp_path / "out/decisions.trip").last_frame.view
    assert view.pose == pytest.approx(simulate_drive()[0].pose)
    assert view.panorama[64, [0, 256]].tolist() == [RED, BLACK]
    assert '"panorama":{' in (tmp_path / "out/report.html").read_text()


def test_replay_log_camera_latency_gives_earlier_pose(delayed_masked_frame):
    decision, _, view = delayed_masked_frame
    assert math.dist(view.pose[:2], decision.pose[:2]) == pytest.approx(0.25, abs=0.01)
    assert view.pose[1] < decision.pose[1]


def test_replay_log_mask_hides_pixels(delayed_masked_frame):
    assert delayed_masked_frame.view.panorama[64, [128, 384]].tolist() == [BLACK, RED]


def test_reader_several_cameras_raises_config_error(ring_bag, tmp_path):
    with pytest.raises(ConfigError, match=f"--ring.* {' or '.join(RING_TOPICS)}"):
        read_log(ring_bag, tmp_path, find_camera=True)


def test_reader_camera_ring_is_stitched(ring_bag, tmp_path):
    view = read_log(ring_bag, tmp_path, ring=RING_TOPICS).frames[-1].decode_view()
    assert view.panorama[64, [256, 128, 384]].tolist() == [RED, GREEN, BLACK]
