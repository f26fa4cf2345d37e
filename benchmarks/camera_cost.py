"""Measure the CPU cost of subscribing to a 4K camera at 30 Hz over DDS. docs/speed.md has the results."""

import multiprocessing
import os
import time
from array import array
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

import cv2
import numpy as np
import rclpy
import typer
from rclpy.serialization import serialize_message
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from whynot.ros import conversions
from whynot.ros.common.base_node import BaseNode
from whynot.ros.common.executor import NodeExecutor
from whynot.ros.common.parameters import FrameParameters
from whynot.ros.estimator.camera import CameraParameters, CameraSubscriber
from whynot.ros.testing.launcher import isolate_ros_domain
from whynot.simulation.camera.rendering import PanoramaRenderer
from whynot.simulation.generation.maze import get_maze_cell_centers
from whynot.simulation.registry import load_world

_IMAGE_SIZE_PX = 3840, 1920
_FRAME_RATE_HZ = 30
_MAP_RATE_HZ = 2


def main(compressed: bool = False, large_images: bool = False, seconds: float = 10) -> None:
    """Publish images from a child process, and build panoramas from them here as the estimator node does."""
    isolate_ros_domain()
    if large_images:
        os.environ["FASTDDS_DEFAULT_PROFILES_FILE"] = str(Path(__file__).parents[1] / "config/large_images.xml")
    cv2.setNumThreads(1)
    topic, context = "image/compressed" if compressed else "image", multiprocessing.get_context("spawn")
    published_count = context.Value("i", 0)
    context.Process(target=_publish_images, args=(topic, published_count), daemon=True).start()
    rclpy.init(args=[])
    node, executor, has_new_view = BaseNode("reader", FrameParameters), NodeExecutor(), []
    camera = CameraSubscriber(
        node, CameraParameters(panorama_topic=topic), map_frame="base_link", robot_frame="base_link"
    )
    node.create_wall_timer(1 / _MAP_RATE_HZ, lambda: has_new_view.append(camera.pop_view() is not None))
    executor.add_node(node)
    while published_count.value < 2 * _FRAME_RATE_HZ:
        executor.spin_once(0.2)
    has_new_view.clear()
    start_time_s, start_cpu_s, start_count = time.monotonic(), time.process_time(), published_count.value
    while time.monotonic() - start_time_s < seconds:
        executor.spin_once(0.2)
    print(
        f"{(published_count.value - start_count) / seconds:.1f} images per second were published,"
        f" {sum(has_new_view)} of {len(has_new_view)} maps had a new panorama,"
        f" and the subscriber used {(time.process_time() - start_cpu_s) / seconds:.0%} of a core"
    )
    executor.shutdown()


def _publish_images(topic: str, published_count: Synchronized) -> None:
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    panorama = PanoramaRenderer(load_world("maze:0")).render((*get_maze_cell_centers()[0], 0.0))
    noise = np.random.default_rng(0).integers(8, size=(*_IMAGE_SIZE_PX[::-1], 3), dtype="u1")
    image = cv2.add(cv2.resize(panorama, _IMAGE_SIZE_PX), noise)
    header = Header(frame_id="base_link")
    message: Image | CompressedImage = conversions.panorama_to_ros(image, header)
    message.encoding = "bgr8"
    if topic.endswith("/compressed"):
        jpeg_bytes = cv2.imencode(".jpg", image)[1].tobytes()
        message = CompressedImage(header=header, format="jpeg", data=array("B", jpeg_bytes))
    serialized, node = serialize_message(message), rclpy.create_node("camera")
    print(f"Each image is {len(serialized) / 1e6:.1f} MB", flush=True)
    publisher = node.create_publisher(type(message), topic, 1)

    def publish_image() -> None:
        publisher.publish(serialized)
        published_count.value += 1

    node.create_timer(1 / _FRAME_RATE_HZ, publish_image)
    rclpy.spin(node)


if __name__ == "__main__":
    typer.run(main)
