"""Tests CameraSubscriber over DDS. Stitching is tested in test/sensors."""

import math

import cv2
import numpy as np
import pytest

pytest.importorskip("whynot_nav")

from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from transforms3d.euler import euler2quat

from whynot.errors import WhynotError
from whynot.io import validate_model
from whynot.ros import conversions
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.estimator.camera import CameraParameters, CameraSubscriber
from whynot.sensors.transforms import StampedTransform

RED, BLUE, BLACK = (250, 0, 0), (0, 0, 250), (0, 0, 0)
RING_TOPICS = ["a/image", "b/image/compressed"]


class CameraNode(BaseNode):
    """A node with a fake clock. The robot drives along x at 1 m/s, with one camera facing forward and one backward."""

    def __init__(self, ros_graph, **parameters):
        super().__init__("camera_test", FrameParameters)
        self.time_s = 100.0
        self.cameras = CameraSubscriber(self, CameraParameters(**parameters), map_frame="map", robot_frame="base_link")
        self.find_fault = self.checks["camera"]
        self._graph = ros_graph
        self._image_publishers = {}
        ros_graph.add_node(self)
        for stamp_s in (99.5, 100.0):
            transform = StampedTransform(stamp_s, np.array([stamp_s, 0, 0]), euler2quat(0, 0, 0))
            self.transforms.add_transform("map", "base_link", transform)
        for frame, yaw in (("front", -math.pi / 2), ("rear", math.pi / 2)):
            transform = StampedTransform(0, np.zeros(3), euler2quat(-math.pi / 2, 0, yaw))
            self.transforms.add_transform("base_link", frame, transform, static=True)

    def get_time_s(self):
        return self.time_s

    def make_image(self, pixels, frame="base_link"):
        return conversions.panorama_to_ros(pixels, self.make_header(frame=frame))

    def make_ring_images(self):
        jpeg = cv2.imencode(".jpg", np.full((64, 64, 3), BLUE[::-1], np.uint8))[1].tobytes()
        return {
            "a/image": self.make_image(np.full((64, 64, 3), RED, np.uint8), "front"),
            "b/image/compressed": CompressedImage(header=self.make_header(frame="rear"), format="jpeg", data=jpeg),
        }

    def publish_until(self, condition, messages, time_step_s=0.4):
        def publish_and_check():
            self.time_s += time_step_s
            for name, message in messages.items():
                if name not in self._image_publishers:
                    self._image_publishers[name] = self.create_publisher(type(message), name, 1)
                self._image_publishers[name].publish(message)
            for _ in messages:
                self._graph.executor.spin_once(0.01)
            return condition()

        return self._graph.wait_until("the cameras", publish_and_check)


def test_fault_configured_camera_without_publisher_names_topic(ros_graph):
    node = CameraNode(ros_graph, ring_topics=RING_TOPICS)
    assert f"'{node.get_namespace()}/a/image'" in node.find_fault()
    assert "DDS" not in node.find_fault()


def test_fault_ring_without_calibration_names_camera_info_topic(ros_graph):
    node = CameraNode(ros_graph, ring_topics=RING_TOPICS)
    node.publish_until(lambda: "'a/camera_info'" in node.find_fault(), node.make_ring_images())


def test_pop_view_calibrated_ring_returns_panorama_at_exposure_pose(ros_graph):
    node = CameraNode(ros_graph, ring_topics=RING_TOPICS, camera_latency=0.25)
    camera_info = CameraInfo(width=64, height=64, k=[32.0, 0.0, 32.0, 0.0, 32.0, 32.0, 0.0, 0.0, 1.0])
    messages = node.make_ring_images() | {"a/camera_info": camera_info, "b/camera_info": camera_info}
    view = node.publish_until(node.cameras.pop_view, messages)
    assert node.find_fault() is None
    assert view.pose == pytest.approx((99.75, 0, 0))
    assert view.panorama[64, [256, 0, 128]] == pytest.approx(np.array([RED, BLUE, BLACK]), abs=3)


def test_fault_default_camera_never_received_is_none(ros_graph):
    node = CameraNode(ros_graph)
    assert node.find_fault() is None
    assert node.cameras.pop_view() is None


def test_fault_default_camera_timeout_names_topic_and_dds(ros_graph):
    node = CameraNode(ros_graph)
    header = node.make_header(frame="base_link")
    image = Image(header=header, height=8, width=16, step=16, encoding="mono8", data=bytes(128))
    node.publish_until(node.cameras.pop_view, {"panorama": image})
    node.time_s += 6
    assert "/panorama'" in node.find_fault()
    assert "DDS" in node.find_fault()


def test_pop_view_dual_fisheye_image_is_dropped_and_reported(ros_graph):
    node, pixels = CameraNode(ros_graph), np.zeros((128, 256, 3), np.uint8)
    for center_x in 64, 192:
        cv2.circle(pixels, (center_x, 64), 66, RED, cv2.FILLED)

    def is_reported():
        assert node.cameras.pop_view() is None
        return any("fisheye" in status.message for status in node.diagnostics.run_checks())

    node.publish_until(is_reported, {"panorama": node.make_image(pixels)})


def test_pop_view_with_camera_masks_blacks_out_masked_pixels(ros_graph, tmp_path):
    cv2.imwrite(str(tmp_path / "mask.png"), np.hstack([np.zeros((8, 8), np.uint8), np.full((8, 8), 255, np.uint8)]))
    node = CameraNode(ros_graph, camera_masks=[str(tmp_path / "mask.png")])
    image = node.make_image(np.full((256, 512, 3), RED, np.uint8))
    view = node.publish_until(node.cameras.pop_view, {"panorama": image})
    assert view.panorama[64, [128, 384]].tolist() == [list(BLACK), list(RED)]


def test_pop_view_fast_camera_is_throttled(ros_graph):
    node, views = CameraNode(ros_graph), []
    messages = {"panorama": node.make_image(np.full((32, 64, 3), RED, np.uint8))}
    node.publish_until(node.cameras.pop_view, messages)
    node.publish_until(lambda: views.append(node.cameras.pop_view()) or len(views) == 40, messages, time_step_s=0.02)
    assert 1 <= sum(view is not None for view in views) <= 2


@pytest.mark.parametrize(
    ("parameters", "expected_text"),
    [
        ({"panorama_topic": "a", "ring_topics": ["b/image"]}, "panorama_topic or ring_topics"),
        ({"ring_topics": ["left", "right"]}, "camera_info"),
        ({"panorama_topic": "360 camera"}, "360 camera"),
    ],
)
def test_camera_parameters_invalid_topics_raise(parameters, expected_text):
    with pytest.raises(WhynotError, match=expected_text):
        validate_model(CameraParameters, parameters)
