"""A launch_testing scenario, which test_launch.py runs: robot.launch.py beside a robot with custom topic names.

With `nav2:=true` the real Nav2 drives, through nav2.launch.py. Otherwise the follower does.
"""

import unittest
from pathlib import Path

import launch_testing
import psutil
from action_msgs.msg import GoalStatus
from ament_index_python import get_package_share_directory
from launch.actions import IncludeLaunchDescription
from launch.conditions import IfCondition, UnlessCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_testing.actions import ReadyToTest

from launch import LaunchDescription
from whynot.ros import topics
from whynot.ros.testing.client import open_client

TOPIC_NAMES = {"scan": "lidar/ranges", "map": "slam/grid", "tf": "/tf", "tf_static": "/tf_static"}


def generate_test_description():
    def include_launch_file(name, condition=None, **overrides):
        launch_path = Path(get_package_share_directory("whynot_nav"), "launch", name)
        arguments = {"namespace": "robot_2", "use_sim_time": "true", **overrides}
        arguments |= {f"{default_name}_topic": custom_name for default_name, custom_name in TOPIC_NAMES.items()}
        return IncludeLaunchDescription(str(launch_path), launch_arguments=arguments.items(), condition=condition)

    def make_simulated_node(name, condition=None, **parameters):
        options = {"namespace": "robot_2", "remappings": list(TOPIC_NAMES.items()), "condition": condition}
        return Node(package="whynot_nav", executable=name, parameters=[{"use_sim_time": True, **parameters}], **options)

    use_nav2, world = LaunchConfiguration("nav2"), LaunchConfiguration("world")
    robot = {"start": [2.0, 3.5, 0.0], "laser_range": 4.0, "slam_period": 5.0, "camera": False, "sync_timeout": 0.0}
    return LaunchDescription(
        [
            make_simulated_node("simulator", world=world, **robot),
            make_simulated_node("follower", UnlessCondition(use_nav2)),
            include_launch_file("nav2.launch.py", IfCondition(use_nav2), enable_stamped_cmd_vel="true"),
            include_launch_file("robot.launch.py", estimator="geometric", record_to="trips"),
            ReadyToTest(),
        ]
    )


class TestRunning(unittest.TestCase):
    def test_trip_with_killed_mapper_succeeds_after_respawn(self, proc_info):
        with open_client("/robot_2") as client:
            decisions = client.subscribe(topics.DECISION)
            goal_handle = client.send_goal((12.0, 4.5))
            client.wait_until("decisions", lambda: len(decisions) > 10)
            supervisor = next(process for process in proc_info.processes() if process.name.startswith("supervisor"))
            nodes = psutil.Process(supervisor.process_details["pid"]).children()
            next(node for node in nodes if node.name() == "whynot_mapper").kill()
            assert (
                client.wait_for_result("the trip", goal_handle.get_result_async()).status == GoalStatus.STATUS_SUCCEEDED
            )
            assert client.why_not(0).text
            publishers = client.node.get_publishers_info_by_topic(TOPIC_NAMES["map"])
            assert [publisher.node_name for publisher in publishers] == ["whynot_simulator"]
        assert list(Path("trips").iterdir())


@launch_testing.post_shutdown_test()
class TestAfterShutdown(unittest.TestCase):
    def test_whynot_nodes_on_shutdown_exit_with_zero(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info, process="supervisor-")
