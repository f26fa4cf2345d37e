"""Runs one episode with the ROS nodes in Gazebo, with the follower in place of Nav2."""

import os
from pathlib import Path
from unittest import mock

from action_msgs.msg import GoalStatus
from diagnostic_msgs.msg import DiagnosticStatus

from whynot.mapping.paths import compute_path_length
from whynot.ros import topics
from whynot.ros.testing.client import BlockingClient, open_client
from whynot.ros.testing.launcher import NodeLauncher
from whynot.sensors.messages import point_from_ros
from whynot.simulation.episodes import Episode
from whynot.simulation.gazebo.robot import CAMERA_TOPICS
from whynot.simulation.runner import Trajectory

_TEST_DIRECTORY = Path(__file__).resolve().parents[2]
_EPISODE_TIMEOUT_S = 1200.0  # Wall time.
# As in config/nav2.yaml. Unlike the built-in simulator, Gazebo does not wait for a slow follower.
_FOLLOWER_PARAMETERS = {"max_speed": 0.5, "max_turn_rate": 1.0}


def run_gazebo_episode(episode: Episode, estimator: str, log_directory: Path, *, camera: bool = True) -> Trajectory:
    """Return the robot's trajectory according to Gazebo. Call `isolate_ros_domain` first."""
    world = {"world": episode.map, "start": [*episode.start, 0.0], "guide_to": [*episode.goal], "camera": camera}
    with NodeLauncher(log_directory) as launcher, open_client(launcher.namespace, launcher.check) as client:
        launcher.start("estimator", {"estimator": estimator} | ({"ring_topics": CAMERA_TOPICS} if camera else {}))
        for node_name in ("mapper", "planner"):
            launcher.start(node_name, {})
        launcher.start("follower", _FOLLOWER_PARAMETERS)
        python_path = os.pathsep.join(filter(None, [str(_TEST_DIRECTORY), os.environ.get("PYTHONPATH")]))
        with mock.patch.dict(os.environ, PYTHONPATH=python_path):  # The package `support` is not installed.
            launcher.start("gazebo", world, module="support.gazebo.bridge")
        client.wait_until("the nodes", launcher.all_ready)
        maps = client.subscribe(topics.MAP, max_count=3)
        client.wait_until("the first maps", lambda: len(maps) == maps.maxlen)
        if camera:
            _wait_for_images(client)
        odometry = client.subscribe(topics.ODOMETRY)
        result_future = client.send_goal(episode.goal).get_result_async()
        client.wait_until("the end of the trip", result_future.done, timeout_s=_EPISODE_TIMEOUT_S)
        final_odometry = client.wait_for_message(topics.ODOMETRY)  # The result can arrive before the odometry.
    path = [point_from_ros(message.pose.pose.position) for message in (*odometry, final_odometry)]
    return Trajectory(result_future.result().status == GoalStatus.STATUS_SUCCEEDED, compute_path_length(path), path)


def _wait_for_images(client: BlockingClient) -> None:
    """Wait for Gazebo's cameras, which start later than its laser, so that the first decision has a panorama."""
    diagnostics = client.subscribe(topics.DIAGNOSTICS)

    def is_camera_ok() -> bool:
        statuses = ((status.name, status.level) for message in diagnostics for status in message.status)
        return ("whynot_estimator: camera", DiagnosticStatus.OK) in statuses

    client.wait_until("the first images", is_camera_ok)
