"""A launch_testing scenario, which test_launch.py runs in the apartment map."""

import unittest
from pathlib import Path

import launch_testing
from action_msgs.msg import GoalStatus
from ament_index_python import get_package_share_directory
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_testing.actions import ReadyToTest
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionServer

from launch import LaunchDescription
from whynot.ros import topics
from whynot.ros.testing.client import open_client


@launch_testing.ready_to_test_action_timeout(180)
def generate_test_description():
    launch_path = Path(get_package_share_directory("whynot_nav"), "launch", "sim.launch.py")
    arguments = {"namespace": "robot_1", "speed_up": "20", "estimator": "geometric", "start": "3,3,0"}
    arguments |= {"scan_topic": "lidar/ranges", "sigterm_timeout": "60", "web": "true", "web_port": "0"}
    include_action = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(launch_path)), launch_arguments=arguments.items()
    )
    return LaunchDescription([include_action, ReadyToTest()])


class TestRunning(unittest.TestCase):
    def test_trips_in_simulation_succeed_without_using_real_robot_interfaces(self):
        with open_client("/robot_1") as client:
            decisions, real_velocities = client.subscribe(topics.DECISION), client.subscribe(topics.VELOCITY)
            real_goals = []
            ActionServer(client.node, NavigateToPose, topics.NAV2_ACTION, real_goals.append)
            position = client.wait_for_message(topics.ODOMETRY).pose.pose.position
            assert (position.x, position.y) == (3, 3)
            for goal in ((2.0, 3.5), (12.0, 4.5)):
                response = client.wait_for_result("the trip", client.send_goal(goal).get_result_async())
                assert response.status == GoalStatus.STATUS_SUCCEEDED
            assert decisions[-1].revision == "geometric"
            assert client.why_not(0).text
            assert ("whynot_web", "/robot_1") in client.node.get_node_names_and_namespaces()
            assert not real_velocities and not real_goals


@launch_testing.post_shutdown_test()
class TestAfterShutdown(unittest.TestCase):
    def test_all_nodes_on_shutdown_exit_with_zero(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info)
