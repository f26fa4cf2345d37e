"""The estimator node on a spinning robot, with a 4K camera that has latency and sees its operator."""

import math
from array import array

import cv2
import numpy as np
import pytest
from support.maps import CORRIDOR, CORRIDOR_POSE, grid_from_ascii

pytest.importorskip("whynot_nav")

from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from whynot import Settings
from whynot.mapping.planning_map import PlanningMap
from whynot.mapping.subgoals import find_subgoals
from whynot.ros import conversions, topics
from whynot.sensors.messages import image_from_ros

GOAL = (15.0, 6.0)
YAW_RATE_RADPS = 2.0
CAMERA_LATENCY_S = 0.25
CAPTURE_TIME_S = 10.0  # The robot's yaw is then 0.
IMAGE_TOPIC = topics.PANORAMA._replace(name="camera/compressed", type=CompressedImage)


def make_header(stamp_s, frame):
    return Header(stamp=conversions.time_to_ros(stamp_s), frame_id=frame)


def make_robot_transform(stamp_s):
    pose = (*CORRIDOR_POSE[:2], YAW_RATE_RADPS * (stamp_s - CAPTURE_TIME_S))
    return conversions.transform_to_ros(pose, make_header(stamp_s, "map"), "base_link")


def make_image_message(post_bearing_rad):
    """Return a panorama with a green post at the bearing, and a red operator in its bottom third."""
    image = np.full((1920, 3840, 3), 60, np.uint8)
    image[:, 1860:1980] = 0, 250, 0
    image = np.roll(image, -round(post_bearing_rad / math.tau * 3840), axis=1)
    image[1300:] = 0, 0, 250
    header = make_header(CAPTURE_TIME_S + CAMERA_LATENCY_S, "base_link")
    return CompressedImage(header=header, format="jpeg", data=array("B", cv2.imencode(".jpg", image)[1].tobytes()))


@pytest.fixture(scope="module")
def bearings_channels(open_stack):
    """Boolean masks of the saturated red, green and blue pixels in the estimator's bearings image."""
    grid = grid_from_ascii(CORRIDOR)
    subgoal = find_subgoals(PlanningMap(grid, CORRIDOR_POSE, GOAL))[0]
    bearing_rad = math.atan2(subgoal.position[1] - CORRIDOR_POSE[1], subgoal.position[0] - CORRIDOR_POSE[0])
    trip, subgoals_header = conversions.TripInfo(1, GOAL, Settings()), make_header(CAPTURE_TIME_S + 0.9, "map")
    messages = {
        topics.TF: TFMessage(transforms=[*map(make_robot_transform, CAPTURE_TIME_S + np.arange(-0.5, 1, 0.1))]),
        IMAGE_TOPIC: make_image_message(bearing_rad),
        topics.SUBGOALS: conversions.subgoals_to_ros([subgoal], trip, grid, CORRIDOR_POSE, subgoals_header),
    }
    with open_stack() as stack:
        mask, mask_path = np.full((96, 192), 255, np.uint8), str(stack.output_directory / "mask.png")
        mask[64:] = 0
        cv2.imwrite(mask_path, mask)
        camera = {"panorama_topic": IMAGE_TOPIC.name, "camera_latency": CAMERA_LATENCY_S, "camera_masks": [mask_path]}
        stack.start_nodes("estimator", estimator=camera | {"use_sim_time": False})
        publishers = {topic: stack.create_publisher(topic) for topic in messages}
        images = stack.client.subscribe(topics.BEARINGS)

        def publish_and_poll():
            for topic, message in messages.items():
                publishers[topic].publish(message)
            return images

        return (
            image_from_ros(stack.client.wait_until("the bearings image", publish_and_poll)[0]).transpose(2, 0, 1) > 200
        )


def test_bearings_image_with_camera_latency_aligns_subgoal_line_with_post(bearings_channels):
    red, green, blue = bearings_channels[:, 110]
    line_columns, post_columns = np.flatnonzero(red & blue), np.flatnonzero(green & ~blue)
    assert line_columns.mean() == pytest.approx(post_columns.mean(), abs=3)  # Uncorrected, they are 81 pixels apart.


def test_bearings_image_with_camera_mask_hides_operator(bearings_channels):
    red, _, blue = bearings_channels
    assert not (red & ~blue).any()
