"""Reads Gazebo's sensors at chosen poses by teleporting the robot, which is much faster than driving it.

Import this module first: it loads Gazebo's libraries, and makes test/support importable.
"""

from gz import transport14 as transport  # First, since it needs a newer libstdc++ than other imports would load.

# isort: split
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from queue import SimpleQueue
from subprocess import PIPE, Popen
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "test"))

from support.gazebo.bridge import BRIDGED_TYPES
from support.gazebo.server import launch_server
from transforms3d.euler import euler2mat

from whynot.config import Settings
from whynot.estimation.protocol import Panorama
from whynot.mapping.grid import Pose
from whynot.sensors import messages
from whynot.sensors.cameras import get_camera_info_topic
from whynot.sensors.messages import Message
from whynot.sensors.stitching import OPTICAL_AXES, CameraFrame, downscale_image, stitch_panorama
from whynot.simulation.camera.materials import Theme
from whynot.simulation.episodes import Episode
from whynot.simulation.gazebo.robot import BRIDGED_TOPICS, CAMERA_TOPICS, CAMERA_YAWS_RAD
from whynot.simulation.gazebo.world import GazeboWorldConfig
from whynot.simulation.registry import load_world
from whynot.simulation.robot import GridRobot, RobotConfig
from whynot.simulation.traversability import TraversabilityMap

_MESSAGE_TIMEOUT_S = 120
_POSITION_TOLERANCE_M = 0.01


class GazeboCameraRing:
    """The sensors of a running Gazebo's robot, as ROS messages. Gazebo renders only while a topic is subscribed."""

    def __init__(self, mover_process: Any) -> None:
        self._node = transport.Node()
        self._mover_process = mover_process
        info_topics = [get_camera_info_topic(topic) for topic in CAMERA_TOPICS]
        self.camera_infos = dict(zip(info_topics, self.read_messages(info_topics, after_s=0), strict=True))

    def teleport(self, pose: Pose) -> Message:
        """Move the robot to `pose`, and return the first TF message that shows it there."""
        print(*pose, file=self._mover_process.stdin, flush=True)
        next(self._mover_process.stdout)
        with self._subscribe("tf") as stream:
            return next(
                message
                for message in stream
                if math.dist(messages.point_from_ros(message.transforms[0].transform.translation), pose[:2])
                < _POSITION_TOLERANCE_M
            )

    def read_messages(self, topics: Sequence[str], *, after_s: float) -> list[Message]:
        """Return the first message of each topic that is stamped later than `after_s`."""
        with ExitStack() as stack:
            streams = [stack.enter_context(self._subscribe(topic)) for topic in topics]
            return [next(message for message in stream if get_stamp_s(message) > after_s) for stream in streams]

    def render(self, pose: Pose) -> Panorama:
        """Stitch a panorama at `pose`, with the interface of `PanoramaRenderer.render`."""
        images = self.read_messages(CAMERA_TOPICS, after_s=get_stamp_s(self.teleport(pose)))
        frames = []
        for image, camera_info, yaw in zip(images, self.camera_infos.values(), CAMERA_YAWS_RAD.values(), strict=True):
            intrinsics = messages.intrinsics_from_ros(camera_info)
            pixels = downscale_image(messages.image_from_ros(image), intrinsics)
            frames.append(CameraFrame(pixels, intrinsics, euler2mat(0, 0, yaw) @ OPTICAL_AXES))
        return stitch_panorama(frames)

    @contextmanager
    def _subscribe(self, topic: str) -> Iterator[Iterator[Message]]:
        gazebo_type, _, to_ros = BRIDGED_TYPES[BRIDGED_TOPICS[topic][1]]
        received: SimpleQueue[Any] = SimpleQueue()
        self._node.subscribe(gazebo_type, topic, received.put)
        yield map(to_ros, iter(lambda: received.get(timeout=_MESSAGE_TIMEOUT_S), None))
        self._node.unsubscribe(topic)


@contextmanager
def open_camera_ring(episode: Episode, theme: Theme = "office") -> Iterator[GazeboCameraRing]:
    start = (*episode.start, 0.0)
    config = GazeboWorldConfig(world=episode.map, start=start, guide_to=episode.goal, theme=theme, speed_up=10)
    command = [sys.executable, Path(__file__).with_name("gazebo_mover.py")]
    with launch_server(config), Popen(command, stdin=PIPE, stdout=PIPE, text=True) as mover_process:
        yield GazeboCameraRing(mover_process)


class GazeboCameraRobot(GridRobot):
    """A `GridRobot` whose panoramas come from `render`."""

    def __init__(
        self, traversability_map: TraversabilityMap, episode: Episode, render: Callable[[Pose], Panorama]
    ) -> None:
        super().__init__(traversability_map, episode, RobotConfig())
        self._render = render

    def render_panorama(self) -> Panorama:
        return self._render(self.pose)


def make_traversability_map(world_name: str) -> TraversabilityMap:
    return TraversabilityMap(load_world(world_name), Settings().robot_radius)


def get_stamp_s(message: Message) -> float:
    stamped = message.transforms[0] if hasattr(message, "transforms") else message
    return messages.time_from_ros(stamped.header.stamp)
