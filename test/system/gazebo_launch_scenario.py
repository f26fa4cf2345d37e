"""A launch_testing scenario, which test_gazebo.py runs."""

import math
import unittest
from itertools import pairwise
from pathlib import Path

import launch_testing
from action_msgs.msg import GoalStatus
from ament_index_python import get_package_share_directory
from launch.actions import IncludeLaunchDescription
from launch_testing.actions import ReadyToTest

from launch import LaunchDescription
from whynot.ros import topics
from whynot.ros.testing.client import open_client
from whynot.sensors.messages import point_from_ros

GOAL = (10.3, 5.9)


@launch_testing.ready_to_test_action_timeout(180)
def generate_test_description():
    launch_path = Path(get_package_share_directory("whynot_nav"), "launch", "gazebo.launch.py")
    arguments = {"namespace": "robot_1", "gui": "false", "start": "10.3,10.3,0", "guide_to": "{},{}".format(*GOAL)}
    arguments["sigterm_timeout"] = "60"  # Under CPU load, shutdown exceeds the default of 5 s.
    return LaunchDescription(
        [IncludeLaunchDescription(str(launch_path), launch_arguments=arguments.items()), ReadyToTest()]
    )


class TestRunning(unittest.TestCase):
    def test_trip_in_maze_follows_floor_marks_to_goal(self):
        with open_client("/robot_1") as client:
            maps, odometry = client.subscribe(topics.MAP, max_count=1), client.subscribe(topics.ODOMETRY)
            client.wait_until("a map", lambda: maps, timeout_s=600)
            result_future = client.send_goal(GOAL).get_result_async()
            client.wait_until("the end of the trip", result_future.done, timeout_s=600)
            assert client.why_not(0, decision=0).text
        path = [point_from_ros(message.pose.pose.position) for message in odometry]
        assert result_future.result().status == GoalStatus.STATUS_SUCCEEDED
        assert math.dist(path[-1], GOAL) < 0.35
        assert sum(math.dist(*segment) for segment in pairwise(path)) < 16  # Without the camera, it is 44 m.


@launch_testing.post_shutdown_test()
class TestAfterShutdown(unittest.TestCase):
    def test_whynot_nodes_on_shutdown_exit_with_zero(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info, process="supervisor-")
